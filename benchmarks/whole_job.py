"""The main job on Evalhouse's embedded warehouse and on TruLens's SQLite default, with the same data.

Each product runs in a process of its own. Imports, opening the store and one warm-up job are not timed.
"""

import argparse
import hashlib
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.workload import SPEC, Stopwatch, logs, peak_megabytes, print_table, word_count

STEPS = {
    "ingest": ("Ingest a DataFrame", 2),
    "score": ("One Python metric", 2),
    "records": ("`get_records`", 2),
    "compare": ("Compare, with `summary()` and `items_df()`", 1),
    "whole": ("Two ingests, two scorings, one comparison", 1),
}


class Product(NamedTuple):
    """`settle` waits until what a step wrote is stored."""

    make_app: Callable[[str, str], Any]
    make_config: Any
    api: Any
    settle: Callable[[], object] = lambda: None


def evalhouse(folder: Path) -> Product:
    import evalhouse as eh

    house = eh.connect(folder)
    return Product(lambda name, version: eh.App(app_name=name, app_version=version, connector=house), eh.RunConfig, eh)


def trulens(folder: Path) -> Product:
    from trulens import core
    from trulens.apps.app import TruApp
    from trulens.core.run import RunConfig

    session = core.TruSession(database_url=f"sqlite:///{folder}/default.sqlite")

    def make_app(name: str, version: str) -> Any:
        return TruApp(None, app_name=name, app_version=version, connector=session.connector)

    return Product(make_app, RunConfig, core, lambda: session.force_flush(600_000))


def job(product: Product, name: str, count: int) -> dict[str, Any]:
    make_app, make_config, api, settle = product
    watch, runs, content = Stopwatch(), [], hashlib.sha256()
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
        content.update(records.sort_values("input")[["input", "output", "words"]].to_csv(index=False).encode())
    with watch("compare"):
        diff = runs[0].compare(runs[1])
        summary, items = diff.summary(), diff.items_df("words")
    watch["whole"] = watch["ingest"] + watch["score"] + watch["compare"]
    return {**watch, "delta": float(summary["mean_delta"].iloc[0]), "items": len(items), "content": content.hexdigest()}


def work(product_name: str, count: int, repeats: int, result: Path) -> None:
    product = {"evalhouse": evalhouse, "trulens": trulens}[product_name](result.parent)
    job(product, "warm", 20)
    jobs = [job(product, f"timed{number}", count) for number in range(repeats)]
    medians = {step: median(each[step] for each in jobs) for step in STEPS}
    result.write_text(json.dumps(jobs[0] | medians | {"megabytes": peak_megabytes()}))


def measure(python: str, product: str, count: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.json")
        command = [python, "-m", "benchmarks.whole_job", "--work", product, str(count), str(result)]
        environment = os.environ | {"OTEL_BSP_MAX_QUEUE_SIZE": "10000000"}  # TruLens drops rows otherwise.
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return json.loads(result.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trulens-python", help="A Python that has trulens-core and trulens-feedback.")
    parser.add_argument("--records", type=int, nargs="+", default=[100, 10_000])
    parser.add_argument("--work", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        product, count, result = options.work
        return work(product, int(count), 3 if int(count) <= 1000 else 1, Path(result))

    for count in options.records:
        ours, theirs = measure(sys.executable, "evalhouse", count), measure(options.trulens_python, "trulens", count)
        same = ours["content"] == theirs["content"] and ours["items"] == theirs["items"] == count
        if not (same and math.isclose(ours["delta"], theirs["delta"], abs_tol=1e-9)):
            a, b = (logs(count, seed)["answer"].map(word_count).mean() for seed in (1, 2))
            sys.exit(f"The products disagree, and the true delta is {b - a}.\nEvalhouse: {ours}\nTruLens: {theirs}")
        rows = [
            (label, f"{theirs[step] / times:.2f} s", f"{ours[step] / times:.3f} s", f"{theirs[step] / ours[step]:.1f}x")
            for step, (label, times) in STEPS.items()
        ]
        memory = [f"{side['megabytes']:,.0f} MB" for side in (theirs, ours)]
        rows.append(("Peak memory", *memory, f"{theirs['megabytes'] / ours['megabytes']:.1f}x"))
        print_table([f"{count:,} records a run", "TruLens", "Evalhouse", "Ratio"], rows)
    return None


if __name__ == "__main__":
    main()
