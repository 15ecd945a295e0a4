"""JUDGE_AGREEMENT: how well a metric's scores agree with labels on the same records."""

from typing import Any

from snowflake.snowpark import Column, DataFrame, Session, Window
from snowflake.snowpark import functions as F
from snowflake.snowpark.types import DoubleType

from evalhouse_core.errors import InvalidArgumentError, InvalidDataError, NotFoundError, format_names, suggest_name
from evalhouse_core.statuses import ScoreStatus
from evalhouse_procedures.storage.records import select_records, select_scores
from evalhouse_procedures.storage.run_metrics import load_metrics
from evalhouse_procedures.storage.runs import StoredRun, load_run
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.metrics.definitions import Definition

MAX_DISAGREEMENTS = 1000
_EXCERPT_LENGTH = 2000
_ROUNDING = 1e-9


def judge_agreement(
    session: Session,
    app_name: str,
    run_name: str,
    metric: str,
    labels: str,
    threshold: float | None,
    worst: int | None,
    home: str,
) -> dict[str, Any]:
    """Compare a metric with labels, which are another score of the run, such as an imported `SCORE.human`.

    Both are scaled to 0..1, and a value of at least `threshold` (0.5) counts as high. Returns the share of records on
    which both are high or both low, Cohen's kappa for that, Spearman's rank correlation, the four counts behind them,
    and the `worst` (10) records where the two differ most. A figure that the data does not define is NULL.
    Scores outside 0..1 need a declared range: without one only the rank correlation is given, and `warning` says so.
    """
    threshold, worst = 0.5 if threshold is None else threshold, 10 if worst is None else worst
    if not 0 < threshold <= 1 or not 0 <= worst <= MAX_DISAGREEMENTS or metric == labels:
        raise InvalidArgumentError(
            f"Give two different metrics, a threshold above 0 and up to 1, and a worst from 0 to {MAX_DISAGREEMENTS}; "
            f"not {metric!r}, {labels!r}, {threshold} and {worst}."
        )
    store = Store(session, home)
    run = load_run(store, app_name, run_name)
    judge, people = _load_definitions(store, run, metric, labels)
    scored = select_scores(store, [run.run_id]).filter(F.col("STATUS") == ScoreStatus.SCORED.value)
    labelled = scored.filter(F.col("METRIC") == labels).select("RECORD_ID", F.col("SCORE").alias("LABEL"))
    judged = scored.filter(F.col("METRIC") == metric).select("RECORD_ID", "SCORE", "EXPLANATION")
    both = labelled.join(judged, "RECORD_ID", "left")
    extremes = (extreme(name) for name in ("SCORE", "LABEL") for extreme in (F.min, F.max))
    n, n_labelled, *seen = both.agg(F.count("SCORE"), F.count("LABEL"), *extremes).collect()[0]
    if not n:
        raise InvalidDataError(f"No record of run {run_name!r} has a score for both {metric!r} and {labels!r}.")

    ranges = {metric: _find_range(judge, *seen[:2]), labels: _find_range(people, *seen[2:])}
    score, label = _scale("SCORE", ranges[metric]), _scale("LABEL", ranges[labels])
    if {judge.higher_is_better, people.higher_is_better} == {True, False}:
        label = 1 - label
    pairs = both.filter(F.col("SCORE").is_not_null()).select(
        "RECORD_ID", "SCORE", "LABEL", "EXPLANATION", score.alias("X"), label.alias("Y")
    )
    figures = _compute_agreement(pairs, int(n), threshold - _ROUNDING)
    counts = {"metric": metric, "labels": labels, "n": int(n), "n_unscored": int(n_labelled - n)}
    if unknown := [name for name, found in ranges.items() if found is None]:
        warning = (
            f"Agreement, kappa and the disagreements need the range of {format_names(unknown)}. Declare min_score and "
            "max_score; for labels from 1 to 5, register the name as {'kind': 'imported', 'min_score': 1, "
            "'max_score': 5}."
        )
        known = {"rank_correlation": figures["rank_correlation"], "disagreements": [], "warning": warning}
        return counts | dict.fromkeys(figures) | known
    disagreements = _find_disagreements(store, run, pairs, worst) if worst else []
    return counts | figures | {"disagreements": disagreements, "warning": None}


