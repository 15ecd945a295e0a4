"""Runs made from traces: a file's, Snowflake's own, or another run's."""

import json
import os
import warnings
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from evalhouse.traces.otlp import read_otlp
from evalhouse.traces.sending import send_spans

if TYPE_CHECKING:
    from evalhouse.app import App
    from evalhouse.run import Run


def import_traces(app: "App", path: str | os.PathLike[str], run_name: str) -> "Run":
    """Make or extend a run from a file of OTLP JSON. A file that is refused stores nothing."""
    spans = read_otlp(Path(path).expanduser())
    return _imported(app, send_spans(app.house, app.app_name, run_name, spans, app.app_version))


def import_events(
    app: "App",
    agent: str,
    run_name: str,
    *,
    agent_type: str = "EXTERNAL AGENT",
    source_run: str | None = None,
    agent_version: str | None = None,
    since: datetime | str | None = None,
    until: datetime | str | None = None,
) -> "Run":
    """Make or extend a run from the events that Snowflake holds for an agent, named as DATABASE.SCHEMA.NAME.

    `source_run` and `agent_version` choose the records of one run or version, and `since` and `until` those that
    started in a window. A time with no zone is UTC.
    """
    result = app.house.call(
        "IMPORT_EVENTS",
        app_name=app.app_name,
        run_name=run_name,
        agent=agent,
        agent_type=agent_type,
        source_run=source_run,
        agent_version=agent_version,
        since=None if since is None else str(since),
        until=None if until is None else str(until),
        app_version=None if app.app_version == "base" else app.app_version,
    )
    return _imported(app, result)


def copy_traces(app: "App", source_run: str, run_name: str, *, llm_judge_name: str | None = None) -> "Run":
    """Make a run over another run's records and spans, with no scores, to try another judge or rubric."""
    names = {"app_name": app.app_name, "source_run": source_run, "run_name": run_name}
    return _imported(app, app.house.call("COPY_TRACES", llm_judge_name=llm_judge_name, **names))


def get_spans(run: "Run", record_id: str) -> pd.DataFrame:
    """One record's spans, parents before children, each with its `depth` and `attributes`."""
    spans = run.frame("GET_RECORD_SPANS", record_id=record_id).sort_values("position", ignore_index=True)
    for name in ("retrieved_contexts", "attributes"):
        spans[name] = pd.Series([json.loads(it) if isinstance(it, str) else None for it in spans[name]], dtype=object)
    return spans


def _imported(app: "App", result: dict[str, Any]) -> "Run":
    for warning in result.get("warnings", ()):
        warnings.warn(warning, stacklevel=3)
    return app.get_run(result["run_name"])
