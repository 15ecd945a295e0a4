"""Each feature from Python, by SQL and from the command line, on data of several shapes.

The command's times include starting Python and opening the folder. Name shapes as arguments to run only those.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import evalhouse as eh
from benchmarks.workload import SPEC, Stopwatch, logs, print_table

EVALHOUSE = Path(sys.executable).with_name("evalhouse")


def many_metrics(seed: int) -> pd.DataFrame:
    scores = np.random.default_rng(seed).random((10_000, 47)).round(seed + 2)
    return logs(10_000, seed).join(pd.DataFrame(scores).add_prefix("score_"))


def many_repeats(seed: int) -> pd.DataFrame:
    frame = logs(50_000, seed)
    return frame.assign(question=np.resize(frame["question"][:500], len(frame)))


def long_texts(seed: int) -> pd.DataFrame:
    frame = logs(1_000, seed, context_words=3_200)
    return frame.assign(answer=frame["contexts"].str.join(" "))


SHAPES: dict[str, Callable[[int], pd.DataFrame]] = {
    "100 records": lambda seed: logs(100, seed),
    "50,000 records": lambda seed: logs(50_000, seed),
    "1,000 records with 50 KB answers and contexts": long_texts,
    "10,000 records with 50 metrics": many_metrics,
    "500 inputs with 100 trials": many_repeats,
}


class Feature(NamedTuple):
    python: Callable[[], object]
    sql: str
    command: list[str]


def features(house: eh.House, folder: Path, spec: dict[str, str]) -> dict[str, Feature]:
    """Each interface ingests and scores a run named after it. All compare the runs `python` and `other`."""
    app = eh.App(app_name="app", connector=house)

    def config(name: str) -> dict[str, object]:
        return {"run_name": name, "dataset_name": "logs", "dataset_spec": spec, "mode": "LOG_INGESTION"}

    run, other = (app.add_run(eh.RunConfig(**config(name))) for name in ("python", "other"))
    other.start(folder / "1.parquet")
    other.compute_metrics(["exact_match", "token_f1"])
    house.call("CREATE_RUN", app_name="app", app_version="base", config=config("sql"))
    table = pd.read_parquet(folder / "0.parquet").rename(columns=str.upper)
    house.session.write_pandas(
        table.assign(CONTEXTS=table["CONTEXTS"].map(list).map(repr)), "SOURCE", auto_create_table=True
    )
    house.query("CREATE STAGE EXPORTS")

    pair, both = ["app", "python", "other"], "'app', 'python', 'other'"
    return {
        "Ingest": Feature(
            lambda: run.start(folder / "0.parquet"),
            "CALL START_RUN('app', 'sql', 'SOURCE')",
            ["ingest", "app", "command", str(folder / "0.parquet"), *(f"--map={k}={v}" for k, v in spec.items())],
        ),
        "Two built-in metrics": Feature(
            lambda: run.compute_metrics(["exact_match", "token_f1"]),
            "CALL COMPUTE_METRICS('app', 'sql', ['exact_match', 'token_f1'])",
            ["score", "app", "command", "exact_match", "token_f1"],
        ),
        "Estimate a judge": Feature(
            lambda: run.estimate_metrics(["groundedness"]),
            "CALL ESTIMATE_METRICS('app', 'sql', ['groundedness'])",
            ["score", "app", "command", "groundedness", "--estimate"],
        ),
        "Compare": Feature(lambda: run.compare(other).summary(), f"CALL COMPARE_RUNS({both})", ["compare", *pair]),
        "Compare and gate": Feature(
            lambda: run.compare(other).gate({"token_f1": 0.5}),
            f"CALL CHECK_GATE({both}, {{'token_f1': 0.5}})",
            ["gate", *pair, "--margin=token_f1=0.5"],
        ),
        "Compare and slice": Feature(
            lambda: run.compare(other).slices("topic"),
            f"CALL COMPARE_SLICES({both}, 'topic')",
            ["compare", *pair, "--slice-by=topic"],
        ),
        "Compare and export": Feature(
            lambda: run.compare(other).export(folder / "python.csv"),
            f"CALL EXPORT_DIFF({both}, '@EXPORTS/diff.csv')",
            ["export", *pair, str(folder / "command.csv")],
        ),
        "Leaderboard": Feature(app.leaderboard, "CALL LEADERBOARD('app')", ["leaderboard", "app"]),
    }


def measure(shape: str, folder: Path) -> None:
    for seed in range(2):
        (frame := SHAPES[shape](seed)).to_parquet(folder / f"{seed}.parquet")
    scores = {f"SCORE.{name}": name for name in frame if name.startswith(("score_", "passed"))}
    python, sql, command = Stopwatch(), Stopwatch(), Stopwatch()
    with eh.connect(folder / "warehouse") as house:
        for name in scores.values():
            house.register_metric(name, {"kind": "imported", "higher_is_better": True})
        timed = features(house, folder, SPEC | scores | {"METADATA.topic": "topic"})
        for name, feature in timed.items():
            with python(name):
                feature.python()
            with sql(name):
                house.query(feature.sql)
    for name, feature in timed.items():
        with command(name):
            subprocess.run(
                [EVALHOUSE, *feature.command, "--local", folder / "warehouse"], check=True, capture_output=True
            )
    rows = [(name, *(f"{watch[name]:.2f} s" for watch in (python, sql, command))) for name in timed]
    print_table([shape, "Python", "SQL", "Command"], rows)


if __name__ == "__main__":
    for shape in SHAPES:
        if not sys.argv[1:] or any(wanted in shape for wanted in sys.argv[1:]):
            with tempfile.TemporaryDirectory() as folder:
                measure(shape, Path(folder))
