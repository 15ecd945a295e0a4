"""COMPARE_RUNS and COMPARE_SLICES: the statistics and the verdict for each metric."""

from collections.abc import Iterator
from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark.types import DataType

from evalhouse_core.compare_options import LOST_ALLOWANCE
from evalhouse_core.compare_results import MetricSummary
from evalhouse_core.errors import LimitExceededError, format_names, suggest_name
from evalhouse_core.names import check_name
from evalhouse_core.statistics.significance import holm
from evalhouse_core.verdicts import ConfigMatch, Verdict
from evalhouse_procedures.comparison.evidence import Evidence, gather_evidence
from evalhouse_procedures.comparison.pairing import RunPair, pair_runs, parse_options
from evalhouse_procedures.storage.expressions import TEXT, describe_fields, make_schema, round_figure

MAX_SLICE_ROWS = 1000
COLUMNS = {"metric": TEXT, **describe_fields(MetricSummary)}


def compare_runs(session: Session, app_name: str, baseline: str, candidate: str, options: Any, home: str) -> DataFrame:
    """Compare two runs: one row for each metric that both have, with the delta, its interval and a verdict.

    `options` may hold `metrics` (names; all by default), `tolerance` (how far an item may worsen before it counts as
    regressed), `metric_directions` (name to higher-is-better), `match_on` ('input' or 'input_id'), `cluster_by` (a
    metadata column whose inputs are resampled together), `confidence` (0.95) and `candidate_app` (if the candidate
    belongs to another app). Read the `warning` column.
    """
    runs = pair_runs(session, home, app_name, baseline, candidate, parse_options(options))
    return _build_table(runs, COLUMNS).sort("METRIC")


def compare_slices(
    session: Session, app_name: str, baseline: str, candidate: str, slice_by: str, options: Any, home: str
) -> DataFrame:
    """Compare two runs within each value of the metadata column `slice_by`, which may have up to 200.

    The columns and `options` are those of `COMPARE_RUNS`, and `p_adjusted` corrects over all the rows returned.
    Records with no value form the slice NULL. A warning that holds for many slices is given in the first.
    """
    check_name(slice_by, "slice_by")
    runs = pair_runs(session, home, app_name, baseline, candidate, parse_options(options), slice_by)
    kinds = [metric.partition_type for metric in runs.choose_shared_metrics()]
    if (rows := sum(kinds.count(kind) for kind, _ in runs.counts)) > MAX_SLICE_ROWS:
        raise LimitExceededError(
            f"Slicing {len(kinds)} metrics by {slice_by!r} gives {rows:,} rows, and the limit is {MAX_SLICE_ROWS:,}. "
            "Name fewer metrics."
        )
    return _build_table(runs, {"slice": TEXT, **COLUMNS}).sort("METRIC", "SLICE")


def _build_table(runs: RunPair, columns: dict[str, DataType]) -> DataFrame:
    evidence = gather_evidence(runs, runs.choose_shared_metrics())
    notes, said = list(_warn_about_runs(runs)), set[str]()
    rows = []
    for found, p_adjusted in zip(evidence, holm([_p_value(found) for found in evidence]), strict=True):
        warnings = [warning for warning in (*_warn_about_metric(found), *notes) if warning not in said]
        said.update(warnings if runs.sides.slice_by else ())
        row = summarize(found) | {
            "slice": found.slice or None,
            "p_value": _p_value(found),
            "p_adjusted": p_adjusted,
            "verdict": _decide_verdict(found, p_adjusted).value,
            "warning": "\n".join(warnings) or None,
        }
        rows.append([round_figure(row[name]) for name in columns])
    return runs.sides.store.literal_rows(rows, make_schema(columns))


def summarize(found: Evidence) -> dict[str, Any]:
    """The summary's columns, apart from the p-values, the verdict and the warnings."""
    metric, counts, change = found.metric, found.counts, found.change
    regressed, improved = ("FELL", "ROSE") if metric.higher_is_better else ("ROSE", "FELL")
    return {
        "metric": metric.name,
        "higher_is_better": metric.higher_is_better,
        "mean_delta": found.mean_delta,
        "ci_lower": change.interval.lower if change else None,
        "ci_upper": change.interval.upper if change else None,
        "n_regressed": round(found.tally(regressed)),
        "n_items": counts.matched,
        "mean_a": found.tally("MEAN_A") / found.n_inputs if found.n_inputs else None,
        "mean_b": found.tally("MEAN_B") / found.n_inputs if found.n_inputs else None,
        "n_pairs": round(found.tally("PAIRS")),
        "n_inputs": found.n_inputs,
        "n_improved": round(found.tally(improved)),
        "n_unscored_a": counts.rows_a - round(found.tally("SCORED_A")),
        "n_unscored_b": counts.rows_b - round(found.tally("SCORED_B")),
        "min_detectable": change.min_detectable if change else None,
        "config_match": metric.match.value,
        "n_matched": counts.matched,
        "n_new": counts.rows_b - counts.matched,
        "n_missing": counts.rows_a - counts.matched,
        "n_without_input": counts.without_input,
        "n_clusters": found.n_clusters,
        "lost_coverage": found.lost_coverage,
    }


def _p_value(found: Evidence) -> float | None:
    return found.change.p_value if found.change else 1.0 if found.n_inputs else None


def _decide_verdict(found: Evidence, p_adjusted: float | None) -> Verdict:
    if found.change is None or p_adjusted is None:
        return Verdict.UNCLEAR
    verdict = found.change.verdict(p_adjusted)
    # A gain on the inputs that survived is not called one while those that the candidate left unscored could undo it.
    unscored = min(found.tally("LOST"), found.counts.rows_b - found.tally("SCORED_B"))
    could_undo = unscored * found.change.span >= found.n_inputs * found.change.gain[0]
    if verdict is Verdict.BETTER and found.lost_coverage > LOST_ALLOWANCE and could_undo:
        return Verdict.UNCLEAR
    return verdict


def direction_warning(name: str) -> str:
    """The warning for a metric with no declared direction."""
    return (
        f"Nobody said which way {name!r} points, so higher was assumed to be better. "
        "Register its direction, or pass metric_directions."
    )


def coverage_warning(found: Evidence) -> str:
    """The warning for a candidate that left too many of the baseline's inputs unscored."""
    return (
        f"The candidate lost coverage of {found.metric.name!r}: it has no score for {found.lost_coverage:.1%} of the "
        f"{found.tally('INPUTS_A'):,.0f} inputs that the baseline scored, and the means leave those out."
    )


def definition_warning(found: Evidence) -> str:
    """The warning for a metric that the runs defined differently."""
    differing = format_names(found.metric.differences)
    return (
        f"The runs used different definitions of {found.metric.name!r} ({differing}), which alone can move its scores."
    )


def _warn_about_metric(found: Evidence) -> Iterator[str]:
    if found.metric.direction_assumed:
        yield direction_warning(found.metric.name)
    if found.metric.match is ConfigMatch.DIFFERENT:
        yield definition_warning(found)
    if found.lost_coverage > LOST_ALLOWANCE:
        yield coverage_warning(found)


def _warn_about_runs(runs: RunPair) -> Iterator[str]:
    options = runs.sides.options
    for name in sorted(options.metric_directions.keys() - runs.metrics.keys()):
        yield f"metric_directions names {name!r}, which neither run has.{suggest_name(name, runs.metrics)}"
    if not options.metrics:
        for metric in runs.metrics.values():
            if reason := runs.find_absence(metric) or runs.find_obstacle(metric):
                yield f"Not compared: {reason}"
