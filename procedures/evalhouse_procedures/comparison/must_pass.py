"""Must-pass cases: every trial of each must reach a score. No interval is involved, so one miss fails the gate."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from enum import IntEnum
from typing import Any

from snowflake.snowpark import Column, DataFrame, Row, Window
from snowflake.snowpark import functions as F

from evalhouse_core.compare_options import GateOptions
from evalhouse_core.compare_results import MustPassCase, MustPassCheck
from evalhouse_core.dataset_spec import get_metadata_keys
from evalhouse_core.errors import InvalidArgumentError, format_names, suggest_name
from evalhouse_core.phrases import choose_form, format_count
from evalhouse_core.statuses import Mode, PartitionType, ScoreStatus
from evalhouse_core.verdicts import GateVerdict
from evalhouse_procedures.comparison.case_rows import join_results
from evalhouse_procedures.comparison.floors import check_limit
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.notices import direction_warning
from evalhouse_procedures.comparison.pairing import PairedRuns
from evalhouse_procedures.comparison.sides import Sides
from evalhouse_procedures.storage.cases import IS_RECORD
from evalhouse_procedures.storage.dataset_versions import DatasetVersion
from evalhouse_procedures.storage.expressions import NUMBER, TEXT, by_metric, falls, flag, make_schema, project, union
from evalhouse_procedures.storage.must_pass_marks import is_marked
from evalhouse_procedures.storage.records import SCORE_KEY, select_records

MOST_LISTED = 20
_MOST_NAMED = 5


class _Grade(IntEnum):
    """How a trial came out. A case has the highest of its trials'."""

    PASSED = 0
    UNSCORED = 1
    MISSING = 2
    FAILED = 3


def resolve_pass_scores(metrics: Sequence[MetricPair], asked: GateOptions) -> dict[str, float]:
    """The score that must-pass cases need on each metric: the one that was given, or else the metric's best."""
    scores = {}
    for metric in metrics:
        given = asked.pass_score.get(metric.name) if isinstance(asked.pass_score, dict) else asked.pass_score
        lowest, highest = metric.declared_range
        if given is not None:
            check_limit(metric, given, "pass_score", may_be_best=True)
            scores[metric.name] = given
        elif lowest is not None and highest is not None:
            scores[metric.name] = highest if metric.higher_is_better else lowest
        else:
            raise InvalidArgumentError(
                f"{metric.name!r} has no declared range, so say what a must-pass case needs on it: "
                f"pass_score={{{metric.name!r}: ...}}."
            )
    return scores


