"""What Snowflake's own evaluations say of a metric: its judge, and for a system metric its direction and range."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from snowflake.snowpark import Column, DataFrame, Row
from snowflake.snowpark import functions as F

from evalhouse_procedures.ingestion.denied_judges import fail_denied_scores
from evalhouse_procedures.ingestion.event_sources import CORTEX_AGENT
from evalhouse_procedures.storage.expressions import by_metric, is_in
from evalhouse_procedures.storage.run_metrics import definition_columns
from evalhouse_procedures.storage.runs import StoredRun, load_run
from evalhouse_procedures.storage.score_ranges import declare_range, is_undeclared
from evalhouse_procedures.storage.span_rows import attribute, is_app_span
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.metrics.definitions import Imported
from evalhouse_udfs.spans import conventions

UNJUDGED = "tool_selection_accuracy"  # The one system metric that no model scores.
_AGENT_METRICS = ("answer_correctness", "logical_consistency", "tool_execution_accuracy", UNJUDGED)
_APP_METRICS = ("answer_relevance", "coherence", "context_relevance", "correctness", "groundedness")
_PROPORTION = definition_columns(Imported(higher_is_better=True, min_score=0, max_score=1))
_SEPARATOR = ", "


@dataclass
class NativeMetrics:
    """The names of the system metrics and of those that Snowflake's judges score, and the judges that each names."""

    system: set[str] = field(default_factory=set)
    judged: set[str] = field(default_factory=set)
    judges: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    @classmethod
    def of(cls, rows: Iterable[Row], agent_type: str | None) -> "NativeMetrics":
        """Read rows of METRIC, METRIC_TYPE and JUDGE, and of AGENT_TYPE unless that is given.

        With no METRIC_TYPE, only a Cortex Agent's metric is known by name.
        """
        found = cls()
        for row in rows:
            name, kind = row["METRIC"], row["METRIC_TYPE"]
            is_agents = (agent_type or row["AGENT_TYPE"]) == CORTEX_AGENT
            if kind is None:
                is_system = is_agents and name in _AGENT_METRICS
            else:
                is_system = kind.lower() == "system" and name in (*_AGENT_METRICS, *_APP_METRICS)
            if is_system:
                found.system.add(name)
            if name in (None, UNJUDGED):
                continue
            if is_system or row["JUDGE"] or is_agents:  # A Cortex Agent's custom metrics are prompts for a judge.
                found.judged.add(name)
            if row["JUDGE"]:
                found.judges[name].add(row["JUDGE"].lower())
        return found

    def declare(self, binding: dict[str, Any]) -> dict[str, Any]:
        """A new row of RUN_METRICS with its judges and, for a system metric with no range, the range of 0 to 1."""
        name = binding["METRIC"]
        declared = _PROPORTION if name in self.system and is_undeclared(binding, True) else {}
        return binding | declared | {"JUDGE": _SEPARATOR.join(sorted(self.judges.get(name, ()))) or None}


def describe_judge_span() -> list[Column]:
    """METRIC_TYPE and JUDGE, from a span's attributes."""
    keys = {"METRIC_TYPE": "metric_type", "JUDGE": "llm_judge_name"}
    return [attribute(f"ai.observability.eval.{key}").alias(name) for name, key in keys.items()]


def note_native_metrics(store: Store, run: StoredRun, spans: DataFrame, agent_type: str | None = None) -> list[str]:
    """Store what some of a run's spans say of Snowflake's own metrics, and return warnings."""
    named_type = F.upper(attribute(f"{conventions.SNOW}object.type")).alias("AGENT_TYPE")
    facts = spans.filter(~is_app_span()).select("METRIC", named_type, *describe_judge_span()).distinct().collect()
    native = NativeMetrics.of(facts, agent_type)
    if not (native.system or native.judged):
        return []
    run = load_run(store, run.app_name, run.run_name)  # Another caller may have made it first, under another id.
    warnings = fail_denied_scores(store, run, native.judged) if native.judged else []
    with store.locked():
        declare_native_metrics(store, run, native)
    return warnings


def declare_native_metrics(store: Store, run: StoredRun, native: NativeMetrics) -> None:
    """Store the judges, and declare the system metrics that have no range yet. Call it under the write lock."""
    bindings = store.table("RUN_METRICS")
    held = {row["METRIC"]: row for row in bindings.filter(run.rows & (F.col("KIND") == "imported")).collect()}
    if judges := _merge_judges(held, native.judges):
        bindings.update({"JUDGE": by_metric(judges)}, run.rows & is_in("METRIC", judges))
    if names := sorted(name for name in native.system & held.keys() if is_undeclared(held[name], True)):
        declare_range(store, [run.run_id], names, _PROPORTION)


def _merge_judges(held: Mapping[str, Row], found: Mapping[str, set[str]]) -> dict[str, Column]:
    """JUDGE for each metric that has gained one."""
    merged = {}
    for name in sorted(found.keys() & held.keys()):
        earlier = set(held[name]["JUDGE"].split(_SEPARATOR)) if held[name]["JUDGE"] else set()
        if found[name] - earlier:
            merged[name] = F.lit(_SEPARATOR.join(sorted(earlier | found[name])))
    return merged
