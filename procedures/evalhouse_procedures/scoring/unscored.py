"""The work that remains: each record that lacks a result for a metric, with the values that the metric reads."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark import functions as F

from evalhouse_core.errors import InvalidDataError, NotFinishedError, format_names, suggest_name
from evalhouse_core.scoring_options import ScoringOptions
from evalhouse_core.statuses import PartitionType, ScoreStatus
from evalhouse_procedures.storage.cases import IS_RECORD, sample_key
from evalhouse_procedures.storage.expressions import (
    TEXT,
    build_object,
    by_metric,
    flag,
    get_value,
    is_in,
    make_schema,
    project,
)
from evalhouse_procedures.storage.histories import leave_out_outdated, select_histories
from evalhouse_procedures.storage.levels import ensure_level
from evalhouse_procedures.storage.must_pass_marks import select_marked_keys
from evalhouse_procedures.storage.records import select_records, withheld_mark
from evalhouse_procedures.storage.runs import StoredRun, lock_run
from evalhouse_procedures.storage.span_selection import select_span_values
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.metrics.arguments import CONTEXT_QUERIES, ERROR, HISTORY, OTHER_SPAN, WITHHELD, describe_missing
from evalhouse_udfs.metrics.definitions import Code, Definition, Judge, NamedMetric
from evalhouse_udfs.metrics.selectors import CALL_FIELDS, LIST_FIELDS, SelectorSpec

RESULT_KEY = ["METRIC", "VERSION", "RECORD_ID", "CONTENT_HASH"]
_METRICS = make_schema({"metric version definition partition_type": TEXT})


_Reader = Callable[[Definition, SelectorSpec], Column]


class PartOptions(ScoringOptions, arbitrary_types_allowed=True):
    """The options of a job that scores only the rows of RECORDS that `where` selects. Callers cannot give these."""

    where: Column | None = None
    retry_failed: bool = True


def find_share_end(share: float) -> str:
    """The `sample_key` at which a sample of this share of the cases ends."""
    return f"{int(share * 16**12):012x}"


def select_unscored(store: Store, run: StoredRun, metrics: Sequence[NamedMetric], options: ScoringOptions) -> DataFrame:
    """Each result that is missing, out of date or failed.

    The columns are RESULT_KEY, DEFINITION, SELECTED (JSON), ORDER_KEY and JUDGED_HISTORY.
    """
    records, read = _join_span_values(store, run, metrics)
    order = sample_key() if options.sample_by == "case" else F.sha2(F.col("RECORD_ID"), 256)
    if options.must_pass:
        marked = select_marked_keys(store, [run.run_id], options.must_pass)
        records = records.join(marked, sample_key() == F.col("MARKED_KEY"), "left")
        order = F.coalesce(F.concat(F.lit(" "), F.col("MARKED_KEY")), order)  # A space comes before every hex digit.
    if options.sample < 1:
        records = records.filter(order < find_share_end(options.sample))
    if isinstance(options, PartOptions) and options.where is not None:
        records = records.filter(options.where)
    is_recent = F.col("STARTED_AT") >= F.lit(options.since) if options.since else None
    if is_recent is not None:
        records = records.filter(is_recent)
    judges = [name for name, _, it in metrics if isinstance(it, Judge) and _may_have_histories(run)]
    if judges:
        histories = select_histories(store, [run.run_id], is_recent).select("RECORD_ID", "HISTORY")
        records = records.join(histories, "RECORD_ID", "left")
    wanted = [(name, it.version, it.as_json(), it.partition_type.value) for name, _, it in metrics]
    rows: DataFrame = records.join(store.literal_rows(wanted, _METRICS), "PARTITION_TYPE")
    if not options.replace:
        theirs = run.rows & is_in("METRIC", [metric.name for metric in metrics])
        if not isinstance(options, PartOptions) or options.retry_failed:
            theirs &= F.col("STATUS") != ScoreStatus.FAILED.value
        done = store.table("SCORES").filter(theirs)
        done = leave_out_outdated(store, [run.run_id], done, judges)
        rows = rows.join(done.select(RESULT_KEY), RESULT_KEY, "anti")
    selected = by_metric({name: _pack_values(run, it, read, name in judges) for name, _, it in metrics})
    columns = {"SELECTED": selected, "ORDER_KEY": order, "JUDGED_HISTORY": F.coalesce("HISTORY_KEY", F.lit(""))}
    return project(rows, [*RESULT_KEY, "DEFINITION"], columns)


def _may_have_histories(run: StoredRun) -> bool:
    """False only for logs that map no conversation id, since any span can hold one."""
    return run.may_have_turns or run.takes_spans


class Prepared(NamedTuple):
    """Metrics that were checked against a run, and the number of the run's rows that they can score."""

    metrics: list[NamedMetric]
    records: int
    is_probed: bool = False  # The judges have just answered, and need no trial call.
    batch_size: int | None = None  # The size to which their batches have grown.