def select_must_pass(
    runs: PairedRuns, metrics: Sequence[MetricPair], column: str, pass_scores: Mapping[str, float]
) -> DataFrame:
    """For each metric, its worst must-pass cases, each with its worst trial and with the counts over all the cases."""
    sides, score = runs.sides, F.col("SCORE")
    marked = _select_marked(sides, column, any(it.partition_type == PartitionType.SESSION for it in metrics))
    gain = by_metric({it.name: score if it.higher_is_better else -score for it in metrics})
    needed = by_metric(
        {it.name: F.lit(pass_scores[it.name] * (1.0 if it.higher_is_better else -1.0)) for it in metrics}
    )
    is_scored = F.coalesce(F.col("STATUS") == ScoreStatus.SCORED.value, F.lit(False))
    outcome = (
        F.when(~is_scored, _Grade.UNSCORED.value)
        .when(falls(needed, gain, 0.0), _Grade.FAILED.value)
        .when(F.col("CASE_CUT") > 0, _Grade.UNSCORED.value)
        .otherwise(_Grade.PASSED.value)
    )
    keep = ["METRIC", "CASE_NAME", "CASE_KEY"]
    own = {"OUTCOME": outcome, "RECORD": F.col("RECORD_ID"), "TRIAL_SCORE": score, "GAIN": gain}
    nothing = F.lit(None).cast(NUMBER)
    lacking = {"OUTCOME": F.lit(_Grade.MISSING.value), "RECORD": F.lit(None).cast(TEXT)}
    names = sides.store.literal_rows([[it.name] for it in metrics], make_schema({"metric": TEXT}))
    missing = _select_missing(sides, column, marked).cross_join(names)
    trials = project(join_results(runs, metrics, marked.filter(sides.candidate.rows)), keep, own).union_all(
        project(missing, keep, lacking | {"TRIAL_SCORE": nothing, "GAIN": nothing})
    )

    worst_first = [F.col("OUTCOME").desc(), F.col("GAIN").asc_nulls_last(), F.col("CASE_NAME"), F.col("RECORD")]
    shown, metric = ["METRIC", "CASE_NAME", "OUTCOME", "RECORD", "TRIAL_SCORE"], Window.partition_by("METRIC")
    rank = F.row_number().over(Window.partition_by("METRIC", "CASE_KEY").order_by(*worst_first))
    cases = project(trials, [*shown, "GAIN"], {"TRIAL_RANK": rank}).filter(F.col("TRIAL_RANK") == 1)
    counts = {f"N_{it.name}": F.sum(flag(F.col("OUTCOME") == it.value)).over(metric) for it in _Grade}
    ranked = project(cases, shown, {**counts, "CASE_RANK": F.row_number().over(metric.order_by(*worst_first))})
    return ranked.filter(F.col("CASE_RANK") <= MOST_LISTED)


def _select_marked(sides: Sides, column: str, with_sessions: bool) -> DataFrame:
    """Both runs' rows of the cases that either run marks, with IN_CANDIDATE and CASE_CUT, its `cut_share`.

    Only a dataset can take a mark back, so that a candidate cannot lose its marks along with a column.
    """
    mark = is_marked(column)
    if sides.share_dataset and sides.baseline.dataset_version != sides.candidate.dataset_version:
        mark &= sides.candidate.rows | F.col("CASE_ID").is_null()
    own = {"MARK": flag(mark), "CUT": sides.cut_share, "CASE_NAME": F.coalesce("CASE_ID", "INPUT_ID", "RECORD_ID")}
    rows = sides.select_rows(own | {"OWN_CASE": F.when(IS_RECORD, F.col("CASE_ID")), "CHAT": F.col("SESSION_ID")})
    keep, marked = [*SCORE_KEY, "PARTITION_TYPE", "CASE_NAME"], F.col("MARK")
    if with_sessions:  # A conversation has only its first turn's metadata.
        any_turn = F.max("MARK").over(Window.partition_by("RUN_ID", "CHAT"))
        spread = F.when(F.col("PARTITION_TYPE") == PartitionType.SESSION.value, any_turn).otherwise(marked)
        rows, marked = project(rows, [*keep, "PAIR_KEY", "OWN_CASE", "CUT"], {"ANY_MARK": spread}), F.col("ANY_MARK")
    case = Window.partition_by("PARTITION_TYPE", "PAIR_KEY")
    columns: dict[str, Column] = {
        "CASE_KEY": F.coalesce("OWN_CASE", "PAIR_KEY"),
        "CASE_MARK": F.max(marked).over(case),
        "CASE_CUT": F.max("CUT").over(case),
        "IN_CANDIDATE": F.max(flag(sides.candidate.rows)).over(case),
    }
    return project(rows, keep, columns).filter(F.col("CASE_MARK") == 1)


