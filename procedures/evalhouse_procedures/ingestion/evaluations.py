"""IMPORT_EVALUATION: a run from one of Snowflake's own evaluation runs."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from snowflake.snowpark import Column, DataFrame, Row, Session
from snowflake.snowpark import functions as F
from snowflake.snowpark import types as T

from evalhouse_core.errors import ConflictError, InvalidArgumentError, NotFoundError, format_names
from evalhouse_core.names import DEFAULT_APP_VERSION, check_name
from evalhouse_core.statuses import ScoreStatus
from evalhouse_core.validation import validate_arguments
from evalhouse_procedures.ingestion.denied_judges import DENIED, shows_judging, warn_of_denial
from evalhouse_procedures.ingestion.event_sources import (
    CORTEX_AGENT,
    GATEWAY,
    EventSource,
    explain_denial,
    is_redacted,
    redaction_error,
    select_events,
)
from evalhouse_procedures.ingestion.native_metrics import (
    UNJUDGED,
    NativeMetrics,
    declare_native_metrics,
    describe_judge_span,
)
from evalhouse_procedures.ingestion.spans.trace_runs import new_trace_run
from evalhouse_procedures.storage.expressions import COUNT, NUMBER, TEXT, TIME, aggregate, is_in, project
from evalhouse_procedures.storage.known_columns import seed
from evalhouse_procedures.storage.record_writes import save_records, save_results
from evalhouse_procedures.storage.records import build_records, imported_result, select_records
from evalhouse_procedures.storage.run_metrics import (
    bind_metrics,
    definition_columns,
    find_unbound,
    make_imported_bindings,
    read_metrics,
    select_bindings,
    select_versions,
)
from evalhouse_procedures.storage.runs import StoredRun, find_run_to_fill, insert_run, lock_run, select_namesakes
from evalhouse_procedures.storage.score_ranges import check_ranges
from evalhouse_procedures.storage.span_rows import attribute
from evalhouse_procedures.storage.store import Store, fetch_together
from evalhouse_udfs.spans import conventions

_READER = "SNOWFLAKE.LOCAL.GET_AI_EVALUATION_DATA"
_SUCCESS = "200"
_RECORD = ("INPUT_ID", "INPUT", "OUTPUT", "ERROR", "STARTED_AT", "LATENCY", "PROMPT_TOKENS", "COMPLETION_TOKENS")


def import_evaluation(
    session: Session,
    app_name: str,
    run_name: str,
    agent: str,
    source_run: str,
    agent_type: str | None,
    app_version: str | None,
    home: str,
) -> dict[str, Any]:
    """Make a run from one of Snowflake's own evaluation runs, with its scores and their judges, and return counts.

    `agent` is DATABASE.SCHEMA.NAME, `source_run` is the evaluation run's name, and `agent_type` is 'CORTEX AGENT' (the
    default) or 'EXTERNAL AGENT'. A score whose status is not 200 is failed. System metrics get their direction and
    range, so two imports can be gated at once. Repeating the call reads the evaluation again, with any later scores.
    `app_version` defaults to the agent's.
    """
    store = Store(session, home)
    chosen = {"source_run": check_name(source_run, "source_run"), "agent_type": agent_type or CORTEX_AGENT}
    source = validate_arguments(EventSource, agent=agent, **chosen)
    if source.agent_type == GATEWAY:
        raise InvalidArgumentError("An AI Gateway has no evaluation runs. Import its spans with IMPORT_EVENTS.")
    with ExitStack() as stack:
        with explain_denial(source):
            selected, columns = select_evaluation(store, source)
            rows = stack.enter_context(store.scratch(selected))
            spans = fetch_span_facts(store, source)
        seed(rows, columns)
        if not (totals := _count_results(rows)):
            raise NotFoundError(
                f"{source.agent_type.capitalize()} {agent} has no records in an evaluation run {source_run!r}. Check "
                "the names and agent_type, and that the evaluation has finished."
            )
        if _looks_redacted(totals):
            raise redaction_error(source)
        metrics = [total for total in totals if total["METRIC"]]
        names = sorted(total["METRIC"] for total in metrics)
        native, of_spans = (NativeMetrics.of(facts, source.agent_type) for facts in (metrics, spans))
        native.judges, native.judged = of_spans.judges, native.judged | of_spans.judged
        denied = [it["METRIC"] for it in metrics if it["METRIC"] in native.judged and _looks_denied(it)]
        version = app_version or max(
            (span["VERSION"] for span in spans if span["VERSION"]), default=DEFAULT_APP_VERSION
        )
        origin = f"evaluation {source_run} of {'.'.join(source.name_parts)}"
        run = new_trace_run(store, app_name, run_name, version, origin)
        count = _store_evaluation(store, run, rows, names, native, denied, app_version)
    failed = {it["METRIC"]: int(it["RESULTS"] if it["METRIC"] in denied else it["FAILED"]) for it in metrics}
    warnings = warn_of_denial(denied)
    warnings += [f"Scores of {name!r} that failed: {n:,}." for name, n in failed.items() if n and name not in denied]
    if unknown := sorted(set(names) - {UNJUDGED} - native.judges.keys()):
        warnings.append(f"The events name no judge for {format_names(unknown)}, so a change of judge cannot be seen.")
    if not names:
        warnings.append("The evaluation has no scores yet. Import it again when it has finished.")
    judges = {name: sorted(native.judges[name]) for name in names if name in native.judges}
    return {"run_name": run_name, "records": count, "failed": failed, "judges": judges, "warnings": warnings}


def select_evaluation(store: Store, source: EventSource) -> tuple[DataFrame, list[str]]:
    """Snowflake's rows, one for each record and metric, with the fields under our names; and those names."""
    status = F.col("METRIC_STATUS")
    code = F.coalesce(status["status"].cast(TEXT), status["code"].cast(TEXT))
    message = F.coalesce(status["message"].cast(TEXT), F.lit("no message"))
    columns = {
        **{name: F.col(name) for name in ("RECORD_ID", "INPUT_ID", "INPUT", "OUTPUT", "GROUND_TRUTH", "METRIC_TYPE")},
        "ERROR": F.when(F.trim("ERROR") != "", F.col("ERROR")),
        "STARTED_AT": F.convert_timezone(F.lit("UTC"), F.col("TIMESTAMP")).cast(TIME),
        "LATENCY": F.col("DURATION_MS").cast(NUMBER) / 1000,
        "PROMPT_TOKENS": F.col("TOTAL_INPUT_TOKENS").cast(COUNT),
        "COMPLETION_TOKENS": F.col("TOTAL_OUTPUT_TOKENS").cast(COUNT),
        "METRIC": F.col("METRIC_NAME"),
        "SCORE": F.col("EVAL_AGG_SCORE").cast(NUMBER),
        "CODE": code,
        "PROBLEM": F.when(code != _SUCCESS, F.concat(F.lit("The judge's status is "), code, F.lit(": "), message)),
        "REASON": F.col("METRIC_CALLS")[0]["explanation"].cast(TEXT),
    }
    arguments = map(F.lit, [*source.name_parts, source.agent_type, source.source_run])
    rows = store.session.table_function(_READER, *arguments)
    return project(rows, [], columns), list(columns)


