"""What judge calls cost. A cost that cannot be known is NULL, never 0."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from snowflake.snowpark import Column, DataFrame, Row, Session
from snowflake.snowpark import functions as F

from evalhouse_procedures.storage.expressions import COUNT, NUMBER, TEXT, flag, is_in, make_schema, project
from evalhouse_procedures.storage.judge_replies import PROBE_KEY, error_text, is_transient
from evalhouse_procedures.storage.runs import load_run
from evalhouse_procedures.storage.store import Store, fetch_together
from evalhouse_udfs.metrics.reply_parsing import INVALID_OUTPUT

_MOST_TOKENS = 10**9
_USAGE = make_schema(
    {"metric model": TEXT, "calls failed_calls prompt_tokens completion_tokens": COUNT, "credits": NUMBER}
)


class Price(NamedTuple):
    """Credits for a million tokens."""

    prompt: float
    completion: float

    def of(self, prompt_tokens: float, completion_tokens: float) -> float:
        return (prompt_tokens * self.prompt + completion_tokens * self.completion) / 1e6


class Usage(NamedTuple):
    """The calls for one metric and model. `charged` is `credits` plus the most that unreported calls can have cost."""

    metric: str
    model: str
    calls: int
    failed_calls: int
    prompt_tokens: int | None
    completion_tokens: int | None
    credits: float | None
    charged: float


def load_prices(store: Store) -> dict[str, Price]:
    """The price table, by model in lower case. Of two rows for one model, the dearer counts."""
    return _read_prices(store.table("JUDGE_PRICES").collect())


def _read_prices(table: Sequence[Row]) -> dict[str, Price]:
    rows = [(model.lower(), Price(float(prompt), float(completion))) for model, prompt, completion in table]
    return dict(sorted(rows, key=lambda row: sum(row[1])))


def sum_usage(store: Store, calls: Column) -> list[Usage]:
    """Add up the rows of JUDGE_REPLIES that meet a condition."""
    prompt, completion = F.col("PROMPT_TOKENS"), F.col("COMPLETION_TOKENS")
    silent, failed = prompt.is_null() | completion.is_null(), F.col("ERROR") != ""
    for_record = F.col("REPLY_KEY") != PROBE_KEY
    # Cortex reports no usage with a reply that is not valid JSON, so that counts as the most it can have taken.
    withheld = flag(silent & F.contains(F.lower(F.substring(F.col("ERROR"), 1, 120)), F.lit(INVALID_OUTPUT)))
    unanswered = flag(silent & ~F.col("IS_TRANSIENT")) * (1 - withheld)
    parts = {
        "CALLS": flag(for_record),
        "FAILED": flag(for_record & (F.col("REJECTED") | failed)),
        "PROMPT": F.coalesce(prompt, withheld * F.col("MAX_PROMPT_TOKENS")),
        "COMPLETION": F.coalesce(completion, withheld * F.col("MAX_COMPLETION_TOKENS")),
        "UNREPORTED": flag(silent & ~failed),
        "MORE_PROMPT": unanswered * F.col("MAX_PROMPT_TOKENS"),
        "MORE_COMPLETION": unanswered * F.col("MAX_COMPLETION_TOKENS"),
    }
    rows = project(_read_replies(store.table("JUDGE_REPLIES").filter(calls)), ["METRIC", "MODEL"], parts)
    sums = rows.group_by("METRIC", "MODEL").agg(*(F.sum(name).alias(name) for name in parts))
    totals, prices = fetch_together(sums, store.table("JUDGE_PRICES"))
    table = _read_prices(prices)
    return sorted(_price_usage(row[0], row[1], table.get(row[1].lower()), *map(int, row[2:])) for row in totals)


def _read_replies(replies: DataFrame) -> DataFrame:
    """Rows of JUDGE_REPLIES with the tokens that each reports, its ERROR, and whether that IS_TRANSIENT."""
    reply = F.parse_json(F.col("REPLY"))
    reported = F.try_parse_json(reply["value"].cast(TEXT))["usage"], reply["usage"]  # `value` may be JSON text.
    read = {"ERROR": error_text(), "IS_TRANSIENT": is_transient()}
    for name in ("prompt_tokens", "completion_tokens"):
        count = F.coalesce(*(usage[name].cast(TEXT) for usage in reported)).try_cast(NUMBER)
        read[name.upper()] = F.when(count.between(0, _MOST_TOKENS), count)  # The rest is nonsense.
    return project(replies, ["*"], read)


def _price_usage(metric: str, model: str, price: Price | None, *totals: int) -> Usage:
    calls, failed, prompt, completion, unreported, more_prompt, more_completion = totals
    charged = price.of(prompt + more_prompt, completion + more_completion) if price else 0.0
    if unreported:
        return Usage(metric, model, calls, failed, None, None, None, charged)
    return Usage(
        metric, model, calls, failed, prompt, completion, price.of(prompt, completion) if price else None, charged
    )


def credits_spent(store: Store, run_ids: Sequence[str], since: datetime) -> float:
    """What the runs' judge calls from a time (UTC) count for against a cap."""
    calls = is_in("RUN_ID", run_ids) & (F.col("CALLED_AT") >= F.lit(since))
    return sum(usage.charged for usage in sum_usage(store, calls))


def get_judge_usage(session: Session, app_name: str, run_name: str, home: str) -> DataFrame:
    """Return the judge calls, tokens and credits that a run has paid for, by metric and model.

    Tokens are as the model reported them, and credits follow from JUDGE_PRICES as it stands. Both include the trial
    calls, which CALLS leaves out.
    """
    store = Store(session, home)
    rows = [usage[: len(_USAGE.fields)] for usage in sum_usage(store, load_run(store, app_name, run_name).rows)]
    return store.literal_rows(rows, _USAGE).sort("METRIC", "MODEL")


def sum_credits(amounts: Iterable[float | None]) -> float | None:
    """Their sum, or None if any is unknown."""
    listed = list(amounts)
    return None if None in listed else sum(filter(None, listed), 0.0)
