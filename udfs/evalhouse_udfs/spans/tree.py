"""Which spans belong to a record's latest attempt, and how they nest."""

from collections import defaultdict
from collections.abc import Iterator

from evalhouse_udfs.spans.step import JUDGE_TYPES, ROOT, Step


def _time_order(step: Step) -> tuple[int, int, str]:
    return step.start, -step.end, str(step.span_id)


def walk(steps: list[Step]) -> Iterator[tuple[Step, int]]:
    """Each span with its depth, parents before children and siblings in the given order.

    A span whose parent is absent starts a tree of its own, and so does one in a cycle.
    """
    known = {step.span_id for step in steps}
    children = defaultdict(list)
    for step in reversed(steps):
        children[step.parent_id].append(step)
    seen = set()
    for top in [step for step in steps if step.parent_id not in known] + steps:
        stack = [(top, 0)]
        while stack:
            step, depth = stack.pop()
            if step not in seen:
                seen.add(step)
                yield step, depth
                stack += [(child, depth + 1) for child in children.pop(step.span_id, ())]


def parents_first(steps: list[Step]) -> list[Step]:
    """The spans in the order of their starts. Of two that start in one tick of the clock, the outer one is first."""
    if len({step.start for step in steps}) == len(steps):
        return steps
    return [step for step, _ in sorted(walk(steps), key=lambda placed: placed[0].start)]


def nearest_above(steps: list[Step], marked: list[Step]) -> dict[Step, Step | None]:
    """For each span, in the order of `walk`, the nearest of the marked spans that encloses it."""
    chosen = set(marked)
    above: dict[Step, Step | None] = {}
    path: list[Step | None] = []
    for step, depth in walk(steps):
        del path[depth:]
        above[step] = path[-1] if path else None
        path.append(step if step in chosen else above[step])
    return above


def outermost(steps: list[Step], marked: list[Step]) -> list[Step]:
    """The marked spans that no other encloses: a wrapper and the span that it wraps report the same work."""
    if len(marked) < 2:
        return marked
    above = nearest_above(steps, marked)
    return [step for step in marked if above[step] is None]


def app_steps(steps: list[Step]) -> list[Step]:
    """The app's own spans in time order: no judge's span, nothing beneath one, and no earlier attempt."""
    steps = sorted(steps, key=_time_order)
    judges, trace_id, retried = [], steps[0].trace_id if steps else None, False
    for step in steps:
        if step.type in JUDGE_TYPES:
            judges.append(step)
        if step.trace_id != trace_id:
            retried = True
    if judges:
        above = nearest_above(steps, judges)
        steps = [step for step in steps if above[step] is None and step.type not in JUDGE_TYPES]
    if retried and steps:
        latest = ([step for step in steps if step.type == ROOT] or steps)[-1].trace_id
        steps = [step for step in steps if step.trace_id == latest]
    return steps
