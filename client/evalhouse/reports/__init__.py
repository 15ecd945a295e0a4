"""Runs and comparisons as text and as HTML, for terminals, notebooks, the report file and the viewer."""
