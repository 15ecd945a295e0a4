"""DOCTOR: checks an installation, and the facts about Snowflake that it rests on."""
