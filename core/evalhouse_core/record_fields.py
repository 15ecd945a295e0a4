"""The columns in which records are returned. No metric may take one of these names."""

OVERVIEW_COLUMNS = ("RECORD_ID", "INPUT", "OUTPUT", "LATENCY")
JSON_COLUMNS = ("RETRIEVED_CONTEXTS", "GROUND_TRUTH_CONTEXTS", "TOOL_CALLS", "METADATA")
DETAIL_COLUMNS = (
    *OVERVIEW_COLUMNS,
    "INPUT_ID",
    "GROUND_TRUTH_OUTPUT",
    "QUERY_TEXT",
    *JSON_COLUMNS,
    "ERROR",
    "PROMPT_TOKENS",
    "COMPLETION_TOKENS",
    "TOTAL_TOKENS",
    "COST",
    "COST_CURRENCY",
    "MODEL",
    "TRACE_ID",
    "SESSION_ID",
    "STARTED_AT",
)

# Added to a metric's name in GET_RECORD_DETAILS, with the column of SCORES that each shows.
RESULT_SUFFIXES = {"__status": "STATUS", "__explanation": "EXPLANATION", "__details": "DETAILS"}
