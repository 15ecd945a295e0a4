"""Pair two runs in the warehouse, and say what changed. Apart from the export to a stage, all of it only reads."""
