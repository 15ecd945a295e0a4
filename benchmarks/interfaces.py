"""Time a feature from Python, by SQL and from the command line, each on its own copy of one warehouse."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import evalhouse as eh
from benchmarks.workload import print_table

EVALHOUSE = Path(sys.executable).with_name("evalhouse")
INTERFACES = ("Python", "SQL", "Command")
_PASSED_OR_INCONCLUSIVE = (0, 3)


class Feature(NamedTuple):
    """One piece of work, as each interface asks for it. `sql` is None where SQL cannot."""

    python: Callable[[eh.House], object]
    sql: str | None
    command: Sequence[str]


Features = Mapping[str, Feature]
Seconds = dict[str, dict[str, float]]


def count_cpu_seconds() -> float:
    """The CPU time of this process and of those that it has waited for, which a busy machine changes little."""
    return sum(os.times()[:4])


def make_table(house: eh.House, name: str, frame: pd.DataFrame) -> None:
    house.session.write_pandas(frame.rename(columns=str.upper), name, auto_create_table=True)


def map_flags(spec: Mapping[str, str]) -> list[str]:
    return [f"--map={key}={column}" for key, column in spec.items()]


def open_app(house: eh.House) -> eh.App:
    return eh.App(app_name="app", connector=house)


def add_log_run(house: eh.House, name: str, spec: Mapping[str, str], **more: Any) -> eh.Run:
    config = eh.RunConfig(run_name=name, dataset_name="logs", dataset_spec=dict(spec), mode="LOG_INGESTION", **more)
    return open_app(house).add_run(config)


def get_run(house: eh.House, name: str) -> eh.Run:
    return open_app(house).get_run(name)


def compare(house: eh.House, baseline: str = "a", candidate: str = "b", **options: Any) -> eh.RunDiff:
    return get_run(house, baseline).compare(get_run(house, candidate), **options)


def time_features(
    prepare: Callable[[eh.House], Features],
    clock: Callable[[], float] = time.perf_counter,
    interfaces: Sequence[str] = INTERFACES,
) -> Seconds:
    """Each feature's seconds by interface. `prepare` fills the warehouse and the current folder, and is not timed.

    The features run in order. A command's time includes starting Python and opening the warehouse.
    """
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        with eh.connect("prepared") as house:
            features = prepare(house)
        seconds: Seconds = {name: {} for name in features}

        def time_each(interface: str, actions: Mapping[str, Callable[[], object]]) -> None:
            for name, action in actions.items():
                began = clock()
                action()
                seconds[name][interface] = clock() - began

        for interface in interfaces:
            shutil.copytree("prepared", interface)
            if interface == "Command":
                time_each(interface, {name: partial(_run, it.command, interface) for name, it in features.items()})
                continue
            with eh.connect(interface) as house:
                calls = {name: partial(it.python, house) for name, it in features.items()}
                queries = {name: partial(house.query, it.sql) for name, it in features.items() if it.sql}
                time_each(interface, calls if interface == "Python" else queries)
    return seconds


def print_seconds(by_input: Mapping[str, Seconds]) -> None:
    """Print a table with a row for each feature, and a column for each input."""
    names = next(iter(by_input.values()))
    rows = [(name, *(_format(seconds[name]) for seconds in by_input.values())) for name in names]
    print_table(["Seconds: Python / SQL / command", *by_input], rows)


def _format(seconds: Mapping[str, float]) -> str:
    return " / ".join(f"{seconds[it]:.2f}" if it in seconds else "-" for it in INTERFACES)


def _run(command: Sequence[str], warehouse: str) -> None:
    done = subprocess.run([EVALHOUSE, *command, "--local", warehouse], capture_output=True, text=True, check=False)
    if done.returncode not in _PASSED_OR_INCONCLUSIVE:
        raise RuntimeError(
            f"evalhouse {' '.join(command):.200} exited with {done.returncode}: {done.stdout}{done.stderr}"
        )
