"""Peak resident memory of large ingestions on the embedded warehouse, and how wide sources and long traces scale.

    python -m benchmarks.memory parquet 100000 1000000     # or jsonl or csv: rows with five contexts
    python -m benchmarks.memory otlp 100 1000              # or events: megabytes of spans with 50 KB of contexts
    python -m benchmarks.memory trace 3000 6000 10000      # spans in one trace
    python -m benchmarks.memory columns 20 200             # score columns in 10,000 rows

One process writes the source, and a new one does all the steps. A figure is the most that this process held during a
step, as Linux counts it (VmHWM). It stops if it passes `--cap`. TMPDIR needs room for five times the source.
"""

import argparse
import csv
import json
import multiprocessing
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import evalhouse as eh
from benchmarks.import_events import write_otlp
from benchmarks.workload import SPEC, print_table
from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse_udfs.spans.attributes import SpanAttributes
from tests.support.traces import AGENT, add_events, rag, traced

Steps = dict[str, Callable[[], object]]
RANDOM = np.random.default_rng(0)
CONTEXTS = SpanAttributes.RETRIEVAL.RETRIEVED_CONTEXTS


@cache
def make_corpus() -> str:
    """About 30 million characters of made-up words, with some quotes, line breaks and accents."""
    letters = np.array(list("eeettaaoinshrdlucmfwypvbgk"))
    words = ["".join(RANDOM.choice(letters, RANDOM.integers(2, 11))) for _ in range(30_000)]
    words += ['"so"', "end.\n", "café", "and,"] * 100
    return " ".join(RANDOM.choice(np.array(words, dtype=object), 4_000_000))


def make_texts(count: int, length: int) -> list[str]:
    corpus = make_corpus()
    return [corpus[start : start + length] for start in RANDOM.integers(0, len(corpus) - length, count).tolist()]


def make_rows(count: int) -> Iterator[dict[str, object]]:
    for number in range(count):
        answer, expected = make_texts(2, 200)
        texts = {"question": f"What about case {number}?", "answer": answer, "expected": expected}
        yield texts | {"contexts": make_texts(5, 1500), "topic": f"topic {number % 20}", "grade": number % 4}


def make_wide_spans(megabytes: int) -> Iterator[FinishedSpan]:
    for number in range(megabytes * 20):
        ask, search, write = rag(f"record {number}", answer=make_texts(1, 200)[0], start=number)
        yield from (ask, search._replace(attributes=search.attributes | {CONTEXTS: make_texts(5, 10_000)}), write)


def make_long_trace(spans: int) -> Iterator[FinishedSpan]:
    yield rag("long")[0]
    for number in range(1, spans):
        found = {SpanAttributes.RETRIEVAL.QUERY_TEXT: f"step {number}", CONTEXTS: make_texts(1, 200)}
        yield traced("long", f"step {number}", "retrieval", found, start=number / 1e4)


def write_source(case: str, size: int, folder: Path) -> None:
    path, rows = folder / f"source.{case}", make_rows(size)
    if case == "parquet":  # Row groups of 100,000 rows, which a reader must not load whole.
        tables = (pa.Table.from_pylist(part) for part in iter(lambda: list(islice(rows, 100_000)), []))
        with pq.ParquetWriter(path, pa.Table.from_pylist(list(make_rows(1))).schema) as writer:
            for table in tables:
                writer.write_table(table)
    elif case == "jsonl":
        with path.open("w") as file:
            file.writelines(f"{json.dumps(row)}\n" for row in rows)
    elif case == "csv":
        with path.open("w", newline="") as file:
            lines = csv.DictWriter(file, list(next(make_rows(1))))
            lines.writeheader()
            lines.writerows(row | {"contexts": json.dumps(row["contexts"])} for row in rows)
    elif case == "events":
        spans = make_wide_spans(size)
        with eh.connect(folder / "house") as house:
            while part := list(islice(spans, 3000)):
                add_events(house, part)
    elif case == "columns":
        scores = {f"SCORE.s{place}": RANDOM.random(10_000) for place in range(size)}
        pd.DataFrame({"input": [f"Case {number}" for number in range(10_000)]} | scores).to_parquet(path)
    else:
        write_otlp(path, make_wide_spans(size) if case == "otlp" else make_long_trace(size))


