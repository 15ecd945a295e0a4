"""Each feature from Python, by SQL and from the command line, on data of several shapes.

The features are those of the main job; benchmarks/workflows.py has the rest. Name shapes as arguments
to run only those.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import evalhouse as eh
from benchmarks.interfaces import (
    Feature,
    Features,
    add_log_run,
    compare,
    get_run,
    make_table,
    map_flags,
    print_seconds,
    time_features,
)
from benchmarks.workload import SPEC, logs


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


def prepare(shape: str, house: eh.House) -> Features:
    """The features fill the run `a`, and compare it with `b`."""
    for seed, name in enumerate("ba"):
        (frame := SHAPES[shape](seed)).to_parquet(f"{name}.parquet")
    scores = {f"SCORE.{name}": name for name in frame if name.startswith(("score_", "passed"))}
    for name in scores.values():
        house.register_metric(name, {"kind": "imported", "higher_is_better": True})
    spec = SPEC | scores | {"METADATA.topic": "topic"}
    add_log_run(house, "a", spec)
    other = add_log_run(house, "b", spec)
    other.start("b.parquet")
    other.compute_metrics(["exact_match", "token_f1"])
    make_table(house, "SOURCE", frame.assign(contexts=frame["contexts"].map(repr)))
    house.query("CREATE STAGE EXPORTS")

    pair, both = ["app", "a", "b"], "'app', 'a', 'b'"
    return {
        "Ingest": Feature(
            lambda house: get_run(house, "a").start("a.parquet"),
            "CALL START_RUN('app', 'a', 'SOURCE')",
            ["ingest", "app", "a", "a.parquet", *map_flags(spec)],
        ),
        "Two built-in metrics": Feature(
            lambda house: get_run(house, "a").compute_metrics(["exact_match", "token_f1"]),
            "CALL COMPUTE_METRICS('app', 'a', ['exact_match', 'token_f1'])",
            ["score", "app", "a", "exact_match", "token_f1"],
        ),
        "Estimate a judge": Feature(
            lambda house: get_run(house, "a").estimate_metrics(["groundedness"]),
            "CALL ESTIMATE_METRICS('app', 'a', ['groundedness'])",
            ["score", "app", "a", "groundedness", "--estimate"],
        ),
        "Compare": Feature(lambda house: compare(house).summary(), f"CALL COMPARE_RUNS({both})", ["compare", *pair]),
        "Compare and gate": Feature(
            lambda house: compare(house).gate({"token_f1": 0.5}),
            f"CALL CHECK_GATE({both}, {{'token_f1': 0.5}})",
            ["gate", *pair, "--margin=token_f1=0.5"],
        ),
        "Compare and slice": Feature(
            lambda house: compare(house).slices("topic"),
            f"CALL COMPARE_SLICES({both}, 'topic')",
            ["compare", *pair, "--slice-by=topic"],
        ),
        "Compare and export": Feature(
            lambda house: compare(house).export("python.csv"),
            f"CALL EXPORT_DIFF({both}, '@EXPORTS/diff.csv')",
            ["export", *pair, "command.csv"],
        ),
        "Leaderboard": Feature(
            lambda house: house.leaderboard("app"), "CALL LEADERBOARD('app')", ["leaderboard", "app"]
        ),
    }


if __name__ == "__main__":
    by_shape = {}
    for shape in SHAPES:
        if not sys.argv[1:] or any(wanted in shape for wanted in sys.argv[1:]):
            by_shape[shape] = time_features(partial(prepare, shape))
    print_seconds(by_shape)
