"""The comparison of two runs: its summary at once, and everything else when asked for."""

import copy
import logging
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from evalhouse.comparison import wording
from evalhouse.comparison.export import export_rows
from evalhouse.comparison.gate import GateResult, check_gate
from evalhouse.comparison.pairing import Pairing
from evalhouse.comparison.results import ConfigIdentityMatch, MetricDiff, rows_of
from evalhouse_core.compare_options import CompareOptions
from evalhouse_core.errors import ForbiddenError, InvalidArgumentError, NotFoundError, format_names, suggest_name
from evalhouse_core.text import make_printable
from evalhouse_core.validation import validate_model
from evalhouse_core.verdicts import Verdict

if TYPE_CHECKING:
    from evalhouse.run import Run

_logger = logging.getLogger(__name__)
_ITEM_COLUMNS = ["input", "score_a", "score_b", "delta", "regressed"]
_METRICS_WITH_EXAMPLES = 3


class _UnknownMetricError(NotFoundError, KeyError):
    """A metric that is not among a diff's."""


def compare_runs(
    run_a: "Run",
    run_b: "Run",
    tolerance: float = 0.0,
    metric_directions: Mapping[str, bool] | None = None,
    *,
    metrics: str | Sequence[str] | None = None,
    match_on: str = "input",
    cluster_by: str | None = None,
    confidence: float = 0.95,
) -> "RunDiff":
    """Compare a baseline with a candidate on each metric that both have.

    Args:
        run_a: The baseline.
        run_b: The candidate.
        tolerance: How far an item may worsen before it counts as regressed.
        metric_directions: Whether higher is better, by metric. It overrides the stored definitions.
        metrics: The metrics to compare; all shared ones by default.
        match_on: "input" pairs records by their normalised input, and "input_id" by their id.
        cluster_by: A metadata column, such as a conversation's id, whose inputs are not independent of each other.
        confidence: The level of the intervals, and of the verdicts.

    Raises:
        IncomparableRunsError: The runs share no inputs or no metrics. It is a `ValueError`.
        NotFinishedError: A run is empty, cancelled or being worked on.
    """
    if run_a.house is not run_b.house and run_a.house.address != run_b.house.address:
        raise ForbiddenError(
            f"Run {run_a.run_name!r} is in {run_a.house.address} and {run_b.run_name!r} is in {run_b.house.address}. "
            "Runs are compared only within one installation."
        )
    options = {
        "tolerance": tolerance,
        "metric_directions": metric_directions or {},
        "metrics": metrics,
        "match_on": match_on,
        "cluster_by": cluster_by,
        "confidence": confidence,
        "candidate_app": run_b.app_name,
    }
    checked = validate_model(CompareOptions, options).model_dump()
    diff = RunDiff(Pairing(run_a.house, run_a.app_name, run_a.run_name, run_b.run_name, checked))
    for warning in diff.warnings:
        _logger.warning(warning)
    return diff


