"""The words that lead a comparison. Only a gate that passed, with nothing known against it, is called safe."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from evalhouse.comparison.diff import Comparison
from evalhouse.comparison.diff_parts import MetricDiff
from evalhouse.comparison.gate import GateResult
from evalhouse.comparison.wording import describe_verdict
from evalhouse.reports.findings import rank_metrics
from evalhouse_core.compare_options import LOST_ALLOWANCE
from evalhouse_core.compare_results import LEFT_OUT
from evalhouse_core.phrases import format_count
from evalhouse_core.run_params import format_param
from evalhouse_core.verdicts import ConfigMatch, GateVerdict, Verdict

_LOSSES = ("n_crashed", "n_missing_cases", "n_unscored", "n_relabelled", "n_reworded")
_LONGEST_PARAM = 40


@dataclass(frozen=True)
class Headline:
    """A title, its reasons, and notes in smaller print. `tone` names its colour in the style sheet."""

    tone: str
    title: str
    reasons: list[str]
    notes: list[str]


def write_headline(diff: Comparison, gate: GateResult | None, max_lost: float | None = None) -> Headline:
    """The gate's verdict in words or, with no gate, what changed. `max_lost` is the allowance that the gate had."""
    metrics = rank_metrics(diff)
    notes = list(_describe_conditions(diff, metrics))
    if gate is None:
        reasons = [f"{describe_verdict(metric)} {metric.cases}" for metric in metrics]
        notes.insert(0, "No margins were set, so this does not say whether it is safe to ship.")
        return Headline(*_judge_changes(diff, metrics), reasons, notes)
    gated = {check.metric for check in gate.checks}
    others = [metric for metric in metrics if metric.metric_name not in gated]
    reasons = list(dict.fromkeys(check.reason for check in gate.all_checks if check.verdict == gate.verdict))
    reasons += [f"No margin: {describe_verdict(metric)}" for metric in others if metric.verdict == Verdict.WORSE]
    if others:
        notes.insert(0, f"No margin was set for {_list_names(others)}.")
    return Headline(*_judge_gate(diff, gate, metrics, others, float(max_lost or 0)), reasons, notes)


def write_refusal(diff: Comparison, cause: str) -> Headline:
    """The headline for a gate that refused to answer, as it does to a margin that is no number."""
    notes = list(_describe_conditions(diff, rank_metrics(diff)))
    return Headline("warning", f"No verdict on “{diff.run_b}”: the gate could not be checked", [cause], notes)


def _judge_gate(
    diff: Comparison, gate: GateResult, metrics: Sequence[MetricDiff], ungated: Sequence[MetricDiff], max_lost: float
) -> tuple[str, str]:
    a, b = f"“{diff.run_a}”", f"“{diff.run_b}”"
    names = _join_words(dict.fromkeys(check.metric for check in gate.all_checks if check.verdict == gate.verdict))
    if gate.verdict == GateVerdict.FAIL:
        return "worse", f"Do not ship: {b} fails the gate against {a} on {names}"
    if not gate.passed:
        obstacle = _find_obstacle(diff, [metric for metric in metrics if metric not in ungated])
        return "warning", obstacle or f"Not enough data: {b} may lose too much against {a} on {names}"
    if worse := _having(ungated, Verdict.WORSE):
        return "warning", f"{b} passes the gate, but is worse than {a} on {_list_names(worse)}, with no margin set"
    if obstacle := _find_obstacle(diff, ungated):
        return "warning", f"{obstacle}. It passes only the limits that were set"
    if (lost := max(map(_measure_loss, metrics))) > LOST_ALLOWANCE < max_lost:
        return "warning", f"{b} passes the gate, but lost {lost:.1%} of its cases: the allowance is {max_lost * 100:g}%"
    return "safe", f"Ship: {b} passes the gate against {a} on {names}"


