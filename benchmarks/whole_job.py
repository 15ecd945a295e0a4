"""The main job on Evalhouse's embedded warehouse, TruLens's SQLite default and pydantic_evals, with the same data.

Each product runs in a process of its own. Imports, opening the store and one warm-up job are not timed.
A peer is measured if its Python is given.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.workload import SPEC, Stopwatch, hash_records, logs, peak_megabytes, print_table, word_count

STEPS = {
    "ingest": ("Ingest a DataFrame", 2),
    "score": ("One Python metric", 2),
    "records": ("Read the records and scores", 2),
    "compare": ("Compare, with means and items", 1),
    "whole": ("Two ingests, two scorings, one comparison", 1),
}


class Product(NamedTuple):
    """`settle` waits until what a step wrote is stored."""

    make_app: Callable[[str, str], Any]
    make_config: Any
    api: Any
    settle: Callable[[], object] = lambda: None
    close: Callable[[], object] = lambda: None


def evalhouse(folder: Path) -> Product:
    import evalhouse as eh

    house = eh.connect(folder)

    def make_app(name: str, version: str) -> Any:
        return eh.App(app_name=name, app_version=version, connector=house)

    return Product(make_app, eh.RunConfig, eh, close=house.close)


def trulens(folder: Path) -> Product:
    from trulens import core
    from trulens.apps.app import TruApp
    from trulens.core.run import RunConfig

    session = core.TruSession(database_url=f"sqlite:///{folder}/default.sqlite")

    def make_app(name: str, version: str) -> Any:
        return TruApp(None, app_name=name, app_version=version, connector=session.connector)

    return Product(make_app, RunConfig, core, lambda: session.force_flush(600_000))


def job(product: Product, name: str, count: int) -> dict[str, Any]:
    make_app, make_config, api, settle, _ = product
    watch, runs, content = Stopwatch(), [], []
    selectors = {"text": api.Selector.select_record_output()}
    for seed in (1, 2):
        frame, app = logs(count, seed), make_app(name, f"v{seed}")
        config = make_config(run_name=f"{name}-{seed}", dataset_name="logs", dataset_spec=SPEC, mode="LOG_INGESTION")
        metric = api.Metric(name="words", implementation=word_count, selectors=selectors, higher_is_better=True)
        with watch("ingest"):
            runs.append(app.add_run(config))
            runs[-1].start(input_df=frame)
            settle()
        with watch("score"):
            runs[-1].compute_metrics([metric])
            settle()
        with watch("records"):
            records = runs[-1].get_records()
        content.append(hash_records(records))
    with watch("compare"):
        diff = runs[0].compare(runs[1])
        summary, items = diff.summary(), diff.items_df("words")
    return {**watch, "delta": float(summary["mean_delta"].iloc[0]), "items": len(items), "content": content}


def open_product(name: str, folder: Path) -> Callable[[str, int], dict[str, Any]]:
    """A function that does one job, given a name for it and the number of records."""
    if name.startswith("pydantic_evals"):
        from benchmarks.pydantic_evals_job import run_job

        return partial(run_job, max_concurrency=1 if name.endswith("serial") else None)
    return partial(job, {"Evalhouse": evalhouse, "TruLens": trulens}[name](folder))


def work(product: str, count: int, repeats: int, result: Path) -> None:
    run_job = open_product(product, result.parent)
    run_job("warm", 20)
    jobs = [run_job(f"timed{number}", count) for number in range(repeats)]
    for each in jobs:
        each["whole"] = each["ingest"] + each["score"] + each["compare"]
    medians = {step: median(each[step] for each in jobs) for step in STEPS}
    result.write_text(json.dumps(jobs[0] | medians | {"megabytes": peak_megabytes()}))


def measure(python: str, product: str, count: int, repeats: int) -> dict[str, Any]:
    """The figures of the median process. A single job is timed in five, but for TruLens's, which takes minutes."""
    processes = 5 if repeats == 1 and product != "TruLens" else 1
    results = [measure_process(python, product, count, repeats) for _ in range(processes)]
    return sorted(results, key=lambda result: result["whole"])[processes // 2]


def measure_process(python: str, product: str, count: int, repeats: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.json")
        command = [python, "-m", "benchmarks.whole_job", "--work", product, str(count), str(repeats), str(result)]
        environment = os.environ | {"OTEL_BSP_MAX_QUEUE_SIZE": "10000000"}  # TruLens drops rows otherwise.
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return json.loads(result.read_text())


def check_agreement(ours: dict[str, Any], peer: str, theirs: dict[str, Any], count: int) -> None:
    same = ours["content"] == theirs["content"] and ours["items"] == theirs["items"] == count
    if not (same and math.isclose(ours["delta"], theirs["delta"], abs_tol=1e-9)):
        a, b = (logs(count, seed)["answer"].map(word_count).mean() for seed in (1, 2))
        sys.exit(f"The products disagree, and the true delta is {b - a}.\nEvalhouse: {ours}\n{peer}: {theirs}")


def print_results(ours: dict[str, Any], peers: dict[str, dict[str, Any]], count: int) -> None:
    """Each peer's figure is followed by its ratio to Evalhouse's."""
    lines = [(label, step, times, "{:.3f} s") for step, (label, times) in STEPS.items()]
    rows = [
        [label, form.format(ours[key] / times)]
        + [f"{form.format(theirs[key] / times)} ({theirs[key] / ours[key]:.1f}x)" for theirs in peers.values()]
        for label, key, times, form in [*lines, ("Peak memory", "megabytes", 1, "{:,.0f} MB")]
    ]
    print_table([f"{count:,} records a run", "Evalhouse", *peers], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trulens-python", help="A Python that has trulens-core and trulens-feedback.")
    parser.add_argument("--pydantic-evals-python", help="A Python that has pydantic-evals and pandas.")
    parser.add_argument("--records", type=int, nargs="+", default=[100, 10_000])
    parser.add_argument("--repeats", type=int, help="Jobs to take the median of: 5 up to 1,000 records, and else 1.")
    parser.add_argument("--work", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        product, count, repeats, result = options.work
        return work(product, int(count), int(repeats), Path(result))

    pythons = {"TruLens": options.trulens_python}
    pythons |= dict.fromkeys(["pydantic_evals", "pydantic_evals, serial"], options.pydantic_evals_python)
    for count in options.records:
        repeats = options.repeats or (5 if count <= 1000 else 1)
        ours = measure(sys.executable, "Evalhouse", count, repeats)
        peers = {peer: measure(python, peer, count, repeats) for peer, python in pythons.items() if python}
        for peer, theirs in peers.items():
            check_agreement(ours, peer, theirs, count)
        print_results(ours, peers, count)
    return None


if __name__ == "__main__":
    main()
