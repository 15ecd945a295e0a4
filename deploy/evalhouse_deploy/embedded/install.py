"""Installs Evalhouse in an embedded warehouse from snowflake.yml and sql/."""

import hashlib
import logging
import re
from pathlib import Path

from evalhouse_core.version import __version__
from evalhouse_deploy import manifest, migrations
from evalhouse_embedded.catalogue import Entry, Field
from evalhouse_embedded.engine import INSTALLED
from evalhouse_embedded.failures import as_snowflake_errors
from evalhouse_embedded.names import Name
from evalhouse_embedded.routines import read_returns
from evalhouse_embedded.session import EmbeddedSession
from evalhouse_embedded.syntax import Statement, unreserved

_log = logging.getLogger(__name__)


def prepare(session: EmbeddedSession, root: Path) -> None:
    """Make the default home ready for use, once for each time that the process opens the folder."""
    engine, home = session.engine, manifest.DEFAULT_HOME
    with engine.warehouse.install_lock, as_snowflake_errors():
        if engine.warehouse.ready:
            return
        digest = _digest(root)
        if [note.body for note in engine.catalogue.find("NOTE", INSTALLED)] != [digest]:
            engine.installing = True
            install(session, home, root)
            engine.installing = False
            engine.catalogue.change(put=[_note(root, home, digest)])
        # No other process can have the folder open, so whoever held a job's lease is gone.
        with engine.duck("change") as duck:
            duck.execute(f"""UPDATE "{home}".JOBS SET LEASE_UNTIL = STARTED_AT WHERE STATE = 'running'""")
        engine.warehouse.purging.add(engine.qualify(["RUNS"]))
        engine.warehouse.ready = True


def install(session: EmbeddedSession, home: str, root: Path | None = None) -> None:
    """Install or upgrade everything in one schema, and make it the current one."""
    engine = session.engine
    database, schema = Statement(home).name()
    session.sql(f"CREATE DATABASE IF NOT EXISTS {home.rpartition('.')[0]}").collect()
    session.sql(f"CREATE SCHEMA IF NOT EXISTS {home}").collect()
    migrations.migrate(session, home, root)
    routines = [_entry(routine) for routine in manifest.load_routines(home, root)]
    replaced = [
        each for each in engine.catalogue.all() if each.name[:2] == (database, schema) and "PROJECT" in each.options
    ]
    engine.catalogue.change(put=routines, drop=replaced)
    for function in (routine for routine in routines if routine.kind == "FUNCTION"):
        engine.warehouse.functions.register(function)
    migrations.run_scripts(session, migrations.scripts("embedded", root), home)
    for refusal in migrations.create_views(session, home, root):
        _log.warning("A wrapper was not installed. %s", refusal)
    engine.database, engine.schema = database, schema


def _entry(routine: manifest.Routine) -> Entry:
    name = Name(*Statement(routine.qualified_name).name())
    arguments = tuple(Field(unreserved(each.name), each.type.upper(), each.default) for each in routine.signature)
    options = {"LANGUAGE": "PYTHON", "HANDLER": routine.handler, "PROJECT": "TRUE"}
    options |= {"READS_ONLY": "TRUE"} if routine.reads_only else {}
    return Entry(routine.kind.upper(), name, arguments, *read_returns(Statement(routine.returns)), options=options)


def _note(root: Path, home: str, digest: str) -> Entry:
    """Records what was installed: the digest of the project's files, and the names that procedures must qualify."""
    text = " ".join(path.read_text(encoding="utf-8") for path in _files(root))
    names = {f"{home}.{name.upper()}" for name in re.findall(r"<%\s*ctx\.env\.home\s*%>\.(\w+)", text)}
    return Entry("NOTE", INSTALLED, body=digest, options=dict.fromkeys(sorted(names), ""))


def _files(root: Path) -> list[Path]:
    folders = ("migrations", "embedded", "views", "wrappers")
    return [root / "snowflake.yml", *(script for folder in folders for script in migrations.scripts(folder, root))]


def _digest(root: Path) -> str:
    digest = hashlib.sha256(__version__.encode())
    for path in _files(root):
        digest.update(path.read_bytes())
    return digest.hexdigest()
