"""Where the viewer runs: how it reaches the warehouse, and in whose name it may write."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import streamlit as st
from snowflake.snowpark.context import get_active_session

from evalhouse.connection import Connection
from evalhouse_core.names import VIEWER_WRITES_FILE


@dataclass(frozen=True)
class Host:
    """`evalhouse ui`, or Snowsight.

    Attributes:
        connect: Opens the warehouse for one page.
        find_writer: Names the person who is viewing, or gives None if the viewer may not write.
        flags: What a command needs to reach the same warehouse.
    """

    connect: Callable[[], AbstractContextManager[Connection]]
    find_writer: Callable[[], str | None]
    flags: str = ""


def _connect_in_snowsight() -> AbstractContextManager[Connection]:
    """Snowflake gives an app a session in the schema that it was deployed to."""
    session = get_active_session()
    return nullcontext(Connection(session, session.get_fully_qualified_current_schema()))


def _find_writer_in_snowsight() -> str | None:
    """The app has its owner's rights, so it writes only if its installer left a file that says so."""
    name = st.user.get("user_name") if Path(__file__).with_name(VIEWER_WRITES_FILE).exists() else None
    return str(name) if name else None


SNOWSIGHT = Host(_connect_in_snowsight, _find_writer_in_snowsight, "--connection NAME")
