"""What a case is: the keys by which records pair, are resampled together and are sampled.

Equal text is not enough, since "Yes" in 200 conversations is 200 cases. A turn of a conversation is known by all the
conversation's user turns and its own place; any other record by its input. Comparisons add the case's id and its
expected answers to that.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_

from snowflake.snowpark import Column, DataFrame, Window
from snowflake.snowpark import functions as F

from evalhouse_core.record_fields import EXPECTED_COLUMNS
from evalhouse_core.statuses import PartitionType
from evalhouse_procedures.storage.expressions import COUNT, TEXT, digest, hash_to_number, project
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.keys import KEY_LENGTH

IS_RECORD = F.col("PARTITION_TYPE") == PartitionType.TRACE.value
IS_CONVERSATION = F.col("PARTITION_TYPE") == PartitionType.SESSION.value
TURN_COUNT = F.when(IS_CONVERSATION, F.col("TURN"))
"""How many turns a conversation's own row has. NULL for other rows."""
LACKS_KEYS = (IS_RECORD & F.col("INPUT_KEY").is_not_null() & F.col("TEXT_KEY").is_null()) | (
    IS_CONVERSATION & F.col("TURN").is_null()
)
"""True for a row that an earlier release stored, until ASSIGN_CASES has run."""

TURN_KEYS = ("CONVERSATION_KEY", "TURN_KEY", "HISTORY_KEY")

_HASH_LENGTH = 12
_NO_HASH = "-" * _HASH_LENGTH


def split_input_keys(keys: Column) -> dict[str, Column]:
    """INPUT_KEY and TEXT_KEY, from what the function INPUT_KEYS gives."""
    return {"INPUT_KEY": F.substring(keys, 1, KEY_LENGTH), "TEXT_KEY": F.substring(keys, KEY_LENGTH + 1, KEY_LENGTH)}


def build_text_key(store: Store, text: Column) -> Column:
    """The TEXT_KEY of an input."""
    return split_input_keys(store.function("INPUT_KEYS", text))["TEXT_KEY"]


def case_key() -> Column:
    """What a row of RECORDS was asked; NULL with no input. A span's is its own identity."""
    return F.coalesce("TURN_KEY", "TEXT_KEY", "INPUT_KEY")


def own_key() -> Column:
    """The key of a record with no input, which only a copy of that record shares."""
    return F.concat(F.lit("record "), F.col("RECORD_ID"), F.coalesce(F.col("TRACE_ID"), F.lit("")))


def case_or_own_key() -> Column:
    """`case_key`, or `own_key` for a record with no input."""
    return F.coalesce(case_key(), own_key())


def turn_place() -> Column:
    """A turn's place in its conversation, from 1. NULL for any other row."""
    return F.call_function("split_part", F.col("TURN_KEY"), F.lit(":"), F.lit(2)).cast(COUNT)


def given_id() -> Column:
    """The input id that the user gave a record, or NULL if it has only the default."""
    return F.when(IS_RECORD & (F.col("INPUT_ID") != F.coalesce("INPUT_KEY", F.lit(""))), F.col("INPUT_ID"))


def group_key() -> Column:
    """The conversation of a turn or a session, or a span's trace: rows that are not independent. Otherwise NULL."""
    trace = F.when(F.col("PARTITION_TYPE") == PartitionType.SPAN.value, F.col("TRACE_ID"))
    return F.coalesce(F.col("CONVERSATION_KEY"), trace)


def sample_key() -> Column:
    """32 hex digits that put clusters in one random order, the same in every run. A sample is a prefix of it."""
    return F.md5(F.coalesce(group_key(), case_key(), own_key()))


def build_expected_key(values: Mapping[str, Column]) -> Column:
    """EXPECTED_KEY, from those of the expected columns that are among `values`."""
    filled, hashes = [], []
    for name in EXPECTED_COLUMNS:
        if name not in values:
            hashes.append(F.lit(_NO_HASH))
            continue
        text = F.trim(values[name].cast(TEXT), F.lit(" \t\r\n"))
        filled.append(text != "")
        hashes.append(F.when(filled[-1], F.substring(F.md5(text), 1, _HASH_LENGTH)).otherwise(F.lit(_NO_HASH)))
    return F.when(reduce(or_, filled), F.concat(*hashes)) if filled else F.lit(None).cast(TEXT)


def get_expected_hash(key: Column, name: str) -> Column:
    """One expected column's part of an EXPECTED_KEY; NULL if the record has no such value."""
    part = F.substring(key, EXPECTED_COLUMNS.index(name) * _HASH_LENGTH + 1, _HASH_LENGTH)
    return F.when(part != _NO_HASH, part)


