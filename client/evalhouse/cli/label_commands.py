"""`evalhouse labels`: the commands that draw cases for review, store people's labels and measure a judge by them."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalhouse.atomic_file import open_atomically
from evalhouse.cli.compare_flags import CompareFlags, RunNames, open_request
from evalhouse.cli.flags import (
    AppName,
    FileFlags,
    HouseFlags,
    RunName,
    SourceFiles,
    SourceTable,
    Without,
    build_group,
    parse_pairs,
)
from evalhouse.cli.printing import Format, FormatOption, print_frame, print_json, print_result
from evalhouse_core.phrases import choose_form, format_count
from evalhouse_core.text import make_printable

_Name = Annotated[str, Argument(metavar="LABELS", help="The labels' name, such as human.")]


def _declare(
    name: _Name,
    *,
    min_score: Annotated[float, Option("--min", help="The lowest label.")] = 0,
    max_score: Annotated[float, Option("--max", help="The highest label.")] = 1,
    higher_is_better: Annotated[bool, Option("--higher-is-better/--lower-is-better", help="Their direction.")] = True,
    where: HouseFlags,
) -> None:
    """Declare the range and the direction of the labels of one name."""
    scale = {"min_score": min_score, "max_score": max_score, "higher_is_better": higher_is_better}
    with where.open() as house:
        house.register_metric(name, {"kind": "imported", **scale})
    better = "higher" if higher_is_better else "lower"
    print(make_printable(f"The labels {name!r} run from {min_score:g} to {max_score:g}, and {better} is better."))


def _draw(
    names: RunNames,
    *,
    name: _Name,
    file: Annotated[Path, Argument(help="The CSV file to write.")],
    cases: Annotated[int | None, Option(help="How many cases.", show_default="what the margin needs")] = None,
    margin: Annotated[float | None, Option(help="The loss that can be borne, in the labels' units.")] = None,
    flags: Annotated[CompareFlags, Without({"metrics", "tolerance"})],
    where: HouseFlags,
) -> None:
    """Write both runs' records of random cases to a sheet, with empty columns for people to fill in."""
    from evalhouse_core.csv_export import write_csv

    with open_request(names, flags, where) as request:
        sheet = request.draw_for_review(name, cases, margin)
    with open_atomically(file) as target:
        write_csv([sheet.assign(score="", comment="", labeller="")], target)
    needed = int(sheet["needs_label"].sum())
    to_do = f"of which {needed:,} {choose_form(needed, 'needs', 'need')} a label"
    print(make_printable(f"Wrote {format_count(len(sheet), 'record')} to {file}, {to_do}."))
    if margin is not None:
        print(f"A margin of {margin:g} needs about {sheet.attrs['cases_needed']:,} labelled cases.")


def _add(
    app_name: AppName,
    run_name: RunName,
    name: _Name,
    files: SourceFiles = None,
    table: SourceTable = None,
    labeller: Annotated[str | None, Option(help="Who gave the labels, for rows that do not say.")] = None,
    columns: Annotated[
        list[str] | None, Option("--map", "-m", metavar="FIELD=COLUMN", help="Such as score=rating.")
    ] = None,
    *,
    reading: FileFlags,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """Attach labels to a run's records. A label replaces its labeller's earlier one."""
    with where.open_app(app_name) as app:
        run = app.get_run(run_name)
        named = parse_pairs(columns, "--map")
        added = run.add_labels(name, reading.choose(files), table=table, labeller=labeller, columns=named)
    stored = f"Stored {format_count(added['labels'], 'label')}, which replaced {added['replaced']:,}."
    skipped = f"Skipped {format_count(added['blank'], 'blank row')} and {added['other_runs']:,} of other runs."
    print_result(added, f"{stored} {skipped}", output)


def _list(
    app_name: AppName,
    run_name: RunName,
    name: Annotated[str | None, Argument(metavar="[LABELS]", help="The labels' name; all by default.")] = None,
    *,
    where: HouseFlags,
    output: FormatOption = Format.TABLE,
) -> None:
    """List the labels of a run's records."""
    with where.open_app(app_name) as app:
        print_frame(app.get_run(run_name).get_labels(name), output)


def _remove(
    app_name: AppName,
    run_name: RunName,
    name: _Name,
    labeller: Annotated[str | None, Option(help="Only this person's.")] = None,
    record_ids: Annotated[list[str] | None, Option("--record", metavar="ID", help="Only this record's.")] = None,
    *,
    where: HouseFlags,
) -> None:
    """Delete the labels of a run's records."""
    with where.open_app(app_name) as app:
        removed = app.get_run(run_name).remove_labels(name, labeller=labeller, record_ids=record_ids)
    print(f"Removed {format_count(removed, 'label')}.")


def _agreement(
    app_name: AppName,
    run_name: RunName,
    metric: Annotated[str, Argument(help="The judge's metric.")],
    name: _Name,
    versus: Annotated[str | None, Option(help="Another metric, or a replaced version, to show beside it.")] = None,
    threshold: Annotated[float, Option(help="The share of the range from which a score is high.")] = 0.5,
    worst: Annotated[int, Option(help="How many of the largest disagreements to show.")] = 10,
    *,
    where: HouseFlags,
) -> None:
    """Print, as JSON, how well a metric agrees with labels, and the labellers with each other."""
    with where.open_app(app_name) as app:
        run = app.get_run(run_name)
        print_json(run.judge_agreement(metric, name, threshold=threshold, worst=worst, versus=versus))


_COMMANDS = _declare, _draw, _add, _list, _remove, _agreement
group = build_group("Have people label records, and check a judge by them.", *_COMMANDS)
