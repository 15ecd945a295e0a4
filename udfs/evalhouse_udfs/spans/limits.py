"""How large traces may be. Snowflake holds at most 16 MB in a text cell and about 128 MB in an array."""

MAX_SPAN_BYTES = 8_000_000
MAX_RECORD_BYTES = 60_000_000
MAX_RECORD_SPANS = 100_000
MAX_FIELDS_BYTES = 15_000_000  # the input, output, contexts and tool calls of one record
MAX_NESTING = 100
MAX_FILE_BYTES = 500_000_000
