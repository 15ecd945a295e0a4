"""Installs snowflake.yml and sql/ in an embedded warehouse, and tells it what is particular to Evalhouse."""

import hashlib
import logging
import os
import re
from collections.abc import Collection
from pathlib import Path

from snowflake.snowpark import Session
from snowflake.snowpark.session import _add_session
from sqlglot import exp

from evalhouse_core.errors import StoreVersionError
from evalhouse_core.names import DEFAULT_HOME, split_home
from evalhouse_core.version import __version__
from evalhouse_deploy import manifest, migrations
from evalhouse_embedded.connector.embedded_session import EmbeddedSession
from evalhouse_embedded.database.ai_complete import identify_judge, identify_server
from evalhouse_embedded.database.object_catalogue import DECIMALS_AS_TEXT, READ_ONLY, REPEATABLE, Entry
from evalhouse_embedded.database.open_warehouses import WarehousePolicy
from evalhouse_embedded.dialect.identifiers import Name
from evalhouse_embedded.hosting import WarehouseHost, declare_routine

_OURS = "PROJECT"  # The option that tells Evalhouse's routines from those that users create.
_NARROW_TABLES = ("DATASET_VERSIONS", "JOBS", "METRICS", "PROMOTIONS", "PURGES", "RUNS", "RUN_METRICS", "SETTINGS")
_JOBS = Name(*split_home(DEFAULT_HOME), "JOBS")
_LEASED = "STATE = 'running' AND LEASE_UNTIL > STARTED_AT"
_OWNERS = "warehouse.main.job_owners"
_log = logging.getLogger(__name__)


def open_warehouse(folder: str | Path, root: Path | None = None) -> Session:
    """Open a Session on the warehouse in a folder, with Evalhouse installed in its current schema, EVALHOUSE.CORE.

    The folder is made if need be. Other processes can use it at the same time.
    `root` holds the snowflake.yml and sql/ to install, by default the project's own.
    """
    session = EmbeddedSession(folder, *split_home(DEFAULT_HOME))
    try:
        WarehouseHost(session).set_up_once(lambda: _set_up(session, root or manifest.project_root()))
    except BaseException:
        session.close()
        raise
    _add_session(session)
    return session


def _set_up(session: EmbeddedSession, root: Path) -> WarehousePolicy:
    """Install unless the folder has these very files already."""
    host, folders = WarehouseHost(session), ("migrations", "embedded", "upgrades", "views", "wrappers")
    files = [
        root / "snowflake.yml",
        *(script for folder in folders for script in migrations.list_scripts(folder, root)),
    ]
    text = " ".join(manifest.render(file, DEFAULT_HOME) for file in files)
    digest = hashlib.sha256(f"{__version__} {text}".encode()).hexdigest()
    if host.read_note("INSTALLED") != digest:
        if host.is_read_only:
            raise StoreVersionError(
                "The folder is read-only, and this release of Evalhouse is not installed in it. "
                "Copy it to where you can write, and open the copy."
            )
        install(session, DEFAULT_HOME, root)
        host.write_note("INSTALLED", digest)
    if not host.is_read_only:
        host.execute_on_duckdb(f"CREATE TABLE IF NOT EXISTS {_OWNERS} (job VARCHAR, process BIGINT)")
    installed = {name.upper() for name in re.findall(rf"{re.escape(DEFAULT_HOME)}\.\w+", text)}
    # Only a purge deletes from these.
    *_, replies = erased = [Name(*split_home(DEFAULT_HOME), it) for it in ("RUNS", "DATASET_VERSIONS", "JUDGE_REPLIES")]
    narrow = [Name(*split_home(DEFAULT_HOME), it) for it in _NARROW_TABLES]
    return WarehousePolicy(installed, erased, _override_read, _note_job_owner, _end_jobs, {replies: "REPLY"}, narrow)


