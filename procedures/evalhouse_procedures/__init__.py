"""Stored procedure handlers: the Snowpark queries behind every CALL."""
