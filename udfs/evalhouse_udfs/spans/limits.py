"""How large traces may be. A record's spans reach a function as one text, and 16 MB is known to be safe."""

MAX_SPAN_BYTES = 8_000_000
MAX_RECORD_BYTES = 15_000_000
MAX_RECORD_SPANS = 10_000
MAX_NESTING = 100
MAX_FILE_BYTES = 500_000_000
