"""Time each kind of import here and in another checkout, such as the last release's.

    python -m benchmarks.imports CHECKOUT [--records 100 3000 30000] [--kinds csv otlp] [--processes 3]

Each checkout has processes and warehouses of its own for each kind and size, and they take turns. The time includes
making the run. The median of the processes' first imports is shown apart from that of their later ones.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.import_events import requests, write_otlp
from benchmarks.workload import SPEC, logs, print_table

ROOT = Path(__file__).parents[1]
KINDS = ["csv", "jsonl", "parquet", "otlp", "events"]
PACKAGES = ["client", "core", "deploy", "embedded", "procedures", "udfs"]
_IMPORTS = 4  # In each process.


def write_source(folder, kind, count):
    path = folder / f"{count}.{kind}"
    if kind == "csv":
        logs(count, 1).to_csv(path, index=False)
    elif kind == "jsonl":
        logs(count, 1).to_json(path, orient="records", lines=True)
    elif kind == "parquet":
        logs(count, 1).to_parquet(path)
    else:
        write_otlp(path, requests(range(1, count + 1)))
    return path


def store_events(folder, count):
    """Put the events in the warehouse and close it, so that the first import reads them from the disk."""
    import evalhouse as eh
    from tests.support.traces import add_events

    with eh.connect(folder) as house:
        add_events(house, requests(range(1, count + 1)), "DB.APPS.EVENTS", run="run")


def prepare_import(house, path):
    """A function that imports the source as a new run."""
    import evalhouse as eh

    app = eh.App(app_name="atlas", connector=house)
    if path.suffix == ".otlp":
        return lambda name: app.import_traces(path, run_name=name)
    if path.suffix == ".events":
        return lambda name: app.import_events("DB.APPS.EVENTS", run_name=name, source_run="run")

    def ingest(name):
        config = eh.RunConfig(
            run_name=name, dataset_name="logs", source_type="DATAFRAME", dataset_spec=SPEC, mode="LOG_INGESTION"
        )
        run = app.add_run(config)
        run.start(path)
        return run

    return ingest


def serve(path, folder):
    """Import the source under each name that is read, and print the seconds."""
    import evalhouse as eh

    if path.suffix == ".events":
        store_events(folder, int(path.stem))
    with eh.connect(folder) as house:
        run_import = prepare_import(house, path)
        print("ready", flush=True)
        for name in sys.stdin:
            started = time.perf_counter()
            run = run_import(name.strip())
            seconds = time.perf_counter() - started
            assert run.describe()["records"] == int(path.stem)
            print(seconds, flush=True)


def start_worker(checkout, path):
    places = [checkout, *(checkout / name for name in PACKAGES)]
    worker = subprocess.Popen(
        [sys.executable, __file__, str(checkout), "--serve", str(path)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, places))},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    assert worker.stdout.readline() == "ready\n"
    return worker


def time_import(worker, name):
    print(name, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def compare_checkouts(other, path, processes):
    first, later = [], []
    for _ in range(processes):
        with start_worker(ROOT, path) as ours, start_worker(other, path) as theirs:
            for turn in range(_IMPORTS):
                (later if turn else first).append([time_import(it, f"run{turn}") for it in (ours, theirs)])
    medians = [map(median, zip(*times, strict=True)) for times in (first, later)]
    return [f"{here:.2f} / {there:.2f} ({here / there:.2f}x)" for here, there in medians]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--records", type=int, nargs="+", default=[100, 3000, 30_000])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--processes", type=int, default=3)
    parser.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.serve:
            return serve(arguments.serve, Path(folder, "house"))
        cases = [(kind, count) for kind in arguments.kinds for count in arguments.records]
        paths = (write_source(Path(folder), *case) for case in cases)
        times = (compare_checkouts(arguments.checkout.resolve(), path, arguments.processes) for path in paths)
        rows = ([kind, f"{count:,}", *pair] for (kind, count), pair in zip(cases, times, strict=True))
        return print_table(["Source", "Records", "First import, s: here / there", "Later imports"], rows)


if __name__ == "__main__":
    main()
