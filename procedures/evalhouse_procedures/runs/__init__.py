"""Procedures that make, list, change and delete runs."""