def fetch_span_facts(store: Store, source: EventSource) -> list[Row]:
    """Each METRIC, METRIC_TYPE, JUDGE and VERSION in the run's events. Snowflake's table of results has no judge."""
    names = [attribute(*conventions.METRIC_NAMES).alias("METRIC"), attribute(*conventions.VERSIONS).alias("VERSION")]
    spans = select_events(store, source).filter(attribute(*conventions.RUN_NAMES) == source.source_run)
    facts = spans.select(*names, *describe_judge_span()).group_by("METRIC", "VERSION", "METRIC_TYPE", "JUDGE")
    return list(facts.agg(F.count(F.lit(1)).alias("N")).collect())


def _count_results(rows: DataFrame) -> list[Row]:
    question, answer = (F.when(F.col(name) != "", F.col(name)) for name in ("INPUT", "OUTPUT"))
    good = F.when(F.col("PROBLEM").is_null(), F.col("SCORE"))
    measures = {
        "METRIC_TYPE": (F.max, F.col("METRIC_TYPE")),
        "JUDGE": (F.max, F.lit(None).cast(TEXT)),
        "RESULTS": (F.count, F.lit(1)),
        "FAILED": (F.count, F.when(good.is_null(), 1)),
        "JUDGED": (F.count, F.when(shows_judging(good, F.col("REASON")), 1)),
        "QUESTIONS": (F.count, F.when(~is_redacted(question), 1)),
        "ANSWERS": (F.count, answer),
        "REDACTED": (F.count, F.when(is_redacted(answer), 1)),
    }
    return list(aggregate(rows, ["METRIC"], measures).collect())


def _looks_redacted(totals: Sequence[Row]) -> bool:
    """Whether no question can be read, or no answer that was given. An agent may well have given none."""
    questions, answers, redacted = (sum(it[name] for it in totals) for name in ("QUESTIONS", "ANSWERS", "REDACTED"))
    return bool(not questions or 0 < redacted == answers)


def _looks_denied(total: Row) -> bool:
    return bool(total["FAILED"] < total["RESULTS"] and not total["JUDGED"])


