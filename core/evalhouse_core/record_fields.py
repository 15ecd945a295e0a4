"""A record's fields: the one list from which the dataset spec, the selectors and the procedures take them."""

from dataclasses import dataclass
from enum import Enum, auto


class FieldType(Enum):
    """The type of a column of RECORDS."""

    TEXT = auto()
    INTEGER = auto()
    FLOAT = auto()
    LIST = auto()
    OBJECT = auto()
    TIMESTAMP = auto()


class Origin(Enum):
    """Where a field's value comes from, in a run that calls an app."""

    APP = auto()
    CASE = auto()  # From the source's row, whatever the app's spans say.
    APP_OR_CASE = auto()  # From the source's row only if the app gives none.


@dataclass(frozen=True)
class RecordField:
    """A column of RECORDS.

    Attributes:
        spec_key: Its key in a dataset spec, if a source can fill it.
        selector: Its name in a metric's selector, if a metric can read it.
        prompt_place: Where it stands among the values that a judge is shown.
        is_content: Whether CONTENT_HASH covers it, so that a change to it outdates the record's scores.
        is_shown: Whether GET_RECORD_DETAILS returns it.
    """

    name: str
    type: FieldType = FieldType.TEXT
    origin: Origin = Origin.APP
    spec_key: str | None = None
    selector: str | None = None
    prompt_place: int = 99
    is_content: bool = True
    is_shown: bool = True


_F, _CASE, _EITHER = RecordField, Origin.CASE, Origin.APP_OR_CASE
_TEXT, _INTEGER, _FLOAT, _LIST, _OBJECT, _TIMESTAMP = FieldType
_KEYS = (
    "RUN_ID",
    "PARTITION_TYPE",
    "INPUT_KEY",
    "TEXT_KEY",
    "EXPECTED_KEY",
    "CONVERSATION_KEY",
    "TURN_KEY",
    "HISTORY_KEY",
    "CONTENT_HASH",
)

# Stored hashes depend on the order of the content fields: add a new one after them, and to LATER_CONTENT_COLUMNS.
RECORD_FIELDS = (
    _F("RECORD_ID", is_content=False),
    _F("INPUT_ID", _TEXT, _CASE, "record_root.input_id", is_content=False),
    _F("INPUT", _TEXT, _CASE, "record_root.input", "RECORD_ROOT.INPUT", 0),
    _F("OUTPUT", _TEXT, Origin.APP, "record_root.output", "RECORD_ROOT.OUTPUT", 7),
    _F("GROUND_TRUTH_OUTPUT", _TEXT, _CASE, "record_root.ground_truth_output", "RECORD_ROOT.GROUND_TRUTH_OUTPUT", 5),
    _F("QUERY_TEXT", _TEXT, _EITHER, "retrieval.query_text", "RETRIEVAL.QUERY_TEXT", 1),
    _F("RETRIEVED_CONTEXTS", _LIST, _EITHER, "retrieval.retrieved_contexts", "RETRIEVAL.RETRIEVED_CONTEXTS", 3),
    _F("GROUND_TRUTH_CONTEXTS", _LIST, _CASE, "retrieval.ground_truth_contexts", "GROUND_TRUTH_CONTEXTS", 4),
    _F("CONTEXT_QUERIES", _LIST, is_shown=False),
    _F("TOOL_CALLS", _LIST, Origin.APP, "record_root.tool_calls", "TOOL_CALLS", 6),
    _F("METADATA", _OBJECT, _CASE, selector="METADATA", prompt_place=2),
    _F("ERROR", spec_key="record_root.error", selector="RECORD_ROOT.ERROR"),
    _F("LATENCY", _FLOAT, spec_key="record_root.latency", selector="LATENCY"),
    _F("PROMPT_TOKENS", _INTEGER, spec_key="cost.num_prompt_tokens", selector="PROMPT_TOKENS"),
    _F("COMPLETION_TOKENS", _INTEGER, spec_key="cost.num_completion_tokens", selector="COMPLETION_TOKENS"),
    _F("TOTAL_TOKENS", _INTEGER, spec_key="cost.num_tokens", selector="TOTAL_TOKENS"),
    _F("COST", _FLOAT, spec_key="cost.cost", selector="COST"),
    _F("COST_CURRENCY", spec_key="cost.cost_currency"),
    _F("MODEL", spec_key="cost.model"),
    _F("GROUND_TRUTH_TOOL_CALLS", _LIST, _CASE, "record_root.ground_truth_tool_calls", "GROUND_TRUTH_TOOL_CALLS", 5),
    _F("TRACE_ID", is_content=False),
    _F("SESSION_ID", _TEXT, _CASE, "record_root.conversation_id", is_content=False),
    _F("STARTED_AT", _TIMESTAMP, is_content=False),
    _F("TURN", _INTEGER, _CASE, "record_root.turn", is_content=False, is_shown=False),
    _F("CASE_ID", _TEXT, _CASE, is_content=False, is_shown=False),
    _F("SPAN_ID", is_content=False, is_shown=False),
    _F("ROW_INDEX", _INTEGER, _CASE, is_content=False, is_shown=False),
    _F("BATCH_ID", _TEXT, _CASE, is_content=False, is_shown=False),
    *(_F(name, is_content=False, is_shown=False) for name in _KEYS),
)

_SHOWN = [field for field in RECORD_FIELDS if field.is_shown]

OVERVIEW_COLUMNS = ("RECORD_ID", "INPUT", "OUTPUT", "LATENCY")
DETAIL_COLUMNS = (*OVERVIEW_COLUMNS, *(field.name for field in _SHOWN if field.name not in OVERVIEW_COLUMNS))
JSON_COLUMNS = tuple(field.name for field in _SHOWN if field.type in (_LIST, _OBJECT))

CONTENT_COLUMNS = tuple(field.name for field in RECORD_FIELDS if field.is_content)
# These enter a record's hash only where they have a value, so that the hashes of earlier releases stay right.
LATER_CONTENT_COLUMNS = ("GROUND_TRUTH_TOOL_CALLS",)
EXPECTED_COLUMNS = tuple(name for name in CONTENT_COLUMNS if name.startswith("GROUND_TRUTH_"))
CASE_COLUMNS = tuple(field.name for field in RECORD_FIELDS if field.origin is Origin.CASE)
PLANNED_COLUMNS = tuple(field.name for field in RECORD_FIELDS if field.origin is not Origin.APP)
OUTPUT_WITHHELD = "output_withheld"
"""The key of METADATA that marks a record whose spans leave out its answer, which is then not an empty one."""

# A dataset's case: what the app is given, and what can change while the app's answer stays valid.
WORDING_COLUMNS = ("INPUT", "QUERY_TEXT", "RETRIEVED_CONTEXTS", "SESSION_ID", "TURN")
ANSWER_COLUMNS = (*EXPECTED_COLUMNS, "METADATA")

# Added to a metric's name in GET_RECORD_DETAILS, with the column of SCORES that each shows.
RESULT_SUFFIXES = {"__status": "STATUS", "__explanation": "EXPLANATION", "__details": "DETAILS"}
