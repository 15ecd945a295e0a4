"""Compare many candidates with one baseline."""

import json
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from evalhouse.comparison.gate import GateResult
from evalhouse.comparison.wording import format_p_value
from evalhouse.procedure_arguments import to_margins_argument
from evalhouse.run_ref import RunRef, check_run_belongs
from evalhouse.text_table import TEXT_WIDTH, format_table
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.names import pin_runs
from evalhouse_core.phrases import format_count, format_figure, format_interval, format_level
from evalhouse_core.run_params import format_params
from evalhouse_core.text import make_printable
from evalhouse_udfs.spans.attribute_values import drop_none


class Sweep:
    """Candidates against a baseline, with verdicts corrected for their number. Get one from `Run.compare_candidates`.

    Attributes:
        baseline: The baseline's name.
        gates: Each candidate's gate, by its name. Empty if no margins or floors were given.
        passed: The names of the candidates that passed theirs.
        warnings: What a reader should know before trusting the figures, each after its candidate's name.
    """

    def __init__(self, result: Mapping[str, Any]) -> None:
        self._result = result
        self.baseline: str = result["baseline"]
        self.gates = {gate["candidate"]: GateResult.read(gate) for gate in result["gates"]}
        self.passed = [name for name, gate in self.gates.items() if gate]
        self.warnings = [
            f"{row['candidate']}: {line}" for row in result["summary"] for line in (row["warning"] or "").splitlines()
        ]

    def __bool__(self) -> bool:
        """True only if some candidate passed its gate."""
        return bool(self.passed)

    def summary(self) -> pd.DataFrame:
        """One row for each candidate and metric, with the columns of `RunDiff.summary`."""
        return pd.DataFrame(self._result["summary"], columns=self._result["columns"])

    def __repr__(self) -> str:
        rows = [self._to_cells(row) for row in sorted(self._result["summary"], key=lambda row: row["metric"])]
        heads = [head for head in rows[0] if any(row[head] for row in rows)]
        cells = ([row[head] for head in heads] for row in rows)
        count = format_count(len({row["candidate"] for row in rows}), "candidate")
        parts = [
            f"{count} against {self.baseline}, corrected for their number",
            format_table(heads, cells, left_aligned=("metric", "candidate", "verdict", "changed")),
        ]
        notes = [f"{name}: {gate.verdict}. {gate.reason}" for name, gate in self.gates.items()]
        notes += [f"Warning for {warning}" for warning in self.warnings]
        parts += ["\n".join(textwrap.fill(note, TEXT_WIDTH, subsequent_indent="  ") for note in notes)] if notes else []
        return make_printable("\n\n".join(parts))

    def _to_cells(self, row: Mapping[str, Any]) -> dict[str, str]:
        changes = json.loads(row["changed_params"] or "{}")
        return {
            "metric": row["metric"] + ("" if row["higher_is_better"] else " (lower is better)"),
            "candidate": row["candidate"],
            "verdict": row["verdict"],
            "mean": format_figure(row["mean_b"]),
            "change": format_figure(row["mean_delta"], "+"),
            f"{format_level(self._result['confidence'])} interval": format_interval(row["ci_lower"], row["ci_upper"]),
            "p (adj.)": format_p_value(row["p_adjusted"]),
            "cases": f"{row['n_inputs']:,}",
            "changed": format_params({name: value for name, (_, value) in changes.items()}),
        }


def compare_candidates(
    baseline: RunRef, candidates: Sequence[RunRef | str], margins: object, options: Mapping[str, Any]
) -> Sweep:
    """Call COMPARE_CANDIDATES on runs of the baseline's app, or on their names."""
    if isinstance(candidates, str) or not isinstance(candidates, Iterable):
        raise InvalidArgumentError(f"candidates cannot be {candidates!r}: give a list of runs, or of their names.")
    listed = list(candidates)
    runs = [run for run in (baseline, *listed) if isinstance(run, RunRef)]
    for run in runs:
        check_run_belongs(run, baseline.app_name, baseline.house)
    result = baseline.house.call(
        "COMPARE_CANDIDATES",
        app_name=pin_runs(baseline.app_name, *(run.run_id for run in runs)),
        baseline=baseline.run_name,
        candidates=[run.run_name if isinstance(run, RunRef) else run for run in listed],
        margins=to_margins_argument(margins),
        options=drop_none(options),
    )
    return Sweep(result)
