"""One row for each metric and case: its mean score in each run, and whether it was compared or why not.

The summary, the gate and the listing by case all read these rows, so they cannot contradict each other.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum

from snowflake.snowpark import Column, DataFrame, Window
from snowflake.snowpark import functions as F

from evalhouse_core.statuses import ScoreStatus
from evalhouse_core.verdicts import CaseStatus
from evalhouse_procedures.comparison.case_changes import CaseChanges, select_retired
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.pairing import PairedRuns
from evalhouse_procedures.comparison.pairwise_metrics import select_results
from evalhouse_procedures.storage.cases import sample_key
from evalhouse_procedures.storage.expressions import (
    NUMBER,
    TEXT,
    Fold,
    Measures,
    aggregate,
    by_metric,
    falls,
    flag,
    is_in,
    make_schema,
    mean_of,
    mean_parts,
    project,
)
from evalhouse_procedures.storage.records import SCORE_KEY, select_records

GROUP = ["METRIC", "SLICE"]
_CASE = [*GROUP, "PAIR_KEY"]
_BY_CHANCE = 1e-4


class _Trial(IntEnum):
    """How a record came out on a metric. The first two are no fault of the run's."""

    SCORED = 0
    NOT_APPLICABLE = 1
    UNCOMPUTED = 2
    FAILED = 3
    CRASHED = 4


def join_results(runs: PairedRuns, metrics: Sequence[MetricPair], records: DataFrame) -> DataFrame:
    """Each record once for each metric of its level, with the STATUS and SCORE of its result, if it has one."""
    store = runs.sides.store
    levels = [(metric.name, metric.partition_type) for metric in metrics]
    wanted = records.join(store.literal_rows(levels, make_schema({"metric partition_type": TEXT})), "PARTITION_TYPE")
    scores = select_results(runs.sides, metrics, ["STATUS", "SCORE"])
    joined: DataFrame = wanted.join(scores, [*SCORE_KEY, "METRIC"], "left")
    return joined


def find_sample_ends(runs: PairedRuns, metrics: Sequence[MetricPair]) -> dict[str, str]:
    """For each metric that a run scored on a prefix of the sampling order, the `sample_key` at which that ends.

    There may be results beyond a prefix, such as those of must-pass cases, if it is too long to be there by chance.
    """
    found = {it.name: runs.sample_ends[it.name] for it in metrics if it.name in runs.sample_ends}
    if not (computed := [metric for metric in metrics if not metric.imported and metric.name not in found]):
        return found
    records = select_records(runs.sides.store, runs.sides.run_ids, None)
    rows = join_results(runs, computed, project(records, [*SCORE_KEY, "PARTITION_TYPE"], {"ORDER_KEY": sample_key()}))
    for (_, name), end in read_sample_ends(rows).items():
        found[name] = min(end, found.get(name, end))
    return found


def read_sample_ends(rows: DataFrame) -> dict[tuple[str, str], str]:
    """The ends by RUN_ID and METRIC, from each record's ORDER_KEY and the STATUS of its result, if it has one."""
    group, order, lacking = ["RUN_ID", "METRIC"], F.col("ORDER_KEY"), F.col("STATUS").is_null()
    states = {"LACKING": (F.max, flag(lacking)), "DONE": (F.max, flag(~lacking))}
    first_lacking = F.min(F.when(F.col("LACKING") == 1, order)).over(Window.partition_by(*group))
    clusters = project(aggregate(rows, [*group, "ORDER_KEY"], states), ["*"], {"END_KEY": first_lacking})
    counts: Measures = {
        "WITHIN": (F.sum, flag((F.col("DONE") == 1) & (order <= F.col("END_KEY")))),
        "ALL_DONE": (F.sum, F.col("DONE")),
        "CLUSTERS": (F.count, order),
    }
    return {
        (run_id, name): end
        for run_id, name, end, within, done, total in aggregate(clusters, [*group, "END_KEY"], counts).collect()
        if within and (within == done or (int(done) / int(total)) ** int(within) < _BY_CHANCE)
    }