def prepare_metrics(store: Store, run: StoredRun, metrics: Sequence[NamedMetric], options: ScoringOptions) -> Prepared:
    """Refuse metrics for which the run has nothing to score, and give `cost` the currency of the run's records."""
    for partition_type in {metric.definition.partition_type for metric in metrics}:
        ensure_level(store, run, partition_type)
    records, read = _join_span_values(store, run, metrics)
    needs = [
        (name, it, selector)
        for name, _, it in metrics
        for selector in _required_selectors(it)
        if options.require_attributes
    ]
    flags = {_need_key(it, selector): _has_value(it, selector, read(it, selector)) for _, it, selector in needs}
    columns = {key: f"HAS_{place}" for place, key in enumerate(flags)}
    error, currency = F.col("ERROR"), F.col("COST_CURRENCY")
    totals = [F.count("RECORD_ID").alias("RECORDS"), F.count(error).alias("CRASHED"), F.min(error).alias("AN_ERROR")]
    totals += [F.min(currency).alias("CURRENCY"), F.max(currency).alias("LAST_CURRENCY")]
    rows = project(records, ["RECORD_ID", "COST_CURRENCY", "ERROR"], {columns[key]: it for key, it in flags.items()})
    (found,) = rows.agg(*totals, *(F.max(column).alias(column) for column in columns.values())).collect()
    if not found["RECORDS"]:
        raise NotFinishedError(f"Run {run.run_name!r} has no records to score. Start it first.")
    for name, definition, selector in needs:
        if not found[columns[_need_key(definition, selector)]]:
            if found["CRASHED"] == found["RECORDS"]:
                raise InvalidDataError(
                    f"The app failed on every record of run {run.run_name!r}, so {name!r} has nothing to score. "
                    f"One of the errors: {found['AN_ERROR'][:500]}"
                )
            _check_chosen_spans(store, run, name, definition)
            raise _lacking_value_error(run, name, definition, selector)
    _discard_skipped_tool_results(store, run, metrics)
    priced = [_set_currency(metric, found["CURRENCY"], found["LAST_CURRENCY"]) for metric in metrics]
    return Prepared(priced, int(found["RECORDS"]))


def _lacking_value_error(run: StoredRun, name: str, definition: Definition, selector: SelectorSpec) -> InvalidDataError:
    kind = " ".join(filter(None, (definition.span_type, definition.span_name, definition.partition_type)))
    needs_calls = (kind, selector.field) == ("trace", "tool_calls")
    hint = " If the app called no tool at all, log [] to say so." if needs_calls else ""
    return InvalidDataError(
        f"{name!r} needs {selector}, which no {kind.replace('trace', 'record')} of run {run.run_name!r} has. "
        f"Supply it in the dataset_spec or the traces, or leave the metric out.{hint}"
    )


def _is_traced() -> Column:
    """Selects the records that were made from spans, which show every tool that the app called."""
    return IS_RECORD & F.col("TRACE_ID").is_not_null()


def _discard_skipped_tool_results(store: Store, run: StoredRun, metrics: Sequence[NamedMetric]) -> None:
    """Delete stored results that pass over a traced record for having no tool calls, so that it is scored."""
    whole_list = SelectorSpec(field="tool_calls")
    if names := [name for name, _, it in metrics if whole_list in it.selectors.values() and not isinstance(it, Code)]:
        traced = select_records(store, [run.run_id]).filter(_is_traced()).select("RECORD_ID")
        skipped = F.col("STATUS") == ScoreStatus.NOT_APPLICABLE.value
        skipped &= F.col("EXPLANATION") == describe_missing(whole_list)
        with lock_run(store, run):
            store.table("SCORES").delete(run.rows & is_in("METRIC", names) & skipped & F.col("RECORD_ID").isin(traced))


def _check_chosen_spans(store: Store, run: StoredRun, name: str, definition: Definition) -> None:
    """Refuse a metric whose `span_type` or `span_name` no span has, and say which there are."""
    spans = select_records(store, [run.run_id], PartitionType.SPAN)
    for key, found, wanted in _span_choices(definition):
        values = spans.select(found.alias("FOUND"))
        if not values.filter(F.col("FOUND") == wanted).count():
            known = [row[0] for row in values.distinct().sort("FOUND").limit(1000).collect()]
            raise InvalidDataError(
                f"{name!r} is for the {key} {wanted!r}, which no span of run {run.run_name!r} has."
                f"{suggest_name(wanted, known)} Its spans have {format_names(known)}."
            )


