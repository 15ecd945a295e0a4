"""Find the cases that are not the same in both runs: those that were relabelled, reworded or retired."""

from collections.abc import Sequence

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.record_fields import EXPECTED_COLUMNS
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.pairing import PairedRuns
from evalhouse_procedures.comparison.sides import Sides
from evalhouse_procedures.storage.cases import TURN_COUNT, get_expected_hash
from evalhouse_procedures.storage.expressions import aggregate, any_of, digest, get_value

_NEVER = F.lit(False)


class CaseChanges:
    """Tests on a row that has each of `columns` twice, with the endings _A and _B.

    Attributes:
        columns: Expressions over RECORDS. There are none if the runs' counts show that no case changed.
    """

    def __init__(self, runs: PairedRuns, metrics: Sequence[MetricPair]) -> None:
        sides = runs.sides
        self.columns: dict[str, Column] = {}
        self._tags: dict[str, str] = {}  # For each metric that reads metadata, the column of what it reads.
        if runs.total("changed"):
            self.columns["EXPECTED"] = F.col("EXPECTED_KEY")
            if sides.share_dataset and sides.options.match_on == "input":
                self.columns["WORDING"] = sides.wording
            elif sides.options.match_on == "input_id":  # The words may differ, but a lost turn may be the bad one.
                self.columns["WORDING"] = TURN_COUNT
        # A log's metadata may be the app's own output, but a dataset's is part of the case.
        if sides.share_dataset and sides.baseline.dataset_version != sides.candidate.dataset_version:
            metadata = F.col("METADATA")
            for place, metric in enumerate(metrics):
                if keys := sorted({read.key or "" for read in metric.selectors if read.field == "metadata"}):
                    name = self._tags[metric.name] = f"TAGS_{place}"
                    self.columns[name] = digest([get_value(metadata, key) if key else metadata for key in keys])

    def _differs(self, name: str) -> Column:
        return F.col(f"{name}_A") != F.col(f"{name}_B") if name in self.columns else _NEVER

    def is_reworded(self) -> Column:
        """Whether a dataset's case gives the app something else in each run, or a conversation has other turns."""
        return F.coalesce(self._differs("WORDING"), F.lit(False))

    def is_relabelled(self, metric: MetricPair) -> Column:
        """Whether an expected value that the metric reads has changed. An imported score may have read any.

        Where one run lacks the value, a metric that needs it is not applicable there, so that is no change.
        """
        tests = [self._differs(self._tags[metric.name])] if metric.name in self._tags else []
        for name in EXPECTED_COLUMNS if "EXPECTED" in self.columns else ():
            a, b = (get_expected_hash(F.col(f"EXPECTED_{side}"), name) for side in "AB")
            readers = [read for read in metric.selectors if read.field == name.lower()]
            if any(read.optional for read in readers):
                tests.append(F.coalesce(a, F.lit("")) != F.coalesce(b, F.lit("")))
            elif readers or metric.imported:
                tests.append(a != b)
        return F.coalesce(any_of(tests), F.lit(False)) if tests else _NEVER


def select_retired(sides: Sides) -> DataFrame | None:
    """RETIRED_ID of each case that was removed from the runs' dataset by the candidate's version, if they share one."""
    if not sides.share_dataset:
        return None
    version, last = sides.candidate.dataset_version, F.col("TO_VERSION")
    states = sides.store.table("DATASET_CASES").filter(
        (F.col("DATASET_ID") == sides.candidate.dataset_id) & (F.col("FROM_VERSION") <= version)
    )
    current = F.when(last.is_null() | (last > version), F.lit(1))
    cases = aggregate(states, ["CASE_ID"], {"CURRENT_STATES": (F.count, current)})
    return cases.filter(F.col("CURRENT_STATES") == 0).select(F.col("CASE_ID").alias("RETIRED_ID"))