def _load_definitions(store: Store, run: StoredRun, *names: str) -> list[Definition]:
    bound = load_metrics(store, run)
    for name in names:
        if name not in bound:
            raise NotFoundError(
                f"Run {run.run_name!r} has no metric {name!r}.{suggest_name(str(name), bound)} "
                f"It has {format_names(bound)}."
            )
    return [bound[name].definition for name in names]


def _find_range(definition: Definition, least: float, most: float) -> tuple[float, float] | None:
    """The declared range; or else 0..1, if the values lie there. Values that are all 1 could be a scale's lowest."""
    low, high = definition.min_score, definition.max_score
    if low is not None and high is not None:
        return low, high
    is_share = low in (None, 0) and high in (None, 1) and 0 <= least < 1 and most <= 1
    return (0.0, 1.0) if is_share else None


def _scale(column: str, bounds: tuple[float, float] | None) -> Column:
    """Scale a column to 0..1. With no range it stays as it is, which still gives its ranks."""
    low, high = bounds or (0.0, 1.0)
    return (F.col(column) - low) / (high - low)


def _compute_agreement(pairs: DataFrame, n: int, threshold: float) -> dict[str, Any]:
    def rank(name: str) -> Column:
        """Twice the distance from the middle rank, with ties at their mean rank."""
        up, down = (F.rank().over(Window.order_by(order)) for order in (F.col(name).asc(), F.col(name).desc()))
        return (up - down).cast(DoubleType())

    def level(name: str) -> Column:
        return F.when(F.col(name) >= threshold, F.lit("high")).otherwise(F.lit("low"))

    ranked = pairs.select(level("X").alias("A"), level("Y").alias("B"), rank("X").alias("RX"), rank("Y").alias("RY"))
    products = {"XY": F.col("RX") * F.col("RY"), "XX": F.col("RX") * F.col("RX"), "YY": F.col("RY") * F.col("RY")}
    terms = ranked.select("A", "B", *(value.alias(name) for name, value in products.items()))
    cells = terms.group_by("A", "B").agg(F.count("XY"), *(F.sum(name) for name in products)).collect()

    counts = {(a, b): 0 for a in ("high", "low") for b in ("high", "low")} | {(a, b): int(c) for a, b, c, *_ in cells}
    agreement = (counts["high", "high"] + counts["low", "low"]) / n
    judged_high = (counts["high", "high"] + counts["high", "low"]) / n
    labelled_high = (counts["high", "high"] + counts["low", "high"]) / n
    chance = judged_high * labelled_high + (1 - judged_high) * (1 - labelled_high)
    xy, xx, yy = (sum(float(cell[place]) for cell in cells) for place in (3, 4, 5))
    return {
        "agreement": agreement,
        "kappa": (agreement - chance) / (1 - chance) if chance < 1 else None,
        "rank_correlation": xy / (xx * yy) ** 0.5 if xx and yy else None,
        "counts": {f"metric_{a}_label_{b}": count for (a, b), count in counts.items()},
    }


def _find_disagreements(store: Store, run: StoredRun, pairs: DataFrame, worst: int) -> list[dict[str, Any]]:
    gaps = pairs.select("RECORD_ID", "SCORE", "LABEL", "EXPLANATION", F.abs(F.col("X") - F.col("Y")).alias("GAP"))
    texts = [F.substring(F.col(name), 1, _EXCERPT_LENGTH).alias(name) for name in ("INPUT", "OUTPUT")]
    rows = gaps.filter(F.col("GAP") > _ROUNDING).join(
        select_records(store, [run.run_id], None).select("RECORD_ID", *texts), "RECORD_ID"
    )
    found = rows.sort(F.col("GAP").desc(), F.col("RECORD_ID").asc()).limit(worst).collect()
    return [{name.lower(): value for name, value in row.as_dict().items()} for row in found]