class RunDiff:
    """What changed from a baseline (A) to a candidate (B). Get one from `Run.compare` or `compare_runs`.

    Attributes:
        run_a: The baseline's name; also `run_a_name`.
        run_b: The candidate's name; also `run_b_name`.
        metrics: Each metric's row of the summary, by name.
        warnings: What a reader should know before trusting the figures.
    """

    def __init__(self, pairing: Pairing) -> None:
        self.pairing = pairing
        self.run_a = self.run_a_name = pairing.baseline
        self.run_b = self.run_b_name = pairing.candidate
        self.confidence = validate_model(CompareOptions, pairing.arguments()["options"]).confidence
        self._summary = pairing.house.frame("COMPARE_RUNS", **pairing.arguments())
        self.metrics: dict[str, MetricDiff] = {}
        for row in rows_of(self._summary):
            name = row.pop("metric")
            self.metrics[name] = MetricDiff(name, **row, _items_df=self.items_df)
        warnings = [line for metric in self.metrics.values() for line in (metric.warning or "").splitlines()]
        self.warnings = list(dict.fromkeys(warnings))

    def __repr__(self) -> str:
        return self.to_text(worst=0)

    def summary(self) -> pd.DataFrame:
        """One row for each metric."""
        return self._summary.copy()

    def items_df(
        self,
        metric_name: str,
        *,
        only: str = "matched",
        sort: str = "row",
        limit: int | None = None,
        offset: int = 0,
        details: bool = False,
    ) -> pd.DataFrame:
        """A metric's pairs: `input`, `score_a`, `score_b`, `delta` and `regressed`.

        Args:
            metric_name: One of `metrics`.
            only: "matched", "regressed", "improved", "lost" (scored in the baseline alone), "new", "missing" or "all".
            sort: "row" for the baseline's order, "worst" or "best".
            limit: The size of a page.
            offset: How many rows come before the page.
            details: Add `row_status`, `input_id`, and each run's record id, output, error, status and explanation.
        """
        if metric_name not in self.metrics:
            raise _UnknownMetricError(
                f"The comparison has no metric {metric_name!r}.{suggest_name(str(metric_name), self.metrics)} "
                f"It has {format_names(self.metrics)}."
            )
        selection = {"only": only, "sort": sort, "limit": limit, "offset": offset, "details": details}
        arguments = self.pairing.arguments()
        items = self.pairing.house.frame("COMPARE_ITEMS", metric=metric_name, selection=selection, **arguments)
        return items if details else items[_ITEM_COLUMNS].copy()

    def slices(self, column: str) -> pd.DataFrame:
        """The summary within each value of a metadata column, with `p_adjusted` corrected over all its rows."""
        return self.pairing.house.frame("COMPARE_SLICES", slice_by=column, **self.pairing.arguments())

    def gate(
        self, margins: Mapping[str, float], *, max_lost: float | None = None, trust_unknown: bool = False
    ) -> GateResult:
        """Ask whether the candidate is no worse than the baseline by more than a margin, on each named metric.

        Args:
            margins: The loss that can be borne, by metric, in the metric's own units.
            max_lost: The share of the baseline's scored inputs that the candidate may leave unscored; 0.01 by default.
            trust_unknown: Take it that a metric whose code could not be read was the same in both runs.
        """
        return check_gate(self.pairing, margins, max_lost, trust_unknown)

    def export(
        self,
        path: str | os.PathLike[str] | None = None,
        format: str = "csv",
        *,
        row_status: str | None = None,
        scorer_name: str | Sequence[str] | None = None,
        delta_min: float | None = None,
        delta_max: float | None = None,
        sort: str | None = None,
        regressions_only: bool = False,
        include_text: bool = False,
    ) -> bytes | None:
        """Stream every row, with each metric's two scores and delta, to a CSV file. With no path, return the CSV.

        Args:
            path: The file. It is replaced only once the export is whole.
            format: Only "csv".
            row_status: Keep only "matched", "new" or "missing" rows.
            scorer_name: Keep rows where one of these metrics has a score.
            delta_min: Keep rows whose largest absolute delta is at least this.
            delta_max: Keep rows whose largest absolute delta is at most this.
            sort: A column's name and "_asc" or "_desc", such as "accuracy__delta_asc".
            regressions_only: Keep rows where a metric regressed; one of `scorer_name`, if that is given.
            include_text: Add `input`, `output_a` and `output_b`.
        """
        if format != "csv":
            raise InvalidArgumentError(f"format cannot be {format!r}: only 'csv' is supported.")
        filters = {
            "row_status": row_status,
            "scorer_name": scorer_name,
            "delta_min": delta_min,
            "delta_max": delta_max,
            "sort": sort,
            "regressions_only": regressions_only,
            "include_text": include_text,
        }
        return export_rows(self.pairing, path, filters)

    @cached_property
    def _configs(self) -> dict[str, dict[str, Any]]:
        return dict(self.pairing.house.call("COMPARE_CONFIGS", **self.pairing.arguments()))

    @property
    def config_identity_match_supported(self) -> bool:
        """Every installation reports identities. Reading this makes the fetch that `config_identity_match` shares."""
        return self._configs is not None

    def config_identity_match(self, *, include_params: bool = False) -> dict[str, ConfigIdentityMatch]:
        """For each `name@version@scope` that either run used, whether the other run's definition matches.

        It is fetched once, and each call returns a copy of its own. `include_params` fills in `param_diff`.
        """
        matches = {}
        for identity, entry in copy.deepcopy(self._configs).items():
            differences = entry.pop("param_diff")
            matches[identity] = ConfigIdentityMatch(**entry)
            if include_params and differences is not None:
                matches[identity].param_diff = {name: (a, b) for name, (a, b) in differences.items()}
        return matches

    def to_html(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        slice_by: str | Sequence[str] | None = None,
        worst: int = 10,
    ) -> str | None:
        """Write the comparison as one HTML file that opens offline. With no path, return the HTML.

        Args:
            path: The file. It is replaced only once the report is whole.
            slice_by: The metadata columns to slice by; by default up to three that have few values.
            worst: How many regressions to show for each metric. With 0, the report holds no record's text.
        """
        from evalhouse.viewer.report import write_report  # The viewer imports this module.

        return write_report(self, path, slice_by, worst)

    def _repr_html_(self) -> str:
        from evalhouse.viewer.display import diff_html

        return diff_html(self)

    def to_text(self, worst: int = 3) -> str:
        """For a terminal: a table, what it means, and the `worst` regressions of the hardest-hit metrics."""
        metrics = list(self.metrics.values())
        rows = max(metrics, key=lambda metric: metric.n_matched)
        counts = f"{rows.n_matched:,} rows matched, {rows.n_new:,} new, {rows.n_missing:,} missing"
        counts += f" ({rows.n_without_input:,} have no input)" if rows.n_without_input else ""
        parts = [
            f"{self.run_b} against {self.run_a}: {counts}",
            wording.table(rows_of(self._summary), self.confidence),
            wording.notes(metrics, self.warnings),
        ]
        hit = sorted(
            (metric for metric in metrics if metric.n_regressed and worst),
            key=lambda metric: (
                metric.verdict != Verdict.WORSE,
                (metric.n_improved - metric.n_regressed) / metric.n_pairs,
            ),
        )
        for metric in hit[:_METRICS_WITH_EXAMPLES]:
            items = self.items_df(metric.metric_name, only="regressed", sort="worst", limit=worst, details=True)
            parts.append(wording.regressions(metric, rows_of(items)))
        return make_printable("\n\n".join(parts))
