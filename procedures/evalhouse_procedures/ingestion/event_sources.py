"""An agent or an AI Gateway whose events Snowflake holds: naming it, reading it, and saying why it gave nothing."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Literal, Self

from pydantic import field_validator, model_validator
from snowflake.snowpark import Column, DataFrame, Window
from snowflake.snowpark import functions as F
from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_core.errors import ForbiddenError, InvalidArgumentError, NotFoundError, format_names
from evalhouse_core.names import DEFAULT_APP_VERSION, split_identifier, unquote_identifier
from evalhouse_core.validation import StrictModel
from evalhouse_procedures.storage.expressions import TEXT, flag
from evalhouse_procedures.storage.span_rows import attribute
from evalhouse_procedures.storage.store import Store, now
from evalhouse_udfs.spans import conventions

GATEWAY, CORTEX_AGENT = "AI GATEWAY", "CORTEX AGENT"
_GATEWAY_READER = "AGENT_TRACE_TABLE"
_CALLERS_VERSION = "gen_ai.agent.version"
_GATEWAY_SCOPE = "aigateway/tracing"
_GATEWAY_DELAY = timedelta(minutes=10)
_READER = "SNOWFLAKE.LOCAL.GET_AI_OBSERVABILITY_EVENTS"
IS_SPAN = F.col("RECORD_TYPE") == "SPAN"


class EventSource(StrictModel):
    """Which of an agent's records to import. Times with no zone are UTC."""

    agent: str
    agent_type: Literal["EXTERNAL AGENT", "CORTEX AGENT", "AI GATEWAY"] = "EXTERNAL AGENT"
    source_run: str | None = None
    agent_version: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    @field_validator("agent_type", mode="before")
    @classmethod
    def _normalize_type(cls, value: object) -> object:
        return value.upper().replace("_", " ") if isinstance(value, str) else value

    @field_validator("since", "until", mode="before")
    @classmethod
    def _parse_time(cls, time: object) -> object:
        """Parse ISO 8601 here: pydantic would take 20260102 for seconds, and refuse a space before the offset."""
        return (
            datetime.fromisoformat(re.sub(r" (?=[-+Z])", "", time.strip().upper())) if isinstance(time, str) else time
        )

    @field_validator("since", "until")
    @classmethod
    def _to_utc(cls, time: datetime | None) -> datetime | None:
        return time.astimezone(UTC).replace(tzinfo=None) if time and time.tzinfo else time

    @model_validator(mode="after")
    def _check_window(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise InvalidArgumentError(f"since ({self.since}) must come before until ({self.until}).")
        return self

    @model_validator(mode="after")
    def _check_agent(self) -> Self:
        if self.agent_type == GATEWAY and len(self.name_parts) != 1:
            raise InvalidArgumentError(f"agent cannot be {self.agent!r}: give the gateway's name, such as SNOWFLAKE.")
        if self.agent_type != GATEWAY and len(self.name_parts) != 3:
            raise InvalidArgumentError(f"agent cannot be {self.agent!r}: give its full name, as DATABASE.SCHEMA.NAME.")
        return self

    @property
    def name_parts(self) -> list[str]:
        """The parts of the agent's name, as Snowflake stores them."""
        return [unquote_identifier(part) for part in split_identifier(self.agent, "agent")]


def select_events(store: Store, source: EventSource, since: datetime | None = None) -> DataFrame:
    """The agent's or the gateway's events: all, or those that ended at `since` or later."""
    names = source.name_parts
    reader, *arguments = (
        (_GATEWAY_READER, *names) if source.agent_type == GATEWAY else (_READER, *names, source.agent_type)
    )
    events: DataFrame = store.session.table_function(reader, *map(F.lit, arguments))
    events = events.filter(F.col("TIMESTAMP") >= F.lit(since)) if since else events
    if source.agent_type != GATEWAY:
        return events
    takes_unnamed = (source.agent_version or "").upper() == DEFAULT_APP_VERSION.upper()
    return _name_versions(_leave_out_unsettled(events) if takes_unnamed else events)


def _over_trace(value: Column) -> Column:
    """The greatest value among the spans of a span's trace."""
    return F.max(value).over(Window.partition_by(F.col("TRACE")["trace_id"].cast(TEXT)))


def _leave_out_unsettled(events: DataFrame) -> DataFrame:
    """Leave out the recent traces that have only a client's spans. The gateway's own may yet name their version."""
    is_settled = (F.col("SCOPE")["name"].cast(TEXT) == _GATEWAY_SCOPE) | (F.col("TIMESTAMP") < now() - _GATEWAY_DELAY)
    return events.with_column("SETTLED", _over_trace(flag(is_settled))).filter(F.col("SETTLED") == 1)


def _name_versions(events: DataFrame) -> DataFrame:
    """Give all spans of a trace the version that its caller sent the gateway, where an agent's events have theirs."""
    attributes, sent = F.to_object("RECORD_ATTRIBUTES"), F.col("SENT_VERSION")
    named = F.object_insert(attributes, F.lit(conventions.VERSIONS[0]), F.to_variant(sent), F.lit(True))
    events = events.with_column("SENT_VERSION", _over_trace(attribute(_CALLERS_VERSION)))
    return events.with_column("RECORD_ATTRIBUTES", F.when(sent.is_null(), attributes).otherwise(named))


@contextmanager
def explain_denial(source: EventSource) -> Iterator[None]:
    """Turn Snowflake's refusal to read the source into one that names the privilege."""
    try:
        yield
    except SnowparkSQLException as error:
        if "not authorized" not in str(error) and "nsufficient privileges" not in str(error):
            raise
        privilege = "USAGE" if source.agent_type == "EXTERNAL AGENT" else "MONITOR"
        raise ForbiddenError(
            f"Cannot read the events of {source.agent_type.lower()} {source.agent}. Check its name, and that your "
            f"role has SNOWFLAKE.CORTEX_USER and {privilege} on it. Snowflake said: {error.message}"
        ) from None


def is_redacted(text: Column) -> Column:
    """Whether a text only stands for one that Snowflake withheld."""
    return F.lower(text).rlike(F.lit(conventions.REDACTED))


def redaction_error(source: EventSource, advice: str = "") -> ForbiddenError:
    """The error for a source whose text Snowflake withheld, which it does with no error of its own."""
    return ForbiddenError(
        f"Snowflake withheld the questions or answers of {source.agent}, so nothing was imported. Your role needs: "
        f"GRANT READ UNREDACTED AI OBSERVABILITY EVENTS TABLE ON ACCOUNT TO ROLE <role>. {advice}".rstrip()
    )


def nothing_found_error(store: Store, source: EventSource) -> NotFoundError:
    """The error for a source with no record that matches. It lists the runs, versions and times that exist."""
    names = [attribute(*conventions.RUN_NAMES).alias("RUN"), attribute(*conventions.VERSIONS).alias("VERSION")]
    spans = select_events(store, source).filter(IS_SPAN).select(*names, "TIMESTAMP").group_by("RUN", "VERSION")
    found = spans.agg(F.min("TIMESTAMP").alias("EARLIEST"), F.max("TIMESTAMP").alias("LATEST")).collect()
    what = f"{source.agent_type.capitalize()} {source.agent}"
    if not found:
        return NotFoundError(
            f"{what} has no spans. Check its name and agent_type; TruLens stores app names in upper case, "
            "and new spans can take two minutes to arrive."
        )
    runs, versions = (sorted({row[name] for row in found} - {None}) for name in ("RUN", "VERSION"))
    return NotFoundError(
        f"{what} has no record that matches. Its runs: {format_names(runs)}. "
        f"Its versions: {format_names(versions)}. Its spans "
        f"go from {min(row['EARLIEST'] for row in found)} to {max(row['LATEST'] for row in found)} UTC."
    )


def describe_silent_source(store: Store, source: EventSource) -> str | None:
    """Tell a misspelt agent from a quiet one: the error if it, or its chosen version, has never had a span."""
    versions = select_events(store, source).select(attribute(*conventions.VERSIONS).alias("VERSION"))
    wanted = source.agent_version
    found = (versions.limit(1) if wanted is None else versions.distinct()).collect()
    if any(wanted is None or (row["VERSION"] or DEFAULT_APP_VERSION).upper() == wanted.upper() for row in found):
        return None
    return str(nothing_found_error(store, source))
