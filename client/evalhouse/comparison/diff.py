"""The comparison of two runs. Its summary is fetched at once, and everything else on demand."""

import copy
import io
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import fields
from functools import cached_property
from typing import Any

import pandas as pd

from evalhouse.atomic_file import open_atomically
from evalhouse.comparison.compare_request import CompareRequest
from evalhouse.comparison.diff_parts import ConfigIdentityMatch, ItemDiff, MetricDiff
from evalhouse.comparison.gate import GateResult, check_gate
from evalhouse.connection import to_rows
from evalhouse.procedure_results import parse_json_columns
from evalhouse_core.errors import InvalidArgumentError, NotFoundError, format_names, suggest_name


class _UnknownMetricError(NotFoundError, KeyError):
    """The comparison has no metric of that name."""


class Comparison:
    """What changed from a baseline (A) to a candidate (B). The public `RunDiff` adds the ways to show it.

    Attributes:
        run_a: The baseline's name; also `run_a_name`.
        run_b: The candidate's name; also `run_b_name`.
        metrics: Each metric's row of the summary, by name.
        changed_params: Each of the runs' params that differs, as (baseline's, candidate's). Long values are shortened.
        warnings: What a reader should know before trusting the figures.
    """

    def __init__(self, request: CompareRequest, summary: pd.DataFrame | None = None) -> None:
        """Fetch the summary, unless these runs' rows of a sweep are given in its place."""
        self.request = request
        self.run_a = self.run_a_name = request.baseline
        self.run_b = self.run_b_name = request.candidate
        self.confidence = request.options.confidence
        self._summary = request.house.frame("COMPARE_RUNS", **request.to_arguments()) if summary is None else summary
        self.metrics: dict[str, MetricDiff] = {}
        for row in to_rows(self._summary):
            name = row.pop("metric")
            self.metrics[name] = MetricDiff(**row, metric_name=name, _items_df=self.items_df)
        changes = next((metric.changed_params for metric in self.metrics.values()), None)
        self.changed_params = {name: (a, b) for name, (a, b) in json.loads(changes or "{}").items()}
        warnings = [line for metric in self.metrics.values() for line in (metric.warning or "").splitlines()]
        self.warnings = list(dict.fromkeys(warnings))

    def summary(self) -> pd.DataFrame:
        """One row for each metric."""
        return self._summary.copy()

    def items_df(
        self,
        metric_name: str,
        *,
        by: str = "record",
        only: str = "matched",
        sort: str = "row",
        limit: int | None = None,
        offset: int = 0,
        details: bool = False,
        slice_by: str | None = None,
        slice: str | None = None,
    ) -> pd.DataFrame:
        """A metric's pairs: `input`, `score_a`, `score_b`, `delta` and `regressed`.

        Args:
            metric_name: One of `metrics`.
            by: "record" pairs trials by position. "case" averages them, as the verdict does.
            only: "matched", "regressed", "improved", "lost" (scored in the baseline alone), "new", "missing" or "all";
                or, by case, "retired", "relabelled", "reworded", "crashed", "unscored", "gap", "not_applicable" or
                "unsampled".
            sort: "row" for the baseline's order, "worst" or "best".
            limit: The size of a page.
            offset: How many rows come before the page.
            details: Add `row_status`, `input_id`, and each run's record id, output, error, status, explanation,
                session id, expected answer, contexts and tool calls. The lists are JSON text.
            slice_by: A metadata column. Only the cases of one of its slices are returned.
            slice: That slice's value, as `slices` gives it; None for the cases that have no value.
        """
        if metric_name not in self.metrics:
            raise _UnknownMetricError(
                f"The comparison has no metric {metric_name!r}.{suggest_name(str(metric_name), self.metrics)} "
                f"It has {format_names(self.metrics)}."
            )
        selection = {"by": by, "only": only, "sort": sort, "limit": limit, "offset": offset, "details": details}
        selection |= {"slice_by": slice_by, "slice": slice}
        items = self.request.house.frame(
            "COMPARE_ITEMS", metric=metric_name, selection=selection, **self.request.to_arguments()
        )
        return items if details else items[[field.name for field in fields(ItemDiff)]].copy()

    def slices(self, column: str) -> pd.DataFrame:
        """The summary within each value of a metadata column, with `p_adjusted` corrected over all its rows."""
        return self.request.house.frame("COMPARE_SLICES", slice_by=column, **self.request.to_arguments())

    def draw_for_review(self, labels: str, cases: int | None = None, *, margin: float | None = None) -> pd.DataFrame:
        """Both runs' records of random cases, for people to label. A larger draw starts with the smaller one.

        Args:
            labels: The labels' name. `needs_label` is false for an answer that has one, or repeats an earlier row.
            cases: How many cases; by default, as many as `margin` needs.
            margin: A loss in the labels' units. The frame's `attrs["cases_needed"]` is then about how many labelled
                cases let an equal candidate pass it four times in five.
        """
        sheet = self.request.draw_for_review(labels, cases, margin)
        return parse_json_columns(sheet, ["retrieved_contexts", "tool_calls"])

    def gate(
        self,
        margins: Mapping[str, float | str] | None = None,
        *,
        floors: Mapping[str, float] | None = None,
        must_pass: str | None = None,
        pass_score: float | Mapping[str, float] | None = None,
        record: bool = False,
        max_lost: float | None = None,
        new_cases: str = "count",
        trust_unknown: bool = False,
    ) -> GateResult:
        """Ask whether the candidate is no worse than the baseline by more than a margin, on each named metric.

        Args:
            margins: The largest acceptable loss, by metric, in the metric's own units; or in its labels', if
                they correct it; or as a share of the baseline, such as "10%".
            floors: The worst acceptable mean of the candidate, by metric.
            must_pass: A metadata column. Each trial of the cases that it marks must pass on each gated metric.
            pass_score: What such a trial needs, on all the metrics or by metric; by default the best score.
            record: Keep the verdict, for `App.verdicts`. It needs the role that can write.
            max_lost: The share of the cases that may be crashed, failed, missing or changed; 0.01 by default.
            new_cases: With "ignore", the cases that the baseline lacks do not count.
            trust_unknown: Assume that a metric whose code could not be read was the same in both runs.
        """
        limits = {"floors": floors, "must_pass": must_pass, "pass_score": pass_score}
        allowed = {"max_lost": max_lost, "new_cases": new_cases, "trust_unknown": trust_unknown}
        return check_gate(self.request, margins, record=record, **limits, **allowed)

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
            path: The file. It is replaced only once the export is complete.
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
        buffer = io.BytesIO()
        with nullcontext(buffer) if path is None else open_atomically(path) as file:
            self.request.export_csv(file, filters)
        return buffer.getvalue() if path is None else None

    @cached_property
    def _configs(self) -> dict[str, dict[str, Any]]:
        return dict(self.request.house.call("COMPARE_CONFIGS", **self.request.to_arguments()))

    @property
    def config_identity_match_supported(self) -> bool:
        """Always true. Reading it fetches the definitions, which `config_identity_match` then reuses."""
        return self._configs is not None

    def config_identity_match(self, *, include_params: bool = False) -> dict[str, ConfigIdentityMatch]:
        """For each `name@version@scope` that either run used, whether the other run's definition matches.

        The answer is fetched once, and each call returns a fresh copy. `include_params` fills in `param_diff`.
        """
        matches = {}
        for identity, entry in copy.deepcopy(self._configs).items():
            differences = entry.pop("param_diff")
            matches[identity] = ConfigIdentityMatch(**entry)
            if include_params and differences is not None:
                matches[identity].param_diff = {name: (a, b) for name, (a, b) in differences.items()}
        return matches
