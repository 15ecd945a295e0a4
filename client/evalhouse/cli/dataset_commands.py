"""`evalhouse dataset`: the commands that keep a dataset, and that make and update runs on it."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from evalhouse.cli.flags import (
    AppName,
    AppVersion,
    FileFlags,
    HouseFlags,
    RunName,
    SourceFiles,
    SourceTable,
    build_group,
    parse_pairs,
)
from evalhouse.cli.printing import Format, FormatOption, print_frame, print_result
from evalhouse.cli.user_code import load_app
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.names import DEFAULT_APP_VERSION
from evalhouse_core.phrases import format_count

if TYPE_CHECKING:
    import pandas as pd

    from evalhouse.dataset import Dataset

_Name = Annotated[str, Argument(metavar="DATASET", help="The dataset's name.")]


def _put(
    name: _Name,
    files: SourceFiles = None,
    table: SourceTable = None,
    columns: Annotated[
        list[str] | None,
        Option("--map", "-m", metavar="KEY=COLUMN", help="Such as input=question or ground_truth_output=answer."),
    ] = None,
    *,
    reading: FileFlags,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Add cases to a dataset, or update them. The first put makes the dataset."""
    source = reading.choose(files)
    if (source is None) == (table is None):
        raise InvalidArgumentError("Give either a file or --table.")
    if not columns:
        raise InvalidArgumentError("Say which column holds what, such as: --map input=question.")
    with where.open(create=True) as house:
        dataset = house.dataset(name)
        _print_version(dataset, dataset.put(source, parse_pairs(columns, "--map"), table=table), output)


def _remove(
    name: _Name,
    ids: Annotated[list[str], Argument(metavar="CASE_ID...", help="The cases' ids.")],
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Retire cases. Earlier versions keep them."""
    with where.open() as house:
        dataset = house.dataset(name)
        _print_version(dataset, dataset.remove(ids), output)


def _add_records(
    name: _Name,
    app_name: AppName,
    run_name: RunName,
    ids: Annotated[list[str], Argument(metavar="RECORD_ID...", help="The records' ids.")],
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Make cases of a run's records. Their outputs do not become expected answers."""
    with where.open_app(app_name) as app:
        dataset = app.house.dataset(name)
        _print_version(dataset, dataset.add_records(app.get_run(run_name), ids), output)


def _list(*, where: HouseFlags, output: FormatOption = Format.TABLE) -> None:
    """List the datasets."""
    with where.open() as house:
        print_frame(house.list_datasets(), output)


def _versions(name: _Name, *, where: HouseFlags, output: FormatOption = Format.TABLE) -> None:
    """List a dataset's versions."""
    with where.open() as house:
        print_frame(house.dataset(name).versions(), output)


def _cases(
    name: _Name,
    version: Annotated[int | None, Argument(help="The version; the newest by default.")] = None,
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Print a dataset's cases."""
    with where.open() as house:
        _print_filled(house.dataset(name).cases(version), output)


def _diff(
    name: _Name,
    version_a: Annotated[int, Argument(help="The earlier version.")],
    version_b: Annotated[int | None, Argument(help="The later version; the newest by default.")] = None,
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Print the cases that differ between two versions."""
    with where.open() as house:
        _print_filled(house.dataset(name).diff(version_a, version_b), output)


def _run(
    name: _Name,
    app_name: AppName,
    run_name: Annotated[str, Argument(metavar="RUN", help="The run to make or go on with.")],
    call: Annotated[
        str | None, Option(metavar="MODULE:NAME", help="The Python app, in a module or in FILE.py.")
    ] = None,
    function: Annotated[str | None, Option(help="A SQL function to use as the app instead.")] = None,
    app_version: AppVersion = DEFAULT_APP_VERSION,
    trials: Annotated[int, Option(help="How often the app is called for each case.")] = 1,
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Call an app for each case that a run has not answered. A new run takes the dataset's newest version."""
    from evalhouse.procedure_results import show_warnings
    from evalhouse_core.run_config import RunConfig

    if (call is None) == (function is None):
        raise InvalidArgumentError("Give either --call or --function.")
    config = RunConfig(run_name=run_name, dataset_name=name, source_type="DATASET", trials=trials)
    main = None if call is None else load_app(call)
    with where.open_app(app_name, app=main, app_version=app_version) as app:
        run = app.add_run(config)
        if function is None:
            run.start()
        else:
            show_warnings(run.call("START_RUN", app_function=function))
        described = run.describe()
    text = (
        f"Run {run_name!r} of {app_name!r} holds {format_count(described['records'], 'record')} of version "
        f"{described['dataset_version']} ({described['status']})."
    )
    print_result(described, text, output)


def _update_run(
    app_name: AppName, run_name: RunName, *, where: HouseFlags, output: FormatOption = Format.TABLE
) -> None:
    """Give a run the expected answers and metadata of its dataset's newest version. The app is not called."""
    with where.open_app(app_name) as app:
        counts = app.get_run(run_name).update_dataset()
    text = (
        f"Run {run_name!r} is on version {counts['dataset_version']}. "
        f"Records relabelled: {counts['relabelled']:,}; retired: {counts['retired']:,}; "
        f"pending: {counts['pending']:,}. Scores outdated: {sum(counts['outdated_scores'].values()):,}."
    )
    print_result(counts, text, output)


def _delete(
    name: _Name,
    purge: Annotated[bool, Option("--purge", help="Also erase its cases, in every version.")] = False,
    *,
    where: HouseFlags,
) -> None:
    """Delete a dataset, which frees its name."""
    with where.open() as house:
        house.dataset(name).delete(purge)
    print(f"Dataset {name!r} was {'purged' if purge else 'deleted'}.")


def _print_version(dataset: "Dataset", version: int, output: Format) -> None:
    cases = int(dataset.versions().set_index("version")["cases"][version])
    text = f"Dataset {dataset.name!r} is at version {version}, with {format_count(cases, 'case')}."
    print_result({"dataset_name": dataset.name, "version": version, "cases": cases}, text, output)


def _print_filled(frame: "pd.DataFrame", output: Format) -> None:
    """For people, leave out the columns that no row fills."""
    print_frame(frame if output is Format.JSON or frame.empty else frame.dropna(axis="columns", how="all"), output)


_COMMANDS = _put, _remove, _add_records, _list, _versions, _cases, _diff, _run, _update_run, _delete
group = build_group("Keep a versioned set of cases, and run an app on it.", *_COMMANDS)
