"""The judge requests that some metrics need, and ESTIMATE_METRICS, which prices them without making any."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from snowflake.snowpark import Column, DataFrame, Row, Session
from snowflake.snowpark import functions as F

from evalhouse_core.scoring_options import ScoringOptions
from evalhouse_procedures.scoring.resolution import resolve_metrics
from evalhouse_procedures.scoring.unscored import RESULT_KEY, prepare_metrics, select_unscored
from evalhouse_procedures.scoring.usage import Price, load_prices
from evalhouse_procedures.storage.call_arguments import parse_object
from evalhouse_procedures.storage.expressions import (
    COUNT,
    NUMBER,
    TEXT,
    by_metric,
    flag,
    is_in,
    make_schema,
    project,
    union,
)
from evalhouse_procedures.storage.judge_replies import is_reusable
from evalhouse_procedures.storage.runs import StoredRun, load_run
from evalhouse_procedures.storage.store import Store, none_if_sql_null
from evalhouse_udfs.metrics.definitions import Judge, NamedMetric
from evalhouse_udfs.metrics.prompts import ITEM_MARK, model_parameters, request_digest, response_format

_BYTES_A_TOKEN = 4
_TOKENS_A_VERDICT = 50
_CHAT_TEMPLATE_TOKENS = 600  # The most that we expect a model's own framing of a structured request to add.

ESTIMATE_SCHEMA = make_schema(
    {"metric model": TEXT, "records calls cache_hits prompt_tokens completion_tokens": COUNT, "credits": NUMBER}
)


def find_judges(metrics: Sequence[NamedMetric]) -> dict[str, Judge]:
    """The metrics that call a model, by name."""
    return {name: definition for name, _, definition in metrics if isinstance(definition, Judge)}


def build_requests(store: Store, run: StoredRun, metrics: Sequence[NamedMetric], options: ScoringOptions) -> DataFrame:
    """Unscored rows of judge metrics with their PROMPT and REPLY_KEY, and TO_CALL: 1 unless no call is needed."""
    return add_prompts(store, select_unscored(store, run, metrics, options), find_judges(metrics), options)


def add_prompts(store: Store, unscored: DataFrame, judges: Mapping[str, Judge], options: ScoringOptions) -> DataFrame:
    """`build_requests` for rows that have the columns of `select_unscored`."""
    carried = [*RESULT_KEY, "DEFINITION", "SELECTED", "ORDER_KEY", "JUDGED_HISTORY"]
    prompt = store.function("JUDGE_PROMPT", F.col("DEFINITION"), F.col("SELECTED"))
    rows = unscored.select(*carried, prompt.alias("PROMPT"))
    digest = by_metric({name: F.lit(request_digest(judge)) for name, judge in judges.items()})
    rows = rows.select(*carried, "PROMPT", F.sha2(F.concat(digest, F.col("PROMPT")), 256).alias("REPLY_KEY"))
    to_call = F.col("PROMPT").is_not_null()
    if options.use_cache:
        cache = store.table("JUDGE_REPLIES").filter(is_in("MODEL", [judge.model for judge in judges.values()]))
        keys = cache.filter(is_reusable()).select(F.col("REPLY_KEY").alias("CACHED_KEY")).distinct()
        rows = rows.join(keys, F.col("REPLY_KEY") == F.col("CACHED_KEY"), "left")
        to_call &= F.col("CACHED_KEY").is_null()
    return rows.select(*carried, "PROMPT", "REPLY_KEY", flag(to_call).alias("TO_CALL"))


def prompt_bytes() -> Column:
    """The size of the PROMPT column. Bytes track tokens across scripts better than characters do."""
    return F.octet_length(F.col("PROMPT"))


def max_extra_tokens(judge: Judge) -> tuple[int, int]:
    """Upper bounds on a call's tokens: prompt tokens beyond one for each byte of the prompt, and completion tokens.

    No tokenizer makes more than one token of a byte.
    """
    return _schema_bytes(judge) + _CHAT_TEMPLATE_TOKENS, int(model_parameters(judge)["max_tokens"])


def _schema_bytes(judge: Judge) -> int:
    return len(json.dumps(response_format(judge)))


def estimate_metrics(
    session: Session, app_name: str, run_name: str, metrics: Any, options: Any, home: str
) -> DataFrame:
    """Return what COMPUTE_METRICS would spend on each judge metric, given the same arguments. No judge is called.

    RECORDS lack a result. CALLS are the distinct requests to be made for them, and CACHE_HITS the records that an
    earlier reply serves. Tokens are estimated from the text. CREDITS is NULL for a model with no price.
    """
    store = Store(session, home)
    run = load_run(store, app_name, run_name)
    chosen = parse_object(ScoringOptions, options)
    resolved = resolve_metrics(store, none_if_sql_null(metrics), run.config.llm_judge_name)
    asked = prepare_metrics(store, run, resolved, chosen).metrics
    judges = [metric for metric in asked if isinstance(metric.definition, Judge)]
    requests = [build_requests(store, run, judges, chosen)] if judges else []
    return store.literal_rows(estimate_requests(store, requests, find_judges(judges)), ESTIMATE_SCHEMA).sort("METRIC")


class Estimate(NamedTuple):
    """A row of ESTIMATE_METRICS."""

    metric: str
    model: str | None
    records: int
    calls: int
    cache_hits: int
    prompt_tokens: int
    completion_tokens: int
    credits: float | None


def estimate_requests(store: Store, requests: Sequence[DataFrame], judges: Mapping[str, Judge]) -> list[Estimate]:
    """Price results of `build_requests`, by metric. A request that several of them hold counts once."""
    totals, table = _sum_requests(union(requests)) if requests else {}, load_prices(store)
    return [_estimate(name, it, totals.get(name), table.get(str(it.model).lower())) for name, it in judges.items()]


def _sum_requests(requests: DataFrame) -> dict[str, Row]:
    items = F.regexp_count(F.col("PROMPT"), F.lit(ITEM_MARK))
    sized = requests.select("METRIC", "REPLY_KEY", "TO_CALL", prompt_bytes().alias("BYTES"), items.alias("ITEMS"))
    distinct = sized.group_by("METRIC", "REPLY_KEY", "TO_CALL", "BYTES", "ITEMS").agg(F.count("METRIC").alias("N"))
    parts = {
        "RECORDS": F.col("N"),
        "CALLS": F.col("TO_CALL"),
        "HITS": F.when(F.col("REPLY_KEY").is_null(), F.lit(0)).otherwise(F.col("N") * (1 - F.col("TO_CALL"))),
        "SIZE": F.coalesce(F.col("BYTES"), F.lit(0)) * F.col("TO_CALL"),
        "PARTS": F.coalesce(F.col("ITEMS"), F.lit(0)) * F.col("TO_CALL"),
    }
    rows = project(distinct, ["METRIC"], parts)
    return {row[0]: row for row in rows.group_by("METRIC").agg(*(F.sum(name) for name in parts)).collect()}


def _estimate(name: str, judge: Judge, totals: Row | None, price: Price | None) -> Estimate:
    records, calls, hits, size, parts = map(int, totals[1:]) if totals else (0,) * 5
    prompt = (size + calls * _schema_bytes(judge)) // _BYTES_A_TOKEN
    completion = max(calls, parts) * _TOKENS_A_VERDICT
    credits = price.of(prompt, completion) if price else None
    return Estimate(name, judge.model, records, calls, hits, prompt, completion, credits)
