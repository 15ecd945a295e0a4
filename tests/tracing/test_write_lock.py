"""What traces send under the write lock, and how much of the time that holds it."""

import re

import pytest

import evalhouse as eh
from benchmarks.write_lock import HOUR, Simulation, count_trips, measure, record
from evalhouse.tracing.span_upload import send_spans
from evalhouse_deploy import manifest
from tests.support.traced_apps import answered
from tests.support.traces import judged, rag, span

LOCK_AND_COMMIT = 2
NEW_METRIC = 1  # Its row of RUN_METRICS, once for a run.


def locked(script, table="SPANS"):
    """The statements between taking the lock and committing, for each transaction that adds to the table."""
    held = [stretch.statements[1:-1] for stretch in script if stretch.is_locked]
    return [
        statements
        for statements in held
        if any(re.match(rf"\s*\w+\s+INTO\s+\S+\.{table}\b", it.sql) for it in statements)
    ]


def assert_cheap(statements, most):
    functions = "|".join(each.name for each in manifest.load_routines() if each.kind == "function")
    assert len(statements) <= most
    assert not any(
        each.is_describe or re.search(rf"\.({functions})\(|AI_COMPLETE", each.sql, re.I) for each in statements
    )


def test_fifty_traced_processes_and_a_scoring_job_hold_the_lock_less_than_a_fifth_of_the_time(embedded, judge):
    scripts = measure(embedded)

    assert count_trips(scripts.batch) == (3, 0)
    assert count_trips(scripts.derivation) == (17, 3 + LOCK_AND_COMMIT)
    assert_cheap(*locked(scripts.derivation), most=4)
    hour = Simulation(scripts).run(processes=50, runs=1)
    assert 0.02 < hour.held / HOUR < 0.2
    assert 60 < hour.longest_delay < 120


@pytest.mark.slow
def test_imports_and_invoked_runs_hold_it_as_briefly(embedded, judge):
    def send(spans):
        return locked(record(embedded, lambda: send_spans(embedded, "app", "traces", spans, "v1")))

    root, *children = rag("r", session="chat")
    assert_cheap(
        *send([*rag("first", session="new"), span("r", "http", {"gen_ai.operation.name": "chat"}, "ask")]), most=4
    )
    assert_cheap(*send([root]), most=4)
    assert_cheap(*send(children), most=4)
    assert_cheap(*send([judged("first", "tone", 1)]), most=4 + NEW_METRIC)
    eh.App(app_name="app", connector=embedded).get_run("traces").compute_metrics(["answer_relevance"])
    assert_cheap(*send([*rag("next", session="chat", start=9), judged("next", "tone", 1)]), most=4)
    assert_cheap(*locked(record(embedded, lambda: answered(embedded, str.upper, "a"))), most=4)
