"""Read the files that other tools export."""
