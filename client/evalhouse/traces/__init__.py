"""Sending spans to the warehouse, and importing trace files and Snowflake's own events."""