def _store_evaluation(
    store: Store,
    wanted: StoredRun,
    rows: DataFrame,
    names: Sequence[str],
    native: NativeMetrics,
    denied: Sequence[str],
    app_version: str | None,
) -> int:
    """Store the run, or replace the records and imported scores of an earlier import. Returns the count of records."""
    while True:  # Another caller may make the run, or change its metrics, before this one has the lock.
        existing = find_run_to_fill(store, wanted.app_name, wanted.run_name)
        run = _check_same_source(existing, wanted, app_version) if existing else wanted
        bound = select_bindings(store, run.run_id).collect() if existing else []
        found = make_imported_bindings(store, run, names) if names else []
        new, _ = find_unbound(store, [native.declare(row) for row in found], False, bound)
        held = [definition_columns(it.definition) | {"METRIC": name} for name, it in read_metrics(bound).items()]
        bindings = new + [row for row in held if row["METRIC"] in names]
        with store.scratch(_build_records(store, run, rows)) as records:
            scores = _build_scores(store, rows, records, denied, bindings) if bindings else None
            if scores is not None:
                check_ranges(scores, bindings, lambda _: [wanted.run_name])
            with store.locked():
                owners, now_bound, (counts,) = fetch_together(*_select_state(store, run, records))
                has_same_owner = {row["RUN_ID"] for row in owners} == ({run.run_id} if existing else set())
                if not has_same_owner or set(now_bound) != set(bound):
                    continue
                if counts["HELD"] > counts["SHARED"]:
                    raise ConflictError(
                        f"Run {run.run_name!r} holds records that the evaluation lacks, as when another evaluation has "
                        "taken its name. Choose another run_name."
                    )
                if not existing:
                    insert_run(store, run)
                bind_metrics(store, new, bound=bound)
                save_records(store, run, records, replaces=bool(existing))
                save_results(store, run, scores, None, bound, replaces=bool(existing))
        if held:
            with lock_run(store, run):
                declare_native_metrics(store, run, native)
        return int(counts["FOUND"])


def _select_state(store: Store, run: StoredRun, records: DataFrame) -> list[DataFrame]:
    """The run that has the name, its metrics, and the counts of records FOUND in the evaluation, HELD and SHARED."""
    stored = select_records(store, [run.run_id]).select(F.col("RECORD_ID").alias("STORED_ID"))
    both = records.select("RECORD_ID").join(stored, F.col("RECORD_ID") == F.col("STORED_ID"), "full")
    ids = {"FOUND": F.col("RECORD_ID"), "HELD": F.col("STORED_ID"), "SHARED": F.concat("RECORD_ID", "STORED_ID")}
    return [
        select_namesakes(store, run.app_name, [run.run_name]).select("RUN_ID"),
        select_bindings(store, run.run_id),
        both.agg(*(F.count(value).alias(name) for name, value in ids.items())),
    ]


def _check_same_source(held: StoredRun, wanted: StoredRun, app_version: str | None) -> StoredRun:
    if held.config.dataset_name != wanted.config.dataset_name or app_version not in (None, held.app_version):
        raise ConflictError(
            f"Run {held.run_name!r} holds {held.config.dataset_name!r}, of version {held.app_version!r}. "
            "Choose another name."
        )
    return held


def _build_records(store: Store, run: StoredRun, rows: DataFrame) -> DataFrame:
    once = aggregate(rows, ["RECORD_ID"], {name: (F.max, F.col(name)) for name in (*_RECORD, "GROUND_TRUTH")})
    fields = F.parse_json(store.function("GROUND_TRUTH_FIELDS", F.col("GROUND_TRUTH")))
    values: dict[str, Column] = {name: F.col(name) for name in ("RECORD_ID", *_RECORD)}
    values["GROUND_TRUTH_OUTPUT"] = F.col("EXPECTED")["ground_truth_output"].cast(TEXT)
    values["GROUND_TRUTH_TOOL_CALLS"] = F.col("EXPECTED")["ground_truth_tool_calls"].cast(T.ArrayType())
    return build_records(store, run, values, project(once, ["RECORD_ID", *_RECORD], {"EXPECTED": fields}))


def _build_scores(
    store: Store, rows: DataFrame, records: DataFrame, denied: Sequence[str], bindings: Sequence[dict[str, Any]]
) -> DataFrame:
    """A record's results for one metric are averaged, and if one of them failed, the score has."""
    problem = F.coalesce(
        F.col("PROBLEM"),
        F.when(F.col("SCORE").is_null(), F.lit("The imported result has no score.")),
        F.when(is_in("METRIC", denied), F.lit(DENIED)),
    )
    measures = {"MEAN": (F.avg, F.col("SCORE")), "FAULT": (F.max, problem), "WHY": (F.max, F.col("REASON"))}
    versions = select_versions(store, bindings)
    results = (
        aggregate(rows, ["RECORD_ID", "METRIC"], measures)
        .join(versions, "METRIC")
        .join(records.select("RUN_ID", "RECORD_ID", "CONTENT_HASH", "ERROR"), "RECORD_ID")
    )
    score = F.when(F.col("FAULT").is_null(), F.col("MEAN"))
    outcome = imported_result(score, ScoreStatus.FAILED, F.coalesce("FAULT", "WHY"))
    selected: DataFrame = results.select("RUN_ID", "RECORD_ID", "METRIC", "VERSION", "CONTENT_HASH", *outcome)
    return selected
