"""Checks of what is installed, and of what the caller's role may do with it."""

import platform

from snowflake.snowpark import __version__ as snowpark_version

from evalhouse_core.health_checks import Skip, expect
from evalhouse_core.names import split_identifier, unquote_identifier
from evalhouse_core.validation import validate_model
from evalhouse_core.version import __version__
from evalhouse_procedures.ingestion.events import EventSource, check_readable
from evalhouse_procedures.scoring import cortex
from evalhouse_procedures.storage.settings import default_judge
from evalhouse_procedures.storage.store import Store
from evalhouse_procedures.storage.tasks import quote_literal

LAST_MIGRATION = 5
READABLE = (
    *("MIGRATIONS", "SETTINGS", "RUNS", "RECORDS", "RUN_METRICS", "SCORES", "JOBS", "LOGS", "METRICS"),
    *("JUDGE_REPLIES", "JUDGE_PRICES", "SPANS", "PLANNED_RECORDS", "MONITORS"),
    *("RUN_RECORDS", "RUN_SCORES", "RUN_LOGS", "RUN_SPANS", "METRICS_OVER_TIME"),
)


def read(store: Store) -> str:
    """Snowflake checks privileges as it compiles, so no row need be read."""
    store.sql(" UNION ALL ".join(f"SELECT 1 FROM {store.name(name)} WHERE FALSE" for name in READABLE)).collect()
    return f"Your role can read the tables and views of {store.home}."


def version(store: Store, client_version: str | None) -> str:
    """The tables, the procedures and the client are of one release."""
    applied = sorted({row["VERSION"] for row in store.table("MIGRATIONS").collect()})
    expect("The applied migrations", applied, list(range(LAST_MIGRATION + 1)))
    expect("The installed release", __version__, client_version or __version__)
    return f"Evalhouse {__version__}, on Python {platform.python_version()} and Snowpark {snowpark_version}."


def write(store: Store) -> str:
    """Every writer takes the lock first."""
    with store.locked():
        return "Your role can make runs."


def judge(store: Store, model: str | None) -> str:
    """The model answers, and reports its errors a row at a time."""
    model = model or default_judge(store)
    cortex.probe(store, model)
    return f"{model} answers."


def _source(agent: str | None, agent_type: str | None) -> EventSource:
    if agent is None:
        raise Skip("Name an agent to check that its events can be read unredacted.")
    return validate_model(EventSource, {"agent": agent} | ({"agent_type": agent_type} if agent_type else {}))


def redaction(store: Store, agent: str | None, agent_type: str | None) -> str:
    """Snowflake withholds text silently, so it takes an agent's real events to tell."""
    check_readable(store, _source(agent, agent_type))
    return f"No text of {agent} is withheld."


def wrappers(store: Store, agent: str | None, agent_type: str | None) -> str:
    """Snowflake does not say whether its reader functions work inside a SQL function."""
    source = _source(agent, agent_type)
    arguments = ", ".join(
        map(quote_literal, [*map(unquote_identifier, split_identifier(agent, "agent")), source.agent_type])
    )
    count = store.sql(f"SELECT COUNT(*) FROM TABLE({store.name('AGENT_RECORDS')}({arguments}))").collect()[0][0]
    return f"AGENT_RECORDS finds {count:,} records."
