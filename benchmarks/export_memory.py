"""How much memory an export adds. The embedded warehouse shares the process, so its part is shown separately.

python -m benchmarks.export_memory --rows 1000000
"""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import evalhouse as eh
from benchmarks.workload import peak_megabytes, print_table


def ingest(folder: Path, rows: int) -> None:
    """Two runs with two metrics, one continuous and one pass or fail."""
    random = np.random.default_rng(0)
    with eh.connect(folder) as house:
        for name in "ab":
            frame = pd.DataFrame(
                {"input": [f"Question {row}" for row in range(rows)], "output": f"Answer of run {name}"}
            )
            frame["SCORE.similarity"], frame["SCORE.passed"] = random.random(rows), random.random(rows) < 0.7
            spec = {column: column for column in frame}
            config = eh.RunConfig(run_name=name, dataset_name="rows", mode="LOG_INGESTION", dataset_spec=spec)
            eh.App(app_name="app", app_version=name, connector=house).add_run(config).start(frame)


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


def measure(folder: Path) -> list[str]:
    with eh.connect(folder) as house:
        a, b = map(eh.App(app_name="app", connector=house).get_run, "ab")
        diff = a.compare(b, metric_directions={"similarity": True, "passed": True})
        batches, resident = house.batches, []

        def watched(*arguments, **named):
            for batch in batches(*arguments, **named):
                resident.append(resident_megabytes())
                yield batch

        house.batches = watched
        before, started = peak_megabytes(), time.perf_counter()
        diff.export(folder / "diff.csv", sort="similarity__delta_asc", include_text=True)
        seconds, size = time.perf_counter() - started, (folder / "diff.csv").stat().st_size / 2**20
    megabytes = [size, max(resident) - resident[0], before, peak_megabytes()]
    return [f"{seconds:.1f}", *(f"{value:,.0f}" for value in megabytes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        with multiprocessing.get_context("spawn").Pool(1) as elsewhere:  # So that ingestion sets no peak here.
            elsewhere.apply(ingest, (Path(folder), rows))
        header = ["Rows", "Seconds", "File, MB", "Added while streaming, MB", "Peak before, MB", "Peak after, MB"]
        print_table(header, [[f"{rows:,}", *measure(Path(folder))]])


if __name__ == "__main__":
    main()
