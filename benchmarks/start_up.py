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
from benchmarks.workload import print_table

BARE = "import snowflake.snowpark, duckdb"
PROGRAM = "from evalhouse.cli.main import run_program; run_program()"
COMMANDS = [
    "--help",
    "runs app --local {folder}",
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "warehouse")
        product = evalhouse(folder)
        job(product, "app", 100)
        product.close()
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(Path(name, "compiled"))}
        programs = {BARE: [BARE]}
        for command in COMMANDS:
            words = [word.format(folder=folder) for word in command.split()]
            programs[f"evalhouse {words[0]}"] = [PROGRAM, *words]
        rounds = [{label: time_python(it, environment) for label, it in programs.items()} for _ in range(repeats + 1)]
    times = {label: [median(each[label][kind] for each in rounds[1:]) for kind in (0, 1)] for label in programs}
    rows = [
        [f"`{label}`", *(f"{own:.2f} s ({own / bare:.2f}x)" for own, bare in zip(pair, times[BARE], strict=True))]
        for label, pair in times.items()
    ]
    print_table(["Two runs of 100 records", "Wall time", "CPU time"], rows)


if __name__ == "__main__":
    main()
