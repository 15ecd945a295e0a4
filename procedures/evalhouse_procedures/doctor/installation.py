"""Checks of what is installed, and of what the caller's role may do with it."""

import platform

from snowflake.snowpark import __version__ as snowpark_version

from evalhouse_core.health_checks import Skip, expect
from evalhouse_core.names import quote_literal
from evalhouse_core.phrases import format_count
from evalhouse_core.tables import LAST_MIGRATION, TABLES, VIEWS
from evalhouse_core.validation import validate_arguments
from evalhouse_core.version import __version__
from evalhouse_procedures.ingestion.event_sources import GATEWAY, EventSource
from evalhouse_procedures.ingestion.events import check_readable
from evalhouse_procedures.scoring import cortex
from evalhouse_procedures.storage.settings import default_judge
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.metrics.definitions import Judge


def check_read(store: Store) -> str:
    """Check that the role can read every table and view. Compiling the query is enough, so it reads no row."""
    queries = [f"SELECT 1 FROM {store.name(name)} WHERE FALSE" for name in (*TABLES, *VIEWS)]
    store.sql(" UNION ALL ".join(queries)).collect()
    return f"Your role can read the tables and views of {store.home}."


def check_version(store: Store, client_version: str | None) -> str:
    """Check that the tables, the procedures and the client are of one release."""
    applied = sorted({row["VERSION"] for row in store.table("MIGRATIONS").collect()})
    expect("The applied migrations", applied, list(range(LAST_MIGRATION + 1)))
    expect("The installed release", __version__, client_version or __version__)
    return f"Evalhouse {__version__}, on Python {platform.python_version()} and Snowpark {snowpark_version}."


def check_write(store: Store) -> str:
    """Check that the role can take the write lock, which every writer needs."""
    with store.locked():
        return "Your role can make runs."


def check_judge(store: Store, model: str | None) -> str:
    """Check that the judge model answers with a readable verdict."""
    model = model or default_judge(store)
    cortex.probe(store, {"a rubric": Judge(criteria="The answer is clear.", model=model)})
    return f"{model} answers."


def _parse_source(agent: str | None, agent_type: str | None) -> EventSource:
    if agent is None:
        raise Skip("Name an agent to check that its events can be read unredacted.")
    return validate_arguments(EventSource, agent=agent, agent_type=agent_type or None)


def check_redaction(store: Store, agent: str | None, agent_type: str | None) -> str:
    """Check that an agent's events are not redacted, which Snowflake does without an error."""
    check_readable(store, _parse_source(agent, agent_type))
    return f"No text of {agent} is withheld."


def check_wrappers(store: Store, agent: str | None, agent_type: str | None) -> str:
    """Check that Snowflake's event functions work inside our SQL functions, which its docs leave open."""
    source = _parse_source(agent, agent_type)
    if source.agent_type == GATEWAY:
        raise Skip("The wrappers read agents only.")
    arguments = ", ".join(map(quote_literal, [*source.name_parts, source.agent_type]))
    count = store.sql(f"SELECT COUNT(*) FROM TABLE({store.name('AGENT_RECORDS')}({arguments}))").collect()[0][0]
    return f"AGENT_RECORDS finds {format_count(count, 'record')}."