def _note_job_owner(table: Name, process: int) -> str:
    """DuckDB SQL that notes which process has started a job."""
    if table != _JOBS:
        return ""
    unowned = f"{_LEASED} AND JOB_ID NOT IN (SELECT job FROM {_OWNERS})"
    return f"INSERT INTO {_OWNERS} SELECT JOB_ID, {process} FROM {_JOBS.place} WHERE {unowned}"


def _end_jobs(live_processes: Collection[int]) -> str:
    """DuckDB SQL that ends the lease of each running job whose process is gone."""
    return f"""
        DELETE FROM {_OWNERS} WHERE process NOT IN ({", ".join(map(str, live_processes))});
        UPDATE {_JOBS.place} SET LEASE_UNTIL = STARTED_AT WHERE {_LEASED} AND JOB_ID NOT IN (SELECT job FROM {_OWNERS})
    """


def _override_read(procedure: Entry, table: Name) -> str | None:
    """Show our procedures the judge that the environment names. Nothing is stored.

    They read EVALHOUSE_JUDGE_MODEL as the setting `default_judge`, the server as the setting `judge_server`, and
    another server's replies as not to be reused.
    """
    if _OURS not in procedure.options:
        return None
    # On the bill, a rejected reply would count as a failed call.
    if table.name == "JUDGE_REPLIES" and procedure.name.name != "GET_JUDGE_USAGE" and (server := identify_server()):
        is_foreign = f"COALESCE(PARSE_JSON(REPLY):server::VARCHAR <> '{server}', FALSE)"
        return f"SELECT * REPLACE (REJECTED OR {is_foreign} AS REJECTED) FROM JUDGE_REPLIES"
    if table.name != "SETTINGS":
        return None
    queries = ["SELECT * FROM SETTINGS"]
    if model := os.environ.get("EVALHOUSE_JUDGE_MODEL"):
        value = f"IFF(NAME = 'default_judge', {exp.Literal.string(model).sql('snowflake')}, VALUE)"
        queries = [f"SELECT * REPLACE ({value} AS VALUE) FROM SETTINGS"]
    if judge := identify_judge():
        queries.append(f"SELECT * REPLACE ('judge_server' AS NAME, '{judge}' AS VALUE) FROM SETTINGS")
    return " UNION ALL ".join(queries) if model or judge else None


def install(session: EmbeddedSession, home: str, root: Path | None = None) -> None:
    """Install or upgrade everything in one schema, and make it the current one."""
    session.sql(f"CREATE DATABASE IF NOT EXISTS {home.rpartition('.')[0]}").collect()
    session.sql(f"CREATE SCHEMA IF NOT EXISTS {home}").collect()
    migrations.migrate(session, home, root)
    host = WarehouseHost(session)
    host.replace_routines(home, _OURS, [_declare(routine) for routine in manifest.load_routines(home, root)])
    create_event_table(session, root)
    for refusal in migrations.upgrade_rows_and_views(session, home, root):
        _log.warning("A wrapper was not installed. %s", refusal)
    session.sql(f"USE SCHEMA {home}").collect()


def _declare(routine: manifest.Routine) -> Entry:
    flags = [_OURS, REPEATABLE, DECIMALS_AS_TEXT] + [READ_ONLY] * routine.reads_only
    options = {"HANDLER": routine.handler} | dict.fromkeys(flags, "TRUE")
    return declare_routine(routine.kind, routine.qualified_name, routine.signature, routine.returns, options)


def create_event_table(session: Session, root: Path | None = None) -> None:
    """Run sql/embedded/, in which EVENT_COLUMNS stands for the columns of the script's table."""
    for script in migrations.list_scripts("embedded", root):
        [columns] = re.findall(r"CREATE TABLE [^(]*\((.*?)\);", script.read_text(encoding="utf-8"), re.DOTALL)
        for statement in migrations.read_statements(script):
            session.sql(statement.replace("EVENT_COLUMNS VARIANT", columns)).collect()
