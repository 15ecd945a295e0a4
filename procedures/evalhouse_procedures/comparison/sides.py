"""The records of both runs, each with what pairs it, and a count of how they pair."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

from snowflake.snowpark import Column, DataFrame, Window
from snowflake.snowpark import functions as F

from evalhouse_core.compare_options import CompareOptions
from evalhouse_core.errors import LimitExceededError
from evalhouse_core.statuses import PartitionType, ScoreStatus
from evalhouse_procedures.storage.expressions import TEXT, aggregate, flag, is_in, project
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store

MAX_SLICES = 200
NO_VALUE = ""
SCORE_KEY = ["RUN_ID", "RECORD_ID", "CONTENT_HASH"]
INPUT = ["PARTITION_TYPE", "SLICE", "PAIR_KEY"]

_LIKE_METADATA = {"conversation_id": "SESSION_ID", "session_id": "SESSION_ID", "model": "MODEL"}
_IS_RECORD = F.col("PARTITION_TYPE") == PartitionType.TRACE.value


def pair_key(match_on: str = "input") -> Column:
    """What two rows of RECORDS must share to be a pair. One with no input pairs only with a copy of itself."""
    itself = F.concat(F.lit("record "), F.col("RECORD_ID"), F.coalesce(F.col("TRACE_ID"), F.lit("")))
    return F.coalesce(_given_key(match_on), itself)


def _given_key(match_on: str) -> Column:
    if match_on == "input":
        return F.col("INPUT_KEY")
    return F.when(_IS_RECORD, F.col("INPUT_ID")).otherwise(F.col("INPUT_KEY"))


def trace_of_span() -> Column:
    """Spans of one trace are not independent, so they are resampled together."""
    return F.when(F.col("PARTITION_TYPE") == PartitionType.SPAN.value, F.col("TRACE_ID"))


def select_scored(store: Store, run_ids: Sequence[str], metrics: Sequence[str] | None = None) -> DataFrame:
    """The runs' scores. Joining them to the records on SCORE_KEY drops those whose record has changed since."""
    wanted = is_in("RUN_ID", run_ids) & (F.col("STATUS") == ScoreStatus.SCORED.value)
    if metrics is not None:
        wanted &= is_in("METRIC", metrics)
    return store.table("SCORES").filter(wanted).select(*SCORE_KEY, "METRIC", "SCORE")


def _metadata(name: str) -> Column:
    value = F.get(F.col("METADATA"), F.lit(name)).cast(TEXT)
    return F.coalesce(value, F.col(_LIKE_METADATA[name])) if name in _LIKE_METADATA else value


@dataclass(frozen=True)
class Counts:
    """How the rows of one partition type, in one slice, pair up."""

    rows_a: int = 0
    rows_b: int = 0
    matched: int = 0
    without_input: int = 0
    repeated: int = 0
    clustered: int = 0
    same_trace: int = 0


