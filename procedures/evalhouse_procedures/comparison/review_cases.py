"""The cases that people review: their random order, their labels, and the part of the order that is labelled."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from snowflake.snowpark import DataFrame, Row, Window
from snowflake.snowpark import functions as F

from evalhouse_core.statistics.correction import JudgedChange, LabelledDraw
from evalhouse_core.statistics.histogram import Floats
from evalhouse_core.verdicts import CaseStatus
from evalhouse_procedures.comparison.case_rows import has_status, select_cases
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.pairing import PairedRuns
from evalhouse_procedures.storage.cases import IS_RECORD
from evalhouse_procedures.storage.expressions import NUMBER, Measures, aggregate, flag, project
from evalhouse_procedures.storage.label_rows import LabelScale, select_labels
from evalhouse_procedures.storage.run_metrics import definition_columns
from evalhouse_udfs.metrics.definitions import Imported

MAX_DRAWN = 10_000
"""The most clusters that a draw holds. The procedure fetches one row for each."""

REVIEW_CASE = ["SLICE", "PAIR_KEY"]
_RECORD = ["RUN_ID", "RECORD_ID"]


class _ReviewedMetric(MetricPair):
    """A metric whose cases people label. It acts as an imported one, since people may read any expected answer."""

    @property
    def imported(self) -> bool:
        return True


def select_answered(runs: PairedRuns) -> DataFrame:
    """Both runs' records on which the app did not crash, each with its REVIEW_CASE and its cluster's ORDER_KEY."""
    columns = {"ORDER_KEY": runs.sides.review_key, "ANSWERED": flag(F.col("ERROR").is_null())}
    rows = runs.sides.select_rows(columns, IS_RECORD)
    return rows.filter(F.col("ANSWERED") == 1).select(*_RECORD, *REVIEW_CASE, "ORDER_KEY")


def select_review_cases(
    runs: PairedRuns, labels: str | None, metric: MetricPair | None, sample_ends: Mapping[str, str] | None = None
) -> DataFrame:
    """The cases of `select_cases` that some run answered, with any `labels`. With no metric, none has a judge's score.

    A case is PAIRED (1) if both runs answered it and it is the same case in both, whatever the judge made of it.
    """
    unscored = Row(**definition_columns(Imported()))
    # No metric can be named "", so that finds no scores.
    reviewed = _ReviewedMetric(*((metric.name, metric.a, metric.b) if metric else ("", unscored, unscored)), None)
    cases = select_cases(runs, [reviewed], sample_ends or {}).select(
        *REVIEW_CASE, "STATUS", "WEIGHT", "MEAN_A", "MEAN_B"
    )
    both = (F.col("ANSWERS_A") > 0) & (F.col("ANSWERS_B") > 0)
    paired = both & ~has_status(CaseStatus.RELABELLED, CaseStatus.REWORDED)
    answers = _select_case_labels(runs, labels) if labels else _fold_answers(runs, select_answered(runs), {}, {})
    return project(cases.join(answers, REVIEW_CASE), ["*"], {"PAIRED": flag(paired)})


def _select_case_labels(runs: PairedRuns, name: str) -> DataFrame:
    """Each case's ORDER_KEY, its count of UNLABELLED records, and for each side its ANSWERS and mean LABEL.

    Where some people labelled all of a case's records, only they count, so that a strict labeller cannot weigh on one
    run alone. Otherwise SOLE names a labeller of each side.
    """
    sides, case = runs.sides, Window.partition_by(*REVIEW_CASE)
    records = project(select_answered(runs), ["*"], {"DUE": F.count("RECORD_ID").over(case)})
    labels = select_labels(sides.store, sides.run_ids, name).select(*_RECORD, "LABELLER", "SCORE")
    given = F.count("SCORE").over(Window.partition_by(*REVIEW_CASE, "LABELLER"))
    rows = project(records.join(labels, _RECORD, "left"), ["*"], {"GIVEN": given})
    rows = project(rows, ["*"], {"WHOLE": flag(F.col("GIVEN") == F.col("DUE"))})
    rows = project(rows, ["*"], {"ANY_WHOLE": F.max("WHOLE").over(case)}).filter(F.col("WHOLE") == F.col("ANY_WHOLE"))

    sole, score = F.when(F.col("WHOLE") == 0, F.col("LABELLER")), F.col("SCORE")
    ends = {"LEAST": (F.min, score), "MOST": (F.max, score)}
    records = aggregate(
        rows, [*_RECORD, *REVIEW_CASE, "ORDER_KEY"], {"LABEL": (F.avg, score), "SOLE": (F.min, sole), **ends}
    )
    sided: Measures = {"LABEL": (F.avg, F.col("LABEL")), "SOLE": (F.min, F.col("SOLE"))}
    measures: Measures = {name: (fold, F.col(name)) for name, (fold, _) in ends.items()}
    return _fold_answers(runs, records, sided, {**measures, "UNLABELLED": (F.sum, flag(F.col("LABEL").is_null()))})


def _fold_answers(runs: PairedRuns, records: DataFrame, sided: Measures, measures: Measures) -> DataFrame:
    """From answered records to cases: their ORDER_KEY and `measures`, and for each side its ANSWERS and `sided`."""
    sided = {"ANSWERS": (F.count, F.col("RECORD_ID")), "ORDER": (F.min, F.col("ORDER_KEY")), **sided}
    own = {f"{name}_{side}": (fold, runs.sides.of(side, it)) for name, (fold, it) in sided.items() for side in "AB"}
    cases = aggregate(records, REVIEW_CASE, {**own, **measures})
    return project(cases, ["*"], {"ORDER_KEY": F.coalesce("ORDER_A", "ORDER_B")})


@dataclass(frozen=True)
class Review:
    """One slice's sums: a row for each cluster of the labelled draw, and one for all the others together."""

    rows: list[Row]

    @property
    def drawn(self) -> list[Row]:
        return sorted((row for row in self.rows if row["DRAWN_KEY"] is not None), key=lambda row: row["DRAWN_KEY"])

    @property
    def n_labelled(self) -> int:
        """The cases in the labelled draw."""
        return round(float(self.column("SIZE").sum()))

    @property
    def n_unused(self) -> int:
        """The labelled cases beyond it."""
        return round(self.total("LABELLED")) - self.n_labelled

    def total(self, name: str) -> float:
        """The sum of one of the columns of `fetch_reviews` over all clusters."""
        return sum(float(row[name] or 0) for row in self.rows)

    def column(self, name: str) -> Floats:
        """One of those columns for the labelled draw."""
        return np.array([float(row[name] or 0) for row in self.drawn])

    def to_draw(self, sign: float) -> LabelledDraw:
        """The labelled clusters. `sign` is -1 if the judge and the labels point opposite ways."""
        labelled = self.column("LABEL_B") - self.column("LABEL_A")
        open_size = self.total("OPEN_SIZE") if self.total("OPEN_IN_PART") or self.n_unused else 0.0
        return LabelledDraw(self.column("SIZE"), labelled, sign * self.column("X"), self.column("JUDGED"), open_size)

    def to_judged(self, sign: float, span: float) -> JudgedChange:
        """The judge's change over all the cases that can be drawn."""
        size, clusters = self.total("JUDGED") or 1.0, round(self.total("HAS_JUDGED"))
        mean = self.total("X") / size
        squares = self.total("XX") - 2 * mean * self.total("XS") + mean**2 * self.total("SS")
        return JudgedChange(sign * mean, max(squares, 0) / size**2 * clusters / max(clusters - 1, 1), clusters, span)


