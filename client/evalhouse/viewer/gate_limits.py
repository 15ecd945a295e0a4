"""The margins, floors and pass scores in a comparison's address, and the boxes that set them."""

from dataclasses import dataclass
from typing import Any

import streamlit as st

from evalhouse.viewer import address, controls
from evalhouse_core.statuses import PartitionType

_BOXES = {"margin": ("Margin", "none"), "floor": ("Floor", "none"), "pass_score": ("Must score", "the best")}


@dataclass(frozen=True)
class Limits:
    """The metrics that can be gated, and for each kind of limit its text by metric. The warehouse checks the texts."""

    metrics: list[str]
    texts: dict[str, dict[str, str]]
    must_pass: str | None

    def to_arguments(self) -> dict[str, Any] | None:
        """The arguments of `RunDiff.gate`, or None if nothing is gated."""
        margins, floors, scores = ({name: it for name, it in sorted(self.texts[kind].items()) if it} for kind in _BOXES)
        scores = scores if self.must_pass else {}
        if not (margins or floors or scores):
            return None
        return {"margins": margins, "floors": floors, "must_pass": self.must_pass, "pass_score": scores or None}

    def write_address(self) -> None:
        """Put the margins that were filled in into the address."""
        address.fill_in(margin=[f"{name}={text}" for name, text in self.texts["margin"].items()])

    def draw_boxes(self, place: int, metric: str) -> None:
        """Draw one metric's boxes. A box that is emptied sets no limit."""
        for kind, (label, if_empty) in _BOXES.items():
            if kind != "pass_score" or self.must_pass:
                st.html(f'<span style="font-size:14px">{label}</span>', width="content")
                text = self.texts[kind].get(metric, "")
                bound = _bind_box(kind, metric, text)
                st.text_input(
                    f"{label} {place + 1}", text, placeholder=if_empty, width=80, **bound, **controls.NO_LABEL
                )


def _bind_box(kind: str, metric: str, text: str) -> dict[str, Any]:
    def to_changes(new: str) -> dict[str, list[str]]:
        return {kind: [f"{name}={it}" for name, it in (_read_pairs(kind) | {metric: new.strip()}).items()]}

    return controls.bind(f"{kind}-{metric}", text, to_changes)


def _read_pairs(kind: str) -> dict[str, str]:
    return {name: text for name, _, text in (pair.rpartition("=") for pair in address.get_all(kind))}


def read_limits(baseline_metrics: dict[str, str], compared: list[str], must_pass: str | None) -> Limits:
    """The limits in the address. A metric's margin is 0 until the address gives another, or an empty one.

    A metric that only the baseline has counts too: leaving one out must not be a way to pass.
    """
    of_records = [name for name, level in sorted(baseline_metrics.items()) if level == PartitionType.TRACE]
    texts = {kind: _read_pairs(kind) for kind in _BOXES}
    metrics = list(dict.fromkeys([*compared, *of_records]))
    # A margin of 0 that was filled in for other runs is dropped. Any other limit stays, for the gate to refuse.
    given = {name: text for name, text in texts["margin"].items() if name in metrics or text not in ("", "0")}
    texts["margin"] = dict.fromkeys(metrics, "0") | given
    named = [name for pairs in texts.values() for name, text in pairs.items() if text]
    return Limits(list(dict.fromkeys([*metrics, *named])), texts, must_pass)
