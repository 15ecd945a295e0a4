"""Translates queries and DML from Snowflake's SQL to DuckDB's."""
