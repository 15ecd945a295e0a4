"""JUDGE_AGREEMENT: how well a metric's scores agree with labels on the same records."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from snowflake.snowpark import Column, DataFrame, Row, Session, Window
from snowflake.snowpark import functions as F

from evalhouse_core.errors import InvalidArgumentError, InvalidDataError, NotFoundError, format_names, suggest_name
from evalhouse_core.statistics.concordance import bound_rank_correlation, measure_agreement, measure_difference
from evalhouse_procedures.scoring.raters import Rater, load_judges, load_people
from evalhouse_procedures.storage.cases import sample_key
from evalhouse_procedures.storage.expressions import NUMBER, aggregate, flag, project
from evalhouse_procedures.storage.records import select_records
from evalhouse_procedures.storage.run_metrics import load_metrics
from evalhouse_procedures.storage.runs import StoredRun, load_run
from evalhouse_procedures.storage.store import Store

MAX_DISAGREEMENTS = 1000
_EXCERPT_LENGTH = 2000
_ROUNDING = 1e-9
_LEVELS = ("low", "high")
_NEED_RANGES = ("agreement", "agreement_interval", "kappa", "kappa_interval", "counts", "people", "versus")


def judge_agreement(
    session: Session,
    app_name: str,
    run_name: str,
    metric: str,
    labels: str,
    threshold: float | None,
    worst: int | None,
    versus: str | None,
    home: str,
) -> dict[str, Any]:
    """Compare a metric with labels: those of `ADD_LABELS`, or another score of the run, such as `SCORE.human`.

    Both are scaled to 0..1, and a value of at least `threshold` (0.5) counts as high. Returns the share of records on
    which both are high or both low, Cohen's kappa for that and Spearman's rank correlation, each with a 95% interval;
    the four counts behind them; and the `worst` (10) records where the two differ most. `people` has the labellers'
    agreement with each other. `versus` names another metric, or a replaced version of this one, to show beside it on
    the records that both scored. A figure that the data does not define is NULL. Scores outside 0..1 need a declared
    range: without one only the rank correlation is given, and `warning` says so.
    """
    threshold, worst = 0.5 if threshold is None else threshold, 10 if worst is None else worst
    if not 0 < threshold <= 1 or not 0 <= worst <= MAX_DISAGREEMENTS or metric in (labels, versus):
        raise InvalidArgumentError(
            f"Give two different metrics, a threshold above 0 and up to 1, and a worst from 0 to {MAX_DISAGREEMENTS}; "
            f"not {metric!r}, {versus if metric == versus else labels!r}, {threshold} and {worst}."
        )
    store, threshold = Store(session, home), threshold - _ROUNDING
    run = load_run(store, app_name, run_name)
    bound = load_metrics(store, run)
    raters = [*load_judges(store, run, bound, metric, versus), load_people(store, run, bound, labels)]

    rows = _join_scores(store, run, raters)
    scored = F.greatest(*(flag(F.col(f"SCORE_{place}").is_null()) for place in range(len(raters)))) == 0
    ends = [end(F.col(f"SCORE_{place}")) for place in range(len(raters)) for end in (F.min, F.max)]
    n, n_labelled, *seen = rows.agg(F.sum(flag(scored)), F.count("RECORD_ID"), *ends).collect()[0]
    if not n_labelled and labels not in bound:
        raise NotFoundError(
            f"Run {run.run_name!r} has no metric {labels!r}, and no labels of that name.{suggest_name(labels, bound)} "
            f"It has {format_names(bound)}."
        )
    if not n:
        names = " and ".join(repr(rater.name) for rater in raters)
        raise InvalidDataError(f"No record of run {run_name!r} has a score for both {names}.")

    raters = [rater.with_range(*seen[2 * place : 2 * place + 2]) for place, rater in enumerate(raters)]
    raters = [rater.align_with(raters) for rater in raters]
    scaled = {f"X_{place}": rater.scale(F.col(f"SCORE_{place}")) for place, rater in enumerate(raters)}
    pairs = project(rows.filter(scored), ["*"], scaled)
    result = {"metric": metric, "labels": labels, "n": int(n), "n_unscored": int(n_labelled - n)}
    result |= _compute_figures(_count_cells(pairs, raters, threshold), raters)
    if unknown := [rater.name for rater in raters if rater.bounds is None]:
        warning = (
            f"Agreement, kappa and the disagreements need the range of {format_names(unknown)}. Declare min_score and "
            "max_score; for labels from 1 to 5, register the name as {'kind': 'imported', 'min_score': 1, "
            "'max_score': 5}."
        )
        return result | dict.fromkeys(_NEED_RANGES) | {"disagreements": [], "warning": warning}
    disagreements = _find_disagreements(store, run, pairs, len(raters) - 1, worst) if worst else []
    return result | {"disagreements": disagreements, "warning": None}


def _join_scores(store: Store, run: StoredRun, raters: Sequence[Rater]) -> DataFrame:
    """The labelled records, with CLUSTER_KEY, and each rater's score and note under its place: the people's last."""
    rows = project(select_records(store, [run.run_id], None), ["RECORD_ID"], {"CLUSTER_KEY": sample_key()})
    for place, rater in reversed(list(enumerate(raters))):
        own = project(
            rater.select_means(), ["RECORD_ID"], {f"{name}_{place}": F.col(name) for name in ("SCORE", "NOTE")}
        )
        rows = rows.join(own, "RECORD_ID", "inner" if rater is raters[-1] else "left")
    return rows


def _count_cells(pairs: DataFrame, raters: Sequence[Rater], threshold: float) -> list[Row]:
    """For each way in which the raters say high (1) or low (0) in HIGH_0 and so on, the sums behind the figures."""
    places, people = range(len(raters)), raters[-1]
    votes = {"VOTES": (F.count, F.col("SCORE")), "UP": (F.sum, flag(people.scale(F.col("SCORE")) >= threshold))}
    several = aggregate(people.ratings, ["RECORD_ID"], votes).filter(F.col("VOTES") > 1)

    def rank(name: str) -> Column:
        """Twice the distance from the middle rank, with ties at their mean rank."""
        up, down = (F.rank().over(Window.order_by(order)) for order in (F.col(name).asc(), F.col(name).desc()))
        return (up - down).cast(NUMBER)

    same_cluster = Window.partition_by("CLUSTER_KEY")
    levels = {f"HIGH_{place}": flag(F.col(f"X_{place}") >= threshold) for place in places}
    ranks = {f"RANK_{place}": rank(f"X_{place}") for place in places}
    sizes = {"PEERS": F.count("RECORD_ID").over(same_cluster), "VOTED_PEERS": F.count("VOTES").over(same_cluster)}
    rows = project(pairs.join(several, "RECORD_ID", "left"), ["VOTES", "UP"], levels | ranks | sizes)

    count, up = F.col("VOTES").cast(NUMBER), F.col("UP").cast(NUMBER)
    sums = {
        "N": F.lit(1),
        "SIZES": F.col("PEERS"),
        "N_VOTED": flag(count.is_not_null()),
        "VOTED_SIZES": F.when(count.is_not_null(), F.col("VOTED_PEERS")),
        "ONE_UP": up / count,
        "BOTH_UP": up * (up - 1) / (count * (count - 1)),
        **{f"SQUARES_{place}": F.col(name) * F.col(name) for place, name in enumerate(ranks)},
        **{f"PRODUCTS_{place}": F.col(name) * F.col(f"RANK_{places[-1]}") for place, name in enumerate(ranks)},
    }
    return list(aggregate(rows, list(levels), {name: (F.sum, value) for name, value in sums.items()}).collect())


def _total(cells: Sequence[Row], name: str) -> float:
    return sum(float(cell[name] or 0) for cell in cells)


def _compute_figures(cells: Sequence[Row], raters: Sequence[Rater]) -> dict[str, Any]:
    last = len(raters) - 1
    counts = np.zeros((2,) * len(raters))
    for cell in cells:
        counts[tuple(cell[: len(raters)])] = cell["N"]
    independent = counts.sum() ** 2 / _total(cells, "SIZES")  # As if a cluster's records were all alike.

    def measure(place: int) -> dict[str, Any]:
        table = counts.sum(axis=tuple(other for other in range(last) if other != place))
        spread = _total(cells, f"SQUARES_{place}") * _total(cells, f"SQUARES_{last}")
        correlation = _total(cells, f"PRODUCTS_{place}") / spread**0.5 if spread else None
        return measure_agreement(table, independent) | {
            "rank_correlation": correlation,
            "rank_correlation_interval": bound_rank_correlation(correlation, independent),
            "counts": {f"metric_{_LEVELS[a]}_label_{_LEVELS[b]}": int(table[a, b]) for a in (1, 0) for b in (1, 0)},
        }

    versus = {"metric": raters[1].name, **measure(1), **measure_difference(counts, independent)} if last > 1 else None
    return measure(0) | {"people": _compare_people(cells), "versus": versus}


def _compare_people(cells: Sequence[Row]) -> dict[str, Any] | None:
    """On the records with several labellers: how two of them agree, and how the judge agrees with one of them."""
    if not (n := _total(cells, "N_VOTED")):
        return None
    independent = n**2 / _total(cells, "VOTED_SIZES")
    one_up, both_up = _total(cells, "ONE_UP"), _total(cells, "BOTH_UP")
    split = one_up - both_up
    each_other = np.array([[n - both_up - 2 * split, split], [split, both_up]])
    by_level = [[cell for cell in cells if cell["HIGH_0"] == level] for level in (0, 1)]
    judge = np.array([[_total(own, "N_VOTED") - _total(own, "ONE_UP"), _total(own, "ONE_UP")] for own in by_level])
    beside = {f"judge_{name}": value for name, value in measure_agreement(judge, independent).items()}
    return {"n": round(n), **measure_agreement(each_other, independent), **beside}


def _find_disagreements(store: Store, run: StoredRun, pairs: DataFrame, last: int, worst: int) -> list[dict[str, Any]]:
    names = {"SCORE": "SCORE_0", "LABEL": f"SCORE_{last}", "EXPLANATION": "NOTE_0", "COMMENT": f"NOTE_{last}"}
    gap = F.abs(F.col("X_0") - F.col(f"X_{last}"))
    gaps = project(pairs, ["RECORD_ID"], {name: F.col(column) for name, column in names.items()} | {"GAP": gap})
    texts = [F.substring(F.col(name), 1, _EXCERPT_LENGTH).alias(name) for name in ("INPUT", "OUTPUT")]
    rows = gaps.filter(F.col("GAP") > _ROUNDING).join(
        select_records(store, [run.run_id], None).select("RECORD_ID", *texts), "RECORD_ID"
    )
    found = rows.sort(F.col("GAP").desc(), F.col("RECORD_ID").asc()).limit(worst).collect()
    return [{name.lower(): value for name, value in row.as_dict().items()} for row in found]