@dataclass(frozen=True)
class Sides:
    """Two runs, and how to pair them."""

    store: Store
    baseline: StoredRun
    candidate: StoredRun
    options: CompareOptions
    slice_by: str | None = None

    @property
    def run_ids(self) -> list[str]:
        return [self.baseline.run_id, self.candidate.run_id]

    def of(self, side: str, value: Column) -> Column:
        """The value on rows of side A or B, and NULL on the other's."""
        return F.when((self.baseline if side == "A" else self.candidate).rows, value)

    @property
    def cluster(self) -> Column:
        """The unit that a record is resampled with, or NULL when that is just its input."""
        name = self.options.cluster_by
        return F.coalesce(_metadata(name), trace_of_span()) if name else trace_of_span()

    def records(self, columns: Mapping[str, Column], where: Column | None = None) -> DataFrame:
        """Both runs' rows, with SCORE_KEY, INPUT and the given expressions over RECORDS."""
        rows = select_records(self.store, self.run_ids, None)
        keys = {
            "PAIR_KEY": pair_key(self.options.match_on),
            "SLICE": _metadata(self.slice_by) if self.slice_by else F.lit(NO_VALUE),
        }
        rows = project(
            rows if where is None else rows.filter(where), [*SCORE_KEY, "PARTITION_TYPE"], {**keys, **columns}
        )
        return self._assign_slices(rows, list(columns)) if self.slice_by else rows

    def _assign_slices(self, rows: DataFrame, keep: list[str]) -> DataFrame:
        """Give each input the baseline's slice, or else the candidate's. Trials that disagree keep their own."""
        repeats, own = Window.partition_by("PARTITION_TYPE", "PAIR_KEY"), F.col("SLICE")
        ends = {
            name: F.coalesce(fold(self.of("A", own)).over(repeats), fold(own).over(repeats))
            for name, fold in (("FIRST_VALUE_SEEN", F.min), ("LAST_VALUE_SEEN", F.max))
        }
        keep = [*SCORE_KEY, "PARTITION_TYPE", "PAIR_KEY", *keep]
        first, last = map(F.col, ends)
        agreed = F.coalesce(F.when(first == last, first), own, F.lit(NO_VALUE))
        return project(project(rows, [*keep, "SLICE"], ends), keep, {"SLICE": agreed})

    def number_trials(self, columns: Mapping[str, Column], repeats: bool, where: Column | None = None) -> DataFrame:
        """`records`, with each one's PLACE among its run's trials of that input, and how many TRIALS there are."""
        if not repeats:
            return self.records({**columns, "PLACE": F.lit(1), "TRIALS": F.lit(1)}, where)
        order = {"BY_ID": F.col("INPUT_ID"), "BY_ROW": F.coalesce(F.col("ROW_INDEX"), F.lit(0))}
        same_input = Window.partition_by("RUN_ID", *INPUT)
        counts = {
            "PLACE": F.row_number().over(same_input.order_by(*order, "RECORD_ID")),
            "TRIALS": F.count("RECORD_ID").over(same_input),
        }
        return project(self.records({**columns, **order}, where), [*SCORE_KEY, *INPUT, *columns], counts)

    def count_rows(self) -> dict[tuple[str, str], Counts]:
        """Count the rows by partition type and slice, in one statement that reads no scores."""
        columns = {
            "KEYLESS": flag(_given_key(self.options.match_on).is_null()),
            "CLUSTER_KEY": self.cluster,
            "TRACE": F.col("TRACE_ID"),
        }
        inputs = aggregate(
            self.records(columns),
            INPUT,
            {
                "A": (F.sum, flag(self.baseline.rows)),
                "B": (F.sum, flag(self.candidate.rows)),
                "KEYLESS": (F.sum, F.col("KEYLESS")),
                "CLUSTERED": (F.count, F.col("CLUSTER_KEY")),
                **{f"TRACE_{side}": (F.min, self.of(side, F.col("TRACE"))) for side in "AB"},
            },
        )
        a, b = F.col("A"), F.col("B")
        totals = {
            "ROWS_A": a,
            "ROWS_B": b,
            "MATCHED": F.least(a, b),
            "WITHOUT_INPUT": F.col("KEYLESS"),
            "REPEATED": flag((a > 1) | (b > 1)),
            "CLUSTERED": F.col("CLUSTERED"),
            "SAME_TRACE": flag(F.col("TRACE_A") == F.col("TRACE_B")),
        }
        counts = aggregate(inputs, INPUT[:2], {name: (F.sum, column) for name, column in totals.items()})
        rows = counts.limit(len(PartitionType) * MAX_SLICES + 1).collect()
        if len({row["SLICE"] for row in rows}) > MAX_SLICES:
            raise LimitExceededError(f"{self.slice_by!r} has more than {MAX_SLICES} values. Slice by a coarser column.")
        return {
            (row["PARTITION_TYPE"], row["SLICE"]): Counts(*(int(row[field.name.upper()]) for field in fields(Counts)))
            for row in rows
        }
