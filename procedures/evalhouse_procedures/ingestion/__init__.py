"""Ingestion: from logs, spans, Snowflake's events or calls of an app to a run's records."""
