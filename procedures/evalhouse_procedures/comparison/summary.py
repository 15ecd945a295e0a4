"""COMPARE_RUNS and COMPARE_SLICES: the statistics and the verdict for each metric."""

from collections.abc import Sequence
from typing import Any

from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark.types import DataType

from evalhouse_core.compare_options import LOST_ALLOWANCE
from evalhouse_core.compare_results import LEFT_OUT, UNCLEAR_DESPITE_P, MetricSummary
from evalhouse_core.errors import LimitExceededError
from evalhouse_core.names import check_name
from evalhouse_core.phrases import format_count
from evalhouse_core.run_params import encode_changes
from evalhouse_core.statistics.significance import holm
from evalhouse_core.verdicts import CaseStatus, Verdict
from evalhouse_procedures.comparison.corrections import NOT_CORRECTED, CorrectedEvidence, correct_evidence, load_scales
from evalhouse_procedures.comparison.evidence import Evidence, gather_evidence
from evalhouse_procedures.comparison.notices import warn_about_metric, warn_about_runs
from evalhouse_procedures.comparison.pairing import PairedRuns, pair_runs, parse_options
from evalhouse_procedures.comparison.result_table import build_result_table
from evalhouse_procedures.storage.expressions import TEXT, describe_fields, make_schema

MAX_SLICE_ROWS = 1000
COLUMNS = {"metric": TEXT, **describe_fields(MetricSummary)}


def compare_runs(session: Session, app_name: str, baseline: str, candidate: str, options: Any, home: str) -> DataFrame:
    """Compare two runs: one row for each metric that both have, with the delta, its interval and a verdict.

    `options` may hold `metrics` (names; all by default), `tolerance` (how far an item may worsen before it counts as
    regressed), `metric_directions` (name to higher-is-better), `match_on` ('input' or 'input_id'), `cluster_by` (a
    metadata column whose cases are resampled together), `confidence` (0.95), `corrected_by` (a judge's name to that
    of the labels which correct it) and `candidate_app` (if the candidate belongs to another app). `n_inputs` counts
    the cases that were compared, and the columns from `n_new_cases` to `n_unsampled` those that were left out.
    `changed_params` is JSON: each param that differs, as [baseline's, candidate's].
    Read the `warning` column: each warning is given once, in the first row that it holds for.
    """
    runs = pair_runs(session, home, app_name, baseline, candidate, parse_options(options))
    return _build_table(runs, COLUMNS).sort("METRIC")


def compare_slices(
    session: Session, app_name: str, baseline: str, candidate: str, slice_by: str, options: Any, home: str
) -> DataFrame:
    """Compare two runs within each value of the metadata column `slice_by`, which may have up to 200.

    The columns and `options` are those of `COMPARE_RUNS`, and `p_adjusted` corrects over all the rows returned.
    Records with no value form the slice NULL.
    """
    check_name(slice_by, "slice_by")
    runs = pair_runs(session, home, app_name, baseline, candidate, parse_options(options), slice_by)
    kinds = [metric.partition_type for metric in runs.choose_shared_metrics()]
    if (rows := sum(kinds.count(kind) for kind, _ in runs.counts)) > MAX_SLICE_ROWS:
        raise LimitExceededError(
            f"Slicing {format_count(len(kinds), 'metric')} by {slice_by!r} gives {rows:,} rows, and the limit is "
            f"{MAX_SLICE_ROWS:,}. Name fewer metrics."
        )
    return _build_table(runs, {"slice": TEXT, **COLUMNS}).sort("METRIC", "SLICE")


def gather_summary_evidence(runs: PairedRuns) -> list[Evidence]:
    """The evidence on the metrics that the options choose, corrected by labels where they ask for that."""
    scales = load_scales(runs)
    return correct_evidence(runs, gather_evidence(runs, runs.choose_shared_metrics(), for_gate=False), scales)


