"""Size limits of traces. A record's spans reach a UDF as one text, and Snowflake allows that at least 16 MB."""

MAX_SPAN_BYTES = 8_000_000
MAX_RECORD_BYTES = 15_000_000
MAX_RECORD_SPANS = 10_000
MAX_NESTING = 100
