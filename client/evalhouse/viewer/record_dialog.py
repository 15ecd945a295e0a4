"""A record, or a pair of them, in a dialog over the page that led to it."""

from typing import Any

import streamlit as st

from evalhouse.connection import Connection, to_rows
from evalhouse.viewer.controls import show, show_errors, update_url
from evalhouse_core.statuses import PartitionType


def draw(house: Connection, app_name: str) -> None:
    """Draw the records that the URL names."""
    asked = list(zip(st.query_params.get_all("record_run"), st.query_params.get_all("record"), strict=False))[:2]

    @st.dialog("Record", width="large", on_dismiss=lambda: update_url(record=None, record_run=None))
    def dialog() -> None:
        with show_errors():
            sides = [_fetch_side(house, app_name, run_name, record_id) for run_name, record_id in asked]
            show("record.page", sides, st.query_params.get("metric"))

    if asked:
        dialog()


def _fetch_side(house: Connection, app_name: str, run_name: str, record_id: str) -> dict[str, Any]:
    names: dict[str, Any] = {"app_name": app_name, "run_name": run_name}
    record = house.call("DESCRIBE_RECORD", record_id=record_id, **names)
    traced = record["trace_id"] and record["partition_type"] == PartitionType.TRACE
    spans = to_rows(house.frame("GET_RECORD_SPANS", record_id=record["record_id"], **names)) if traced else []
    return {"title": run_name, "record": record, "spans": spans}