def select_cases(
    runs: PairedRuns,
    metrics: Sequence[MetricPair],
    sample_ends: Mapping[str, str],
    examples: Mapping[str, Sequence[Column]] | None = None,
) -> DataFrame:
    """The cases of these metrics, by GROUP and PAIR_KEY.

    For each side, with the endings _A and _B, a row has its MEAN score and these counts: TRIALS, SCORED, GAPS (not
    applicable), SOUND (scored or not applicable), CRASHED and UNCOMPUTED. It also has STATUS; WEIGHT, how often it
    counts; OUTSIDE, 1 if it is beyond the sample; PAIRS, FELL and ROSE, counts of paired trials; its LOWEST and HIGHEST
    score; and CLUSTER_KEY, if the runs have clusters.

    `examples` gives each side an order of its trials, by SCORE and STATE. The first one's id and row are then
    RECORD and ROW.
    """
    sides, changes, retired = runs.sides, CaseChanges(runs, metrics), select_retired(runs.sides)
    carried = dict(changes.columns)
    carried |= {"CLUSTER": sides.cluster} if runs.has_clusters else {}
    carried |= {"CASE_ID": F.col("CASE_ID")} if retired is not None else {}
    carried |= {"CUT": sides.cut_share} if runs.cut_trials else {}
    counted = {"IDS": sides.counted_id} if runs.repeats else {}
    counted |= {"VARIANTS": sides.split_by} if sides.splits else {}
    shown = {"RECORD": F.col("RECORD_ID"), "ROW": F.coalesce(F.col("ROW_INDEX"), F.lit(0))} if examples else {}

    trials = _select_trials(runs, metrics, sample_ends, carried | counted | shown)
    values = {name: F.col(f"OWN_{name}") for name in (*carried, *counted, *shown)}
    if examples and runs.repeats:
        trials = _rank_examples(runs, trials, examples)
        values |= {name: F.when(F.col("EXAMPLE") == 1, values[name]) for name in shown}
    values |= {name: F.col(name) for name in ("SCORE", "STATE")}
    sided = {f"{name}_{side}": (F.max, sides.of(side, value)) for name, value in values.items() for side in "AB"}
    pairs = aggregate(trials, [*_CASE, "PLACE"], {**sided, "OUTSIDE": (F.max, F.col("OUTSIDE"))})

    cases = _average_trials(runs, pairs, [*carried, *shown], list(counted))
    is_retired = F.lit(False)
    if retired is not None:
        cases = cases.join(retired, F.col("CASE_ID_A") == F.col("RETIRED_ID"), "left")
        is_retired = F.col("RETIRED_ID").is_not_null()
    is_relabelled = by_metric({metric.name: changes.is_relabelled(metric) for metric in metrics})
    columns = {"STATUS": _decide_status(is_retired, changes.is_reworded(), is_relabelled)}
    if runs.has_clusters:
        columns["CLUSTER_KEY"] = F.coalesce("CLUSTER_A", "CLUSTER_B")
    return project(cases, ["*"], columns)


def _select_trials(
    runs: PairedRuns, metrics: Sequence[MetricPair], sample_ends: Mapping[str, str], columns: Mapping[str, Column]
) -> DataFrame:
    """Each record's STATE and SCORE on each metric, with the columns under names that start with OWN_."""
    own = {f"OWN_{name}": column for name, column in columns.items()}
    more = {"HAS_ERROR": flag(F.col("ERROR").is_not_null())} | ({"ORDER_KEY": sample_key()} if sample_ends else {})
    rows = join_results(runs, metrics, runs.sides.number_trials(own | more, runs.repeats))

    status, outside = F.col("STATUS"), F.lit(False)
    for name, end in sample_ends.items():
        outside |= (F.col("METRIC") == name) & (F.col("ORDER_KEY") >= end)
    state = (
        F.when(status == ScoreStatus.SCORED.value, _Trial.SCORED.value)
        .when(F.col("HAS_ERROR") == 1, _Trial.CRASHED.value)
        .when(outside, _Trial.SCORED.value)  # Beyond the sample, only a crash is a loss.
    )
    if pairwise := [metric.name for metric in metrics if metric.is_pairwise]:
        # Each answer is owed a verdict, and whatever keeps it from one counts against the candidate.
        state = state.when(is_in("METRIC", pairwise) & runs.sides.baseline.rows, _Trial.SCORED.value)
        state = state.when(is_in("METRIC", pairwise) & status.is_not_null(), _Trial.FAILED.value)
    state = (
        state.when(status == ScoreStatus.NOT_APPLICABLE.value, _Trial.NOT_APPLICABLE.value)
        .when(status == ScoreStatus.FAILED.value, _Trial.FAILED.value)
        .otherwise(_Trial.UNCOMPUTED.value)
    )
    score = F.when(status == ScoreStatus.SCORED.value, F.col("SCORE"))
    results = {"STATE": state, "SCORE": score, "OUTSIDE": flag(outside)}
    return project(rows, [*_CASE, "PLACE", "RUN_ID", *own], results)


