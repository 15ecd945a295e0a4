"""A gate's verdict, and its forms for a terminal, a pull request and a CI server."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self
from xml.etree import ElementTree

from evalhouse.comparison.compare_request import CompareRequest
from evalhouse.procedure_arguments import make_request_id, to_margins_argument
from evalhouse_core.compare_results import FloorCheck, GateCheck, MustPassCase, MustPassCheck
from evalhouse_core.phrases import format_figure, format_interval, format_level, format_share_change
from evalhouse_core.text import make_printable
from evalhouse_core.verdicts import GateVerdict

_Check = GateCheck | FloorCheck | MustPassCheck


@dataclass(frozen=True)
class GateResult:
    """`pass`, `fail` or `inconclusive`, with the reason and each check. Only a pass is true in an `if`.

    Attributes:
        baseline: None for a gate on one run.
        checks: One for each margin.
        verdict_id: Its id in the view RUN_VERDICTS, if it was recorded.
    """

    verdict: str
    reason: str
    baseline: str | None
    candidate: str
    confidence: float
    checks: list[GateCheck]
    floors: list[FloorCheck] = field(default_factory=list)
    must_pass: list[MustPassCheck] = field(default_factory=list)
    verdict_id: str | None = None

    @classmethod
    def read(cls, result: Mapping[str, Any]) -> Self:
        """Make one from what a gate's procedure returned."""
        parts: dict[str, Any] = {
            "checks": [GateCheck(**check) for check in result["checks"]],
            "floors": [FloorCheck(**check) for check in result.get("floors", ())],
            "must_pass": [
                MustPassCheck(**check | {"cases": [MustPassCase(**case) for case in check["cases"]]})
                for check in result.get("must_pass", ())
            ],
        }
        return cls(**{it.name: result[it.name] for it in fields(cls) if it.name in result} | parts)

    @property
    def all_checks(self) -> list[_Check]:
        """The checks of the margins, the floors and the must-pass cases. Each has a `verdict` and a `reason`."""
        return [*self.checks, *self.floors, *self.must_pass]

    @property
    def passed(self) -> bool:
        return self.verdict == GateVerdict.PASS

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = [f"  {check.verdict}: {check.reason}" for check in self.all_checks]
        return make_printable("\n".join([f"Gate: {self.verdict.upper()} for {self._runs}", *lines]))

    @property
    def _runs(self) -> str:
        return self.candidate if self.baseline is None else f"{self.candidate} against {self.baseline}"

    def to_markdown(self) -> str:
        """Tables and the reasons, for a pull request."""
        against = "" if self.baseline is None else f" against baseline {_escape_markdown(self.baseline)}"
        level = f"{format_level(self.confidence)} interval"
        tables: dict[str, list[tuple[_Check, list[str]]]] = {
            f"Baseline | Candidate | Change | {level} | Margin | Cases |\n|---|---|--:|--:|--:|---|--:|--:": [
                (check, self._format_margin(check)) for check in self.checks
            ],
            f"Candidate | {level} | Floor | Cases |\n|---|---|--:|---|--:|--:": [
                (check, self._format_floor(check)) for check in self.floors
            ],
            "Pass score | Must-pass cases | Failed | Unscored |\n|---|---|--:|--:|--:|--:": [
                (it, [f"{it.pass_score:g}", *(f"{count:,}" for count in (it.n_cases, it.n_failed, it.n_unscored))])
                for it in self.must_pass
            ],
        }
        lines = [f"### Evalhouse gate: {self.verdict}", "", f"Candidate {_escape_markdown(self.candidate)}{against}."]
        for head, rows in tables.items():
            lines += ["", f"| Metric | Verdict | {head}|"] if rows else []
            for check, cells in rows:
                way = "" if isinstance(check, MustPassCheck) or check.higher_is_better else " (lower is better)"
                lines.append(f"| {_escape_markdown(check.metric)}{way} | **{check.verdict}** | {' | '.join(cells)} |")
        return "\n".join([*lines, "", *(f"- {_escape_markdown(check.reason)}" for check in self.all_checks), ""])

    def _format_margin(self, check: GateCheck) -> list[str]:
        change, interval = format_figure(check.mean_delta, "+"), format_interval(check.ci_lower, check.ci_upper)
        if check.relative and check.mean_delta is not None:
            change = format_share_change(check.mean_delta)
            interval = " to ".join(format_share_change(it) for it in (check.ci_lower, check.ci_upper) if it is not None)
        if check.corrected_by:
            change += f" (judge alone: {format_figure(check.judge_delta, '+')})"
        means = format_figure(check.mean_a), format_figure(check.mean_b)
        margin = f"{check.margin * 100:g}%" if check.relative else f"{check.margin:g}"
        return [*means, change, interval + self._format_level(check), margin, f"{check.n_inputs:,}"]

    def _format_floor(self, check: FloorCheck) -> list[str]:
        ends = "" if check.mean is None else format_interval(check.ci_lower, check.ci_upper, sign="")
        return [format_figure(check.mean), ends + self._format_level(check), f"{check.floor:g}", f"{check.n_cases:,}"]

    def _format_level(self, check: GateCheck | FloorCheck) -> str:
        return "" if check.confidence == self.confidence else f" ({format_level(check.confidence)})"

    def to_junit(self) -> str:
        """JUnit XML with a test for each check. An inconclusive one is a failure, since CI ignores skipped tests."""
        endings = {FloorCheck: " (floor)", MustPassCheck: " (must pass)"}
        tests = [(it.metric + endings.get(type(it), ""), it.verdict, it.reason) for it in self.all_checks]
        tests = tests or [("gate", self.verdict, self.reason)]  # A file with no tests would read as a success.
        failures = str(sum(verdict != GateVerdict.PASS for _, verdict, _ in tests))
        counts = {"tests": str(len(tests)), "failures": failures, "errors": "0", "skipped": "0"}
        root = ElementTree.Element("testsuites", counts)
        suite = ElementTree.SubElement(root, "testsuite", counts, name=make_printable(self._runs))
        for name, verdict, reason in tests:
            case = ElementTree.SubElement(suite, "testcase", classname="evalhouse.gate", name=make_printable(name))
            if verdict != GateVerdict.PASS:
                ElementTree.SubElement(case, "failure", type=verdict, message=make_printable(reason))
            ElementTree.SubElement(case, "system-out").text = make_printable(reason)
        ElementTree.indent(root)
        return str(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True).decode()) + "\n"


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$@#]", r"\\\g<0>", make_printable(text))


def check_gate(
    request: CompareRequest, margins: Mapping[str, float | str] | None, *, record: bool = False, **options: object
) -> GateResult:
    """Ask the warehouse for the gate's verdict. `options` are the fields that `GateOptions` adds to the request's."""
    arguments = {"margins": to_margins_argument(margins), **request.to_arguments(**options)}
    if record:
        return GateResult.read(request.house.call("RECORD_GATE", request_id=make_request_id(), **arguments))
    return GateResult.read(request.house.call("CHECK_GATE", **arguments))


class SingleRunRequest(CompareRequest):
    """A request about the candidate alone, for a gate with no margins."""

    def to_arguments(self, **more_options: object) -> dict[str, Any]:
        return super().to_arguments(**more_options) | {"baseline": None}
