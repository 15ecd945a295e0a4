"""The version of a Cortex Agent that a name stands for, and its identity as a run's code."""

import re
from typing import Any, NamedTuple

from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_core.app_code import AppCode
from evalhouse_core.errors import InvalidArgumentError, NotFoundError, format_names
from evalhouse_core.names import check_name, split_identifier, unquote_identifier
from evalhouse_core.text import digest_text
from evalhouse_procedures.storage.sql_errors import read_failure
from evalhouse_procedures.storage.store import Store, new_id

_LIVE = "LIVE"
_COMMITTED = re.compile(r"VERSION\$(\d+)")


class AgentVersion(NamedTuple):
    """`target` is what DATA_AGENT_RUN takes. It never holds an alias, which could move during the run."""

    target: str
    code: AppCode


def find_agent_version(store: Store, agent: str, wanted: str) -> AgentVersion:
    """Look up a version by its name, its alias or one of Snowflake's shortcuts.

    The identity covers the specification, since LIVE can be edited and replacing an agent makes a new VERSION$1.
    """
    parts = split_identifier(agent, "agent")
    if len(parts) != 3:
        raise InvalidArgumentError(f"agent cannot be {agent!r}: give its full name, as DATABASE.SCHEMA.NAME.")
    versions = list_versions(store, agent)
    names = _index_names(versions)
    if (name := names.get(unquote_identifier(check_name(wanted, "agent_version")))) is None:
        raise NotFoundError(f"Agent {agent} has no version {wanted!r}. It has {format_names(names, 20)}.")
    row, full_name = versions[name], ".".join(map(unquote_identifier, parts))
    # A LIVE version whose specification is withheld may have changed at any time.
    content = row.get("agent_spec") or (new_id() if name == _LIVE else str(row.get("created_on")))
    identity = {"agent": digest_text(full_name), "version": name, "specification": digest_text(content)}
    code = AppCode(fingerprint=digest_text(repr(identity)), parts=identity, definition=f"{full_name}!{name}")
    return AgentVersion(f"{agent}!{name}", code)


def list_versions(store: Store, agent: str) -> dict[str, dict[str, Any]]:
    """The rows of SHOW VERSIONS, by the version's name."""
    try:
        rows = store.sql(f"SHOW VERSIONS IN AGENT {agent}").collect()
    except SnowparkSQLException as error:
        raise NotFoundError(
            f"Cannot list the versions of agent {agent}. Check its name, and that your role has USAGE on it. "
            f"Snowflake said: {read_failure(error)}"
        ) from None
    return {(row["name"] or _LIVE).upper(): row.as_dict() for row in rows}


def _index_names(versions: dict[str, dict[str, Any]]) -> dict[str, str]:
    """Each name by which a version is known, with that version's own."""
    committed = sorted((int(found[1]), name) for name in versions if (found := _COMMITTED.fullmatch(name)))
    names = {name: name for name in versions}
    if committed:
        names |= {"FIRST": committed[0][1], "LAST": committed[-1][1]}
    for name, row in versions.items():
        if str(row.get("is_default")).lower() == "true":
            names["DEFAULT"] = name
    return {row["alias"]: name for name, row in versions.items() if row.get("alias")} | names
