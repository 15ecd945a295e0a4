"""A run: thin methods over the procedures."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from evalhouse.comparison import RunDiff, compare_runs
from evalhouse.connection import RunRef
from evalhouse.scoring import computing
from evalhouse.sources import RowSource, upload_frames
from evalhouse.tracing.invocation import invoke
from evalhouse.tracing.main_method import find_main_method
from evalhouse_core.errors import ConflictError, InvalidArgumentError
from evalhouse_core.record_fields import DETAIL_COLUMNS, JSON_COLUMNS, OVERVIEW_COLUMNS
from evalhouse_core.run_config import check_calls_app
from evalhouse_core.statuses import Mode, RunStatus

if TYPE_CHECKING:
    from evalhouse.app import App


class Run(RunRef):
    """One evaluation of one version of an app. Get one from `App.add_run` or `App.get_run`."""

    def __init__(self, app: "App", metadata: Mapping[str, Any]) -> None:
        super().__init__(app.house, metadata)
        self.app = app

    @classmethod
    def from_metadata_df(cls, metadata_df: pd.DataFrame, extra: Mapping[str, Any]) -> Self:
        """Make a run from the result of `CALL GET_RUN` or `DESCRIBE_RUN`. `extra["app"]` is its `App`."""
        if "app" not in extra:
            raise InvalidArgumentError("extra needs 'app': the App that the run belongs to.")
        try:
            return cls(extra["app"], json.loads(metadata_df.to_numpy()[0, 0]))
        except (IndexError, KeyError, TypeError, json.JSONDecodeError):
            raise InvalidArgumentError("The first cell of metadata_df must hold what GET_RUN returns.") from None

    def __repr__(self) -> str:
        return f"Run({self.run_name!r} of {self.app_name!r}, version {self.app_version!r})"

    def __str__(self) -> str:
        from evalhouse.viewer.display import run_text

        return run_text(self)

    def _repr_html_(self) -> str | None:
        from evalhouse.viewer.display import run_html

        return run_html(self)

    @property
    def description(self) -> str | None:
        return self.config.description

    @property
    def label(self) -> str | None:
        return self.config.label

    def describe(self) -> dict[str, Any]:
        """The run's metadata, its status, and its counts of records and of each metric's results."""
        return dict(self.call("DESCRIBE_RUN"))

    def get_status(self) -> RunStatus:
        """Where the run stands now."""
        return RunStatus(self.describe()["status"])

    def update(
        self, description: str | None = None, label: str | None = None, *, llm_judge_name: str | None = None
    ) -> None:
        """Change the description, the label or the judge. None keeps a value; "" clears a description or a label."""
        self._load(self.call("UPDATE_RUN", description=description, label=label, llm_judge_name=llm_judge_name))

    def cancel(self) -> None:
        """Stop the work on this run after the batches in flight. `start` or `compute_metrics` resumes it."""
        self.call("CANCEL_RUN")

    def delete(self, purge: bool = False) -> None:
        """Delete the run and free its name. Its text stays in the tables unless `purge` is set."""
        self.call("DELETE_RUN", purge=purge)

    def start(self, input_df: RowSource | None = None, *, trials: int | None = None, append: bool = False) -> None:
        """Ingest the rows, or call the app for each. The records can be read when this returns.

        Args:
            input_df: A DataFrame, or the path of a CSV, TSV, JSON, JSON Lines or Parquet file. A TABLE run needs none.
            trials: How often the app is called for each row; by default, what the configuration says.
            append: Add rows beside those from another source. Without it, only the same or a grown source is taken.
        """
        invoking = self.config.mode is Mode.APP_INVOCATION
        if trials is not None and not invoking:
            raise InvalidArgumentError("trials repeats calls of the app. In logs, rows with the same input are trials.")
        rows = (
            nullcontext() if input_df is None else self.house.upload(upload_frames(input_df, self.config.dataset_spec))
        )
        with rows as source_table:
            if invoking:
                invoke(self, self._find_main_method(), source_table, trials, append, input_df)
            else:
                self.call("START_RUN", source_table=source_table, append=append)

    compute_metrics = computing.compute_metrics
    estimate_metrics = computing.estimate_metrics

    def get_judge_usage(self) -> pd.DataFrame:
        """The judge's calls, tokens and credits so far, for each metric."""
        return self.frame("GET_JUDGE_USAGE")

    def get_logs(self) -> pd.DataFrame:
        """The warnings and errors that were stored for this run."""
        return self.frame("GET_RUN_LOGS")

    def judge_agreement(
        self, metric: str, labels: str, *, threshold: float | None = None, worst: int | None = None
    ) -> dict[str, Any]:
        """How well a metric agrees with people's labels, which are another score of this run."""
        return dict(self.call("JUDGE_AGREEMENT", metric=metric, labels=labels, threshold=threshold, worst=worst))

    def compare(
        self,
        other: "Run",
        tolerance: float = 0.0,
        metric_directions: dict[str, bool] | None = None,
        *,
        metrics: Sequence[str] | None = None,
        match_on: str = "input",
        cluster_by: str | None = None,
        confidence: float = 0.95,
    ) -> RunDiff:
        """Compare this run, the baseline, with `other`, the candidate. See `compare_runs`."""
        return compare_runs(
            self,
            other,
            tolerance,
            metric_directions,
            metrics=metrics,
            match_on=match_on,
            cluster_by=cluster_by,
            confidence=confidence,
        )

    def get_records(
        self, record_ids: Sequence[str] | None = None, offset: int | None = None, limit: int | None = None
    ) -> pd.DataFrame:
        """`record_id`, `input`, `output`, `latency` in seconds, and one column a metric, in the source's order."""
        return self._records("GET_RECORDS", OVERVIEW_COLUMNS, record_ids, offset, limit)

    def get_record_details(
        self, record_ids: Sequence[str] | None = None, offset: int | None = None, limit: int | None = None
    ) -> pd.DataFrame:
        """All of each record, and each metric's score with its `__status`, `__explanation` and `__details`."""
        records = self._records("GET_RECORD_DETAILS", DETAIL_COLUMNS, record_ids, offset, limit)
        for name in records.columns:
            if name.upper() in JSON_COLUMNS or name.endswith("__details"):
                cells = [json.loads(cell) if isinstance(cell, str) else None for cell in records[name].tolist()]
                records[name] = pd.Series(cells, dtype=object)
        return records

    def get_spans(self, record_id: str) -> pd.DataFrame:
        """One record's spans, parents before children, each with its `depth` and `attributes`."""
        spans = self.frame("GET_RECORD_SPANS", record_id=record_id).sort_values("position", ignore_index=True)
        for name in ("retrieved_contexts", "attributes"):
            spans[name] = pd.Series(
                [json.loads(it) if isinstance(it, str) else None for it in spans[name]], dtype=object
            )
        return spans

    def _find_main_method(self) -> Callable[..., Any]:
        """The method that `start` calls for each row. Raises if this run's App cannot answer for the run."""
        check_calls_app(self.config)
        main = find_main_method(self.app.app, self.app.main_method)
        if main is None:
            raise InvalidArgumentError(
                f"Run {self.run_name!r} calls the app, but this App has no method to call: give it main_method. "
                "For results that were logged already, make a run with mode='LOG_INGESTION'."
            )
        if self.app.app_version != self.app_version:
            raise ConflictError(
                f"Run {self.run_name!r} belongs to version {self.app_version!r} of the app, and this App is "
                f"{self.app.app_version!r}. Make a new run for this version."
            )
        return main

    def _records(
        self, procedure: str, fields: Sequence[str], ids: Sequence[str] | None, offset: int | None, limit: int | None
    ) -> pd.DataFrame:
        record_ids = None if ids is None else [ids] if isinstance(ids, str) else list(ids)
        records = self.frame(procedure, lower_case=False, record_ids=record_ids, row_offset=offset, row_limit=limit)
        return records.rename(columns={field: field.lower() for field in fields})