def _rank_examples(runs: PairedRuns, trials: DataFrame, orders: Mapping[str, Sequence[Column]]) -> DataFrame:
    same_case = Window.partition_by(*_CASE, "RUN_ID")
    a, b = (F.row_number().over(same_case.order_by(*orders[side], F.col("PLACE"))) for side in "AB")
    ranked = project(trials, ["*"], {"RANK_A": a, "RANK_B": b})
    return project(ranked, ["*"], {"EXAMPLE": F.coalesce(runs.sides.of("A", F.col("RANK_A")), F.col("RANK_B"))})


def _average_trials(runs: PairedRuns, pairs: DataFrame, carried: Sequence[str], counted: Sequence[str]) -> DataFrame:
    """From paired trials to cases. With no repeats each pair is a case already, which saves a grouping."""
    a, b, tolerance = F.col("SCORE_A"), F.col("SCORE_B"), runs.sides.options.tolerance
    ends = F.coalesce(a, b), F.coalesce(b, a)
    measures: dict[str, tuple[Fold, Column]] = {
        "PAIRS": (F.sum, flag((a - b).is_not_null())),
        "FELL": (F.sum, flag(falls(a, b, tolerance))),
        "ROSE": (F.sum, flag(falls(b, a, tolerance))),
        "LOWEST": (F.min, F.least(*ends)),
        "HIGHEST": (F.max, F.greatest(*ends)),
        "OUTSIDE": (F.max, F.col("OUTSIDE")),
    }
    for side in "AB":
        state = F.col(f"STATE_{side}")
        measures |= {f"{name}_{side}": (F.min, F.col(f"{name}_{side}")) for name in carried}
        measures |= {
            f"TRIALS_{side}": (F.sum, flag(state.is_not_null())),
            f"SOUND_{side}": (F.sum, flag(state <= _Trial.NOT_APPLICABLE.value)),
            f"GAPS_{side}": (F.sum, flag(state == _Trial.NOT_APPLICABLE.value)),
            f"CRASHED_{side}": (F.sum, flag(state == _Trial.CRASHED.value)),
            f"UNCOMPUTED_{side}": (F.sum, flag(state == _Trial.UNCOMPUTED.value)),
        }
    if not runs.repeats:
        columns = {name: column for name, (_, column) in measures.items()}
        counts = {"SCORED_A": flag(a.is_not_null()), "SCORED_B": flag(b.is_not_null())}
        return project(pairs, _CASE, {**columns, **counts, "MEAN_A": a, "MEAN_B": b, "WEIGHT": F.lit(1)})

    distinct = {f"{name}_{side}": (F.count_distinct, F.col(f"{name}_{side}")) for name in counted for side in "AB"}
    means = {**mean_parts("SCORED_A", a), **mean_parts("SCORED_B", b)}
    cases = aggregate(pairs, _CASE, {**measures, **distinct, **means})
    ids = F.when(F.col("TRIALS_A") > 0, F.col("IDS_A")).otherwise(F.col("IDS_B"))
    weight = F.greatest(F.lit(1), ids, *(F.col(name) for name in distinct if name.startswith("VARIANTS")))
    columns = {"MEAN_A": mean_of("SCORED_A"), "MEAN_B": mean_of("SCORED_B"), "WEIGHT": weight}
    return project(cases, [*_CASE, *measures, "SCORED_A", "SCORED_B"], columns)


