"""How long each page of the viewer takes to appear in Chromium, with two large runs in an embedded folder.

python -m benchmarks.viewer [RECORDS]
"""

import sys
import tempfile
from pathlib import Path

import evalhouse as eh
from benchmarks.workload import SPEC, Stopwatch, logs, print_table
from tests.viewer.browsing import chromium, press, settle, viewer, visit

_SCORES = {f"SCORE.{name}": name for name in ("passed", "grade", "similarity")}
_RUNS = ("baseline", "candidate")


def fill(folder: Path, count: int) -> None:
    with eh.connect(folder) as house:
        app = eh.App(app_name="large", connector=house)
        for name in _SCORES.values():
            house.register_metric(name, {"kind": "imported", "higher_is_better": True})
        for seed, name in enumerate(_RUNS):
            spec = SPEC | _SCORES | {"METADATA.topic": "topic"}
            config = eh.RunConfig(run_name=name, dataset_name="logs", mode="LOG_INGESTION", dataset_spec=spec)
            app.add_run(config).start(logs(count, seed))


def browse(folder: Path) -> Stopwatch:
    """Each time runs from the click until the page is whole. None is answered from the viewer's memory."""
    watch = Stopwatch()
    with viewer(folder.with_name("log"), "--local", folder, "--no-browser") as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1360, "height": 900})
        page.set_default_timeout(300_000)

        def timed(step: str, button: str, shown: str) -> None:
            with watch(step):
                press(page, button)
                page.locator(shown).first.wait_for()
                settle(page)

        with watch("First visit, with Streamlit's own start"):
            visit(page, server)
        with watch("Runs"):
            press(page, "Refresh")
            page.wait_for_selector('[data-test-script-state="running"]')
            settle(page)
        timed("A run: distributions and the first 25 records", "Open", ".line")
        timed("The next 25 records", "Next", "text=26 to 50")
        with watch("Search"):
            page.get_by_placeholder("Search inputs").fill("case 777?")
            page.keyboard.press("Enter")
            page.get_by_text("1 to 1", exact=True).wait_for()
            settle(page)
        timed("A record", "Open", "text=Retrieved contexts")
        page.get_by_role("button", name="Close", exact=True).click()
        page.wait_for_url(lambda url: "record" not in url)
        settle(page)
        timed("Compare: the verdict and the worst 10 regressions", "Compare", ".item")
        timed("The next 10 regressions", "Next", "text=11 to 20")
        timed("20 slices", "Slices", "text=topic 19")
    return watch


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 100_000
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "warehouse")
        fill(folder, count)
        watch = browse(folder)
        with eh.connect(folder) as house, watch("The report"):
            baseline, candidate = map(eh.App(app_name="large", connector=house).get_run, _RUNS)
            size = len(baseline.compare(candidate).to_html().encode())
    print_table([f"Two runs of {count:,} records, 3 metrics", "Seconds"], [(s, f"{t:.1f}") for s, t in watch.items()])
    print(f"The report takes {size / 1000:.0f} kB.")


if __name__ == "__main__":
    main()
