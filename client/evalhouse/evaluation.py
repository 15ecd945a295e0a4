"""`evaluate`: from an app to a verdict in one call. EVALUATE leads, and this process does only what needs Python."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import pandas as pd

from evalhouse.app import App
from evalhouse.comparison.scored_gate import ScoredGate, describe_cost
from evalhouse.dataset import Dataset
from evalhouse.house import House
from evalhouse.procedure_arguments import make_request_id, to_margins_argument
from evalhouse.procedure_results import show_warnings
from evalhouse.run import Run
from evalhouse.run_diff import RunDiff
from evalhouse.run_ref import check_run_belongs
from evalhouse.scoring.computing import MetricLike, attach_specs, finish_client_jobs, get_spec_name
from evalhouse.sources import RowSource, list_source_columns, open_source, read_upload_frames
from evalhouse.sources.source_files import Files, SourceFile
from evalhouse.tracing.main_method import find_main_method, list_main_parameters
from evalhouse_core.compare_options import CompareOptions
from evalhouse_core.default_columns import USUAL_NAMES, infer_dataset_spec
from evalhouse_core.errors import InvalidArgumentError, InvalidDataError
from evalhouse_core.evaluation_request import RUN_KEYS, Stage, make_run_name
from evalhouse_core.names import DEFAULT_APP_VERSION, check_name
from evalhouse_core.text import make_printable

Rows = RowSource | Sequence[Mapping[str, Any]]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` found. Like its gate, it is true in an `if` only for a pass.

    Attributes:
        run: The new run.
        baseline: The run that `against` named, or None if there is none yet.
        gate: The verdict, which is also stored.
        notes: What was done besides, such as an update of the baseline or a promotion.
    """

    run: Run
    baseline: Run | None
    gate: ScoredGate
    notes: list[str]
    _compare_options: dict[str, Any]

    @cached_property
    def diff(self) -> RunDiff | None:
        """The comparison with the baseline, on every metric. It is fetched when first read."""
        return None if self.baseline is None else self.baseline.compare(self.run, **self._compare_options)

    def __bool__(self) -> bool:
        return self.gate.passed

    def __repr__(self) -> str:
        return f"Evaluation({self.run.run_name!r}: {self.gate.verdict})"

    def __str__(self) -> str:
        return make_printable("\n".join([str(self.gate), *self.notes]))


