"""Checks of what Evalhouse assumes of a Cortex Agent: its versions, its replies and its evaluations."""

from snowflake.snowpark import functions as F

from evalhouse_core.health_checks import Skip, expect
from evalhouse_core.phrases import format_count
from evalhouse_core.validation import validate_arguments
from evalhouse_procedures.ingestion.evaluations import fetch_span_facts, select_evaluation
from evalhouse_procedures.ingestion.event_sources import CORTEX_AGENT, EventSource, select_events
from evalhouse_procedures.ingestion.invocations.agent_replies import ask_agent
from evalhouse_procedures.ingestion.invocations.agent_versions import find_agent_version, list_versions
from evalhouse_procedures.ingestion.native_metrics import UNJUDGED, NativeMetrics
from evalhouse_procedures.storage.span_rows import attribute
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.spans import conventions

_HISTORY = [("Hello.", "Hello. How can I help?")]
_QUESTION = "This is a test of the connection. Use no tool, and reply with one word."


def check_reply(store: Store, agent: str) -> str:
    """Check that the versions can be listed, and that the last one takes a conversation and reports its tokens."""
    columns = {name for row in list_versions(store, agent).values() for name in row}
    expect("The columns that SHOW VERSIONS lacks", {"alias", "is_default", "agent_spec"} - columns, set())
    version = find_agent_version(store, agent, "LAST")
    answer = ask_agent(store, version.target, _HISTORY, _QUESTION)
    expect("The agent's error", answer.get("error"), None)
    expect("Whether the reply has text and tokens", bool(answer["output"] and answer.get("prompt_tokens")), True)
    return f"{version.code.definition} answers."


def check_evaluation(store: Store, agent: str) -> str:
    """Check that the scores of the agent's latest evaluation run have a status, and that its events name the judge."""
    source = validate_arguments(EventSource, agent=agent, agent_type=CORTEX_AGENT)
    judged = select_events(store, source).filter(attribute(*conventions.METRIC_NAMES) != UNJUDGED)
    runs = judged.select(attribute(*conventions.RUN_NAMES).alias("RUN"), "TIMESTAMP").filter(F.col("RUN").is_not_null())
    if not (latest := runs.sort(F.col("TIMESTAMP").desc()).limit(1).collect()):
        raise Skip(f"{agent} has no evaluation run with a judge.")
    source = source.model_copy(update={"source_run": latest[0]["RUN"]})
    scores = select_evaluation(store, source)[0].filter(F.col("SCORE").is_not_null())
    ((count, with_status),) = scores.agg(F.count("SCORE"), F.count("CODE")).collect()
    expect("Whether there are scores, each with a status", 0 < count == with_status, True)
    judges = NativeMetrics.of(fetch_span_facts(store, source), source.agent_type).judges
    expect("Whether the events name a judge", bool(judges), True)
    return f"The evaluation run {source.source_run!r} has {format_count(count, 'score')}, with status and judge."
