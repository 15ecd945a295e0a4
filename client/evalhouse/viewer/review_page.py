"""Label randomly drawn answers one at a time, blind to their run and their scores, and see the corrected verdict."""

import json
from dataclasses import dataclass, field, replace

import streamlit as st

from evalhouse.connection import to_rows
from evalhouse.reports.findings import Row
from evalhouse.viewer import address, compare_settings, controls
from evalhouse.viewer.cached_reader import Reader
from evalhouse.viewer.controls import add_row, show, show_errors
from evalhouse.viewer.named_runs import list_runs
from evalhouse.viewer.verdicts import draw_verdicts
from evalhouse_core.errors import ForbiddenError, NotFoundError
from evalhouse_core.names import pin_runs
from evalhouse_core.statuses import PartitionType

_CASES, _FEWEST_CASES, _MOST_CASES = 50, 20, 1000


@dataclass
class _Sitting:
    """One person's work on one draw. The draw is fetched once, so this keeps which of its rows were labelled since."""

    rows: list[Row]
    done: list[int] = field(default_factory=list)
    unsaved: list[tuple[int, float, str]] = field(default_factory=list)

    def list_open(self) -> list[int]:
        return [place for place, row in enumerate(self.rows) if row["needs_label"] and place not in self.done]

    def go_back(self) -> None:
        del self.done[-1:]

    def give(self, place: int, score: float) -> None:
        self.unsaved.append((place, score, st.session_state.get(f"comment-{place}", "")))


def draw(reader: Reader, app_name: str) -> None:
    """Draw the next answer that lacks a label or, when none does, the corrected verdict."""
    if not reader.host.find_writer():
        raise ForbiddenError(
            "This viewer only reads. Its installer can allow labels with evalhouse deploy --ui-writes."
        )
    baseline, candidates = compare_settings.find_pair(list_runs(reader, app_name))
    runs = {run["run_name"]: run for run in (baseline, *candidates[:1])}
    states = reader.watch([run["run_id"] for run in runs.values()])
    own, *others = (states[run["run_id"]]["metrics"] for run in runs.values())
    judges = [name for name in sorted(own) if own[name] == PartitionType.TRACE and any(name in it for it in others)]
    if not judges:
        raise NotFoundError("A review needs two runs that share a metric of their records.")
    metrics = sorted({*own, *others[0]})
    with add_row(vertical_alignment="bottom"):
        judge = controls.choose_one("Judge to correct", "metric", judges, width=220)
        cases = int(controls.enter_number("Cases", "cases", _CASES, _FEWEST_CASES, _MOST_CASES, step=10, width=150))
        with st.popover("Options"):
            settings = compare_settings.choose_settings(reader, baseline, candidates[0], metrics)
        controls.add_space()
        st.button("Back to the comparison", on_click=address.update, kwargs={"view": "compare"})

    labels = address.get("labels", compare_settings.DEFAULT_LABELS)
    plain = settings.options.model_copy(update={"corrected_by": None, "metric_directions": {}})
    sheet = compare_settings.make_request(reader, baseline, candidates[0], plain).draw_for_review(labels, cases, None)
    sitting = _resume(to_rows(sheet))
    _save_labels(reader, runs, labels, sitting)
    if _draw_next_answer(reader, labels, sitting):
        return
    corrected = {**(settings.options.corrected_by or {}), judge: labels}
    settings = replace(settings, options=settings.options.model_copy(update={"corrected_by": corrected}))
    (gated,) = draw_verdicts(reader, baseline, candidates[:1], own, settings)
    with add_row():
        to = {"view": "compare", "corrected": list(corrected)}
        st.button("Open the corrected comparison", type="primary", on_click=address.update, kwargs=to)
        controls.add_space()
        gated.limits.draw_boxes(0, judge)


