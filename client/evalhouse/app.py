"""An app and its runs."""

import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

import pandas as pd

from evalhouse.house import House, connect
from evalhouse.importing.otlp_files import read_otlp_rows
from evalhouse.procedure_arguments import list_names, make_request_id
from evalhouse.procedure_results import parse_json_columns, show_warnings
from evalhouse.run import Run
from evalhouse.run_ref import check_run_belongs
from evalhouse.scoring.computing import MetricLike, run_shared_job
from evalhouse.scoring.scoring_report import SharedScoringReport
from evalhouse.sources import RowSource
from evalhouse.sources.source_files import FileSource
from evalhouse.tracing.main_method import list_main_parameters
from evalhouse_core.errors import ConflictError, EvalhouseError, InvalidArgumentError, NotFoundError
from evalhouse_core.names import DEFAULT_ALIAS, DEFAULT_APP_VERSION, check_name
from evalhouse_core.run_config import RunConfig
from evalhouse_core.validation import validate_model


class App:
    """One version of an app. Runs belong to the app's name, so every version sees them all.

    Args:
        app: The object to call and trace, or None for results that were logged already.
        app_name: The same for all versions.
        app_version: Stored with each run that this object adds.
        connector: What `connect` returned. By default, the embedded warehouse in `.evalhouse`.
        main_method: What a run calls for each row.
    """

    def __init__(
        self,
        app: object = None,
        *,
        app_name: str,
        app_version: str = DEFAULT_APP_VERSION,
        connector: House | None = None,
        main_method: Callable[..., Any] | None = None,
    ) -> None:
        if not isinstance(connector, House | None):
            raise InvalidArgumentError(f"connector cannot be {connector!r}: pass what evalhouse.connect returns.")
        self.app = app
        self.app_name = check_name(app_name, "app_name")
        self.app_version = check_name(app_version, "app_version")
        self.main_method = main_method
        self.house = connector or connect()

    def __repr__(self) -> str:
        return f"App({self.app_name!r}, version {self.app_version!r})"

    def add_run(self, run_config: RunConfig) -> Run:
        """Make a run. Adding the same configuration again gives the same run."""
        config = validate_model(RunConfig, run_config).model_dump(mode="json", exclude_none=True)
        if (
            config["source_type"] == "DATASET"
            and (names := list_main_parameters(self.app, self.main_method)) is not None
        ):
            config["app_parameters"] = names
        return Run(
            self, self.house.call("CREATE_RUN", app_name=self.app_name, app_version=self.app_version, config=config)
        )

    def get_run(self, run_name: str) -> Run:
        """The app's run of that name or alias, whichever version made it. A live run gets its pending records."""
        found = self.house.call("GET_RUN", app_name=self.app_name, run_name=check_name(run_name, "run_name"))
        run = Run(self, found, alias=None if found["run_name"] == run_name else run_name)
        if run.config.dataset_name == "traces" and not run.config.dataset_spec:
            self.house.live_delivery.derive_run(self.app_name, run.run_name)
        return run

    def list_runs(self) -> list[Run]:
        """The app's runs, oldest first."""
        return [Run(self, metadata) for metadata in self.house.call("GET_RUNS", app_name=self.app_name)]

    def undo_promotion(self, alias: str = DEFAULT_ALIAS) -> str | None:
        """Point an alias back at the run before, and return that run's name. With none before, the alias is gone."""
        names = {"app_name": self.app_name, "alias": check_name(alias, "alias")}
        run_name: str | None = self.house.call("UNDO_PROMOTION", **names, request_id=make_request_id())["run_name"]
        return run_name

    def drop_alias(self, alias: str) -> None:
        """Remove an alias and end its history. Its runs stay."""
        names = {"app_name": self.app_name, "alias": check_name(alias, "alias")}
        self.house.call("DROP_ALIAS", **names, request_id=make_request_id())

    def promotions(self, alias: str | None = None) -> pd.DataFrame:
        """Each promotion of the app's aliases, or of one: the run, who promoted it and when, and its `state` now."""
        return self.house.frame("GET_PROMOTIONS", app_name=self.app_name, alias=alias)

    def history(
        self,
        alias: str = DEFAULT_ALIAS,
        *,
        metrics: str | Sequence[str] | None = None,
        releases: int | None = None,
        confidence: float | None = None,
    ) -> pd.DataFrame:
        """Each metric over an alias's last `releases` (20), with its `mean` and interval on the cases that they share.

        `dataset_changed` and `metric_changed` mark a release whose cases or definition differ from the one before.
        """
        options: dict[str, Any] = {"metrics": list_names(metrics), "releases": releases, "confidence": confidence}
        return self.house.frame("GET_HISTORY", app_name=self.app_name, alias=alias, **options)

    def verdicts(self, run_name: str | None = None) -> pd.DataFrame:
        """The verdicts that were recorded on the app's runs, or on one, oldest first."""
        found = self.house.frame("GET_VERDICTS", app_name=self.app_name, run_name=run_name)
        return parse_json_columns(found, ["margins", "floors"])

    def ingest_logs(self, run_config: RunConfig, rows: RowSource | None = None, *, append: bool = False) -> Run:
        """Make or extend a run of logs in one step. If the rows are refused, a run that this call made is deleted.

        With no rows, the source is the table that the configuration names.
        """
        try:
            run, is_new = self.get_run(run_config.run_name), False
        except NotFoundError:
            run, is_new = self.add_run(run_config), True
        _check_same_logs(run, self.app_version, run_config)
        try:
            if rows is None:
                show_warnings(run.call("START_RUN", source_table=run_config.dataset_name, append=append))
            else:
                run.start(rows, append=append)
        except EvalhouseError:
            if is_new and not run.describe()["records"]:
                run.delete()
            raise
        return run

    def import_results(
        self, path: FileSource, run_name: str, *, append: bool = False, expected_from: str | None = None
    ) -> Run | list[Run]:
        """Make a run, with its scores, from another tool's files. Its first record is printed to standard error.

        The files are those of promptfoo, Inspect, DeepEval, Ragas, lm-evaluation-harness, Langfuse or LangSmith, or
        chats in JSON Lines. Several prompts, models or evaluations give a list of runs, each named by `run_name` and
        what tells it apart. `append` is as in `Run.start`, and `expected_from` as in `RunConfig`.
        """
        from evalhouse.importing.result_files import convert_results  # Only this method needs the formats.

        with convert_results(path, run_name, expected_from) as converted:
            runs = [self.ingest_logs(config, rows.path, append=append) for config, rows in converted]
        print(converted[0][1].describe(), file=sys.stderr)
        return runs[0] if len(runs) == 1 else runs

    def import_traces(self, path: FileSource, run_name: str, *, mapping: Mapping[str, str] | None = None) -> Run:
        """Make or extend a run from files of OTLP JSON. If one is refused, nothing is stored.

        For a stack that is not known, `mapping` names where the `input` and the `output` are: an attribute, or
        `attribute:path` with a JMESPath into its JSON. A new run's first record is printed to standard error.
        """
        names = {"app_name": self.app_name, "run_name": run_name, "app_version": self.app_version}
        with self.house.upload(read_otlp_rows(path)) as table:
            result = self.house.call("INGEST_SPANS", spans_table=table, mapping=mapping or None, **names)
        return self._get_imported_run(result)

    def import_events(
        self,
        agent: str,
        run_name: str,
        *,
        agent_type: str = "EXTERNAL AGENT",
        source_run: str | None = None,
        agent_version: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        mapping: Mapping[str, str] | None = None,
    ) -> Run:
        """Make or extend a run from the events that Snowflake holds for an agent, named as DATABASE.SCHEMA.NAME.

        `source_run` and `agent_version` choose the records of one run or version, and `since` and `until` those that
        started in a window. A time with no zone is UTC. With `agent_type="AI GATEWAY"`, `agent` is a gateway's name.
        `mapping` is that of `import_traces`.
        """
        result = self.house.call(
            "IMPORT_EVENTS",
            app_name=self.app_name,
            run_name=run_name,
            agent=agent,
            agent_type=agent_type,
            source_run=source_run,
            agent_version=agent_version,
            since=None if since is None else str(since),
            until=None if until is None else str(until),
            mapping=mapping or None,
            app_version=self._chosen_version,
        )
        return self._get_imported_run(result)

    def import_evaluation(
        self, agent: str, source_run: str, *, run_name: str | None = None, agent_type: str = "CORTEX AGENT"
    ) -> Run:
        """Make a run from one of Snowflake's own evaluation runs of an agent, by default under the same name."""
        names = {"app_name": self.app_name, "run_name": run_name or source_run, "source_run": source_run}
        source = {"agent": agent, "agent_type": agent_type, "app_version": self._chosen_version}
        return self._get_imported_run(self.house.call("IMPORT_EVALUATION", **source, **names))

    def copy_traces(self, source_run: str, run_name: str, *, llm_judge_name: str | None = None) -> Run:
        """Make a run over another run's records and spans, with no scores, to try another judge or rubric."""
        names = {"app_name": self.app_name, "source_run": source_run, "run_name": run_name}
        return self._get_imported_run(self.house.call("COPY_TRACES", llm_judge_name=llm_judge_name, **names))

    def score_runs(
        self,
        runs: Sequence[Run | str],
        metrics: Sequence[MetricLike],
        *,
        replace: bool = False,
        max_credits: float | None = None,
        use_cache: bool = True,
        sample: float = 1.0,
        must_pass: str | None = None,
        batch_size: int | None = None,
    ) -> SharedScoringReport:
        """Score several of the app's runs in one call, which makes each metric the same for all of them.

        A metric whose code cannot all be read is computed afresh for every record; the others are resumed. The options
        are those of `Run.compute_metrics`, and `max_credits` is one cap for all the runs.
        """
        if isinstance(runs, str | Run) or not runs:
            raise InvalidArgumentError(f"runs cannot be {runs!r}: give a list of runs, or of their names.")
        chosen = [run if isinstance(run, Run) else self.get_run(run) for run in runs]
        for run in chosen:
            check_run_belongs(run, self.app_name, self.house)
        limits = {"max_credits": max_credits, "sample": sample, "must_pass": must_pass, "batch_size": batch_size}
        return run_shared_job(chosen, metrics, {"replace": replace, "use_cache": use_cache, **limits})

    def add_feedback(
        self, run_name: str, record_id: str, positive: bool, *, comment: str | None = None, labeller: str | None = None
    ) -> None:
        """Store a user's thumb up or down for a live record, as the label "feedback". It may precede the record."""
        if positive not in (True, False):
            raise InvalidArgumentError(f"positive cannot be {positive!r:.80}: give True or False.")
        names = {"app_name": self.app_name, "app_version": self.app_version, "run_name": run_name}
        thumb = {"positive": bool(positive), "comment": comment, "labeller": labeller}
        self.house.call("ADD_FEEDBACK", **names, record_id=check_name(record_id, "record_id"), **thumb)

    def leaderboard(self, *, label: str | None = None, confidence: float | None = None) -> pd.DataFrame:
        """Each run's mean, interval and coverage for each metric, with its latency, tokens and cost."""
        return self.house.leaderboard(self.app_name, label=label, confidence=confidence)

    @property
    def _chosen_version(self) -> str | None:
        """The app's version, or None for the default, so that an import takes the version that its source names."""
        return None if self.app_version == DEFAULT_APP_VERSION else self.app_version

    def _get_imported_run(self, result: dict[str, Any]) -> Run:
        show_warnings(result, stacklevel=4)
        if first := result.get("first_record"):
            shown = ["input", "output", *(name for name in ("error", "tool_calls") if first.get(name))]
            lines = (f"  {name}: {first.get(name)!r}" for name in shown)
            print("The first record was read as:", *lines, sep="\n", file=sys.stderr)
        return Run(self, result["run"]) if "run" in result else self.get_run(result["run_name"])


def _check_same_logs(run: Run, app_version: str, asked: RunConfig) -> None:
    """Refuse to add logs to a run that was made for other ones."""
    name, held = asked.run_name, run.config
    if run.run_name != name:
        raise ConflictError(f"{name!r} is an alias of run {run.run_name!r}. Choose another name.")
    if (run.app_version, held.dataset_spec) != (app_version, asked.dataset_spec):
        raise ConflictError(
            f"Run {name!r} exists, for version {run.app_version!r} and the columns {held.dataset_spec}. "
            "Give the same, or choose another name."
        )
    if asked.score_scales not in (None, held.score_scales):
        raise ConflictError(
            f"Run {name!r} exists, and its scores have other directions or ranges. Choose another name."
        )
    if asked.expected_from not in (None, held.expected_from):
        raise ConflictError(
            f"Run {name!r} exists, and has no expected answers from {asked.expected_from!r}. Choose another name."
        )
