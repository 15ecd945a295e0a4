"""Label randomly drawn answers one at a time, blind to their run and their scores, and see the corrected verdict."""

import json
from dataclasses import dataclass, field, replace

import streamlit as st

from evalhouse.connection import to_rows
from evalhouse.reports.charts import build_change_scales
from evalhouse.reports.findings import Row
from evalhouse.viewer import address, compare_settings, controls
from evalhouse.viewer.cached_reader import Reader
from evalhouse.viewer.compare_settings import Settings
from evalhouse.viewer.controls import add_row, show, show_errors
from evalhouse.viewer.named_runs import list_runs
from evalhouse.viewer.recorded_gate import adopt_last_gate
from evalhouse.viewer.verdicts import Gated, draw_jobs, draw_verdicts
from evalhouse_core.errors import ForbiddenError, NotFoundError
from evalhouse_core.names import pin_runs
from evalhouse_core.statuses import PartitionType

_CASES, _FEWEST_CASES, _MOST_CASES = 50, 20, 1000


_Record = tuple[str, str]  # A run's name and a record's id.


@dataclass
class _Sitting:
    """One person's work on two runs. It outlasts the draw, which may be old or be fetched anew at any key press."""

    done: list[_Record] = field(default_factory=list)
    reopened: list[_Record] = field(default_factory=list)
    unsaved: list[tuple[_Record, float, str]] = field(default_factory=list)

    def list_open(self, rows: list[Row]) -> list[int]:
        """The places of the rows to label. Those that were gone back to come first."""
        places = {_identify(row): place for place, row in enumerate(rows)}
        new = [it for it, place in places.items() if rows[place]["needs_label"] and it not in self.done]
        return [places[it] for it in dict.fromkeys([*self.reopened, *new]) if it in places]

    def go_back(self) -> None:
        self.reopened[:0] = self.done[-1:]
        del self.done[-1:]

    def give(self, record: _Record, score: float, comment_key: str) -> None:
        self.unsaved.append((record, score, st.session_state.get(comment_key, "")))

    def finish(self, record: _Record) -> None:
        self.done = [*(it for it in self.done if it != record), record]
        self.reopened = [it for it in self.reopened if it != record]


def _identify(row: Row) -> _Record:
    return row["run_name"], row["record_id"]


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
    adopt_last_gate(reader, candidates[0])
    with add_row(vertical_alignment="bottom"):
        judge = controls.choose_one("Judge to correct", "metric", judges, width=220)
        cases = int(controls.enter_number("Cases", "cases", _CASES, _FEWEST_CASES, _MOST_CASES, step=10, width=150))
        with st.popover("Options"):
            settings = compare_settings.choose_settings(reader, baseline, candidates[0])
        controls.add_space()
        st.button("Back to the comparison", on_click=address.update, kwargs={"view": "compare"})

    labels = settings.labels
    sitting = st.session_state.setdefault(f"sitting-{sorted(states)}-{labels}", _Sitting())
    _save_labels(reader, runs, labels, sitting)
    if draw_jobs(reader, list(runs.values())):
        return
    plain = settings.options.model_copy(update={"corrected_by": None, "metric_directions": {}})
    sheet = compare_settings.make_request(reader, baseline, candidates[0], plain).draw_for_review(labels, cases, None)
    if _draw_next_answer(reader, settings, sitting, to_rows(sheet)):
        return
    corrected = {**(settings.options.corrected_by or {}), judge: labels}
    settings = replace(settings, options=settings.options.model_copy(update={"corrected_by": corrected}))
    (gated,) = draw_verdicts(reader, baseline, candidates[:1], own, settings)
    _draw_corrected_change(gated, judge)
    with add_row():
        to = {"view": "compare", "corrected": list(corrected)}
        st.button("Open the corrected comparison", type="primary", on_click=address.update, kwargs=to)
        controls.add_space()
        gated.limits.draw_boxes(0, judge)


def _draw_corrected_change(gated: Gated, judge: str) -> None:
    """Draw the judge's own figures, since the headline may be about other metrics."""
    rows = [row for row in to_rows(gated.diff.summary()) if row["metric"] == judge]
    for row in rows:
        show("comparison.figures", row, build_change_scales(rows)[judge], gated.diff.confidence)
    for check in gated.gate.all_checks if gated.gate is not None else ():
        if check.metric == judge:
            show("comparison.check_reason", check)


def _save_labels(reader: Reader, runs: dict[str, Row], labels: str, sitting: _Sitting) -> None:
    while sitting.unsaved:
        (run_name, record_id), score, comment = sitting.unsaved.pop(0)
        app_name = pin_runs(runs[run_name]["app_name"], runs[run_name]["run_id"])
        label = {"name": labels, "score": score, "comment": comment or None}
        with show_errors():
            reader.write("ADD_LABEL", app_name=app_name, run_name=run_name, record_id=record_id, **label)
            sitting.finish((run_name, record_id))


def _draw_next_answer(reader: Reader, settings: Settings, sitting: _Sitting, rows: list[Row]) -> bool:
    """Draw the progress, and the next answer with its keys. False if there is none."""
    labels, todo, drawn = settings.labels, sitting.list_open(rows), {row["place"] for row in rows}
    unfinished = {rows[place]["place"] for place in todo}
    show("parts.progress", f"Cases with the labels “{labels}”", len(drawn - unfinished), len(drawn))
    scores, declared = _find_scale(reader, labels)
    higher_is_better = settings.options.metric_directions.get(labels, declared)
    with add_row():
        if todo:
            _draw_scores(sitting, todo[0], _identify(rows[todo[0]]), scores, higher_is_better)
        st.button("Previous", shortcut="Left", disabled=not sitting.done, on_click=sitting.go_back)
    if higher_is_better is None:
        with add_row():
            show("parts.notice", f"Nobody said which way “{labels}” points, and no gate passes until then.", "warning")
            for way in ("higher", "lower"):
                controls.draw_link(f"{way.title()} is better", way, **{way: [*address.get_all(way), labels]})
    if todo:
        row = rows[todo[0]]
        lists = {name: json.loads(row[name] or "[]") for name in ("retrieved_contexts", "tool_calls")}
        with controls.reset_container("answer", todo[0]), st.container(border=True):
            show("record.blind", row | lists, _list_earlier_turns(rows, todo[0]))
    return bool(todo)


def _draw_scores(
    sitting: _Sitting, place: int, record: _Record, scores: dict[str, float], higher_is_better: bool | None
) -> None:
    """Draw a button for each key, and the comment's box. The browser sees their keys, so those name no run."""
    ends, comment = (
        {max(scores.values()): higher_is_better, min(scores.values()): not higher_is_better},
        f"comment-{place}",
    )
    for key, score in scores.items():
        words = "" if higher_is_better is None or score not in ends else ", best" if ends[score] else ", worst"
        st.button(
            f"Score {score:g}{words}",
            key=f"score-{place}-{key}",
            shortcut=key,
            on_click=sitting.give,
            args=(record, score, comment),
        )
    st.text_input("Comment", key=comment, placeholder="Comment (optional)", **controls.NO_LABEL)


def _find_scale(reader: Reader, labels: str) -> tuple[dict[str, float], bool | None]:
    """The score that each key gives, and the labels' declared direction. Whole scores up to 9 are their own keys."""
    listed = [row for row in to_rows(reader.frame("LIST_METRICS")) if row["metric"] == labels]
    declared = next((row for row in listed if row["scope"] == "registered"), {})
    low, high = declared.get("min_score") or 0.0, 1.0 if declared.get("max_score") is None else declared["max_score"]
    direction = declared.get("higher_is_better")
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
