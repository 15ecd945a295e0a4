"""The datasets: their versions, the cases of one, and what changed between two."""

from evalhouse.connection import to_rows
from evalhouse.reports.findings import Row
from evalhouse.viewer import controls
from evalhouse.viewer.cached_reader import Reader
from evalhouse.viewer.controls import Pager, add_row, show
from evalhouse_core.phrases import format_count

PAGE = 20


def draw(reader: Reader, app_name: str) -> None:
    """Draw the dataset that the address names. Datasets belong to no app."""
    names = list(reader.frame("LIST_DATASETS")["dataset_name"])
    if not names:
        show("parts.notice", "There are no datasets yet. Make one with evalhouse dataset put, or from a record's page.")
        return
    bar = add_row(vertical_alignment="bottom")
    with bar:
        name = controls.choose_one("Dataset", "dataset", names, clears=("version", "since"), width=220)
        tab = controls.choose_tab("tab", {"versions": "Versions", "cases": "Cases", "changes": "Changes"})
    versions = to_rows(reader.frame("GET_DATASET_VERSIONS", dataset_name=name))[::-1]
    numbers, pager = [str(row["version"]) for row in versions], Pager(PAGE)
    if tab == "versions":
        _draw_versions(versions, pager)
        return
    page = {"dataset_name": name, "row_offset": pager.offset, "row_limit": PAGE + 1}
    with bar:
        version = int(controls.choose_one("Version", "version", numbers, clears=("since",), width=100))
        earlier = [number for number in numbers if int(number) < version]
        since = controls.choose_one("Since", "since", earlier, width=100) if earlier and tab == "changes" else None
    with controls.reset_container("dataset", (name, tab, version, since, pager.offset)):
        if tab == "cases":
            rows = to_rows(reader.frame("GET_DATASET_CASES", version=version, **page))
            show("datasets.cases", rows[:PAGE])
            pager.draw_below(len(rows), versions[numbers.index(str(version))]["cases"], "This version has no cases.")
        elif since:
            rows = to_rows(reader.frame("DIFF_DATASET", version_a=int(since), version_b=version, **page))
            show("datasets.changes", rows[:PAGE])
            pager.draw_below(len(rows), None, "These two versions have the same cases.")
        else:
            show("parts.aside", "This is the first version, so all its cases are new.")


def _draw_versions(versions: list[Row], pager: Pager) -> None:
    rest = versions[pager.offset :]
    for row in rest[:PAGE]:
        number = str(row["version"])
        with add_row(border=True):
            show("datasets.version", row)
            if row["version"] > 1:
                controls.draw_link("What changed", f"changes-{number}", tab="changes", version=number, since=None)
            label = format_count(row["cases"], "case")
            controls.draw_link(label, f"cases-{number}", tab="cases", version=number, since=None)
    pager.draw_below(len(rest), len(versions), "")