def evaluate(
    app: object,
    dataset: Dataset | Rows | Mapping[str, Any] | None = None,
    metrics: Sequence[MetricLike] = (),
    *,
    app_name: str | None = None,
    connector: House | None = None,
    against: Run | str | None = None,
    margins: Mapping[str, float | str] | None = None,
    floors: Mapping[str, float] | None = None,
    columns: Mapping[str, str | None] | None = None,
    stop_early: bool = False,
    max_credits: float | None = None,
    **options: Any,
) -> Evaluation:
    """Make a new run of an app, score it, and gate it against a baseline. What judging will cost is printed first.

    Args:
        app: A function, an object or an `App` to call; or logged results, as a DataFrame, a list of dicts or a file;
            or a `Run` that has its answers; or a source as EVALUATE takes it, such as `{"function": "ASK"}`.
        dataset: The cases: a dataset or its name, a DataFrame, a list of dicts, a file, or `{"table": ...}`.
            Logged results need none, or take their expected answers from a dataset.
        metrics: As for `Run.compute_metrics`. The gated ones need not be listed.
        app_name: The app that the run belongs to. An `App` or a `Run` brings its own, and its connector.
        connector: What `connect` returned. By default, the embedded warehouse in `.evalhouse`.
        against: The baseline: a run, its name, or an alias such as "released".
        margins: The largest acceptable loss, by metric.
        floors: The lowest acceptable mean, by metric.
        columns: Keys of a dataset spec for the columns whose names are not the usual ones.
        stop_early: Judge only as many cases as the gate needs.
        max_credits: Stop before the judge calls could cost more.
        options: EVALUATE's other options, such as `app_version`, `must_pass`, `trials` and `promote`.
    """
    if "stop_at_estimate" in options:
        raise InvalidArgumentError(
            "stop_at_estimate is for SQL. To see the cost and spend nothing, pass max_credits=0."
        )
    if columns is not None and not isinstance(columns, Mapping):
        raise InvalidArgumentError(f"columns cannot be {columns!r:.200}: write them as in {{'OUTPUT': 'reply'}}.")
    owner = _choose_app(app, app_name, connector, options.get("app_version"))
    source, rows = _describe_source(app, owner, dataset, columns)
    baseline_name = _name_baseline(against, owner)
    asked = attach_specs(metrics or ())
    options |= {"floors": floors, "stop_early": stop_early, "max_credits": max_credits, "request_id": make_request_id()}
    if "run" not in source:  # The name is chosen here, so that a call which is sent again makes no second run.
        options |= {"run_name": options.get("run_name") or make_run_name(), "app_version": owner.app_version}
    if source.get("client") and "dataset" in source:
        options["app_parameters"] = list_main_parameters(owner.app, owner.main_method)

    def call(source: Mapping[str, Any], specs: Sequence[Any], *, pause: bool) -> dict[str, Any]:
        sent = {name: it for name, it in options.items() if not (run and name in RUN_KEYS)}
        result = owner.house.call(
            "EVALUATE",
            app_name=run.pinned_app if run else app.pinned_app if isinstance(app, Run) else owner.app_name,
            source=source,
            metrics=list(specs),
            against=baseline_name,
            margins=to_margins_argument(margins),
            options=sent | {"stop_at_estimate": pause},
        )
        show_warnings(result)
        notes.extend(result["notes"])
        return dict(result)

    run: Run | None = None
    notes: list[str] = []
    specs = [spec for _, spec in asked]
    with ExitStack() as cleanup:
        result = call(source | _attach_rows(cleanup, owner.house, source, rows), specs, pause=True)
    run = Run(owner, result["run"])
    if result["stage"] == Stage.CREATED:
        run.start(rows)
        result = call({"run": run.run_name}, specs, pause=True)
    if result["stage"] == Stage.ESTIMATED:
        if result["estimate"]["calls"]:
            print(_describe_estimate(result["estimate"], stop_early, max_credits), file=sys.stderr)
        runs = [run, *([Run(owner, result["baseline_run"])] if result["baseline_run"] else [])]
        finish_client_jobs(runs, result["client_jobs"], asked, result["call_id"])
        result = call({"run": run.run_name}, [it for it in specs if get_spec_name(it) in result["judges"]], pause=False)
    baseline = result["baseline_run"] and Run(owner, result["baseline_run"])
    compare_options = {name: options[name] for name in options.keys() & CompareOptions.model_fields.keys()}
    return Evaluation(Run(owner, result["run"]), baseline, ScoredGate.read(result), notes, compare_options)


def _is_rows(value: object) -> bool:
    return isinstance(value, pd.DataFrame | str | os.PathLike | Files | list | tuple)


def _choose_app(app: object, app_name: str | None, connector: House | None, app_version: str | None) -> App:
    """The `App` that the run will belong to."""
    if isinstance(app, App | Run):
        own = app.app if isinstance(app, Run) else app
        if app_name not in (None, own.app_name) or (connector or own.house).address != own.house.address:
            raise InvalidArgumentError(f"{app!r} has its own app_name and connector: leave those out.")
        app, app_name, connector, main = own.app, own.app_name, own.house, own.main_method
        return App(
            app, app_name=app_name, app_version=app_version or own.app_version, connector=connector, main_method=main
        )
    if app_name is None:
        raise InvalidArgumentError("Give evaluate an app_name, under which the runs and their baseline are kept.")
    called = None if _is_rows(app) or isinstance(app, Mapping) else app
    return App(called, app_name=app_name, app_version=app_version or DEFAULT_APP_VERSION, connector=connector)