def fetch_reviews(cases: DataFrame, scale: LabelScale) -> dict[str, Review]:
    """Each slice's `Review`, in one statement. The draw ends before the first cluster that lacks a label."""
    paired, weight = F.col("PAIRED") == 1, F.col("WEIGHT").cast(NUMBER)
    judged, is_new = paired & has_status(CaseStatus.MATCHED), has_status(CaseStatus.NEW)
    weighed = {
        "SIZE": F.when(paired, 1.0),
        "LABELLED": F.when(paired & (F.col("UNLABELLED") == 0), 1.0),
        "JUDGED": F.when(judged, 1.0),
        "X": F.when(judged, F.col("MEAN_B") - F.col("MEAN_A")),
        "JUDGE_A": F.when(judged, F.col("MEAN_A")),
        **{name: F.when(paired, F.col(name)) for name in ("LABEL_A", "LABEL_B")},
        "NEW_CASES": F.when(is_new, 1.0),
        "BASELINE_CRASHED": F.when(~is_new & (F.col("ANSWERS_A") == 0), 1.0),
        "DROPPED": F.when(~paired & (F.col("ANSWERS_A") > 0) & ~has_status(CaseStatus.RETIRED), 1.0),
    }
    ends = {"LEAST": F.min, "MOST": F.max, "SOLE_A": F.min, "SOLE_B": F.min}
    along = {name: (fold, F.col(name)) for name, fold in ends.items()}
    sums = {name: (F.sum, F.coalesce(value * weight, F.lit(0.0))) for name, value in weighed.items()}
    clusters = aggregate(cases, ["SLICE", "ORDER_KEY"], {**sums, **along})

    order, size = F.col("ORDER_KEY"), F.col("SIZE")
    drawable = F.when(size > 0, order)
    places = {
        "FIRST_OPEN": F.min(F.when(F.col("LABELLED") < size, order)).over(),
        "PLACE": F.dense_rank().over(Window.order_by(drawable.asc_nulls_last())),
    }
    inside = (F.col("FIRST_OPEN").is_null() | (order < F.col("FIRST_OPEN"))) & (F.col("PLACE") <= MAX_DRAWN)
    x, s = F.col("X"), F.col("JUDGED")
    moments = {"XX": x * x, "XS": x * s, "SS": s * s, "HAS_JUDGED": flag(s > 0)}
    is_next = order == F.col("FIRST_OPEN")
    moments |= {"OPEN_SIZE": F.when(is_next, size), "OPEN_IN_PART": flag(is_next & F.col("LEAST").is_not_null())}
    keyed = project(project(clusters, ["*"], places), ["*"], {"DRAWN_KEY": F.when(inside, drawable), **moments})
    totals = {name: (F.sum, F.col(name)) for name in (*sums, *moments)}

    reviews: dict[str, Review] = {}
    for row in aggregate(keyed, ["SLICE", "DRAWN_KEY"], {**totals, **along}).collect():
        reviews.setdefault(row["SLICE"], Review([])).rows.append(row)
        if row["LEAST"] is not None:
            scale.check_seen(row["LEAST"], row["MOST"])
    return reviews
