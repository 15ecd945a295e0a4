"""A comparison's downloads. They hold what the open tab shows."""

import io
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pandas as pd
import streamlit as st

from evalhouse.reports.html_report import Section, render_report
from evalhouse.viewer.verdicts import Gated
from evalhouse_core.csv_export import write_csv


@dataclass(frozen=True)
class Shown:
    """What a tab shows: a few words for a file's name, the rows of all its pages, and its sections of a report."""

    name: str
    fetch_rows: Callable[[], Iterable[pd.DataFrame]]
    fetch_sections: Callable[[], list[Section]]
    with_history: bool = False


def draw_exports(gated: Gated, shown: Shown) -> None:
    """Draw the export buttons. A file is made only on request, since a list may be long."""
    diff = gated.diff

    def make_report() -> str:
        return render_report(diff, gated.headline, gated.gate, shown.fetch_sections(), shown.with_history)

    files: dict[str, tuple[str, str, Callable[[], str | bytes]]] = {
        "CSV": ("csv", "text/csv", lambda: _make_csv(shown)),
        "report": ("html", "text/html", make_report),
    }
    stem = re.sub(r"[^\w.-]+", "-", f"{diff.run_b:.70}-against-{diff.run_a:.70}-{shown.name:.70}")
    for what, (suffix, mime, make) in files.items():
        place = st.empty()
        if place.button(f"Export {what}"):
            place.download_button(f"Save {what}", make(), f"{stem}.{suffix}", mime, type="primary", on_click="ignore")


def _make_csv(shown: Shown) -> bytes:
    buffer = io.BytesIO()
    write_csv(shown.fetch_rows(), buffer)
    return buffer.getvalue()