def _build_table(runs: PairedRuns, columns: dict[str, DataType]) -> DataFrame:
    evidence = gather_summary_evidence(runs)
    rows = [[row[name] for name in columns] for row in build_summary_rows([(runs, found) for found in evidence])]
    return build_result_table(runs.sides.store, rows, make_schema(columns))


def build_summary_rows(tests: Sequence[tuple[PairedRuns, Evidence]]) -> list[dict[str, Any]]:
    """A row of the summary for each piece of evidence, with p-values that are corrected over them all."""
    rows, warned = [], dict[str, set[str]]()
    about_runs = {key: list(warn_about_runs(runs)) for key, runs in {id(runs): runs for runs, _ in tests}.items()}
    for (runs, found), p_adjusted in zip(tests, holm([_p_value(found) for _, found in tests]), strict=True):
        verdict, why_unclear = _decide_verdict(found, p_adjusted)
        texts = (*warn_about_metric(found), why_unclear, *about_runs[id(runs)])
        said = warned.setdefault(runs.sides.candidate.run_id, set())
        warnings = [text for text in texts if text and text not in said]
        said.update(warnings)
        row = summarize(found) | {
            "slice": found.slice or None,
            "p_value": _p_value(found),
            "p_adjusted": p_adjusted,
            "verdict": verdict.value,
            "changed_params": encode_changes(runs.sides.baseline.config.params, runs.sides.candidate.config.params),
            "warning": "\n".join(warnings) or None,
        }
        rows.append(row)
    return rows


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
        "scale": None if isinstance(found, CorrectedEvidence) else metric.describe_scale(),
        "n_matched": counts.matched,
        "n_new": counts.rows_b - counts.matched,
        "n_missing": counts.rows_a - counts.matched,
        "n_without_input": counts.without_input,
        "n_clusters": found.n_clusters,
        "lost_coverage": found.lost_coverage,
        "n_regressed_cases": round(found.tally(f"CASES_{regressed}")),
        "n_improved_cases": round(found.tally(f"CASES_{improved}")),
        "n_partly_scored": round(found.tally("PARTLY_SCORED")),
        **{name: found.count(status) for name, (status, _) in LEFT_OUT.items()},
        **NOT_CORRECTED,
        **(found.build_columns() if isinstance(found, CorrectedEvidence) else {}),
    }


def _p_value(found: Evidence) -> float | None:
    if found.change:
        return found.change.p_value
    return 1.0 if found.n_inputs and not isinstance(found, CorrectedEvidence) else None


def _decide_verdict(found: Evidence, p_adjusted: float | None) -> tuple[Verdict, str | None]:
    """The verdict, and for one that is unclear beside a small p-value, the reason."""
    change = found.change
    if change is None or p_adjusted is None:
        return Verdict.UNCLEAR, None
    verdict, alpha = change.verdict(p_adjusted), 1 - change.confidence
    # A gain on the cases that are left is not called one while those that were lost could undo it.
    changed = found.count(CaseStatus.RELABELLED, CaseStatus.REWORDED)
    unscored = min(found.tally("UNCOVERED"), found.counts.rows_b - found.tally("SCORED_B")) + changed
    too_many = found.tally("UNCOVERED") + changed > LOST_ALLOWANCE * found.tally("COVERED_A") + 1e-9
    if verdict is Verdict.BETTER and too_many and unscored * change.span >= found.n_inputs * change.gain[0]:
        why = "the cases that were left out could undo the gain"
    elif verdict is not Verdict.UNCLEAR or change.p_value >= alpha:
        return verdict, None
    elif p_adjusted >= alpha:
        why = "it is no longer small once corrected for the number of metrics, slices or candidates"
    else:
        why = "the interval, which allows for a rare large change that these cases may have missed, includes 0"
    where = f" in the slice {found.slice!r}" if found.slice else ""
    return Verdict.UNCLEAR, f"{found.metric.name!r}{where} {UNCLEAR_DESPITE_P}: {why}."