def _decide_status(is_retired: Column, is_reworded: Column, is_relabelled: Column) -> Column:
    def total(name: str) -> Column:
        return F.col(f"{name}_A") + F.col(f"{name}_B")

    inside, absent = F.col("OUTSIDE") == 0, F.col("TRIALS_B") == 0
    tests = {
        CaseStatus.RETIRED: absent & is_retired,
        CaseStatus.MISSING: absent,
        CaseStatus.NEW: F.col("TRIALS_A") == 0,
        CaseStatus.REWORDED: is_reworded,
        CaseStatus.RELABELLED: is_relabelled,
        CaseStatus.MATCHED: inside & (F.col("SCORED_A") > 0) & (F.col("SCORED_B") > 0),
        CaseStatus.CRASHED: total("CRASHED") > 0,
        CaseStatus.UNSAMPLED: ~inside,
        CaseStatus.UNSCORED: total("SOUND") < total("TRIALS"),
        CaseStatus.GAP: total("SCORED") > 0,
    }
    (first, test), *rest = tests.items()
    status = F.when(test, F.lit(first.value))
    for name, test in rest:
        status = status.when(test, F.lit(name.value))
    return status.otherwise(F.lit(CaseStatus.NOT_APPLICABLE.value))


def has_status(*statuses: CaseStatus) -> Column:
    """Whether a row of `select_cases` has one of these statuses."""
    return is_in("STATUS", [status.value for status in statuses])


def is_owed() -> Column:
    """Whether the baseline scored a case, or would have but for the end of its sample or the lack of a partner."""
    return count_owed() > 0


def count_owed() -> Column:
    """How many of the baseline's trials of a case `is_owed` holds for."""
    return F.col("SOUND_A") - F.col("GAPS_A")


def shortfall(good_a: Column, good_b: Column) -> Column:
    """How much smaller the candidate's share of good trials is than the baseline's, from 0 to 1.

    A case that lost some trials counts in part, since those that are left may be the easy ones.
    """
    due = good_a * F.col("TRIALS_B")
    kept = (good_b * F.col("TRIALS_A")).cast(NUMBER) / F.greatest(due, F.lit(1))
    return F.when((good_a > 0) & (kept < 1), 1.0 - kept).otherwise(F.lit(0.0))


def include_cut_trials(runs: PairedRuns, share: Column) -> Column:
    """A share of a case's trials that is lost; or, if that is larger, the share that the candidate cut short."""
    return F.greatest(share, F.coalesce("CUT_A", F.lit(0.0))) if runs.cut_trials else share


def add_loss(runs: PairedRuns, cases: DataFrame) -> DataFrame:
    """Give the rows of `select_cases` LOST, the share of each that counts against the allowance."""
    trials_a, trials_b = F.col("TRIALS_A"), F.col("TRIALS_B")
    unsound = shortfall(F.col("SOUND_A"), F.col("SOUND_B"))
    crashed = shortfall(trials_a - F.col("CRASHED_A"), trials_b - F.col("CRASHED_B"))
    unscored_b = trials_b - F.col("SOUND_B") - F.col("CRASHED_B")
    changed = has_status(CaseStatus.RELABELLED, CaseStatus.REWORDED)
    lost = (
        F.when(has_status(CaseStatus.RETIRED), 0.0)
        .when(has_status(CaseStatus.MISSING), flag(is_owed()).cast(NUMBER))
        .when(has_status(CaseStatus.NEW), 1.0 - F.col("SOUND_B").cast(NUMBER) / F.greatest(trials_b, F.lit(1)))
        .when(changed & (is_owed() | (F.col("SCORED_B") > 0)), 1.0)
        .when(F.col("CRASHED_A") == trials_a, unscored_b.cast(NUMBER) / F.greatest(trials_b, F.lit(1)))
        .otherwise(include_cut_trials(runs, F.greatest(unsound, crashed)))
    )
    return project(cases, ["*"], {"LOST": lost})
