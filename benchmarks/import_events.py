"""Time imports of three-span records: from the event table, from a file, and into a live run.

    python -m benchmarks.import_events [--records 100000] [--trulens PYTHON]

The spans are copies of those that real TruLens emitted for tests/traces/data. With `--trulens`, that interpreter
records 10,000 requests to the same app, and TruLens is timed reading them back.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "traces" / "data"
TRULENS_RECORDS = 10_000


def time_trulens(folder):
    os.environ["OTEL_BSP_MAX_QUEUE_SIZE"] = "1000000"
    from tests.traces.data.emit_trulens import Atlas, TruApp, TruSession

    session, atlas = TruSession(database_url=f"sqlite:///{folder}/trulens.sqlite"), Atlas(wordy=True)
    app = TruApp(atlas, app_name="atlas", app_version="v1", main_method=atlas.ask)
    for number in range(TRULENS_RECORDS):
        app.instrumented_invoke_main_method("run", str(number), main_method_args=("France",))
    session.force_flush(600_000)
    start, cpu = time.perf_counter(), time.process_time()
    records, _ = session.get_records_and_feedback(app_name="atlas")
    print(json.dumps([len(records), time.perf_counter() - start, time.process_time() - cpu]))


def requests(numbers):
    """The first request in the fixture, once for each number, with its own ids, times and question."""
    from evalhouse.importing.otlp_files import read_otlp
    from tests.support.traces import hex_id

    template = list(read_otlp(DATA / "trulens.jsonl"))[:3]
    for number in numbers:
        own = {"France": f"Country {number}", template[0].attributes["ai.observability.record_id"]: hex_id(-number, 36)}
        for span in template:
            attributes = {key: own.get(it, it) if isinstance(it, str) else it for key, it in span.attributes.items()}
            yield span._replace(
                trace_id=hex_id(number, 32),
                span_id=hex_id((number, span.span_id)),
                parent_span_id=span.parent_span_id and hex_id((number, span.parent_span_id)),
                start_ns=span.start_ns + number * 10**7,
                end_ns=span.end_ns + number * 10**7,
                attributes=attributes,
            )


def write_otlp(path, spans):
    def value(it):
        if isinstance(it, list):
            return {"arrayValue": {"values": [value(item) for item in it]}}
        return {{str: "stringValue", int: "intValue", float: "doubleValue"}[type(it)]: it}

    with path.open("w") as file:
        for span in spans:
            written = {"traceId": span.trace_id, "spanId": span.span_id, "parentSpanId": span.parent_span_id}
            written |= {"name": span.name, "startTimeUnixNano": span.start_ns, "endTimeUnixNano": span.end_ns}
            written["attributes"] = [{"key": key, "value": value(it)} for key, it in span.attributes.items()]
            print(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [written]}]}]}), file=file)


def report(step, records, seconds, cpu, statements=""):
    print(
        f"| {step} | {records:,} | {seconds:.2f} | {cpu:.2f} | {seconds / records * 1e6:,.0f} | {statements} |",
        flush=True,
    )


@contextmanager
def timed(house, step, records):
    with house.session.query_history(include_describe=True) as history:
        start, cpu = time.perf_counter(), time.process_time()
        yield
        report(step, records, time.perf_counter() - start, time.process_time() - cpu, len(history.queries))


def time_evalhouse(folder, size):
    import evalhouse as eh
    from evalhouse.tracing.span_upload import send_spans
    from tests.support.traces import add_events, hex_id

    with eh.connect(folder / "house") as house:
        app = eh.App(app_name="atlas", connector=house)
        for count in (100, size):
            for start in range(1, count + 1, 20_000):
                add_events(
                    house, requests(range(start, min(start + 20_000, count + 1))), f"DB.APPS.OF_{count}", run="run"
                )
            with timed(house, "IMPORT_EVENTS", count):
                run = app.import_events(f"DB.APPS.OF_{count}", run_name=str(count), source_run="run")
            assert run.describe()["records"] == count
            with timed(house, f"Append to that run of {count:,}", 100):
                send_spans(house, "atlas", str(count), list(requests(range(count + 1, count + 101))))
        with timed(house, "IMPORT_EVENTS again, with nothing new", size):
            app.import_events(f"DB.APPS.OF_{size}", run_name=str(size), source_run="run")
        with timed(house, f"One record's spans, of {size:,}", 1):
            assert len(run.get_spans(hex_id(-50, 36))) == 3
        write_otlp(folder / "traces.jsonl", requests(range(1, size // 10 + 1)))
        with timed(house, "OTLP file", size // 10):
            app.import_traces(folder / "traces.jsonl", run_name="file")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--trulens", metavar="PYTHON", help="An interpreter that has TruLens.")
    parser.add_argument("--as-trulens", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.as_trulens:
            return time_trulens(folder)
        print(
            "| Step | Records | Seconds | CPU seconds | Microseconds a record | Statements |\n|---|--:|--:|--:|--:|--:|"
        )
        time_evalhouse(Path(folder), arguments.records)
    if arguments.trulens:
        done = subprocess.run(
            [arguments.trulens, "-m", "benchmarks.import_events", "--as-trulens"],
            cwd=ROOT,
            check=True,
            capture_output=True,
            text=True,
        )
        report("TruLens reads its own", *json.loads(done.stdout.splitlines()[-1]))
    return None


if __name__ == "__main__":
    main()
