"""A stand-in for Snowflake that runs Snowpark's SQL on DuckDB."""
