"""The verdict of a gate that did its own scoring, with what the judging took and the worst regressions."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from evalhouse.comparison.compare_request import CompareRequest
from evalhouse.comparison.gate import GateResult
from evalhouse.procedure_arguments import make_request_id, to_margins_argument
from evalhouse.procedure_results import show_warnings
from evalhouse.text_table import TEXT_WIDTH
from evalhouse_core.evaluation_request import WHY_STOPPED
from evalhouse_core.phrases import format_count
from evalhouse_core.text import make_printable


def describe_cost(calls: int, credits: float | None) -> str:
    """Judge calls and their price, in words."""
    price = "at an unknown price" if credits is None else f"for about {credits:.3g} credits"
    return f"{format_count(calls, 'call')} {price}" if calls else "no calls"


@dataclass(frozen=True)
class JudgingReport:
    """How far the judges went.

    Attributes:
        state: "settled" at an early look; "finished"; "blocked", if more could not make the gate pass; "capped"; or
            "failed", at a judge's error.
        cases_judged: The size of the largest sample that the verdict rests on.
        calls: The calls that this job paid for, in both runs.
        calls_saved: The calls that the remaining cases would need. `credits_saved` is an estimate of their price.
    """

    state: str
    cases: int
    cases_judged: int
    calls: int
    credits: float | None
    calls_saved: int
    credits_saved: float | None

    def __str__(self) -> str:
        cost = describe_cost(self.calls, self.credits)
        text = f"Judged {self.cases_judged:,} of {format_count(self.cases, 'case')}, with {cost}."
        rest = describe_cost(self.calls_saved, self.credits_saved)
        if self.state in ("capped", "failed"):
            return f"{text} The rest would take {rest}."
        return f"{text} That saved {rest}." if self.calls_saved else text


@dataclass(frozen=True)
class Regression:
    """A case that got worse, with the baseline's (A) and the candidate's (B) score and answer. Long texts are cut."""

    metric: str
    input: str | None
    score_a: float
    score_b: float
    output_a: str | None
    output_b: str | None
    explanation_b: str | None
    record_id_b: str

    def __str__(self) -> str:
        texts = {
            f"  {self.metric} {self.score_a:.3g} -> {self.score_b:.3g}  ": self.input or self.record_id_b,
            "      baseline:  ": self.output_a,
            "      candidate: ": self.output_b,
            "      why:       ": self.explanation_b,
        }
        return "\n".join(
            textwrap.fill(text, TEXT_WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead))
            for lead, text in texts.items()
            if text and text.strip()
        )


@dataclass(frozen=True, repr=False)
class ScoredGate(GateResult):
    """What `Run.score_and_gate` returns, and the gate of `evaluate`.

    Attributes:
        judging: None if no metric was a judge.
        regressions: The worst cases of the margins that did not pass.
    """

    judging: JudgingReport | None = None
    regressions: list[Regression] = field(default_factory=list)

    @classmethod
    def read(cls, result: Mapping[str, Any]) -> Self:
        judging = result["judging"] and JudgingReport(**result["judging"])
        return replace(
            super().read(result), judging=judging, regressions=[Regression(**it) for it in result["regressions"]]
        )

    def __repr__(self) -> str:
        return make_printable(f"<Gate: {self.verdict.upper()}. {self.reason}>")

    def __str__(self) -> str:
        lines = [super().__str__(), *self._list_remarks()]
        lines += ["Worst regressions:", *map(str, self.regressions)] if self.regressions else []
        return make_printable("\n".join(lines))

    def to_markdown(self) -> str:
        """Tables and the reasons, for a pull request. It holds none of the records' text."""
        return super().to_markdown() + "".join(f"\n{remark}\n" for remark in self._list_remarks())

    def _list_remarks(self) -> list[str]:
        remarks = [] if self.all_checks else [self.reason]
        if self.judging and not self.passed and self.judging.state in WHY_STOPPED:
            remarks.append(WHY_STOPPED[self.judging.state])
        return remarks + ([str(self.judging)] if self.judging else [])


def score_and_gate(request: CompareRequest, margins: Mapping[str, float | str] | None, **options: object) -> ScoredGate:
    """Call SCORE_AND_GATE. `options` are those that it adds to the request's."""
    arguments = request.to_arguments(request_id=make_request_id(), **options)
    result = request.house.call("SCORE_AND_GATE", margins=to_margins_argument(margins), **arguments)
    show_warnings(result)
    return ScoredGate.read(result)
