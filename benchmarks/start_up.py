"""How long commands take on a small embedded folder, beside a bare import of Snowpark and DuckDB.

They take turns, and each figure is a median. An untimed first round compiles the modules, as installing does.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.whole_job import evalhouse, job
from benchmarks.workload import logs, print_table

BARE = "import snowflake.snowpark, duckdb"
PROGRAM = "from evalhouse.cli.main import run_program; run_program()"
COMMANDS = [
    "--help",
    "runs app --local {folder}",
    "ingest logs r{turn} {source} -m input=question -m output=answer -m ground_truth_output=expected --local {folder}",
    "score logs r{turn} exact_match --local {folder}",
    "compare app app-1 app-2 --local {folder}",
    "gate app app-1 app-2 --margin words=25 --local {folder}",
]
GATE_IS_INCONCLUSIVE = 3


def time_python(arguments: list[str], environment: dict[str, str]) -> tuple[float, float]:
    """The wall time and the CPU time of a new Python."""
    started, before = time.perf_counter(), os.times()
    done = subprocess.run([sys.executable, "-c", *arguments], env=environment, capture_output=True, text=True)
    if done.returncode not in (0, GATE_IS_INCONCLUSIVE):
        sys.exit(done.stdout + done.stderr)
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - started, cpu


def time_round(environment: dict[str, str], **blanks: object) -> dict[str, tuple[float, float]]:
    """The times of the bare import and of each command, with its blanks filled in."""
    times = {BARE: time_python([BARE], environment)}
    for command in COMMANDS:
        words = [word.format(**blanks) for word in command.split()]
        times[f"evalhouse {words[0]}"] = time_python([PROGRAM, *words], environment)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=15)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as name:
        folder, source = Path(name, "warehouse"), Path(name, "logs.csv")
        logs(100, 1).to_csv(source, index=False)
        product = evalhouse(folder)
        job(product, "app", 100)
        product.close()
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(Path(name, "compiled"))}
        rounds = [time_round(environment, folder=folder, source=source, turn=turn) for turn in range(repeats + 1)]
    times = {label: [median(each[label][kind] for each in rounds[1:]) for kind in (0, 1)] for label in rounds[0]}
    rows = [
        [f"`{label}`", *(f"{own:.2f} s ({own / bare:.2f}x)" for own, bare in zip(pair, times[BARE], strict=True))]
        for label, pair in times.items()
    ]
    print_table(["Runs of 100 records", "Wall time", "CPU time"], rows)


if __name__ == "__main__":
    main()
