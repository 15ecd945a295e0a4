"""The installer and its two targets: Snowflake, and the embedded warehouse."""
