"""The commands that store, list and query runs."""

import io
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from evalhouse.cli.flags import AppName, AppVersion, FileFlags, HouseFlags, SourceTable, parse_pairs, parse_params
from evalhouse.cli.printing import Format, FormatOption, describe_run, print_frame, print_result, print_variant
from evalhouse_core.errors import InvalidArgumentError, WarehouseError, from_sql_error
from evalhouse_core.names import DEFAULT_APP_VERSION
from evalhouse_core.text import make_printable

if TYPE_CHECKING:
    from evalhouse.house import House


@dataclass(frozen=True)
class EventFlags:
    """Which of an agent's events to import."""

    agent_type: Annotated[str | None, Option(help="external_agent (the default), cortex_agent or ai_gateway.")] = None
    source_run: Annotated[str | None, Option(help="Only the records of this run of the agent.")] = None
    agent_version: Annotated[str | None, Option(help="Only the records of this version of the agent.")] = None
    since: Annotated[str | None, Option(help="Only the agent's records from this time on (ISO 8601, UTC).")] = None
    until: Annotated[str | None, Option(help="Only the agent's records before this time.")] = None


def ingest(
    app_name: AppName,
    run_name: Annotated[str, Argument(metavar="RUN", help="The run to make or extend.")],
    files: Annotated[
        list[Path] | None,
        Argument(help="Files or folders: CSV, Excel, JSON, JSON Lines, Parquet, another tool's results, or OTLP JSON."),
    ] = None,
    table: SourceTable = None,
    agent: Annotated[
        str | None, Option(metavar="DB.SCHEMA.NAME", help="An agent whose Snowflake events to read instead.")
    ] = None,
    *,
    reading: FileFlags,
    events: EventFlags,
    columns: Annotated[
        list[str] | None,
        Option(
            "--map",
            "-m",
            metavar="KEY=COLUMN",
            help="Such as input=question or score.f1=scores.f1. For traces: input=ATTRIBUTE[:PATH].",
        ),
    ] = None,
    app_version: AppVersion = DEFAULT_APP_VERSION,
    label: Annotated[str | None, Option(help="Groups comparable runs.")] = None,
    description: Annotated[str | None, Option(help="Free text.")] = None,
    params: Annotated[
        list[str] | None, Option("--param", metavar="NAME=VALUE", help="What the run tries; repeatable.")
    ] = None,
    judge: Annotated[str | None, Option(help="The run's judge model.")] = None,
    expected_from: Annotated[
        str | None, Option(metavar="DATASET", help="Take the logs' expected answers from this dataset.")
    ] = None,
    append: Annotated[bool, Option("--append", help="Add the rows beside those of another source.")] = False,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Store logged results, traces or an agent's events as a run."""
    from evalhouse.app import App
    from evalhouse.cli.log_ingestion import ingest_source

    source = reading.choose(files)
    if [source, table, agent].count(None) != 2:
        raise InvalidArgumentError("Give either a file, --table or --agent.")
    spec, settings = parse_pairs(columns, "--map"), parse_params(params)
    chosen = {name: value for name, value in asdict(events).items() if value is not None}
    if chosen and agent is None:
        raise InvalidArgumentError(f"--{next(iter(chosen)).replace('_', '-')} chooses among events: it needs --agent.")
    if expected_from is not None and agent is not None:
        raise InvalidArgumentError("--expected-from is for logs, and an agent's events are traces.")
    if table is not None and not spec:
        raise InvalidArgumentError("Say which column holds what, such as: --map input=question --map output=answer.")

    with where.open(create=True) as house:
        app = App(app_name=app_name, app_version=app_version, connector=house)
        if agent is not None:
            made = [app.import_events(agent, run_name, **chosen, mapping=spec)]
        else:
            made = ingest_source(app, run_name, source or str(table), spec, append, expected_from)
        for run in made if (description, label, judge, settings) != (None, None, None, None) else ():
            run.update(description, label, llm_judge_name=judge, params=settings)
        described = [run.describe() for run in made]
    print_result(described[0] if len(made) == 1 else described, "\n".join(map(describe_run, described)), output)


def runs(
    app_name: Annotated[str | None, Argument(metavar="[APP]", help="Only this app's runs.")] = None,
    label: Annotated[str | None, Option(help="Only runs with this label.")] = None,
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """List runs with their status."""
    with where.open() as house:
        print_frame(house.frame("LIST_RUNS", app_name=app_name, label=label), output)


def sql(
    statements: Annotated[str, Argument(metavar="SQL", help="One or more statements; - reads standard input.")],
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Run SQL with Evalhouse's schema as the current one, and print each result."""
    from snowflake.connector.util_text import split_statements

    from evalhouse.connector_errors import translate_errors

    text = sys.stdin.read() if statements == "-" else statements
    with where.open(create=True) as house, translate_errors(where.home):
        if where.connection is not None:
            house.session.use_schema(where.home)
        for statement, _ in split_statements(io.StringIO(text), remove_comments=True):
            frame = house.query(statement)
            if house.folder and statement.upper().split()[:2] == ["EXECUTE", "TASK"]:
                _wait_for_task(house)
            cell = frame.iat[0, 0] if frame.shape == (1, 1) else None
            if not (output is Format.TABLE and isinstance(cell, str) and cell.startswith(("{", "["))):
                print_frame(frame, output)
            elif statement.upper().split()[:1] == ["CALL"]:
                print_variant(cell)
            else:  # A selected cell may be a user's text, whose spacing counts.
                print(make_printable(cell))


def _wait_for_task(house: "House") -> None:
    """Raise if a task has failed. On the embedded warehouse it runs in this process, and its history ends with it."""
    from evalhouse_deploy.embedded import wait_for_tasks

    wait_for_tasks(house.session)
    history = house.query("SELECT * FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY()) WHERE STATE = 'FAILED'")
    for failed in history.to_dict("records"):
        cause = from_sql_error(failed["ERROR_MESSAGE"])
        raise WarehouseError(f"The task {failed['NAME']} failed: {cause or failed['ERROR_MESSAGE']}")
