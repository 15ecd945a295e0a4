"""Two runs from Parquet files with five metrics, at 100,000 and 1,000,000 records a run, each in a fresh process."""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import evalhouse as eh
from benchmarks.workload import SPEC, Stopwatch, logs, peak_megabytes, print_table

IMPORTED = {f"SCORE.{name}": name for name in ("passed", "grade", "similarity")}
PART = 50_000


def write_logs(path: Path, count: int, seed: int) -> None:
    parts = (pa.Table.from_pandas(logs(min(PART, count - first), seed, first)) for first in range(0, count, PART))
    first = next(parts)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for part in parts:
            writer.write_table(part)


def job(folder: Path) -> dict[str, float]:
    watch, runs = Stopwatch(), []
    with eh.connect(folder / "warehouse") as house:
        app = eh.App(app_name="scale", connector=house)
        for name in ("passed", "grade", "similarity"):
            house.register_metric(name, {"kind": "imported", "higher_is_better": True})
        for name in ("a", "b"):
            spec = SPEC | IMPORTED | {"METADATA.topic": "topic"}
            runs.append(
                app.add_run(eh.RunConfig(run_name=name, dataset_name=name, dataset_spec=spec, mode="LOG_INGESTION"))
            )
            with watch("Ingest both, with three imported scores"):
                runs[-1].start(folder / f"{name}.parquet")
            with watch("`exact_match` and `token_f1` on both"):
                runs[-1].compute_metrics(["exact_match", "token_f1"])
        with watch("Compare five metrics"):
            diff = runs[0].compare(runs[1])
            diff.summary()
        with watch("Slices by 20 topics"):
            diff.slices("topic")
        with watch("Export"):
            diff.export(folder / "diff.csv")
        with watch("A page of 50 records"):
            runs[0].get_records(limit=50)
    return {**watch, "memory": peak_megabytes()}


def measure(count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        for seed, run in enumerate("ab"):
            write_logs(Path(name, f"{run}.parquet"), count, seed)
        return fresh.submit(job, Path(name)).result()


def main() -> None:
    sizes = [int(size) for size in sys.argv[1:]] or [100_000, 1_000_000]
    results = [measure(size) for size in sizes]
    rows = [
        [step, *(f"{each[step]:.2f} s" for each in results), f"{results[-1][step] / results[0][step]:.1f}x"]
        for step in results[0]
        if step != "memory"
    ]
    rows.append(["Peak memory", *(f"{each['memory']:,.0f} MB" for each in results), ""])
    print_table(["Step", *(f"{size:,} a run" for size in sizes), "Growth"], rows)


if __name__ == "__main__":
    main()
