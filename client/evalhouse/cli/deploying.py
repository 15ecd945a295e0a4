"""The commands that install, check and remove Evalhouse in a Snowflake account."""

import textwrap
from typing import Annotated

import typer

from evalhouse.cli.common import (
    DEFAULT_HOME,
    Connection,
    Format,
    FormatOption,
    Home,
    Local,
    make_printable,
    open_house,
    print_frame,
)
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.names import split_home

_DATABASE, _SCHEMA = split_home(DEFAULT_HOME)

Database = Annotated[str, typer.Option(metavar="NAME", help="The database.")]
Schema = Annotated[str, typer.Option(metavar="NAME", help="The schema, which holds Evalhouse alone.")]


def _named(connection: str | None) -> str:
    if not connection:
        raise InvalidArgumentError("Name the account with --connection; `snow connection list` shows yours.")
    return connection


def deploy(
    connection: Connection = None,
    database: Database = _DATABASE,
    schema: Schema = _SCHEMA,
    ui: Annotated[bool, typer.Option("--ui", help="Also install the viewer, as a Streamlit app.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the statements, and connect to nothing.")] = False,
) -> None:
    """Install or upgrade Evalhouse in a Snowflake account. Data and grants are kept."""
    from evalhouse_deploy import installer, snow
    from evalhouse_deploy.dry_run import script

    home = installer.home_of(database, schema)
    if dry_run:
        print(script(home, ui=ui))
        return
    name = _named(connection)
    with open_house(None, name, home) as house, snow.build_project(name, home) as project:
        installer.deploy(house.session, project, ui=ui, say=lambda step: print(make_printable(step), flush=True))
    elsewhere = "" if home == DEFAULT_HOME else f" --home {home}"
    print(
        f"\nEvalhouse is in {home}. Check it:\n  evalhouse doctor -c {name}{elsewhere}\n"
        f"Let others in; they will see all the text stored there:\n  GRANT DATABASE ROLE {home}_USER TO ROLE <role>;"
    )


def uninstall(
    connection: Connection = None,
    database: Database = _DATABASE,
    schema: Schema = _SCHEMA,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Drop Evalhouse's schema, with everything in it, and its two roles."""
    from evalhouse_deploy import installer

    home, name = installer.home_of(database, schema), _named(connection)
    if not yes:
        typer.confirm(f"Drop {home} with all its runs, scores and tasks, and anything else in it?", abort=True)
    with open_house(None, name, home) as house:
        installer.uninstall(house.session, home)
    print(f"Dropped {home}. Within its Time Travel period, UNDROP SCHEMA {home} brings it back.")


def doctor(
    judge: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The judge to try.", show_default="the default judge")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="DB.SCHEMA.NAME", help="An agent whose events you mean to import.")
    ] = None,
    agent_type: Annotated[str | None, typer.Option(help="'EXTERNAL AGENT' (the default) or 'CORTEX AGENT'.")] = None,
    local: Local = None,
    connection: Connection = None,
    home: Home = DEFAULT_HOME,
    output: FormatOption = Format.TABLE,
) -> None:
    """Check an installation with a tiny evaluation, and print the fix for each failure. Exits with 1 if any fails."""
    from evalhouse.doctor import diagnose
    from evalhouse_core.health_checks import Health

    with open_house(local, connection, home) as house:
        findings = diagnose(house, judge, agent, agent_type)
    if output is Format.JSON:
        print_frame(findings, output)
    else:
        for name, status, detail, fix in findings.fillna("").itertuples(index=False):
            text = "\n".join([detail, f"Fix: {fix}"] if fix else [detail])
            print(f"{status:8} {name:14} {textwrap.indent(make_printable(text), ' ' * 24).lstrip()}")
    if (findings["status"] == Health.FAILED).any():
        raise typer.Exit(1)