def _name_baseline(against: Run | str | None, owner: App) -> str | None:
    if not isinstance(against, Run):
        return None if against is None else check_name(against, "against")
    check_run_belongs(against, owner.app_name, owner.house)
    against.call("GET_RUN")  # It raises if the run was deleted, whose name a later one may have taken.
    return against.run_name


def _describe_source(
    app: object, owner: App, dataset: object, columns: Mapping[str, str | None] | None
) -> tuple[dict[str, Any], RowSource | None]:
    """EVALUATE's `source`, and the rows that are in this process, if any."""
    source: dict[str, Any] = {}
    rows = _to_row_source(app) if _is_rows(app) else None
    if isinstance(app, Run):
        source["run"] = app.run_name
    elif isinstance(app, Mapping):
        source |= app
    elif rows is None:
        if find_main_method(owner.app, owner.main_method) is None:
            raise InvalidArgumentError(f"{app!r:.200} is neither an app to call nor logged results.")
        if dataset is None:
            raise InvalidArgumentError("The app needs cases to answer: give a dataset, a DataFrame or a file.")
        source["client"] = True

    if isinstance(dataset, Dataset) or (isinstance(dataset, str) and not _is_file_name(dataset)):
        source["dataset"] = dataset.name if isinstance(dataset, Dataset) else dataset
    elif isinstance(dataset, Mapping):
        source |= dataset
    elif dataset is not None:
        if not source.keys() & {"client", "function", "agent"} or "table" in source:
            raise InvalidArgumentError(
                "Logged results take their expected answers from their own columns, or from a dataset. "
                "Put these cases in one, and give its name."
            )
        rows = _to_row_source(dataset)
    if rows is not None:
        source["dataset_spec"] = infer_dataset_spec(_list_columns(rows, columns), columns, has_results=_is_rows(app))
    elif columns:
        source["columns"] = dict(columns)
    return source, rows


def _is_file_name(text: str) -> bool:
    return SourceFile(Path(text), Files(text)).is_known


def _to_row_source(rows: Any) -> RowSource:
    """A list of dicts as a DataFrame, in which a missing value does not turn whole numbers into floats."""
    if not isinstance(rows, list | tuple) or not all(isinstance(row, Mapping) for row in rows):
        return cast(RowSource, rows)
    if not rows:
        raise InvalidDataError("The list of rows is empty.")
    names = dict.fromkeys(name for row in rows for name in row)
    cells = {name: [row.get(name) for row in rows] for name in names}
    is_mixed = {name: len(set(map(type, column))) > 1 for name, column in cells.items()}
    return pd.DataFrame({name: pd.Series(it, dtype=object if is_mixed[name] else None) for name, it in cells.items()})


def _list_columns(rows: RowSource, columns: Mapping[str, str | None] | None) -> list[str]:
    likely = [*(name for names in USUAL_NAMES.values() for name in names), *filter(None, (columns or {}).values())]
    return list_source_columns(open_source(rows), {name: name for name in likely})


def _attach_rows(cleanup: ExitStack, house: House, source: Mapping[str, Any], rows: RowSource | None) -> dict[str, Any]:
    """The keys of a source that bring rows to the warehouse. Those for a Python app go later, with `Run.start`."""
    if rows is None or source.get("client"):
        return {}
    frames = read_upload_frames(rows, source["dataset_spec"])
    if source.keys() & {"function", "agent"}:
        return {"table": cleanup.enter_context(house.upload(frames))}
    sent = cleanup.enter_context(house.attach(frames, "source"))
    return {name.removeprefix("source_"): value for name, value in sent.items()}


def _describe_estimate(estimate: Mapping[str, Any], stop_early: bool, max_credits: float | None) -> str:
    text = f"Judging needs {'at most ' * stop_early}{describe_cost(estimate['calls'], estimate['credits'])}."
    return text if max_credits is None else f"{text} The cap is {max_credits:g} credits."
