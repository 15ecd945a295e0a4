"""The public result of a comparison."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evalhouse.comparison.compare_request import CompareRequest
from evalhouse.comparison.diff import Comparison
from evalhouse.reports.findings import merge_summaries
from evalhouse.reports.headline import write_headline
from evalhouse.reports.terminal import format_comparison
from evalhouse_core.names import pin_runs


@dataclass(frozen=True)
class PinnedRequest(CompareRequest):
    """A request about two `Run` objects. It sends their ids, so no later run of the same name stands in for one."""

    baseline_id: str
    candidate_id: str

    def to_arguments(self, **more_options: object) -> dict[str, Any]:
        arguments = super().to_arguments(**more_options)
        other_app = arguments["options"].pop("candidate_app", self.app_name)
        if other_app == self.app_name:
            return arguments | {"app_name": pin_runs(self.app_name, self.baseline_id, self.candidate_id)}
        arguments["options"]["candidate_app"] = pin_runs(other_app, self.candidate_id)
        return arguments | {"app_name": pin_runs(self.app_name, self.baseline_id)}


class RunDiff(Comparison):
    """What changed from a baseline (A) to a candidate (B). Get one from `Run.compare` or `compare_runs`."""

    def __repr__(self) -> str:
        return self.to_text(worst=0)

    def _repr_html_(self) -> str:
        from evalhouse.reports.rendering import render_fragment, render_style  # Jinja loads only for a page.

        body = render_fragment("comparison.notebook", self, write_headline(self, None), merge_summaries([self]))
        return str(render_style() + body)

    def to_text(self, worst: int = 3) -> str:
        """For a terminal: a table, what it means, and the `worst` regressions of the hardest-hit metrics."""
        return format_comparison(self, worst)

    def to_html(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        slice_by: str | Sequence[str] | None = None,
        worst: int = 10,
        **gate: Any,
    ) -> str | None:
        """Write the comparison as one HTML file that opens offline. With no path, return the HTML.

        Args:
            path: The file. It is replaced only once the report is complete.
            slice_by: The metadata columns to slice by; by default up to three that have few values.
            worst: How many regressions to show for each metric. With 0, the report holds no record's text.
            gate: The arguments of `gate`, such as `margins`. With any, the report leads with the gate's verdict.
        """
        from evalhouse.reports.html_report import write_report

        return write_report(self, path, slice_by, worst, gate)
