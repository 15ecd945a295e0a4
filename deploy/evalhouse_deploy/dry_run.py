"""The statements of a deployment, written out with no connection and no Snowflake CLI."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from evalhouse_core.names import split_home
from evalhouse_core.version import __version__
from evalhouse_deploy import migrations
from evalhouse_deploy.installer import DEPLOY_ROUTINES, DEPLOY_VIEWER, ROLES
from evalhouse_deploy.manifest import Parameter, Routine, load_routines

WAREHOUSE = "<the connection's warehouse>"


def write_script(home: str, *, ui: bool = False) -> str:
    """Every statement that changes something in a first deployment, in order, under comments that say when it runs."""
    parts = [
        f"-- Evalhouse {__version__} in {home}. An upgrade skips what exists and the migrations that are recorded,\n"
        "-- and first drops each Evalhouse procedure or function whose signature is not among those below."
    ]
    for heading, statements in sections(home, ui=ui):
        parts.append("\n".join([f"-- {heading}", *(f"{statement};" for statement in statements)]))
    return "\n\n".join(parts)


def sections(home: str, *, ui: bool = False) -> Iterator[tuple[str, list[str]]]:
    """Each step's heading and statements."""
    database = split_home(home)[0]
    creations = [f"CREATE DATABASE IF NOT EXISTS {database}", f"CREATE SCHEMA IF NOT EXISTS {home}"]
    yield "The database and the schema", creations
    yield from _read_files(migrations.list_scripts("migrations"), home)
    routines = sorted(load_routines(home), key=lambda routine: routine.kind == "function")  # In the CLI's order.
    stage = routines[0].stage
    zips = sorted({name for routine in routines for name in _list_zips(routine)})
    uploads = [f"put file://{name} @{stage}/ auto_compress=false parallel=4 overwrite=True" for name in zips]
    yield f"snow {' '.join(DEPLOY_ROUTINES)}", [_create_stage(stage), *uploads, *map(create_routine, routines)]
    yield from _read_files(
        [*(file for folder in ("upgrades", "views", "wrappers") for file in migrations.list_scripts(folder)), ROLES],
        home,
    )
    if ui:
        yield f"snow {' '.join(DEPLOY_VIEWER)}, which then uploads the app's files", _create_viewer(home)


def _read_files(files: Iterable[Path], home: str) -> Iterator[tuple[str, list[str]]]:
    return ((file.name, migrations.read_statements(file, home)) for file in files)


def _create_stage(stage: str) -> str:
    return f"create stage if not exists IDENTIFIER('{stage}') comment='deployments managed by Snowflake CLI'"


def _create_viewer(home: str) -> list[str]:
    name = f"{home}.VIEWER"
    create = (
        f"CREATE STREAMLIT IF NOT EXISTS IDENTIFIER('{name}')\nMAIN_FILE = 'streamlit_app.py'\n"
        f"QUERY_WAREHOUSE = {WAREHOUSE}\nTITLE = 'Evalhouse'\nRUNTIME_NAME = 'SYSTEM$WAREHOUSE_RUNTIME'"
    )
    return [create, f"ALTER STREAMLIT {name} ADD LIVE VERSION FROM LAST"]


def _list_zips(routine: Routine) -> list[str]:
    return sorted(f"{folder.rstrip('/')}.zip" for folder in routine.artifacts)


def _format_argument(parameter: Parameter) -> str:
    default = "null" if parameter.default == "NULL" else parameter.default
    return f"{parameter.name} {parameter.type}" + (f" default {default}" if default else "")


def create_routine(routine: Routine) -> str:
    """The statement that the Snowflake CLI sends for an entity."""
    arguments = ", ".join(map(_format_argument, routine.signature))
    imports = ", ".join(f"'@{routine.stage}/{name}'" for name in _list_zips(routine))
    lines = [
        f"create or replace {routine.kind} IDENTIFIER('{routine.qualified_name}')({arguments})",
        "copy grants",
        f"returns {routine.returns}",
        "language python",
        f"runtime_version={routine.runtime}",
        f"imports=({imports})",
        f"handler='{routine.handler}'",
        f"ARTIFACT_REPOSITORY= {routine.artifact_repository}",
        f"packages=({','.join(map(repr, routine.packages))})",
    ]
    return "\n".join(lines + ["execute as caller"] * routine.execute_as_caller)
