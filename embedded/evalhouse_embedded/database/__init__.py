"""What all sessions on a folder share: the DuckDB file, the catalogue, Python functions and tasks."""
