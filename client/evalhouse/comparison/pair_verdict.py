"""The result of pairwise judging."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from evalhouse.comparison.compare_request import CompareRequest
from evalhouse.procedure_arguments import make_request_id
from evalhouse.procedure_results import describe_spending
from evalhouse_core.pair_options import PairOptions
from evalhouse_core.phrases import format_count, format_figure, format_interval, format_level
from evalhouse_core.text import make_printable
from evalhouse_core.validation import validate_model


@dataclass(frozen=True)
class PairVerdict:
    """How a candidate's answers fared against a baseline's. A figure that does not exist is None.

    Attributes:
        wins: The cases that the candidate won. With trials, a case goes to the run that won more of them.
        verdict: "better", "worse" or "unclear".
        mean_delta: The share of wins less the share of losses, with the interval `ci_lower` to `ci_upper`.
        judged: The pairs of answers on which the judge gave a verdict in both orders.
        order_agreement: The share of those on which the two orders agreed.
        longer_win_rate: How often the longer answer won, of the pairs that had a winner and differ in length.
        cases: How many cases were compared and left out, as a sentence.
        state: "finished", "capped" or "cancelled".
        complete: False if the job stopped early or the judge failed on some pairs. Repeat the call to go on.
        credits: What this call's judge `calls` cost.
    """

    name: str
    baseline: str
    candidate: str
    wins: int
    ties: int
    losses: int
    verdict: str
    mean_delta: float | None
    ci_lower: float | None
    ci_upper: float | None
    p_value: float | None
    confidence: float
    judged: int
    order_agreement: float | None
    longer_win_rate: float | None
    cases: str
    state: str
    complete: bool
    warnings: list[str]
    calls: int
    cache_hits: int
    credits: float | None

    def __str__(self) -> str:
        interval = f"{format_level(self.confidence)} interval {format_interval(self.ci_lower, self.ci_upper)}"
        lines = [
            f"{self.name}: {self.candidate} against {self.baseline} is {self.verdict}.",
            f"Won {self.wins:,}, tied {self.ties:,}, lost {self.losses:,}. {self.cases}",
            f"Wins less losses, as a share: {format_figure(self.mean_delta, '+')} ({interval}).",
        ]
        if self.order_agreement is not None:
            judged = format_count(self.judged, "judged pair")
            lines.append(f"Both orders agreed on {self.order_agreement:.0%} of {judged}.")
        if self.longer_win_rate is not None:
            lines.append(f"Where one answer won, it was the longer {self.longer_win_rate:.0%} of the time.")
        if self.calls:
            lines.append(describe_spending(self.calls, self.credits))
        return make_printable("\n".join(lines))


def judge_pairs(request: CompareRequest, name: str, criteria: str, options: Mapping[str, Any]) -> PairVerdict:
    """Call JUDGE_PAIRS. `options` are the fields of `PairOptions` that the request lacks."""
    arguments = _to_arguments(request, {**options, "request_id": make_request_id()})
    return PairVerdict(**request.house.call("JUDGE_PAIRS", name=name, criteria=criteria, **arguments))


def estimate_pairs(request: CompareRequest, name: str, criteria: str, options: Mapping[str, Any]) -> pd.DataFrame:
    """Call ESTIMATE_PAIRS, with the arguments of `judge_pairs`."""
    return request.house.frame("ESTIMATE_PAIRS", name=name, criteria=criteria, **_to_arguments(request, options))


def _to_arguments(request: CompareRequest, options: Mapping[str, Any]) -> dict[str, Any]:
    arguments = request.to_arguments(**validate_model(PairOptions, dict(options)).model_dump(exclude_none=True))
    known = {key: value for key, value in arguments["options"].items() if key in PairOptions.model_fields}
    return arguments | {"options": known}