def count_characters(contexts: list[str]) -> float:
    return float(sum(map(len, contexts)))


def list_steps(case: str, app: eh.App, path: Path) -> Steps:
    def ingest() -> object:
        if case == "events":
            return app.import_events(AGENT, run_name="run")
        if case in ("otlp", "trace"):
            return app.import_traces(path, run_name="run")
        spec = SPEC | {"METADATA.topic": "topic", "SCORE.grade": "grade"}
        if case == "columns":
            spec = {name: name for name in pq.read_schema(path).names}
        config = eh.RunConfig(run_name="run", dataset_name="logs", mode="LOG_INGESTION", dataset_spec=spec)
        return app.add_run(config).start(path)

    def score(metric: eh.Metric | dict[str, object]) -> Callable[[], object]:
        def step() -> None:
            report = app.get_run("run").compute_metrics([metric])
            assert report.complete, report

        return step

    def measure_contexts(name: str, selector: eh.Selector) -> Callable[[], object]:
        return score(eh.Metric(count_characters, name=name, selectors={"contexts": selector}))

    if case == "columns":
        return {"Ingest": ingest}
    selected = measure_contexts("selected", eh.Selector(span_type="retrieval", span_attribute=CONTEXTS))
    on_spans = score({"name": "step_time", "builtin": "latency", "partition_type": "span"})
    if case == "trace":
        read = {"get_spans": lambda: app.get_run("run").get_spans("long")}
        return {"Ingest": ingest, **read, "Span metric": on_spans, "Span selector": selected}
    steps = {
        "Ingest": ingest,
        "Code metric": score({"name": "overlap", "builtin": "token_f1", "selectors": {"expected": "input"}}),
        "Python metric": measure_contexts("characters", eh.Selector.select_context(collect_list=True)),
        "Judge estimate": lambda: app.get_run("run").estimate_metrics(["groundedness"]),
    }
    return steps | ({"Span metric": on_spans, "Span selector": selected} if case in ("otlp", "events") else {})


def read_peak() -> float:
    """The most megabytes that were resident since the last reset."""
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e6


def stop_past(megabytes: float) -> None:
    while read_peak() < megabytes:
        time.sleep(0.05)
    print(f"Stopped: past {megabytes:,.0f} MB.", flush=True)
    os._exit(1)


def measure(case: str, folder: Path, cap: float) -> dict[str, str]:
    threading.Thread(target=stop_past, args=[cap], daemon=True).start()
    path = folder / f"source.{case}"
    if case == "columns":
        path = path.rename(path.with_suffix(".parquet"))
    figures = {}
    with eh.connect(folder / "house") as house:
        for name, step in list_steps(case, eh.App(app_name="app", connector=house), path).items():
            Path("/proc/self/clear_refs").write_text("5")  # Resets the peak to what is resident now.
            started = time.process_time()
            step()
            figures[name] = f"{read_peak():,.0f} MB, {time.process_time() - started:.1f} CPU s"
            print(f"{name}: {figures[name]}", flush=True)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", choices=["parquet", "jsonl", "csv", "otlp", "events", "trace", "columns"])
    parser.add_argument("sizes", type=int, nargs="+")
    parser.add_argument("--cap", type=float, default=8000, help="Megabytes.")
    arguments = parser.parse_args()
    results = []
    for size in arguments.sizes:
        spawn = multiprocessing.get_context("spawn")
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh:
            fresh.submit(write_source, arguments.case, size, Path(folder)).result()
            results.append(fresh.submit(measure, arguments.case, Path(folder), arguments.cap).result())
    rows = ([f"{size:,}", *figures.values()] for size, figures in zip(arguments.sizes, results, strict=True))
    print_table([arguments.case, *results[0]], rows)


if __name__ == "__main__":
    main()
