"""The public `Run`, whose methods call the procedures, and `compare_runs`."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Self, TypeVar

import pandas as pd

from evalhouse.comparison.gate import GateResult, SingleRunRequest, check_gate
from evalhouse.comparison.pair_verdict import PairVerdict, estimate_pairs, judge_pairs
from evalhouse.comparison.scored_gate import ScoredGate, score_and_gate
from evalhouse.procedure_arguments import list_names, make_request_id
from evalhouse.procedure_results import parse_json_columns, show_warnings
from evalhouse.reports.findings import fetch_overview
from evalhouse.reports.rendering import render_fragment, render_style
from evalhouse.reports.terminal import format_run
from evalhouse.run_diff import PinnedRequest, RunDiff
from evalhouse.run_ref import RunRef
from evalhouse.scoring.computing import MetricLike, attach_specs, run_scoring_job
from evalhouse.scoring.scoring_report import ScoringReport
from evalhouse.sources import RowSource, read_upload_frames
from evalhouse.sources.label_sources import read_label_frames
from evalhouse.sweep import Sweep, compare_candidates
from evalhouse.tracing.invocation import CallCounts, invoke
from evalhouse.tracing.main_method import find_main_method
from evalhouse_core.app_code import StartMode
from evalhouse_core.compare_options import CompareOptions
from evalhouse_core.compare_results import UNCLEAR_DESPITE_P
from evalhouse_core.errors import ConflictError, EvalhouseError, ForbiddenError, InvalidArgumentError
from evalhouse_core.names import DEFAULT_ALIAS, alias_write_error, check_name
from evalhouse_core.record_fields import DETAIL_COLUMNS, JSON_COLUMNS, OVERVIEW_COLUMNS
from evalhouse_core.run_config import RunConfig, check_calls_app
from evalhouse_core.statuses import Mode, RunStatus
from evalhouse_core.validation import validate_model

if TYPE_CHECKING:
    from evalhouse.app import App

_logger = logging.getLogger(__name__)
_Warned = TypeVar("_Warned", RunDiff, Sweep, PairVerdict)
_ADDING_RECORDS = ("START_RUN", "RESTART_RUN", "RESUME_RUN", "RUN_AGENT", "PLAN_INVOCATION")


class Run(RunRef):
    """One evaluation of one version of an app. Get one from `App.add_run` or `App.get_run`.

    Attributes:
        alias: The alias by which it was got, if it was. It stays the same run when the alias moves.
    """

    def __init__(self, app: "App", metadata: Mapping[str, Any], alias: str | None = None) -> None:
        super().__init__(app.house, metadata)
        self.app = app
        self.alias = alias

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
        try:
            return format_run(*fetch_overview(self.house, self.pinned_app, self.run_name))
        except EvalhouseError:  # The run was deleted, or its connection is closed.
            return repr(self)

    def _repr_html_(self) -> str | None:
        try:
            overview = fetch_overview(self.house, self.pinned_app, self.run_name)
        except EvalhouseError:
            return None
        return str(render_style() + render_fragment("runs.notebook", *overview))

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
        """The run's current status."""
        return RunStatus(self.describe()["status"])

    def update(
        self,
        description: str | None = None,
        label: str | None = None,
        *,
        llm_judge_name: str | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> None:
        """Change the description, label, judge or params. None keeps a value; an empty one clears any but the judge."""
        changes: dict[str, object] = {"description": description, "label": label, "llm_judge_name": llm_judge_name}
        if params is not None:
            changes["params"] = RunConfig(**self.config.model_dump() | {"params": params}).params or {}
        self._load(self.call("UPDATE_RUN", **changes))

    def cancel(self) -> None:
        """Stop the work on this run after the batches in flight. `start` or `compute_metrics` resumes it."""
        self.call("CANCEL_RUN")

    def promote(self, alias: str = DEFAULT_ALIAS, *, note: str | None = None) -> None:
        """Point an alias at this run. The alias then stands for its name, as in `app.get_run("released")`."""
        self.call("PROMOTE_RUN", alias=check_name(alias, "alias"), note=note)

    def call(self, procedure: str, **arguments: object) -> Any:
        """Call a procedure that takes this run. If it was got by an alias, those that add records are refused."""
        if self.alias is not None and procedure in _ADDING_RECORDS:
            raise alias_write_error(self.app_name, self.alias, self.run_name)
        return super().call(procedure, **arguments)

    def delete(self, purge: bool = False, *, force: bool = False) -> None:
        """Delete the run and free its name. Its text stays in the tables unless `purge` is set.

        A run that an alias points at is refused. So is an earlier release of an alias, without `force`.
        """
        show_warnings(self.call("DELETE_RUN", purge=purge, request_id=make_request_id(), force=force or None))
        if purge:
            self.app.house.live_delivery.clear_purged()

    def start(
        self,
        input_df: RowSource | None = None,
        *,
        trials: int | None = None,
        append: bool = False,
        restart: bool = False,
        resume: bool = False,
    ) -> CallCounts | None:
        """Ingest the rows, or call the app for each. The records can be read when this returns.

        Args:
            input_df: A DataFrame; or a file, a folder, a list of them or `Files`. A TABLE run needs none.
            trials: How often the app is called for each row; by default, what the configuration says.
            append: Add rows from another source. Without it, the source must be the same one, though it may have grown.
            restart: Drop the run's answers and scores, and call the app for every row.
            resume: Keep the run's answers although the app's code has changed, which is otherwise refused.

        Returns:
            For a run that calls the app, how many calls were made and failed, and how many answers were reused.
        """
        invoking = self.config.mode is Mode.APP_INVOCATION
        if trials is not None and not invoking:
            raise InvalidArgumentError("trials repeats calls of the app. In logs, rows with the same input are trials.")
        if input_df is not None and self.config.source_type == "DATASET":
            raise InvalidArgumentError(f"Run {self.run_name!r} takes its cases from a dataset: leave out input_df.")
        if (restart or resume) and (not invoking or (restart and resume)):
            raise InvalidArgumentError("Give either restart or resume, and only for a run that calls the app.")
        mode: StartMode = "restart" if restart else "resume" if resume else "start"
        if invoking:
            with self._upload(input_df) as source_table:
                return invoke(self, self._find_main_method(), source_table, trials, append, input_df, mode)
        frames = None if input_df is None else read_upload_frames(input_df, self.config.dataset_spec)
        with nullcontext(dict[str, Any]()) if frames is None else self.house.attach(frames, "source") as source:
            show_warnings(self.call("START_RUN", append=append, **source))
        return None

    def start_agent(
        self,
        agent: str,
        agent_version: str,
        input_df: RowSource | None = None,
        *,
        restart: bool = False,
        resume: bool = False,
    ) -> CallCounts:
        """`start`, with a version of a Cortex Agent as the app. The warehouse asks it, not this process.

        `agent` is DATABASE.SCHEMA.NAME. Its version is "VERSION$2", an alias, "LIVE", "FIRST", "LAST" or "DEFAULT".
        """
        with self._upload(input_df) as table:
            result = self.call(
                "RUN_AGENT",
                agent=agent,
                agent_version=agent_version,
                source_table=table,
                restart=restart,
                resume=resume,
            )
        show_warnings(result)
        return CallCounts(result["records_added"], result["failed"], result["reused"])

    def update_dataset(self) -> dict[str, Any]:
        """Take the expected answers and metadata of the dataset's newest version, without calling the app.

        Returns the `dataset_version`, and counts of the records that were `relabelled`, were deleted as `retired`, are
        `pending` until the next `start`, or are `unmatched` logs. `outdated_scores` counts by metric the results that
        the next `compute_metrics` computes again.
        """
        result = dict(self.call("UPDATE_RUN_DATASET"))
        self._load(result.pop("run"))
        show_warnings(result)
        return result

    def compute_metrics(
        self,
        metrics: Sequence[MetricLike],
        *,
        replace: bool = False,
        wait: bool = True,
        max_credits: float | None = None,
        use_cache: bool = True,
        sample: float = 1.0,
        must_pass: str | None = None,
        batch_size: int | None = None,
    ) -> ScoringReport:
        """Score the run's records. Only missing and failed results are computed, so repeating the call resumes it.

        Args:
            metrics: Names of built-in or registered metrics, and `Metric`s.
            replace: Set these metrics' results aside first. A metric whose definition has changed needs it.
            wait: False hands the job to a task and returns. Python callables still run here, before it returns.
            max_credits: Stop before the judge calls of this job could cost more.
            use_cache: False asks the judge again even where an earlier reply is stored.
            sample: The share of the records to score. The same ones are chosen every time.
            must_pass: A metadata column. The cases that it marks are scored in any sample, and first under a cap.
            batch_size: Judge calls in a batch; by default it follows the judge's speed.
        """
        limits = {"max_credits": max_credits, "sample": sample, "must_pass": must_pass, "batch_size": batch_size}
        return run_scoring_job(self, metrics, {"replace": replace, "wait": wait, "use_cache": use_cache, **limits})

    def estimate_metrics(
        self,
        metrics: Sequence[MetricLike],
        *,
        replace: bool = False,
        use_cache: bool = True,
        sample: float = 1.0,
        must_pass: str | None = None,
    ) -> pd.DataFrame:
        """The judge calls, cache hits, tokens and credits that `compute_metrics` would need. Nothing is spent."""
        options = {"replace": replace, "use_cache": use_cache, "sample": sample, "must_pass": must_pass}
        return self.frame("ESTIMATE_METRICS", metrics=[spec for _, spec in attach_specs(metrics)], options=options)

    def get_metric_versions(self) -> pd.DataFrame:
        """Each version of each metric for which the run has results. The one in use has no `replaced_at`."""
        return self.frame("GET_METRIC_VERSIONS")

    def restore_metric(self, metric: str, version: str) -> None:
        """Put replaced results back in use, by their `version` or `score_set`. Those in use now are kept in turn."""
        self.call("RESTORE_METRIC", metric=metric, version=version)

    def get_judge_usage(self) -> pd.DataFrame:
        """The judge's calls, tokens and credits so far, for each metric."""
        return self.frame("GET_JUDGE_USAGE")

    def get_logs(self) -> pd.DataFrame:
        """The warnings and errors that were stored for this run."""
        return self.frame("GET_RUN_LOGS")

    def add_labels(
        self,
        name: str,
        rows: RowSource | None = None,
        *,
        table: str | None = None,
        labeller: str | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """Attach people's labels to the records, and return the counts. A label replaces its labeller's earlier one.

        Args:
            name: What the labels are called. They run from 0 to 1, unless it is registered as an imported metric.
            rows: A DataFrame or a file with `score`, one of `record_id`, `input_id` and `input`, and optionally
                `comment`, `labeller` and `run_name`. Rows with no score, or of another run, are skipped.
            table: A table or view to read instead of `rows`.
            labeller: Who gave the labels, for rows that do not say.
            columns: The columns that have other names, as in `{"score": "rating"}`.
        """
        if not isinstance(name, str):
            raise InvalidArgumentError(
                f"add_labels takes the labels' name first, as in add_labels('human', rows), not {type(name).__name__}."
            )
        if (rows is None) == (table is None):
            raise InvalidArgumentError("Give add_labels either rows or table.")
        named, frames = (columns, None) if rows is None else read_label_frames(rows, columns or {})
        with nullcontext(table) if frames is None else self.house.upload(frames) as source:
            return dict(self.call("ADD_LABELS", name=name, source_table=source, labeller=labeller, column_names=named))

    def get_labels(self, name: str | None = None) -> pd.DataFrame:
        """Each record's labels, under one name or all, with those that carry over from other runs."""
        return self.frame("GET_LABELS", name=name)

    def remove_labels(self, name: str, *, labeller: str | None = None, record_ids: Sequence[str] | None = None) -> int:
        """Delete the records' labels of this name, or only some, and return how many. Equal answers lose them too."""
        return int(
            self.call("REMOVE_LABELS", name=name, labeller=labeller, record_ids=list_names(record_ids))["removed"]
        )

    def judge_agreement(
        self,
        metric: str,
        labels: str,
        *,
        threshold: float | None = None,
        worst: int | None = None,
        versus: str | None = None,
    ) -> dict[str, Any]:
        """How well a metric agrees with people's labels, or with another score of this run.

        `versus` names another metric, or a replaced version of this one, to show beside it.
        """
        options = {"threshold": threshold, "worst": worst, "versus": versus}
        return dict(self.call("JUDGE_AGREEMENT", metric=metric, labels=labels, **options))

    def compare(
        self,
        other: "Run",
        tolerance: float = 0.0,
        metric_directions: Mapping[str, bool] | None = None,
        *,
        metrics: str | Sequence[str] | None = None,
        match_on: str = "input",
        cluster_by: str | None = None,
        confidence: float = 0.95,
        corrected_by: Mapping[str, str] | None = None,
    ) -> RunDiff:
        """Compare this run, the baseline, with a candidate on each metric that both have.

        Args:
            other: The candidate.
            tolerance: How far an item may worsen before it counts as regressed.
            metric_directions: Whether higher is better, by metric. It overrides the stored definitions.
            metrics: The metrics to compare; all shared ones by default.
            match_on: "input" pairs records by their normalised input, and "input_id" by their id.
            cluster_by: A metadata column, such as a conversation's id, whose cases are not independent of each other.
            confidence: The level of the intervals, and of the verdicts.
            corrected_by: For a judge's metric, the labels that correct it. See `RunDiff.draw_for_review`.

        Raises:
            IncomparableRunsError: The runs share no inputs or no metrics. It is a `ValueError`.
            NotFinishedError: A run is empty, cancelled or being worked on.
        """
        given = {
            "tolerance": tolerance,
            "metric_directions": metric_directions or {},
            "metrics": metrics,
            "match_on": match_on,
            "cluster_by": cluster_by,
            "confidence": confidence,
            "corrected_by": corrected_by,
        }
        return _log_warnings(RunDiff(self._request_comparison(other, given)))

    def compare_candidates(
        self, candidates: Sequence["Run | str"], margins: Mapping[str, float | str] | None = None, **options: Any
    ) -> Sweep:
        """Compare many runs of this app with this one, the baseline. The verdicts are corrected for their number.

        With `margins` or `floors`, each is also gated. `options` are those of `compare` and of `RunDiff.gate`.
        """
        return _log_warnings(compare_candidates(self, candidates, margins, options))

    def judge_pairs(self, other: "Run", name: str = "preference", *, criteria: str, **options: Any) -> PairVerdict:
        """Have a judge choose between this run's answers and a candidate's. Repeating the call resumes it.

        Args:
            other: The candidate, which pays for the calls.
            name: From now on a metric of these two runs, which `compare` shows and a gate can name.
            criteria: What makes one answer better than another.
            options: The judge's `model` (by default the candidate's), `temperature` and `max_tokens`; `replace`,
                `max_credits`, `use_cache`, `sample` and `batch_size`, as in `compute_metrics`; and `match_on`,
                `cluster_by` and `confidence`, as in `compare`.
        """
        return _log_warnings(judge_pairs(self._request_comparison(other, {}), name, criteria, options))

    def estimate_pairs(self, other: "Run", name: str = "preference", *, criteria: str, **options: Any) -> pd.DataFrame:
        """The judge calls, cache hits, tokens and credits that `judge_pairs` would need. Nothing is spent."""
        return estimate_pairs(self._request_comparison(other, {}), name, criteria, options)

    def score_and_gate(
        self,
        other: "Run",
        margins: Mapping[str, float | str] | None = None,
        *,
        metrics: Sequence[MetricLike] = (),
        max_credits: float | None = None,
        **options: Any,
    ) -> ScoredGate:
        """Score this run, the baseline, and a candidate, with only as many judge calls as their gate needs.

        Args:
            other: The candidate.
            margins: As for `RunDiff.gate`. A metric keeps the definition that either run has for it, if one has.
            metrics: Definitions of gated metrics, or more metrics to score on the same cases.
            max_credits: Stop before the judge calls could cost more. Repeating the call resumes it.
            options: Those of `RunDiff.gate` and `compare`; and `replace`, `sample`, `use_cache` and `batch_size`.
        """
        specs = [spec for _, spec in attach_specs(metrics)]
        request = self._request_comparison(other, {})
        return score_and_gate(request, margins, metrics=specs, max_credits=max_credits, **options)

    def gate(
        self,
        *,
        floors: Mapping[str, float] | None = None,
        must_pass: str | None = None,
        pass_score: float | Mapping[str, float] | None = None,
        record: bool = False,
        max_lost: float | None = None,
        **options: Any,
    ) -> GateResult:
        """Hold this run against floors and must-pass cases, with no baseline.

        The arguments are those of `RunDiff.gate`. `options` are those of `compare`, such as `confidence`.
        """
        request = SingleRunRequest(
            self.house, self.pinned_app, "", self.run_name, validate_model(CompareOptions, options)
        )
        limits = {"floors": floors, "must_pass": must_pass, "pass_score": pass_score, "max_lost": max_lost}
        return check_gate(request, None, record=record, **limits)

    def slices(self, column: str, *, confidence: float | None = None) -> pd.DataFrame:
        """Each metric's mean, interval and coverage within each value of a metadata column."""
        return self.frame("SLICE_RUN", slice_by=column, confidence=confidence)

    def get_records(
        self, record_ids: Sequence[str] | None = None, offset: int | None = None, limit: int | None = None
    ) -> pd.DataFrame:
        """`record_id`, `input`, `output`, `latency` in seconds, and one column a metric, in the source's order."""
        return self._fetch_records("GET_RECORDS", OVERVIEW_COLUMNS, record_ids, offset, limit)

    def get_record_details(
        self, record_ids: Sequence[str] | None = None, offset: int | None = None, limit: int | None = None
    ) -> pd.DataFrame:
        """All of each record, and each metric's score with its `__status`, `__explanation` and `__details`."""
        records = self._fetch_records("GET_RECORD_DETAILS", DETAIL_COLUMNS, record_ids, offset, limit)
        nested = [name for name in records.columns if name.upper() in JSON_COLUMNS or name.endswith("__details")]
        return parse_json_columns(records, nested)

    def get_spans(self, record_id: str) -> pd.DataFrame:
        """One record's spans, parents before children, each with its `depth` and `attributes`."""
        spans = self.frame("GET_RECORD_SPANS", record_id=record_id).sort_values("position", ignore_index=True)
        return parse_json_columns(spans, ["retrieved_contexts", "attributes"])

    def _request_comparison(self, other: "Run", given: Mapping[str, Any]) -> PinnedRequest:
        if not isinstance(other, Run):
            raise InvalidArgumentError(f"The candidate cannot be {other!r:.200}: give a run, as app.get_run returns.")
        if self.house is not other.house and self.house.address != other.house.address:
            raise ForbiddenError(
                f"Run {self.run_name!r} is in {self.house.address} and {other.run_name!r} is in {other.house.address}. "
                "Runs are compared only within one installation."
            )
        options = validate_model(CompareOptions, {**given, "candidate_app": other.app_name})
        names = self.app_name, self.run_name, other.run_name
        return PinnedRequest(self.house, *names, options, self.run_id, other.run_id)

    def _upload(self, rows: RowSource | None) -> AbstractContextManager[str | None]:
        """Put the rows, if any, in a temporary table, and yield its name."""
        return nullcontext() if rows is None else self.house.upload(read_upload_frames(rows, self.config.dataset_spec))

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

    def _fetch_records(
        self, procedure: str, fields: Sequence[str], ids: Sequence[str] | None, offset: int | None, limit: int | None
    ) -> pd.DataFrame:
        records = self.frame(
            procedure, lower_case=False, record_ids=list_names(ids), row_offset=offset, row_limit=limit
        )
        return records.rename(columns={field: field.lower() for field in fields})


def _log_warnings(result: _Warned) -> _Warned:
    for warning in result.warnings:
        if UNCLEAR_DESPITE_P not in warning:
            _logger.warning(warning)
    return result


def compare_runs(
    run_a: Run, run_b: Run, tolerance: float = 0.0, metric_directions: Mapping[str, bool] | None = None, **options: Any
) -> RunDiff:
    """Compare a baseline, `run_a`, with a candidate, `run_b`. It takes the options of `Run.compare`."""
    return run_a.compare(run_b, tolerance, metric_directions, **options)
