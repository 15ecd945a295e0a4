"""The `evalhouse` command. Its modules import Snowpark and pandas only once a command runs."""