def _select_missing(sides: Sides, column: str, marked: DataFrame) -> DataFrame:
    """CASE_NAME and CASE_KEY of the marked cases that the baseline, the plan or the dataset has, and the run lacks."""
    store, run = sides.store, sides.candidate
    found = [marked.filter(IS_RECORD & (F.col("IN_CANDIDATE") == 0)).select("CASE_NAME", "CASE_KEY")]
    if run.config.mode is Mode.APP_INVOCATION:
        key, name = "RECORD_ID", F.coalesce(F.col("CASE_ID"), F.col("INPUT_ID"), F.col("RECORD_ID"))
        due = store.table("PLANNED_RECORDS").filter(run.rows)
    elif run.dataset_id is not None:
        key, name = "CASE_ID", F.col("CASE_ID")
        dataset = DatasetVersion(run.dataset_id, str(run.config.dataset), run.dataset_version or 0)
        due = store.table("DATASET_CASES").filter(dataset.rows & dataset.is_in_force)
    else:
        return found[0]
    due = project(due.filter(is_marked(column)), [key], {"CASE_NAME": name, "CASE_KEY": name})
    lacking = due.join(select_records(store, [run.run_id]).select(key), key, "anti")
    return union([*found, lacking.select("CASE_NAME", "CASE_KEY")])


def check_must_pass(
    runs: PairedRuns, metrics: Sequence[MetricPair], column: str, pass_scores: Mapping[str, float], rows: list[Row]
) -> list[dict[str, Any]]:
    """A `MustPassCheck` for each metric, from the rows of `select_must_pass`."""
    if not rows:
        known = sorted(get_metadata_keys(runs.sides.candidate.config.dataset_spec))
        hint = "" if column in known else suggest_name(column, known)
        raise InvalidArgumentError(
            f"must_pass cannot be {column!r}: no case has a true value under that name.{hint} "
            f"The candidate's METADATA columns: {format_names(known)}."
        )
    ranked = sorted(rows, key=lambda row: row["CASE_RANK"])
    return [
        asdict(_check_metric(it, column, pass_scores[it.name], [row for row in ranked if row["METRIC"] == it.name]))
        for it in metrics
    ]


def _check_metric(metric: MetricPair, column: str, pass_score: float, rows: list[Row]) -> MustPassCheck:
    counts = {it: int(rows[0][f"N_{it.name}"]) if rows else 0 for it in _Grade}
    cases = [
        MustPassCase(row["CASE_NAME"], _Grade(row["OUTCOME"]).name.lower(), row["RECORD"], row["TRIAL_SCORE"])
        for row in rows
        if row["OUTCOME"] != _Grade.PASSED
    ]
    total, failed = sum(counts.values()), counts[_Grade.FAILED]
    side = "below" if metric.higher_is_better else "above"
    says = {
        _Grade.FAILED: (f"scored {side} {pass_score:g} on {metric.name!r}", ""),
        _Grade.MISSING: ("had no answer from the candidate", " Run it on them."),
        _Grade.UNSCORED: (f"had a trial with no score for {metric.name!r}", " Score them, or retry their crashes."),
    }
    reasons = []
    for outcome, (problem, advice) in says.items():
        if count := counts[outcome]:
            named = [case.case for case in cases if case.status == outcome.name.lower()][:_MOST_NAMED]
            listed = format_names(named) + (f" and {count - len(named):,} more" if count > len(named) else "")
            listed = listed if named else "not listed here"
            reasons.append(f"{count:,} of {format_count(total, 'must-pass case')} {problem}: {listed}.{advice}")

    verdict = GateVerdict.FAIL if failed else GateVerdict.INCONCLUSIVE if reasons else GateVerdict.PASS
    if metric.direction_assumed:
        verdict, reasons = GateVerdict.INCONCLUSIVE, [direction_warning(metric.name)]
    elif not total:
        verdict, reasons = GateVerdict.INCONCLUSIVE, [f"{metric.name!r} scores nothing that is marked {column!r}."]
    elif not reasons:
        every = choose_form(total, "The one must-pass case", f"All {total:,} must-pass cases")
        reasons = [f"{every} reached {pass_score:g} on {metric.name!r}."]
    unscored = counts[_Grade.UNSCORED] + counts[_Grade.MISSING]
    return MustPassCheck(metric.name, verdict.value, " ".join(reasons), pass_score, total, failed, unscored, cases)