def _resume(rows: list[Row]) -> _Sitting:
    if "sitting" not in st.session_state or st.session_state["sitting"].rows != rows:
        st.session_state["sitting"] = _Sitting(rows)
    sitting: _Sitting = st.session_state["sitting"]
    return sitting


def _save_labels(reader: Reader, runs: dict[str, Row], labels: str, sitting: _Sitting) -> None:
    while sitting.unsaved:
        place, score, comment = sitting.unsaved.pop(0)
        row = sitting.rows[place]
        run = runs[row["run_name"]]
        record = {"run_name": run["run_name"], "record_id": row["record_id"], "comment": comment or None}
        with show_errors():
            reader.write(
                "ADD_LABEL", app_name=pin_runs(run["app_name"], run["run_id"]), name=labels, score=score, **record
            )
            sitting.done = [*(it for it in sitting.done if it != place), place]


def _draw_next_answer(reader: Reader, labels: str, sitting: _Sitting) -> bool:
    """Draw the progress, and the next answer with its keys. False if there is none."""
    todo, drawn = sitting.list_open(), {row["place"] for row in sitting.rows}
    unfinished = {sitting.rows[place]["place"] for place in todo}
    show("parts.progress", f"Cases with the labels “{labels}”", len(drawn - unfinished), len(drawn))
    scores, higher_is_better = _find_scale(reader, labels)
    with add_row():
        for key, score in scores.items() if todo else ():
            ends = {max(scores.values()): higher_is_better, min(scores.values()): not higher_is_better}
            words = "" if higher_is_better is None or score not in ends else ", best" if ends[score] else ", worst"
            label, given = f"Score {score:g}{words}", (todo[0], score)
            st.button(label, key=f"score-{todo[0]}-{key}", shortcut=key, on_click=sitting.give, args=given)
        if todo:
            st.text_input("Comment", key=f"comment-{todo[0]}", placeholder="Comment (optional)", **controls.NO_LABEL)
        st.button("Previous", shortcut="Left", disabled=not sitting.done, on_click=sitting.go_back)
    if higher_is_better is None:
        with add_row():
            show("parts.notice", f"Nobody said which way “{labels}” points, and no gate passes until then.", "warning")
            for way in ("higher", "lower"):
                controls.draw_link(f"{way.title()} is better", way, **{way: [*address.get_all(way), labels]})
    if todo:
        row = sitting.rows[todo[0]]
        lists = {name: json.loads(row[name] or "[]") for name in ("retrieved_contexts", "tool_calls")}
        with controls.reset_container("answer", todo[0]), st.container(border=True):
            show("record.blind", row | lists, _list_earlier_turns(sitting.rows, todo[0]))
    return bool(todo)


def _find_scale(reader: Reader, labels: str) -> tuple[dict[str, float], bool | None]:
    """The score that each key gives, and the labels' direction. Whole scores up to 9 are their own keys."""
    listed = [row for row in to_rows(reader.frame("LIST_METRICS")) if row["metric"] == labels]
    declared = next((row for row in listed if row["scope"] == "registered"), {})
    low, high = declared.get("min_score") or 0.0, 1.0 if declared.get("max_score") is None else declared["max_score"]
    chosen = [way == "higher" for way in ("higher", "lower") if labels in address.get_all(way)]
    direction = chosen[-1] if chosen else declared.get("higher_is_better")
    if low % 1 == high % 1 == 0 and 0 <= low < high <= 9:
        return {str(score): float(score) for score in range(int(low), int(high) + 1)}, direction
    return {str(step + 1): low + (high - low) * step / 4 for step in range(4)} | {"5": high}, direction


def _list_earlier_turns(rows: list[Row], place: int) -> list[Row]:
    """A conversation's turns are drawn together and in order."""
    first = place
    while first and all(rows[first - 1][name] == rows[place][name] for name in ("place", "run_name")):
        if not (rows[first - 1]["turn"] or 0) < (rows[first]["turn"] or 0):
            break
        first -= 1
    return rows[first:place]
