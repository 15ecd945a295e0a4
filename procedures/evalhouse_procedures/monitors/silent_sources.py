"""Tell an agent that is quiet from one whose name, type or version is misspelt."""

from evalhouse_procedures.ingestion.events import EventSource, nothing_found_error, select_events
from evalhouse_procedures.storage.span_rows import attribute
from evalhouse_procedures.storage.store import Store
from evalhouse_udfs.spans import conventions


def describe_silent_source(store: Store, source: EventSource) -> str | None:
    """What is wrong if the agent, or its chosen version, has never had a span. None if it has."""
    versions = select_events(store, source).select(attribute(*conventions.VERSIONS).alias("VERSION"))
    wanted = source.agent_version
    found = (versions.limit(1) if wanted is None else versions.distinct()).collect()
    if any(wanted is None or (row["VERSION"] or "base").upper() == wanted.upper() for row in found):
        return None
    return str(nothing_found_error(store, source))
