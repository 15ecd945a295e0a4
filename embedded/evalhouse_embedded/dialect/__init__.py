"""Snowflake's SQL as a language: names, tokens, types, functions and errors. Nothing here holds state."""
