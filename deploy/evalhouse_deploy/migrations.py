"""Brings a schema's tables, views and wrappers up to date, through any Session."""

import io
from pathlib import Path

from snowflake.connector.util_text import split_statements
from snowflake.snowpark import Session
from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_core.errors import StoreVersionError
from evalhouse_core.names import DEFAULT_HOME
from evalhouse_deploy.manifest import project_root, render

_DOES_NOT_EXIST = 2003


def list_scripts(folder: str, root: Path | None = None) -> list[Path]:
    """The files of one folder under sql/, in the order in which they run."""
    return sorted(((root or project_root()) / "sql" / folder).glob("*.sql"))


def read_statements(script: Path, home: str = DEFAULT_HOME) -> list[str]:
    """A file's statements, split as `snow sql -f` splits them."""
    split = split_statements(io.StringIO(render(script, home)), remove_comments=True)
    return [statement.removesuffix(";").strip() for statement, _ in split]


def parse_version(migration: Path) -> int:
    """The number that a migration's name starts with."""
    return int(migration.name.partition("_")[0])


def read_applied_versions(session: Session, home: str = DEFAULT_HOME) -> set[int]:
    """The migrations that the store has recorded; none when Evalhouse is not installed there."""
    try:
        return {row[0] for row in session.sql(f"SELECT VERSION FROM {home}.MIGRATIONS").collect()}
    except SnowparkSQLException as error:
        if error.sql_error_code != _DOES_NOT_EXIST:
            raise
        return set()


def find_pending(session: Session, home: str = DEFAULT_HOME, root: Path | None = None) -> list[Path]:
    """List the migrations that the store lacks. Refuse a store that a newer release has written."""
    known = {parse_version(script): script for script in list_scripts("migrations", root)}
    applied = read_applied_versions(session, home)
    if max(applied, default=0) > max(known):
        raise StoreVersionError(
            f"The store in {home} is at version {max(applied)}, but this release of Evalhouse knows only "
            f"up to {max(known)}. Upgrade Evalhouse."
        )
    return [script for version, script in known.items() if version not in applied]


def run_scripts(session: Session, files: list[Path], home: str = DEFAULT_HOME) -> None:
    """Run every statement of the files, stopping at the first failure."""
    for script in files:
        for statement in read_statements(script, home):
            session.sql(statement).collect()


def migrate(session: Session, home: str = DEFAULT_HOME, root: Path | None = None) -> list[Path]:
    """Apply the pending migrations and return them. Each records itself in its last statement."""
    files = find_pending(session, home, root)
    run_scripts(session, files, home)
    return files


def upgrade_rows_and_views(session: Session, home: str = DEFAULT_HOME, root: Path | None = None) -> list[str]:
    """Upgrade stored rows, then replace the views and the wrappers. Returns the reason for each refused wrapper."""
    run_scripts(session, [*list_scripts("upgrades", root), *list_scripts("views", root)], home)
    refusals = []
    for script in list_scripts("wrappers", root):
        for statement in read_statements(script, home):
            try:
                session.sql(statement).collect()
            except SnowparkSQLException as error:
                refusals.append(f"{script.name}: {error.message}")
    return refusals
