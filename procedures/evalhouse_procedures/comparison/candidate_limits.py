"""What a gate asks of the candidate whatever the baseline scored: its floors and its must-pass cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from snowflake.snowpark import DataFrame, Row

from evalhouse_core.compare_options import GateOptions
from evalhouse_core.errors import InvalidArgumentError, format_names
from evalhouse_procedures.comparison.case_rows import find_sample_ends
from evalhouse_procedures.comparison.floors import (
    Unanswered,
    check_floors,
    check_limit,
    select_floor_cells,
    select_unlogged,
)
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.must_pass import check_must_pass, resolve_pass_scores, select_must_pass
from evalhouse_procedures.comparison.pairing import PairedRuns
from evalhouse_procedures.storage.run_counts import RunCounts


def check_limits(metrics: Sequence[MetricPair], asked: GateOptions) -> dict[str, float]:
    """Refuse a floor or a pass score that does not fit its metric's range, and return the pass scores."""
    for metric in metrics:
        if metric.name in asked.floors:
            check_limit(metric, asked.floors[metric.name], "floor")
    return resolve_pass_scores(metrics, asked) if asked.must_pass else {}


def _count_unanswered(progress: RunCounts, unlogged: Sequence[Row]) -> Unanswered:
    name = progress.run.run_name
    for row in unlogged:
        way_out = f"Log an answer to each case of {progress.run.config.dataset!r}, or raise max_lost."
        return Unanswered(name, int(row["LACKING"] or 0), int(row["TOTAL"]), way_out)
    return Unanswered(name, progress.pending, progress.records() + progress.pending, "Start it again.")


@dataclass(frozen=True)
class CandidateLimits:
    """The floors and pass scores of one gate. The metrics have the candidate's definitions."""

    runs: PairedRuns
    asked: GateOptions
    gated: list[MetricPair]
    pass_scores: dict[str, float]
    sample_ends: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, runs: PairedRuns, gated: Sequence[MetricPair], asked: GateOptions) -> Self:
        """Refuse a limit that makes no sense, before any score is read."""
        own = [it if it.b is None else replace(it, a=it.b) for it in gated if not it.is_pairwise]
        named = {*asked.floors, *(asked.pass_score if isinstance(asked.pass_score, dict) else ())}
        if pairwise := [
            it.name for it in gated if it.is_pairwise and (it.name in named or (asked.must_pass and not own))
        ]:
            raise InvalidArgumentError(
                f"{format_names(pairwise)} only says which of two answers is better. Floors and must-pass cases need a "
                "metric that scores one run."
            )
        return cls(runs, asked, own, check_limits(own, asked))

    @property
    def _floored(self) -> list[MetricPair]:
        return [metric for metric in self.gated if metric.name in self.asked.floors]

    def find_samples(self, known: Mapping[str, str], progress: RunCounts) -> Self:
        """Note where the candidate's samples end. It takes a statement if it lacks results and the end is not known."""
        runs, results = self.runs, progress.metrics()
        partial = [it for it in self._floored if it.name in runs.sample_ends or results.get(it.name, {}).get("missing")]
        alone = replace(runs, sides=replace(runs.sides, baseline=runs.sides.candidate))
        found = find_sample_ends(replace(alone, sample_ends={**runs.sample_ends, **known}), partial)
        return replace(self, sample_ends=found)

    def select_rows(self) -> dict[str, DataFrame]:
        """The queries whose rows `check` reads, by name."""
        queries = {"floors": select_floor_cells(self.runs, self._floored, self.sample_ends)} if self._floored else {}
        if self._floored and self.runs.sides.candidate.config.expected_from:
            queries["unlogged"] = select_unlogged(self.runs.sides)
        if column := self.asked.must_pass:
            queries["must_pass"] = select_must_pass(self.runs, self.gated, column, self.pass_scores)
        return queries

    def check(
        self, rows: Mapping[str, list[Row]], progress: RunCounts, sample_confidence: float
    ) -> dict[str, list[dict[str, Any]]]:
        """The `floors` and `must_pass` of the gate's result. `progress` is the candidate's."""
        asked, column = self.asked, self.asked.must_pass
        levels = {name: max(asked.confidence, sample_confidence * (name in self.sample_ends)) for name in asked.floors}
        cases = check_must_pass(self.runs, self.gated, column, self.pass_scores, rows["must_pass"]) if column else []
        unanswered = _count_unanswered(progress, rows.get("unlogged", []))
        return {
            "floors": check_floors(self._floored, rows.get("floors", []), unanswered, levels, asked),
            "must_pass": cases,
        }
