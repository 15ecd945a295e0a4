"""The commands for Cortex Agents: run a version, and import one of Snowflake's own evaluations."""

from dataclasses import dataclass
from typing import Annotated

from typer import Argument, Option, Typer

from evalhouse.cli.flags import AppName, HouseFlags, expand_flag_groups, parse_pairs
from evalhouse.cli.printing import Format, FormatOption, print_json
from evalhouse_core.errors import InvalidArgumentError

RunName = Annotated[str, Argument(metavar="RUN", help="The run to make or go on with.")]
AgentName = Annotated[str, Argument(metavar="DB.SCHEMA.AGENT", help="The agent's full name.")]


@dataclass(frozen=True)
class QuestionFlags:
    """What the agent is asked."""

    dataset: Annotated[str | None, Option(help="The dataset whose cases to ask.")] = None
    table: Annotated[str | None, Option(help="A table or view to read instead.")] = None
    columns: Annotated[
        list[str] | None, Option("--map", "-m", metavar="KEY=COLUMN", help="For a table, such as input=question.")
    ] = None
    trials: Annotated[int, Option(help="How often each case is asked.")] = 1


def run(
    app_name: AppName,
    run_name: RunName,
    agent: AgentName,
    version: Annotated[str, Argument(help="'VERSION$2', an alias, LIVE, FIRST, LAST or DEFAULT.")],
    *,
    questions: QuestionFlags,
    app_version: Annotated[str, Option("--app-version", help="The app's version.")] = "base",
    restart: Annotated[bool, Option("--restart", help="Drop the run's answers and scores first.")] = False,
    resume: Annotated[bool, Option("--resume", help="Keep answers that another version gave.")] = False,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Ask a version of a Cortex Agent each case that has no answer yet."""
    from evalhouse.app import App
    from evalhouse_core.run_config import RunConfig

    spec = parse_pairs(questions.columns, "--map")
    if (questions.dataset is None) == (questions.table is None) or bool(spec) != (questions.table is not None):
        raise InvalidArgumentError("Give either --dataset, or --table with --map input=COLUMN.")
    source = {"dataset_name": questions.dataset or questions.table, "source_type": "TABLE" if spec else "DATASET"}
    config = RunConfig(run_name=run_name, dataset_spec=spec, trials=questions.trials, **source)
    with where.open() as house:
        app = App(app_name=app_name, app_version=app_version, connector=house)
        made = app.add_run(config)
        counts = made.start_agent(agent, version, restart=restart, resume=resume)
        if output is Format.JSON:
            print_json(made.describe() | counts._asdict())
        else:
            print(f"Run {run_name!r}: {counts.called:,} asked, {counts.failed:,} failed, {counts.reused:,} reused.")


def import_evaluation(
    app_name: AppName,
    run_name: RunName,
    agent: AgentName,
    source_run: Annotated[str, Argument(metavar="EVALUATION", help="The name of Snowflake's evaluation run.")],
    agent_type: Annotated[str, Option(help="cortex_agent or external_agent.")] = "cortex_agent",
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Store one of Snowflake's own evaluation runs as a run, with its scores."""
    from evalhouse.app import App

    with where.open() as house:
        app = App(app_name=app_name, connector=house)
        described = app.import_evaluation(agent, source_run, run_name=run_name, agent_type=agent_type).describe()
    if output is Format.JSON:
        print_json(described)
    else:
        print(f"Run {run_name!r} of {app_name!r} holds {described['records']:,} records ({described['status']}).")


group = Typer(no_args_is_help=True, rich_markup_mode=None, help="Run a Cortex Agent, or import its evaluations.")
group.command("run")(expand_flag_groups(run))
group.command("import")(expand_flag_groups(import_evaluation))
