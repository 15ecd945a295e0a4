"""The commands that install, check and remove Evalhouse in a Snowflake account."""

import textwrap
from typing import Annotated

from typer import Exit, Option, confirm

from evalhouse.cli.flags import ConnectionName, HouseFlags
from evalhouse.cli.printing import Format, FormatOption, print_frame
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.names import DEFAULT_HOME, split_home
from evalhouse_core.text import make_printable

_DATABASE, _SCHEMA = split_home(DEFAULT_HOME)

Database = Annotated[str, Option(metavar="NAME", help="The database.")]
Schema = Annotated[str, Option(metavar="NAME", help="The schema, which holds Evalhouse alone.")]


def _require_connection(connection: str | None) -> str:
    if not connection:
        raise InvalidArgumentError("Name the account with --connection; `snow connection list` shows yours.")
    return connection


def deploy(
    connection: ConnectionName = None,
    database: Database = _DATABASE,
    schema: Schema = _SCHEMA,
    ui: Annotated[bool, Option("--ui", help="Also install the viewer, as a Streamlit app.")] = False,
    ui_writes: Annotated[
        bool, Option("--ui-writes", help="As --ui, and let its users label records and add them to datasets.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the statements, and connect to nothing.")] = False,
) -> None:
    """Install or upgrade Evalhouse in a Snowflake account. Data and grants are kept."""
    from evalhouse_deploy import installer, snow
    from evalhouse_deploy.dry_run import write_script

    home, ui = installer.join_home(database, schema), ui or ui_writes
    if dry_run:
        print(write_script(home, ui=ui))
        return
    name = _require_connection(connection)
    with (
        HouseFlags(connection=name, home=home).open() as house,
        snow.build_project(name, home, viewer_writes=ui_writes) as project,
    ):
        installer.deploy(house.session, project, ui=ui, say=lambda step: print(make_printable(step), flush=True))
    elsewhere = "" if home == DEFAULT_HOME else f" --home {home}"
    print(
        f"\nEvalhouse is in {home}. Check it:\n  evalhouse doctor -c {name}{elsewhere}\n"
        f"Let others in; they will see all the text stored there:\n  GRANT DATABASE ROLE {home}_USER TO ROLE <role>;"
    )


def uninstall(
    connection: ConnectionName = None,
    database: Database = _DATABASE,
    schema: Schema = _SCHEMA,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Drop Evalhouse's schema, with everything in it, and its two roles."""
    from evalhouse_deploy import installer

    home, name = installer.join_home(database, schema), _require_connection(connection)
    if not yes:
        confirm(f"Drop {home} with all its runs, scores and tasks, and anything else in it?", abort=True)
    with HouseFlags(connection=name, home=home).open() as house:
        installer.uninstall(house.session, home)
    print(f"Dropped {home}. Within its Time Travel period, UNDROP SCHEMA {home} brings it back.")


def doctor(
    judge: Annotated[
        str | None, Option(metavar="MODEL", help="The judge to try.", show_default="the default judge")
    ] = None,
    agent: Annotated[
        str | None, Option(metavar="DB.SCHEMA.NAME", help="An agent whose events you mean to import.")
    ] = None,
    agent_type: Annotated[str | None, Option(help="'EXTERNAL AGENT' (the default) or 'CORTEX AGENT'.")] = None,
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Check an installation with a tiny evaluation, and print the fix for each failure. Exits with 1 if any fails."""
    from evalhouse_core.health_checks import Health

    with where.open() as house:
        findings = house.doctor(judge, agent, agent_type)
    if output is Format.JSON:
        print_frame(findings, output)
    else:
        for name, status, detail, fix in findings.fillna("").itertuples(index=False):
            text = "\n".join([detail, f"Fix: {fix}"] if fix else [detail])
            print(f"{status:8} {name:14} {textwrap.indent(make_printable(text), ' ' * 24).lstrip()}")
    if (findings["status"] == Health.FAILED).any():
        raise Exit(1)
