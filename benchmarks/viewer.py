"""How long each page of the viewer takes to appear in Chromium, with many large runs in an embedded folder.

python -m benchmarks.viewer [--runs 30] [--records 100000] [--folder FOLDER]

A named folder is filled once and kept, and gains one label each time. CPU seconds are the server's, over all its
threads (Linux).
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import evalhouse as eh
from benchmarks.workload import SPEC, logs, print_table
from tests.viewer.browsing import chromium, move, press, viewer, visit, wait_for

_HIGHEST = {"passed": 1, "grade": 3, "similarity": 1}
_INGESTED = 3


def fill(folder: Path, runs: int, records: int) -> None:
    """Ingest the first runs, and copy their rows for the others, which is far quicker. Each run is promoted."""
    spec = SPEC | {f"SCORE.{name}": name for name in _HIGHEST} | {"METADATA.topic": "topic", "COST.COST": "cost"}
    with eh.connect(folder) as house:
        for name, highest in _HIGHEST.items():
            scale = {"min_score": 0, "max_score": highest, "higher_is_better": True}
            house.register_metric(name, {"kind": "imported", **scale})
        app, made = eh.App(app_name="large", connector=house), []
        for number in range(runs):
            config = eh.RunConfig(
                run_name=f"run-{number}", dataset_name="logs", mode="LOG_INGESTION", dataset_spec=spec
            )
            made.append(run := app.add_run(config))
            if number < _INGESTED:
                run.start(logs(records, number).assign(cost=0.001 * (number + 1)))
            for table in ("RECORDS", "RUN_METRICS", "SCORES") if number >= _INGESTED else ():
                name, source = f"{house.home}.{table}", made[number % _INGESTED].run_id
                copy = f"SELECT * REPLACE ('{run.run_id}' AS RUN_ID) FROM {name} WHERE RUN_ID = '{source}'"
                house.query(f"INSERT INTO {name} {copy}")
            run.promote("released" if number < runs - 1 else "newest")
        golden, cases = house.dataset("golden"), logs(records, 0)
        for rows in (cases, cases[:100].assign(expected="corrected")):
            golden.put(rows, {"INPUT": "question", "GROUND_TRUTH_OUTPUT": "expected"})


def read_cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def browse(folder: Path, log: Path) -> list[tuple[str, str, str]]:
    """Each time runs from the click until the page is whole, in the order in which a person would click."""
    rows = []
    with viewer(log, "--local", folder, "--no-browser") as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.set_default_timeout(600_000)

        @contextmanager
        def timed(step: str, words: str) -> Iterator[None]:
            wall, cpu = time.perf_counter(), read_cpu_seconds(server.pid)
            yield
            wait_for(page, words)
            rows.append((step, f"{time.perf_counter() - wall:.1f}", f"{read_cpu_seconds(server.pid) - cpu:.1f}"))

        def click(step: str, button: str, words: str) -> None:
            with timed(step, words):
                press(page, button)

        def enter(step: str, label: str, text: str, words: str) -> None:
            with timed(step, words):
                page.get_by_label(label).fill(text)
                page.keyboard.press("Enter")

        with timed("First visit, with Streamlit's own start: datasets", "Version 2"):
            visit(page, server, view="datasets")
        click("What changed in a dataset", "What changed", "relabelled")
        click("Runs", "Runs", "mean, with its")
        click("A run", "Open", "1 to 25 of")
        click("Its next 25 records", "Next", "26 to 50 of")
        click("Its worst records", "Worst first", "Records where")
        enter("Search", "Search", "case 777?", "1 to 1 of 1")
        click("A record", "Open", "Retrieved contexts")
        with timed("Compare: the gate and each metric", "Margin 0."):
            press(page, "Compare runs")
        enter("Another margin", "Margin 1", "0.05", "Margin 0.05.")
        click("The worst 10 regressions", "Cases", "1 to 10 of")
        click("The next 10", "Next", "11 to 20 of")
        click("20 slices", "Slices", "1 to 20 of 20")
        with timed("A slice's regressions", "Only the cases"):
            page.get_by_role("button", name="regressed").first.click()
        click("Review: 50 drawn cases", "Review", "Answer to label")
        with timed("A label, and the next answer", "Answer to label"):
            comment = page.get_by_placeholder("Comment").element_handle()
            page.keyboard.press("1")
            comment.wait_for_element_state("hidden")
        click("Releases", "Releases", "shared cases")
        for step, words, address in (
            ("Sweep, with nothing cached", "A filled dot", {"view": "sweep"}),
            ("A link straight to regressions, with nothing cached", "1 to 10 of", {"view": "compare", "tab": "cases"}),
        ):
            visit(page, server, view="datasets")
            with timed(step, words):
                move(page, words, **address)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--folder", type=Path)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = asked.folder or Path(temporary, "warehouse")
        if not folder.exists():
            fill(folder, asked.runs, asked.records)
        rows = browse(folder, Path(temporary, "log"))
    print_table([f"{asked.runs} runs of {asked.records:,} records, 3 metrics", "Seconds", "CPU seconds"], rows)


if __name__ == "__main__":
    main()
