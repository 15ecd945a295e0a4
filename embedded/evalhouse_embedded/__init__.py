"""The embedded warehouse: a real Snowpark Session on a folder, with no server and no account.

It runs Snowflake's SQL on DuckDB. Where Snowflake is stricter it is too, and it refuses what it does not cover.
Each part imports only those after it: hosting, connector, statements, translation, execution, database, dialect.
"""
