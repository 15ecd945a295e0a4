"""Apps to trace, and shorthand for running them."""

import json

import pandas as pd

import evalhouse as eh
from evalhouse import SpanAttributes

ROOT, RETRIEVAL, SpanType = SpanAttributes.RECORD_ROOT, SpanAttributes.RETRIEVAL, SpanAttributes.SpanType
retrieval = eh.instrument(
    span_type=SpanType.RETRIEVAL, attributes={RETRIEVAL.QUERY_TEXT: "query", RETRIEVAL.RETRIEVED_CONTEXTS: "return"}
)


class Rag:
    """Three spans a request."""

    @retrieval
    def retrieve(self, query):
        return [f"About {query}.", "In general."]

    @eh.instrument(span_type=SpanType.GENERATION)
    def generate(self, query, contexts):
        return f"{query} is answered."

    @eh.instrument(span_type=SpanType.RECORD_ROOT, attributes={ROOT.INPUT: "query", ROOT.OUTPUT: "return"})
    def ask(self, query):
        return self.generate(query, self.retrieve(query))


def app_of(house, target, version="v1", **options):
    return eh.App(target, app_name="app", app_version=version, connector=house, **options)


def calling_run(house, target, spec=None, name="run", **config):
    """A run that calls the target, not started yet."""
    config = {"dataset_name": "rows", "dataset_spec": spec or {"RECORD_ROOT.INPUT": "q"}} | config
    return app_of(house, target).add_run(eh.RunConfig(run_name=name, **config))


def questions(*texts):
    return pd.DataFrame({"q": list(texts)})


def answered(house, target, *texts, **config):
    """The record details of a run of the target over some questions."""
    run = calling_run(house, target, **config)
    run.start(questions(*texts or ["q"]))
    return run.get_record_details()


def stored_spans(house):
    """Every stored span, oldest first, with its attributes' common prefix taken off."""
    house.call("GET_RUNS", app_name="app")
    spans = []
    for row in house.session.table(f"{house.home}.SPANS").sort("START_TIMESTAMP").collect():
        attributes = json.loads(row["RECORD_ATTRIBUTES"])
        short = {key.removeprefix("ai.observability."): value for key, value in attributes.items()}
        spans.append(short | json.loads(row["TRACE"]) | json.loads(row["RECORD"]))
    return spans


def span_named(house, ending):
    (span,) = (span for span in stored_spans(house) if span["name"].endswith(ending))
    return span