def _judge_changes(diff: Comparison, metrics: Sequence[MetricDiff]) -> tuple[str, str]:
    a, b = f"“{diff.run_a}”", f"“{diff.run_b}”"
    alike = [metric for metric in metrics if metric.config_match != ConfigMatch.DIFFERENT]
    worse, better = _having(alike, Verdict.WORSE), _having(alike, Verdict.BETTER)
    if worse:
        gains = f", and better on {_list_names(better)}" if better else ""
        return "worse", f"{b} is worse than {a} on {_list_names(worse)}{gains}"
    if obstacle := _find_obstacle(diff, metrics):
        return "warning", obstacle
    if better:
        return "better", f"{b} is better than {a} on {_list_names(better)}"
    return "unclear", f"These cases cannot tell whether {b} is better or worse than {a}"


def _find_obstacle(diff: Comparison, metrics: Sequence[MetricDiff]) -> str | None:
    """Why the means say little, whatever they are."""
    if differing := [metric for metric in metrics if metric.config_match == ConfigMatch.DIFFERENT]:
        return f"Not comparable: “{diff.run_a}” and “{diff.run_b}” define {_list_names(differing)} differently"
    for metric in metrics:
        lost = {LEFT_OUT[name][1]: count for name in _LOSSES if (count := getattr(metric, name))}
        total = sum(lost.values()) + metric.n_inputs
        if min(sum(lost.values()) / (total or 1), _measure_loss(metric)) > LOST_ALLOWANCE:
            causes = _join_words(f"{count:,} {why}" for why, count in lost.items())
            return f"Not safe to ship “{diff.run_b}”: of {format_count(total, 'case')}, {causes}"
    return None


def _measure_loss(metric: MetricDiff) -> float:
    """The share of the baseline's scored cases that changed, or have no score in the candidate."""
    changed = metric.n_relabelled + metric.n_reworded
    return metric.lost_coverage + changed / (changed + metric.n_inputs or 1)


def _describe_conditions(diff: Comparison, metrics: Sequence[MetricDiff]) -> Iterator[str]:
    """What was held equal, and what could not be."""
    options = diff.request.options
    pairing = " (paired by input id)" if options.match_on == "input_id" else ""
    equal = [f"the cases{pairing}", "the expected answers that a metric reads"]
    if same := [metric for metric in metrics if metric.config_match == ConfigMatch.SAME]:
        equal.append(f"the definition, with any judge, of {'each metric' if same == metrics else _list_names(same)}")
    yield f"Held equal: {'; '.join(equal)}."
    if unknown := [metric for metric in metrics if metric.config_match == ConfigMatch.UNKNOWN]:
        yield (
            f"Evalhouse cannot tell whether both runs scored {_list_names(unknown)} in the same way: the scores were "
            "imported, or their code could not be read."
        )
    if changed := [_describe_param(name, *map(format_param, both)) for name, both in diff.changed_params.items()]:
        yield f"Params that changed: {'; '.join(changed)}."
    if ways := [
        f"{'higher' if up else 'lower'} is better for {name}" for name, up in options.metric_directions.items()
    ]:
        yield f"As the options say, {'; '.join(ways)}."
    if options.cluster_by:
        yield f"Cases with the same {options.cluster_by} were resampled together."


def _describe_param(name: str, before: str, after: str) -> str:
    return name if max(len(before), len(after)) > _LONGEST_PARAM else f"{name} from {before} to {after}"


def _having(metrics: Iterable[MetricDiff], verdict: Verdict) -> list[MetricDiff]:
    return [metric for metric in metrics if metric.verdict == verdict]


def _list_names(metrics: Iterable[MetricDiff]) -> str:
    return _join_words(metric.metric_name for metric in metrics)


def _join_words(words: Iterable[str], most: int = 4) -> str:
    """Such as 'a, b and c', or 'a, b, c and 9 more'."""
    listed = list(words)
    *rest, last = listed if len(listed) <= most else [*listed[: most - 1], f"{len(listed) - most + 1} more"]
    return f"{', '.join(rest)} and {last}" if rest else last
