"""Write the TruLens files in this folder. Run it in an environment with trulens-core and trulens-feedback 2.16.

Two versions of one app answer the same questions, and TruLens scores both. `trulens.jsonl` is all their spans as
OTLP JSON, without stack traces, and `trulens_records.jsonl` is what TruLens itself reads back from them.
"""

import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path

os.environ["TRULENS_OTEL_TRACING"] = "1"

from google.protobuf.json_format import MessageToDict
from opentelemetry import trace
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from trulens.apps.app import TruApp
from trulens.core import Metric, Selector, TruSession
from trulens.core.otel.instrument import instrument
from trulens.experimental.otel_tracing.core.exporter.utils import convert_readable_span_to_proto
from trulens.otel.semconv.trace import SpanAttributes as A

CAPITALS = {"France": "Paris", "Norway": "Oslo", "Peru": "Lima"}
USAGE = {A.COST.MODEL: "small", A.COST.NUM_TOKENS: 25, A.COST.NUM_PROMPT_TOKENS: 20, A.COST.NUM_COMPLETION_TOKENS: 5}


class Atlas:
    def __init__(self, wordy):
        self.wordy = wordy

    @instrument(
        span_type=A.SpanType.RETRIEVAL,
        attributes={A.RETRIEVAL.QUERY_TEXT: "country", A.RETRIEVAL.RETRIEVED_CONTEXTS: "return"},
    )
    def search(self, country):
        return [f"{CAPITALS[country]}, the capital, is large.", f"{country} is a country."]

    @instrument(span_type=A.SpanType.GENERATION, attributes=lambda *_, **__: USAGE | {A.COST.COST: 0.001})
    def write(self, contexts):
        return contexts[0] if self.wordy else contexts[0].split(",")[0]

    @instrument()
    def ask(self, country):
        return self.write(self.search(country))


def length(text):
    return len(text.split()) / 10, {"reason": f"{len(text.split())} words"}


def brittle(text):
    if "Lima" in text:
        raise RuntimeError("rate limit")
    return 1.0


if __name__ == "__main__":
    session = TruSession(database_url=f"sqlite:///{tempfile.mkdtemp()}/trulens.sqlite")
    exporter = InMemorySpanExporter()
    trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(exporter))
    for version in ("v1", "v2"):
        output = {"text": Selector.select_record_output()}
        metrics = [
            Metric(name="Answer Length", implementation=length, selectors=output, higher_is_better=False),
            Metric(name="brittle", implementation=brittle, selectors=output),
        ]
        atlas = Atlas(wordy=version == "v2")
        app = TruApp(atlas, app_name="atlas", app_version=version, main_method=atlas.ask, feedbacks=metrics)
        app.stop_evaluator()
        for country in [*CAPITALS, "Atlantis"]:
            with suppress(KeyError):
                app.instrumented_invoke_main_method(f"run_{version}", country, main_method_args=(country,))
        session.force_flush()
        app.compute_feedbacks(raise_error_on_no_feedbacks_computed=False)
        session.force_flush()
    spans = [MessageToDict(convert_readable_span_to_proto(span)) for span in exporter.get_finished_spans()]
    for event in (event for span in spans for event in span.get("events", ())):
        event["attributes"] = [pair for pair in event["attributes"] if pair["key"] != "exception.stacktrace"]
    request = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
    Path(__file__).with_name("trulens.jsonl").write_text(json.dumps(request) + "\n")
    records, _ = session.get_records_and_feedback()
    kept = ["record_id", "app_version", "input", "output", "latency", "total_tokens", "total_cost", "Answer Length"]
    records[kept].to_json(Path(__file__).with_name("trulens_records.jsonl"), orient="records", lines=True)
