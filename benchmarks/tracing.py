"""What `@instrument` adds to a call, and a whole run that calls an app, beside TruLens.

    python -m benchmarks.tracing [--trulens PYTHON] [--rows 20000]

PYTHON is the interpreter of an environment that has trulens-core. Each side runs in a process of its own.
"""

import argparse
import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

REQUESTS = 1_000
REPEATS = 5
CONTEXTS = ["A context. " * 100] * 4


def rag(instrument: Callable[..., Any], names: Any) -> Any:
    """The same three-span app under either library's decorator."""
    root, retrieval, kinds = names.RECORD_ROOT, names.RETRIEVAL, names.SpanType

    class Rag:
        @instrument(
            span_type=kinds.RETRIEVAL,
            attributes={retrieval.QUERY_TEXT: "query", retrieval.RETRIEVED_CONTEXTS: "return"},
        )
        def retrieve(self, query: str) -> list[str]:
            return CONTEXTS

        @instrument(span_type=kinds.GENERATION)
        def generate(self, query: str, contexts: list[str]) -> str:
            return "An answer."

        @instrument(attributes={root.INPUT: "query", root.OUTPUT: "return"})
        def ask(self, query: str) -> Any:
            return self.generate(query, self.retrieve(query))

    return Rag()


def microseconds_a_call(app: Any) -> float:
    """CPU time of the calling thread, so that neither side's sending counts. The functions' own is about 0.1."""
    times = []
    for _ in range(REPEATS):
        began = time.thread_time()
        for _ in range(REQUESTS):
            app.ask("A question?")
        times.append(time.thread_time() - began)
    return min(times) / (3 * REQUESTS) * 1e6


def evalhouse_side(rows: int) -> dict[str, float]:
    os.environ["EVALHOUSE_SPOOL_DIR"] = "spool"
    import pandas as pd

    import evalhouse as eh

    target = rag(eh.instrument, eh.SpanAttributes)
    figures = {"idle": microseconds_a_call(target)}
    with eh.connect("warehouse") as house:
        app = eh.App(target, app_name="rag", connector=house, main_method=target.ask)
        figures["traced"] = eh.trace_with_run(app, "live")(microseconds_a_call)(target)
        app.get_run("live").delete(purge=True)
        config = eh.RunConfig(run_name="run", dataset_name="q", dataset_spec={"INPUT": "q"}, invocation_max_workers=8)
        run, frame = app.add_run(config), pd.DataFrame({"q": [f"Question {row}?" for row in range(rows)]})
        began, used = time.perf_counter(), time.process_time()
        run.start(frame)
        figures |= {"run": time.perf_counter() - began, "run_cpu": time.process_time() - used}
        return figures | {"records": run.describe()["records"], "spans": house.session.table("SPANS").count()}


def trulens_side(rows: int) -> dict[str, float]:
    os.environ["OTEL_BSP_MAX_QUEUE_SIZE"] = "1000000"  # With the default, it drops spans.
    import pandas as pd
    from trulens.apps.app import TruApp
    from trulens.core import TruSession
    from trulens.core.otel.instrument import instrument
    from trulens.core.run import RunConfig
    from trulens.otel.semconv.trace import SpanAttributes

    session = TruSession()
    target = rag(instrument, SpanAttributes)
    app = TruApp(target, app_name="rag", app_version="base", main_method=target.ask, connector=session.connector)
    figures = {"idle": microseconds_a_call(target)}
    spec = {"RECORD_ROOT.INPUT": "q"}
    config = RunConfig(
        run_name="run", dataset_name="q", source_type="DATAFRAME", dataset_spec=spec, invocation_max_workers=8
    )
    run, frame = app.add_run(config), pd.DataFrame({"q": [f"Question {row}?" for row in range(rows)]})
    began, used = time.perf_counter(), time.process_time()
    run.start(frame)
    session.force_flush(3_600_000)
    figures |= {"run": time.perf_counter() - began, "run_cpu": time.process_time() - used}
    with contextlib.closing(sqlite3.connect("default.sqlite")) as database:
        count = "SELECT SUM(record_attributes LIKE '%record_root.output%'), COUNT(*) FROM trulens_events"
        figures["records"], figures["spans"] = database.execute(count).fetchone()
    with app:
        return figures | {"traced": microseconds_a_call(target)}


def measured(python: str, side: str, rows: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        command = [python, os.path.abspath(__file__), "--side", side, "--rows", str(rows)]
        output = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout
    return dict(json.loads(output.splitlines()[-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trulens")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        print(
            json.dumps({"evalhouse": evalhouse_side, "trulens": trulens_side}[options.side](options.rows)), flush=True
        )
        os._exit(0)  # What is still queued need not be sent.
    from benchmarks.workload import print_table  # TruLens's interpreter runs this file too, and lacks the package.

    ours = measured(sys.executable, "evalhouse", options.rows)
    theirs = measured(options.trulens, "trulens", options.rows) if options.trulens else {}
    rows = []
    for key, title in {
        "traced": "Added to a traced call, µs",
        "idle": "Added to a call outside a run, µs",
        "run": f"`run.start` of {options.rows:,} rows on 8 workers, s",
        "run_cpu": "The same, CPU s",
    }.items():
        beside = [f"{theirs[key]:.1f}", f"{theirs[key] / ours[key]:.1f}x"] if theirs else ["", ""]
        rows.append([title, f"{ours[key]:.1f}", *beside])
    rows += [[f"{key.capitalize()} stored", ours[key], theirs.get(key, ""), ""] for key in ("records", "spans")]
    print_table(["Measure", "Evalhouse", "TruLens", "Ratio"], rows)


if __name__ == "__main__":
    main()
