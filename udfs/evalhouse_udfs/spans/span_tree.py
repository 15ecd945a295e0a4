"""Which spans belong to a record's latest attempt, and how they nest."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from evalhouse_udfs.spans.step import JUDGE_TYPES, ROOT, Step

_get_type, _get_trace_id = attrgetter("type"), attrgetter("trace_id")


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


def sort_parents_first(steps: list[Step]) -> list[Step]:
    """Reorder spans that are sorted by start time, so that a parent precedes a child with the same start."""
    if len({step.start for step in steps}) == len(steps):
        return steps
    return [step for step, _ in sorted(walk(steps), key=lambda placed: placed[0].start)]


def find_ancestors(steps: list[Step], marked: list[Step]) -> dict[Step, Step | None]:
    """Map each span to its nearest ancestor among `marked`, or to None. The keys are in the order of `walk`."""
    chosen = set(marked)
    above: dict[Step, Step | None] = {}
    path: list[Step | None] = []
    for step, depth in walk(steps):
        del path[depth:]
        above[step] = path[-1] if path else None
        path.append(step if step in chosen else above[step])
    return above


def select_outermost(steps: list[Step], marked: list[Step]) -> list[Step]:
    """The marked spans with no marked ancestor. A wrapper and the span inside it report the same work."""
    if len(marked) < 2:
        return marked
    above = find_ancestors(steps, marked)
    return [step for step in marked if above[step] is None]


def select_app_steps(steps: list[Step]) -> list[Step]:
    """The app's own spans in time order, without judges' spans, their descendants, or earlier attempts' traces."""
    steps = sorted(steps, key=lambda step: (step.start, -step.end, str(step.span_id)))
    if not JUDGE_TYPES.isdisjoint(map(_get_type, steps)):
        above = find_ancestors(steps, [step for step in steps if step.type in JUDGE_TYPES])
        steps = [step for step in steps if above[step] is None and step.type not in JUDGE_TYPES]
    if len(set(map(_get_trace_id, steps))) > 1:
        latest = ([step for step in steps if step.type == ROOT] or steps)[-1].trace_id
        steps = [step for step in steps if step.trace_id == latest]
    return steps
