"""The embedded warehouse: a real Snowpark Session on a folder, with no server and no account.

It runs the SQL that Snowpark generates on DuckDB. Where Snowflake is stricter it is too, and it refuses what it
does not cover.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from snowflake.snowpark import Session
from snowflake.snowpark.session import _add_session

from evalhouse_deploy import manifest
from evalhouse_deploy.embedded.install import install, prepare
from evalhouse_embedded.connector import Sent
from evalhouse_embedded.session import EmbeddedSession

__all__ = ["EmbeddedSession", "Sent", "install", "observe", "open_warehouse", "wait_for_tasks"]


def open_warehouse(folder: str | Path, root: Path | None = None) -> Session:
    """A Session on the warehouse in a folder, with Evalhouse installed in its current schema, EVALHOUSE.CORE.

    The folder is made if need be. Other processes are kept out until this one's last Session on it is closed.
    `root` holds the snowflake.yml and sql/ to install, by default the project's own.
    """
    session = EmbeddedSession(folder, *manifest.DEFAULT_HOME.split("."))
    try:
        prepare(session, root or manifest.project_root())
    except BaseException:
        session.close()
        raise
    _add_session(session)
    return session


@contextmanager
def observe(session: Session) -> Iterator[list[Sent]]:
    """Collect every statement and describe that a Session sends, those of the procedures that it calls included."""
    assert isinstance(session, EmbeddedSession)
    sent: list[Sent] = []
    observers, observer = session.embedded_connection.observers, sent.append
    observers.append(observer)
    try:
        yield sent
    finally:
        observers.remove(observer)


def wait_for_tasks(session: Session) -> None:
    """Wait until no task is running in a Session's warehouse."""
    assert isinstance(session, EmbeddedSession)
    session.engine.warehouse.scheduler.wait()
