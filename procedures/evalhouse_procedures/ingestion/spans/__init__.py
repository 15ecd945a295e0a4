"""Ingestion of spans, with the records and scores that they hold."""