def turn_order(*, timed: bool = True) -> list[Column]:
    """The order of a conversation's turns: by TURN, row, time or input id. Shorter ids come first, so 2 precedes 10."""
    names = ["TURN", "ROW_INDEX", *(["STARTED_AT"] if timed else [])]
    keys = [*map(F.col, names), F.length("INPUT_ID"), F.col("INPUT_ID"), F.col("GROUND_TRUTH_OUTPUT")]
    return [key.asc_nulls_last() for key in (*keys, F.col("RECORD_ID"))]


def number_turns(records: DataFrame, columns: Mapping[str, Column]) -> DataFrame:
    """RUN_ID, SESSION_ID, RECORD_ID and the given columns of whole conversations, with each turn's PLACE from 1.

    Rows of one conversation that have the same TURN are trials of that turn. BY_ORDER numbers all its rows.
    """
    keys, window = ["RUN_ID", "SESSION_ID", "RECORD_ID"], Window.partition_by("RUN_ID", "SESSION_ID")
    by_turn = F.dense_rank().over(window.order_by(F.col("TURN").asc_nulls_last()))
    by_order = F.row_number().over(window.order_by(*turn_order()))
    turns = project(
        records.filter(IS_RECORD & F.col("SESSION_ID").is_not_null()),
        [*keys, "TURN"],
        {**columns, "BY_TURN": by_turn, "BY_ORDER": by_order},
    )
    place = F.when(F.col("TURN").is_null(), F.col("BY_ORDER")).otherwise(F.col("BY_TURN"))
    return project(turns, [*keys, *columns, "BY_ORDER"], {"PLACE": place})


def hash_turn() -> Column:
    """A number for a row's PLACE and what was ASKED there. A sum of these stands for a list of turns."""
    return hash_to_number(digest([F.col("PLACE"), F.col("ASKED")]))


def add_conversation_keys(turns: DataFrame, conversation: Sequence[str]) -> DataFrame:
    """Add NEW_CONVERSATION_KEY and NEW_TURN_KEY to whole conversations whose rows have PLACE and ASKED, a text key.

    A conversation of one turn has neither.
    """
    whole, place, asked = Window.partition_by(*conversation), F.col("PLACE"), F.col("ASKED")
    trial = F.row_number().over(Window.partition_by(*conversation, "PLACE", "ASKED").order_by("PLACE"))
    turn_hash = F.when(F.col("TRIAL_OF_TURN") == 1, hash_turn())
    turns = project(project(turns, ["*"], {"TRIAL_OF_TURN": trial}), ["*"], {"TURN_HASH": turn_hash})
    turns = project(turns, ["*"], {"TOTAL": F.sum("TURN_HASH").over(whole), "TURNS": F.max(place).over(whole)})
    key = F.when(F.col("TURNS") > 1, F.md5(F.col("TOTAL").cast(TEXT)))
    turn_key = F.when(asked.is_not_null(), F.concat(key, F.lit(":"), place.cast(TEXT)))
    return project(turns, ["*"], {"NEW_CONVERSATION_KEY": key, "NEW_TURN_KEY": turn_key})


def select_turn_keys(records: DataFrame) -> DataFrame:
    """KEYED_RUN, KEYED_RECORD and each of TURN_KEYS after NEW_, for rows of RECORDS that hold whole conversations."""
    conversation = ["RUN_ID", "SESSION_ID"]
    said = digest([F.col(name) for name in ("INPUT", "OUTPUT", "TOOL_CALLS", "ERROR")])
    turns = number_turns(records, {"ASKED": F.col("TEXT_KEY"), "SAID": said})
    said_hash = hash_to_number(digest([F.col("BY_ORDER"), F.col("SAID")]))
    so_far = F.sum(said_hash).over(Window.partition_by(*conversation).order_by("PLACE"))
    before = so_far - F.sum(said_hash).over(Window.partition_by(*conversation, "PLACE"))
    turns = project(turns, [*conversation, "RECORD_ID", "ASKED", "PLACE"], {"BEFORE_TURN": before})
    new = {"KEYED_RUN": F.col("RUN_ID"), "KEYED_RECORD": F.col("RECORD_ID")}
    new["NEW_HISTORY_KEY"] = F.when(F.col("PLACE") > 1, F.md5(F.col("BEFORE_TURN").cast(TEXT)))
    return project(add_conversation_keys(turns, conversation), ["NEW_CONVERSATION_KEY", "NEW_TURN_KEY"], new)
