"""One session's state: its current schema, its transactions and the procedures that it is running."""
