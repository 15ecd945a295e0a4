"""The records of both runs, each with the key that pairs it, and a count of how they pair."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

from snowflake.snowpark import Column, DataFrame, Row, Window
from snowflake.snowpark import functions as F

from evalhouse_core.compare_options import CompareOptions
from evalhouse_core.errors import LimitExceededError
from evalhouse_core.statuses import PartitionType
from evalhouse_procedures.storage.cases import (
    IS_CONVERSATION,
    IS_RECORD,
    LACKS_KEYS,
    TURN_COUNT,
    case_key,
    given_id,
    group_key,
    own_key,
)
from evalhouse_procedures.storage.expressions import TEXT, aggregate, flag, get_value, project
from evalhouse_procedures.storage.records import SCORE_KEY, select_records
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store

MAX_SLICES = 200
NO_VALUE = ""
CASE = ["PARTITION_TYPE", "SLICE", "PAIR_KEY"]

_LIKE_METADATA = {"conversation_id": "SESSION_ID", "session_id": "SESSION_ID", "model": "MODEL"}


def read_metadata(name: str) -> Column:
    """A record's value of a metadata column, as text."""
    value = get_value(F.col("METADATA"), name).cast(TEXT)
    return F.coalesce(value, F.col(_LIKE_METADATA[name])) if name in _LIKE_METADATA else value


def check_slice_count(slice_by: str | None, rows: Sequence[Row]) -> None:
    """Refuse a column that gave these rows too many values of SLICE."""
    if len({row["SLICE"] for row in rows}) > MAX_SLICES:
        raise LimitExceededError(f"{slice_by!r} has more than {MAX_SLICES} values. Slice by a coarser column.")


@dataclass(frozen=True)
class Counts:
    """How the rows of one partition type, in one slice, pair up.

    Attributes:
        repeated: Keys with several records in one run.
        mixed: Keys whose records in one run have several variants, and so are several cases.
        changed: Keys whose variant differs between the runs.
        grouped: Conversations, their turns, and spans.
        clustered: Records that have the metadata which `cluster_by` names.
        unkeyed: Records that ASSIGN_CASES has not reached.
    """

    rows_a: int = 0
    rows_b: int = 0
    matched: int = 0
    without_input: int = 0
    repeated: int = 0
    mixed: int = 0
    changed: int = 0
    grouped: int = 0
    clustered: int = 0
    same_trace: int = 0
    unkeyed: int = 0