def _set_currency(metric: NamedMetric, currency: str | None, other: str | None) -> NamedMetric:
    if not (isinstance(metric.definition, Code) and metric.definition.builtin == "cost" and isinstance(currency, str)):
        return metric
    if currency != other:
        raise InvalidDataError(f"The run has costs in both {currency!r} and {other!r}, which cannot be averaged.")
    return metric._replace(definition=metric.definition.replace(parameters={"currency": currency}))


def _required_selectors(definition: Definition) -> list[SelectorSpec]:
    """The selectors for which some record must have a value. For built-in code that includes optional ones."""
    return [it for it in definition.selectors.values() if not it.optional or isinstance(definition, Code)]


def _need_key(definition: Definition, selector: SelectorSpec) -> tuple[object, ...]:
    return definition.partition_type, definition.span_type, definition.span_name, selector


def _has_value(definition: Definition, selector: SelectorSpec, value: Column) -> Column:
    needs_items = selector.field in LIST_FIELDS and selector.field not in CALL_FIELDS
    present = F.coalesce(F.array_size(value), F.lit(0)) > 0 if needs_items else value.is_not_null()
    if selector.field == "tool_calls":  # A log whose calls are all blank more likely lost them than made none.
        present = F.col("TOOL_CALLS").is_not_null() | _is_traced()
    present &= F.col("PARTITION_TYPE") == definition.partition_type.value
    if (chosen := _is_chosen_span(definition)) is not None:
        present &= chosen
    return flag(present)


def _join_span_values(store: Store, run: StoredRun, metrics: Sequence[NamedMetric]) -> tuple[DataFrame, _Reader]:
    """The run's rows with the span attributes that the metrics select, and the column for any of their selectors."""
    records = select_records(store, [run.run_id], None)
    joined: dict[tuple[str, SelectorSpec], str] = {}
    for _, _, definition in metrics:
        for selector in definition.selectors.values():
            key = (definition.partition_type, selector)
            if selector.span_attribute is not None and key not in joined:
                joined[key] = f"SPAN_VALUES_{len(joined)}"
                filters = selector.model_dump(include={"span_type", "span_name", "function_name"})
                values = select_span_values(store, run, definition.partition_type, selector.span_attribute, **filters)
                values = values.select("RECORD_ID", F.col("SPAN_VALUES").alias(joined[key]))
                records = records.join(values, "RECORD_ID", "left")

    def read(definition: Definition, selector: SelectorSpec) -> Column:
        if selector.field is None:
            return F.col(joined[definition.partition_type, selector])
        if selector.field == "query_text":
            return F.coalesce(F.col("QUERY_TEXT"), F.col("INPUT"))
        if selector.field == "tool_calls":
            shows_calls = IS_RECORD if "record_root.tool_calls" in run.config.dataset_spec else _is_traced()
            return F.coalesce(F.col("TOOL_CALLS"), F.when(shows_calls, F.array_construct()))
        column = F.col(selector.field.upper())
        return column if selector.key is None else get_value(column, selector.key)

    return records, read


def _pack_values(run: StoredRun, definition: Definition, read: _Reader, with_history: bool) -> Column:
    values = {name: read(definition, selector) for name, selector in definition.selectors.items()}
    values[ERROR] = F.col("ERROR")
    if run.takes_spans and any(it.field == "output" for it in definition.selectors.values()):
        values[WITHHELD] = withheld_mark()
    if with_history:
        values[HISTORY] = F.col("HISTORY")
    if any(selector.each and selector.field == "retrieved_contexts" for selector in definition.selectors.values()):
        values[CONTEXT_QUERIES] = F.col("CONTEXT_QUERIES")
    if (chosen := _is_chosen_span(definition)) is not None:
        values[OTHER_SPAN] = F.when(chosen, F.lit(0)).otherwise(F.lit(1))
    return F.to_json(build_object(values))


def _span_choices(definition: Definition) -> list[tuple[str, Column, str]]:
    """Each setting by which the metric chooses spans, with a span's own value and the wanted one."""
    asked = definition.model_dump(include={"span_type", "span_name"}, exclude_none=True)
    return [(key, F.col("METADATA")[key].cast(TEXT), wanted) for key, wanted in asked.items()]


def _is_chosen_span(definition: Definition) -> Column | None:
    """Whether a row is among the spans that the metric is for; None if it is for all rows."""
    matches = [found == wanted for _, found, wanted in _span_choices(definition)]
    return reduce(operator.and_, matches) if matches else None
