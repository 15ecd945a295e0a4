"""The commands for Cortex Agents: run a version, and import one of Snowflake's own evaluations."""

from dataclasses import dataclass
from typing import Annotated

from typer import Argument, Option

from evalhouse.cli.flags import AppName, AppVersion, HouseFlags, build_group, parse_pairs
from evalhouse.cli.printing import Format, FormatOption, describe_run, print_json, print_result
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.names import DEFAULT_APP_VERSION

_NewRunName = Annotated[str, Argument(metavar="RUN", help="The run to make or go on with.")]
_AgentName = Annotated[str, Argument(metavar="DB.SCHEMA.AGENT", help="The agent's full name.")]


@dataclass(frozen=True)
class QuestionFlags:
    """What the agent is asked."""

    dataset: Annotated[str | None, Option(help="The dataset whose cases to ask.")] = None
    table: Annotated[str | None, Option(help="A table or view to read instead.")] = None
    columns: Annotated[
        list[str] | None, Option("--map", "-m", metavar="KEY=COLUMN", help="For a table, such as input=question.")
    ] = None
    trials: Annotated[int, Option(help="How often each case is asked.")] = 1


def _run(
    app_name: AppName,
    run_name: _NewRunName,
    agent: _AgentName,
    version: Annotated[str, Argument(help="'VERSION$2', an alias, LIVE, FIRST, LAST or DEFAULT.")],
    *,
    questions: QuestionFlags,
    app_version: AppVersion = DEFAULT_APP_VERSION,
    restart: Annotated[bool, Option("--restart", help="Drop the run's answers and scores first.")] = False,
    resume: Annotated[bool, Option("--resume", help="Keep answers that another version gave.")] = False,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Ask a version of a Cortex Agent each case that has no answer yet."""
    from evalhouse_core.run_config import RunConfig

    spec = parse_pairs(questions.columns, "--map")
    if (questions.dataset is None) == (questions.table is None) or bool(spec) != (questions.table is not None):
        raise InvalidArgumentError("Give either --dataset, or --table with --map input=COLUMN.")
    source = {"dataset_name": questions.dataset or questions.table, "source_type": "TABLE" if spec else "DATASET"}
    config = RunConfig(run_name=run_name, dataset_spec=spec, trials=questions.trials, **source)
    with where.open_app(app_name, app_version=app_version) as app:
        made = app.add_run(config)
        counts = made.start_agent(agent, version, restart=restart, resume=resume)
        if output is Format.JSON:
            print_json(made.describe() | counts._asdict())
        else:
            print(f"Run {run_name!r}: {counts.called:,} asked, {counts.failed:,} failed, {counts.reused:,} reused.")


def _import(
    app_name: AppName,
    run_name: _NewRunName,
    agent: _AgentName,
    source_run: Annotated[str, Argument(metavar="EVALUATION", help="The name of Snowflake's evaluation run.")],
    agent_type: Annotated[str, Option(help="cortex_agent or external_agent.")] = "cortex_agent",
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Store one of Snowflake's own evaluation runs as a run, with its scores."""
    with where.open_app(app_name) as app:
        described = app.import_evaluation(agent, source_run, run_name=run_name, agent_type=agent_type).describe()
    print_result(described, describe_run(described), output)


group = build_group("Run a Cortex Agent, or import its evaluations.", _run, _import)
