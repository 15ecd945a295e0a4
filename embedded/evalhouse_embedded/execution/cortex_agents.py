"""The stand-in for Cortex Agents. A version of an agent is a function from a request's JSON to a reply's.

Its name is the agent's and the version's, as in DB.APPS."SUPPORT!VERSION$2" or DB.APPS."SUPPORT!LIVE".
"""

from collections.abc import Sequence

from evalhouse_core.names import split_identifier, unquote_identifier
from evalhouse_embedded.database.result_sets import Result
from evalhouse_embedded.dialect.sql_errors import missing_error, unsupported_error
from evalhouse_embedded.execution.engine import Engine

_COLUMNS = "created_on name alias is_default agent_spec"


def show_agent_versions(engine: Engine, parts: Sequence[str]) -> Result:
    """SHOW VERSIONS IN AGENT. As on Snowflake, the live version has no name, and the last committed is the default."""
    agent = engine.qualify(parts)
    prefix = f"{agent.name}!"
    bodies = {
        each.name.name.removeprefix(prefix): each.body
        for each in engine.catalogue.all("FUNCTION")
        if each.name[:2] == agent[:2] and each.name.name.startswith(prefix)
    }
    if not bodies:
        raise missing_error("Agent", agent)
    last = max(bodies.keys() - {"LIVE"}, key=lambda name: (len(name), name), default=None)
    rows = [
        [None, None if name == "LIVE" else name, None, str(name == last).lower(), it] for name, it in bodies.items()
    ]
    return Result.of(_COLUMNS, rows)


def name_agent_function(target: str) -> list[str]:
    """The parts of the function's name, for the first argument of DATA_AGENT_RUN."""
    agent, mark, version = target.rpartition("!")
    if not mark:
        raise unsupported_error("DATA_AGENT_RUN with no version after the agent's name")
    *path, name = map(unquote_identifier, split_identifier(agent, "agent"))
    return [*path, f"{name}!{version.upper()}"]
