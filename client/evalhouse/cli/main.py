"""The entry point: the list of commands, and how a refusal ends one."""

import atexit
import gc
import logging
import sys
import traceback
import warnings
from typing import Annotated

import typer

from evalhouse.cli import (
    agent_commands,
    compare_commands,
    dataset_commands,
    demo_command,
    deploy_commands,
    evaluate_command,
    gate_command,
    label_commands,
    pairs_command,
    release_commands,
    run_commands,
    score_command,
    sweep_commands,
    ui_command,
)
from evalhouse.cli.flags import expand_flag_groups
from evalhouse.cli.printing import print_warning
from evalhouse_core.errors import EvalhouseError
from evalhouse_core.text import make_printable
from evalhouse_core.version import __version__

ERROR_EXIT = 2
_OBJECTS_BEFORE_COLLECTING = 700_000  # More than the libraries make.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    demo_command.demo,
    evaluate_command.evaluate,
    run_commands.ingest,
    score_command.score,
    score_command.restore,
    run_commands.runs,
    compare_commands.compare,
    pairs_command.judge_pairs,
    gate_command.gate,
    release_commands.promote,
    release_commands.history,
    release_commands.verdicts,
    compare_commands.export,
    compare_commands.leaderboard,
    sweep_commands.sweep,
    sweep_commands.slice,
    compare_commands.report,
    run_commands.sql,
    ui_command.ui,
    deploy_commands.deploy,
    deploy_commands.doctor,
    deploy_commands.uninstall,
):
    app.command()(expand_flag_groups(command))
app.add_typer(dataset_commands.group, name="dataset")
app.add_typer(release_commands.group, name="alias")
app.add_typer(agent_commands.group, name="agent")
app.add_typer(label_commands.group, name="labels")


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _read_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Find out whether a change made your LLM app better or worse."""


class _LogPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(make_printable(self.format(record)), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Any error exits with 2, since 1 and 3 are a gate's verdicts."""
    logger, printer = logging.getLogger("evalhouse"), _LogPrinter(logging.WARNING)
    logger.addHandler(printer)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = print_warning
            app(arguments, prog_name="evalhouse")
    except (EvalhouseError, OSError) as error:
        print(f"Error: {make_printable(error)}", file=sys.stderr)
        sys.exit(ERROR_EXIT)
    except Exception:
        print(make_printable(traceback.format_exc()), end="", file=sys.stderr)
        sys.exit(ERROR_EXIT)
    finally:
        logger.removeHandler(printer)


def run_program() -> None:
    """Run `main` in a process that does nothing else, and so may tune the garbage collector.

    By default it would search the imported libraries for garbage many times while they load, and again at exit.
    """
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
    gc.callbacks.append(lambda *_: gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS))
    atexit.register(gc.freeze)
    main()