@dataclass(frozen=True)
class Sides:
    """Two runs, and how to pair them.

    Attributes:
        splits: Whether some key's records must be split into several cases.
        revised: REVISED_ID of the cases that give the apps something else in each run's version of their dataset.
        cut: CUT_KEY of each of the baseline's conversations that the candidate cut short, and that CUT_SHARE of trials.
    """

    store: Store
    baseline: StoredRun
    candidate: StoredRun
    options: CompareOptions
    slice_by: str | None = None
    splits: bool = False
    revised: DataFrame | None = None
    cut: DataFrame | None = None

    @property
    def run_ids(self) -> list[str]:
        return [self.baseline.run_id, self.candidate.run_id]

    @property
    def share_dataset(self) -> bool:
        return self.baseline.dataset_id is not None and self.baseline.dataset_id == self.candidate.dataset_id

    def of(self, side: str, value: Column) -> Column:
        """The value on rows of side A or B, and NULL on the other's."""
        return F.when((self.baseline if side == "A" else self.candidate).rows, value)

    @property
    def _given_key(self) -> Column:
        """The dataset's case id, or the input id if asked for, or else what the record was asked."""
        keys = [F.col("CASE_ID")] if self.share_dataset else []
        if self.options.match_on == "input_id":  # The default id is the text's hash, which tells no turns apart.
            keys += [given_id(), F.col("TURN_KEY"), F.when(IS_RECORD | IS_CONVERSATION, F.col("INPUT_ID"))]
        return F.coalesce(*keys, case_key()) if keys else case_key()

    @property
    def key(self) -> Column:
        """What two rows of RECORDS must share to be a pair."""
        return F.coalesce(self._given_key, own_key())

    @property
    def wording(self) -> Column:
        """What a record was asked. A revised case has another in each run, though its input may be the same."""
        marks = [] if self.revised is None else [F.when(F.col("REVISED_ID").is_not_null(), F.col("RUN_ID"))]
        # Of a conversation's trials, the one with the fewest turns sorts first, and so stands for them all.
        of_conversation = F.concat((TURN_COUNT + 10**6).cast(TEXT), case_key())
        return F.coalesce(*marks, of_conversation, case_key(), F.lit(""))

    @property
    def variant(self) -> Column:
        """What tells apart cases that share a key: the expected answers and, if the key is an id, the input."""
        if not self.share_dataset and self.options.match_on == "input":
            return F.col("EXPECTED_KEY")
        return F.concat(F.coalesce("EXPECTED_KEY", F.lit("")), self.wording)

    @property
    def split_by(self) -> Column:
        """The variant that makes a case of its own. A conversation's trial that was cut short is not one."""
        return F.when(~IS_CONVERSATION, self.variant)

    @property
    def counted_id(self) -> Column:
        """The id that makes a repeated input count once more. Turns and a dataset's cases count once."""
        by_text = F.col("TURN_KEY").is_null()
        return F.when(by_text & F.col("CASE_ID").is_null() if self.share_dataset else by_text, given_id())

    @property
    def cut_share(self) -> Column:
        """On the baseline's rows of a conversation, the share of its trials that the candidate cut short."""
        return F.lit(0.0) if self.cut is None else F.coalesce("CUT_SHARE", F.lit(0.0))

    @property
    def _named_cluster(self) -> Column:
        return read_metadata(self.options.cluster_by) if self.options.cluster_by else F.lit(None).cast(TEXT)

    @property
    def cluster(self) -> Column:
        """The unit that a record is resampled with."""
        return F.coalesce(self._named_cluster, group_key(), F.concat(F.lit("case "), self.key))

    @property
    def review_key(self) -> Column:
        """Puts the clusters in the random order in which people review them. For plain runs it is `sample_key`."""
        return F.md5(F.coalesce(self._named_cluster, group_key(), self.key))

    def select_rows(self, columns: Mapping[str, Column], where: Column | None = None) -> DataFrame:
        """Both runs' rows, with SCORE_KEY, CASE and the given expressions over RECORDS."""
        rows = select_records(self.store, self.run_ids, None)
        if self.revised is not None:
            rows = rows.join(self.revised, F.col("CASE_ID") == F.col("REVISED_ID"), "left")
        if self.cut is not None:
            rows = rows.join(self.cut, F.col("CONVERSATION_KEY") == F.col("CUT_KEY"), "left")
        keys = {"PAIR_KEY": self.key, "SLICE": read_metadata(self.slice_by) if self.slice_by else F.lit(NO_VALUE)}
        keys |= {"SPLIT_BY": self.split_by} if self.splits else {}
        keep = [*SCORE_KEY, "PARTITION_TYPE"]
        rows = project(rows if where is None else rows.filter(where), keep, {**keys, **columns})
        if self.splits:
            rows = self._split_cases(rows, [*keep, "SLICE", *columns])
        return self._assign_slices(rows, [*keep, "PAIR_KEY", *columns]) if self.slice_by else rows

    def _split_cases(self, rows: DataFrame, keep: list[str]) -> DataFrame:
        """Give each variant of a key its own PAIR_KEY. Equal variants pair first, and then the rest, in order.

        A key is not split if one run has its records with no variant at all, as when it maps no expected answers.
        """
        key, variant = ["PARTITION_TYPE", "PAIR_KEY"], F.col("SPLIT_BY")
        same_key, same_variant = Window.partition_by(*key), Window.partition_by(*key, "VARIANT_TEXT")
        ends = {"RUN": (F.min, F.col("RUN_ID")), "FIRST": (F.min, variant), "LAST": (F.max, variant)}
        seen = {
            f"{name}_{side}": fold(self.of(side, value)).over(same_key)
            for name, (fold, value) in ends.items()
            for side in "AB"
        }
        rows = project(rows, [*keep, "PAIR_KEY"], {"VARIANT_TEXT": F.coalesce(variant, F.lit("")), **seen})
        mixed = (F.col("FIRST_A") != F.col("LAST_A")) | (F.col("FIRST_B") != F.col("LAST_B"))
        a_has, b_has = (F.col(f"RUN_{side}").is_null() | F.col(f"FIRST_{side}").is_not_null() for side in "AB")
        shared = F.min("RUN_ID").over(same_variant) != F.max("RUN_ID").over(same_variant)
        keep = [*keep, "PAIR_KEY", "VARIANT_TEXT"]
        rows = project(rows, keep, {"SPLITS": flag(mixed & a_has & b_has), "SHARED": flag(shared)})

        rank = F.dense_rank().over(Window.partition_by(*key, "RUN_ID", "SHARED").order_by("VARIANT_TEXT"))
        suffix = F.when(F.col("SHARED") == 1, F.col("VARIANT_TEXT")).otherwise(F.col("VARIANT_RANK").cast(TEXT))
        split = F.when(F.col("SPLITS") == 1, F.concat(F.col("PAIR_KEY"), F.lit("\x1f"), suffix))
        ranked = project(rows, [*keep, "SPLITS", "SHARED"], {"VARIANT_RANK": rank})
        return project(ranked, keep[:-2], {"PAIR_KEY": split.otherwise(F.col("PAIR_KEY"))})

    def _assign_slices(self, rows: DataFrame, keep: list[str]) -> DataFrame:
        """Give each case the baseline's slice, or else the candidate's. Trials that disagree keep their own."""
        repeats, own = Window.partition_by("PARTITION_TYPE", "PAIR_KEY"), F.col("SLICE")
        ends = {
            name: F.coalesce(fold(self.of("A", own)).over(repeats), fold(own).over(repeats))
            for name, fold in (("FIRST_VALUE_SEEN", F.min), ("LAST_VALUE_SEEN", F.max))
        }
        first, last = map(F.col, ends)
        agreed = F.coalesce(F.when(first == last, first), own, F.lit(NO_VALUE))
        return project(project(rows, [*keep, "SLICE"], ends), keep, {"SLICE": agreed})

    def number_trials(self, columns: Mapping[str, Column], repeats: bool, where: Column | None = None) -> DataFrame:
        """`select_rows`, with each record's PLACE among its run's trials of that case."""
        if not repeats:
            return self.select_rows({**columns, "PLACE": F.lit(1)}, where)
        order = {"BY_ID": F.col("INPUT_ID"), "BY_ROW": F.coalesce(F.col("ROW_INDEX"), F.lit(0))}
        place = F.row_number().over(Window.partition_by("RUN_ID", *CASE).order_by(*order, "RECORD_ID"))
        return project(self.select_rows({**columns, **order}, where), [*SCORE_KEY, *CASE, *columns], {"PLACE": place})

    def count_rows(self) -> dict[tuple[str, str], Counts]:
        """Count the rows by partition type and slice, in one statement that reads no scores."""
        flags = {
            "WITHOUT_INPUT": flag(self._given_key.is_null()),
            "GROUPED": flag(group_key().is_not_null()),
            "CLUSTERED": flag(self._named_cluster.is_not_null()),
            "UNKEYED": flag(LACKS_KEYS),
        }
        ends = {"TRACE": (F.min, "TRACE"), "FIRST": (F.min, "OWN_VARIANT"), "LAST": (F.max, "OWN_VARIANT")}
        cases = aggregate(
            self.select_rows({**flags, "TRACE": F.col("TRACE_ID"), "OWN_VARIANT": self.variant}),
            CASE,
            {
                "A": (F.sum, flag(self.baseline.rows)),
                "B": (F.sum, flag(self.candidate.rows)),
                **{name: (F.sum, F.col(name)) for name in flags},
                **{
                    f"{name}_{side}": (fold, self.of(side, F.col(of)))
                    for name, (fold, of) in ends.items()
                    for side in "AB"
                },
            },
        )
        a, b = F.col("A"), F.col("B")
        variant_a, variant_b = (F.coalesce(f"FIRST_{side}", F.lit("")) for side in "AB")
        totals = {
            "ROWS_A": a,
            "ROWS_B": b,
            "MATCHED": F.least(a, b),
            "REPEATED": flag((a > 1) | (b > 1)),
            "MIXED": flag((F.col("FIRST_A") != F.col("LAST_A")) | (F.col("FIRST_B") != F.col("LAST_B"))),
            "CHANGED": flag((F.least(a, b) > 0) & (variant_a != variant_b)),
            "SAME_TRACE": flag(F.col("TRACE_A") == F.col("TRACE_B")),
            **{name: F.col(name) for name in flags},
        }
        counts = aggregate(cases, CASE[:2], {name: (F.sum, column) for name, column in totals.items()})
        rows = counts.limit(len(PartitionType) * MAX_SLICES + 1).collect()
        check_slice_count(self.slice_by, rows)
        return {
            (row["PARTITION_TYPE"], row["SLICE"]): Counts(*(int(row[field.name.upper()]) for field in fields(Counts)))
            for row in rows
        }
