"""A gate's verdict, and its forms for a terminal, a pull request and a CI server."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from xml.etree import ElementTree

from evalhouse.comparison.compare_request import CompareRequest
from evalhouse.comparison.wording import format_figure, format_interval
from evalhouse_core.compare_results import GateCheck
from evalhouse_core.text import make_printable
from evalhouse_core.verdicts import GateVerdict


@dataclass(frozen=True)
class GateResult:
    """`pass`, `fail` or `inconclusive`, with the reason and a check for each metric. Only a pass is true in an `if`."""

    verdict: str
    reason: str
    baseline: str
    candidate: str
    confidence: float
    checks: list[GateCheck]

    @property
    def passed(self) -> bool:
        return self.verdict == GateVerdict.PASS

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = [f"Gate: {self.verdict.upper()} for {self.candidate} against {self.baseline}"]
        return make_printable("\n".join(lines + [f"  {check.verdict}: {check.reason}" for check in self.checks]))

    def to_markdown(self) -> str:
        """A table and the reasons, for a pull request."""
        level = f"{self.confidence * 100:g}% interval"
        lines = [
            f"### Evalhouse gate: {self.verdict}",
            "",
            f"Candidate {_escape_markdown(self.candidate)} against baseline {_escape_markdown(self.baseline)}.",
            "",
            f"| Metric | Verdict | Baseline | Candidate | Change | {level} | Margin | Cases |",
            "|---|---|--:|--:|--:|---|--:|--:|",
        ]
        for check in self.checks:
            name = _escape_markdown(check.metric) + ("" if check.higher_is_better else " (lower is better)")
            change = [format_figure(check.mean_delta, "+"), format_interval(check.ci_lower, check.ci_upper)]
            if check.confidence != self.confidence:
                change[1] += f" ({check.confidence * 100:g}%)"
            if check.corrected_by:
                change[0] += f" (judge alone: {format_figure(check.judge_delta, '+')})"
            cells = [name, f"**{check.verdict}**", format_figure(check.mean_a), format_figure(check.mean_b), *change]
            lines.append(f"| {' | '.join(cells)} | {check.margin:g} | {check.n_inputs:,} |")
        return "\n".join([*lines, "", *(f"- {_escape_markdown(check.reason)}" for check in self.checks), ""])

    def to_junit(self) -> str:
        """JUnit XML with a test for each metric. An inconclusive one is a failure, since CI ignores skipped tests."""
        failures = str(sum(check.verdict != GateVerdict.PASS for check in self.checks))
        counts = {"tests": str(len(self.checks)), "failures": failures, "errors": "0", "skipped": "0"}
        root = ElementTree.Element("testsuites", counts)
        name = make_printable(f"{self.candidate} against {self.baseline}")
        suite = ElementTree.SubElement(root, "testsuite", counts, name=name)
        for check in self.checks:
            case = ElementTree.SubElement(
                suite, "testcase", classname="evalhouse.gate", name=make_printable(check.metric)
            )
            if check.verdict != GateVerdict.PASS:
                ElementTree.SubElement(case, "failure", type=check.verdict, message=make_printable(check.reason))
            ElementTree.SubElement(case, "system-out").text = make_printable(check.reason)
        ElementTree.indent(root)
        return str(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True).decode()) + "\n"


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$@#]", r"\\\g<0>", make_printable(text))


def check_gate(request: CompareRequest, margins: Mapping[str, float], **options: object) -> GateResult:
    """Ask the warehouse for the gate's verdict. `options` are the fields that `GateOptions` adds to the request's."""
    sent = dict(margins) if isinstance(margins, Mapping) else [margins]  # The procedure refuses the list, and shows it.
    result = request.house.call("CHECK_GATE", margins=sent, **request.to_arguments(**options))
    return GateResult(**result | {"checks": [GateCheck(**check) for check in result["checks"]]})
