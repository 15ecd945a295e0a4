"""A record, or a baseline's and a candidate's side by side. The address keeps the page that led here."""

from typing import Any

import streamlit as st

from evalhouse.connection import to_rows
from evalhouse.reports.findings import Row, fetch_conversations
from evalhouse.viewer import address, controls
from evalhouse.viewer.cached_reader import Reader
from evalhouse.viewer.controls import add_row, show, show_errors
from evalhouse.viewer.named_runs import find_named, list_runs
from evalhouse_core.errors import NotFoundError
from evalhouse_core.names import pin_runs
from evalhouse_core.statuses import PartitionType


def draw(reader: Reader, app_name: str) -> None:
    """Draw the records that the address names."""
    bar = add_row()
    back = dict.fromkeys(("record", "record_run", "part")) | {"page": address.get("page")}
    bar.button("Back", icon=":material/arrow_back:", on_click=address.update, kwargs=back)
    runs = find_named(list_runs(reader, app_name), address.get_all("record_run")[:2])
    if not runs:
        raise NotFoundError("This link names a record, but not its run.")
    reader.watch([run["run_id"] for run in runs])
    sides = [_fetch_side(reader, run, record) for run, record in zip(runs, address.get_all("record"), strict=False)]

    tabs = {"answer": "Answer and scores"}
    if (turns := max(len(side["turns"]) for side in sides)) > 1:
        tabs["conversation"] = f"Conversation of {turns:,} turns"
    failed = sum(bool(span["error"]) for side in sides for span in side["spans"])
    tabs["timeline"] = f"Timeline ({failed:,} failed)" if failed else "Timeline"
    with bar:
        tab = controls.choose_tab("part", tabs, keeps_page=True)
        controls.add_space()
        if reader.host.find_writer() and sides[-1]["record"]["partition_type"] == PartitionType.TRACE:
            with st.popover("Add to a dataset"):
                _draw_adding(reader, runs[len(sides) - 1], sides[-1]["record"]["record_id"])
    show("record.question", sides)
    with controls.reset_container("record", (reader.revision, tab)):
        if tab == "answer":
            show("record.answer", sides, address.get("metric") or address.get("sort").rpartition("_")[0])
        else:
            show(f"record.{tab}", sides)


def _fetch_side(reader: Reader, run: Row, record_id: str) -> dict[str, Any]:
    names: dict[str, Any] = {"app_name": run["app_name"], "run_name": run["run_name"]}
    record = reader.call("DESCRIBE_RECORD", record_id=record_id, **names)
    traced = record["trace_id"] and record["partition_type"] == PartitionType.TRACE
    spans = to_rows(reader.frame("GET_RECORD_SPANS", record_id=record["record_id"], **names)) if traced else []
    turns = fetch_conversations(reader.house, session_ids=[record["session_id"]], **names).get(record["session_id"], [])
    return {"title": run["run_name"], "record": record, "spans": spans, "turns": turns}


def _draw_adding(reader: Reader, run: Row, record_id: str) -> None:
    names = list(reader.frame("LIST_DATASETS")["dataset_name"])
    look: dict[str, Any] = {"accept_new_options": True, "placeholder": "Choose one, or type a new name"}
    name = st.selectbox("Dataset", names, index=None, key="dataset-to-add-to", **look)
    show("parts.aside", "The case gets the input, the metadata and any expected answer, but never the output.")
    if st.button("Add", type="primary", disabled=not name):
        with show_errors():
            source = {"app_name": pin_runs(run["app_name"], run["run_id"]), "run_name": run["run_name"]}
            done = reader.write("ADD_DATASET_RECORDS", dataset_name=name, record_ids=[record_id], **source)
            outcome = f"Added, as version {done['version']} of" if done["added"] else "This case is already in"
            show("parts.notice", f"{outcome} “{name}”.")
