"""Installs, upgrades and removes Evalhouse in a Snowflake account."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from snowflake.snowpark import Session
from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_core.errors import ConflictError, InvalidArgumentError, NotFoundError, WarehouseError, format_names
from evalhouse_core.names import split_home
from evalhouse_deploy import migrations, signatures
from evalhouse_deploy.manifest import project_root
from evalhouse_deploy.snow import Project

ROLES = project_root() / "sql" / "roles.sql"
UNINSTALL = project_root() / "sql" / "uninstall.sql"
DEPLOY_ROUTINES = ("snowpark", "deploy", "--force-replace")  # --replace would overlook a changed default.
DEPLOY_VIEWER = ("streamlit", "deploy", "viewer", "--replace", "--prune")

# The home is pasted into templates, stage paths and role names, none of which can hold a quoted name.
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$]{0,239}")


def join_home(database: str, schema: str) -> str:
    """Check the two names, and return the schema's full name as Snowflake stores it."""
    for what, name in (("database", database), ("schema", schema)):
        if not _PLAIN_NAME.fullmatch(name):
            raise InvalidArgumentError(
                f"The {what} cannot be {name!r:.300}: give a name of letters, digits, _ and $ that needs no quotes."
            )
    return f"{database}.{schema}".upper()


def deploy(session: Session, project: Project, *, ui: bool = False, say: Callable[[str], None] = print) -> None:
    """Bring the project's schema up to this release. Every step can be repeated, and none removes data."""
    home = project.home
    with _explain_refusals():
        if not session.get_current_warehouse():
            raise InvalidArgumentError(
                f"Connection {project.connection!r} has no warehouse that its role may use, and Snowflake needs one "
                "to create Python procedures. Add `warehouse` to the connection."
            )
        for kind, name in _find_missing(session, home):
            say(f"Creating {kind.lower()} {name}")
            session.sql(f"CREATE {kind} IF NOT EXISTS {name}").collect()
        _refuse_if_taken(session, home)
        pending, replaced = migrations.find_pending(session, home), signatures.find_replaced(session, home)
        for script in pending:
            say(f"Applying {script.name}")
            migrations.run_scripts(session, [script], home)
        for signature in replaced:
            say(f"Dropping the replaced {signature.sql(home)}")
            session.sql(f"DROP {signature.sql(home)}").collect()
        say("Creating the procedures and functions")
        project.run(*DEPLOY_ROUTINES)
        say("Creating the views and the roles")
        for refusal in migrations.upgrade_rows_and_views(session, home):
            say(f"Left out a wrapper, which no procedure needs. {refusal}")
        migrations.run_scripts(session, [ROLES], home)
    if ui:
        say("Creating the viewer")
        project.run(*DEPLOY_VIEWER)


def uninstall(session: Session, home: str) -> None:
    """Drop an installation's schema and its roles. A schema that holds no installation is refused."""
    with _explain_refusals():
        if _find_missing(session, home) or not _is_ours(_list_relations(session, home)):
            problem = f"Evalhouse is not installed in {home}, or your role cannot see it."
            raise NotFoundError(f"{problem} Nothing was dropped.")
        migrations.run_scripts(session, [UNINSTALL], home)


@contextmanager
def _explain_refusals() -> Iterator[None]:
    """Turn a failed statement into an error that says which one failed, and what to do."""
    try:
        yield
    except SnowparkSQLException as error:
        raise WarehouseError(
            f"Snowflake refused `{' '.join((error.query or '').split()):.200}`: {error.message} The role must own the "
            "database, or be able to create it. Repeating the command goes on from here."
        ) from None


def _find_missing(session: Session, home: str) -> list[tuple[str, str]]:
    """List the database and the schema, if absent. CREATE IF NOT EXISTS needs the privilege even if they exist."""
    database, schema = split_home(home)
    if database not in _list_names(session, f"SHOW DATABASES LIKE '{database}'"):
        return [("DATABASE", database), ("SCHEMA", home)]
    schemas = _list_names(session, f"SHOW SCHEMAS LIKE '{schema}' IN DATABASE {database}")
    return [] if schema in schemas else [("SCHEMA", home)]


def _list_names(session: Session, show: str) -> set[str]:
    return {row["name"] for row in session.sql(show).collect()}


def _list_relations(session: Session, home: str) -> set[str]:
    return _list_names(session, f"SHOW OBJECTS IN SCHEMA {home}")


def _is_ours(relations: set[str]) -> bool:
    """True if a schema has the first two tables that a deployment makes."""
    return {"MIGRATIONS", "WRITE_LOCK"} <= relations


def _refuse_if_taken(session: Session, home: str) -> None:
    """Refuse a schema with someone else's tables. One named RUNS would be written to and granted to our roles."""
    relations = _list_relations(session, home)
    if relations - {"MIGRATIONS"} and not _is_ours(relations):
        raise ConflictError(
            f"{home} already holds {format_names(sorted(relations))}. "
            "Evalhouse needs a schema of its own: name a new one."
        )
