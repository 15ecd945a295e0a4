"""A traced app that calls no tool has an empty list of calls, which is scored."""

import pytest

import evalhouse as eh
from tests.metrics.support import prompt, rag_rows, results, script, verdict_requests
from tests.support.runs import log_run
from tests.support.traced_apps import SpanType, calling_run, questions

GREETINGS = [f"Hello {n}" for n in range(100)]
ORDERS = [f"Refund order {n}" for n in range(20)]


class Shop:
    def __init__(self, always_refunds):
        self.always_refunds = always_refunds

    @eh.instrument(span_type=SpanType.TOOL)
    def pay_back(self, order):
        return "done"

    @eh.instrument(span_type=SpanType.RECORD_ROOT)
    def ask(self, query):
        if self.always_refunds or query.startswith("Refund"):
            self.pay_back(query)
        return "Glad to help."


def right_tools(input, tool_calls):
    return len(tool_calls) == input.startswith("Refund")


RIGHT_TOOLS = eh.Metric(right_tools, higher_is_better=True, min_score=0, max_score=1)


def shop_run(house, name, texts, always_refunds=False):
    run = calling_run(house, Shop(always_refunds), name=name)
    run.start(questions(*texts))
    return run


@pytest.mark.slow
def test_a_refund_for_every_greeting_fails_the_gate(embedded, judge):
    def judge_selection(request):
        return (
            {"reason": "needless", "score": 0} if "Hello" in request.prompt and "pay_back" in request.prompt else None
        )

    script(judge, judge_selection)
    baseline = shop_run(embedded, "baseline", GREETINGS + ORDERS)
    candidate = shop_run(embedded, "candidate", GREETINGS + ORDERS, always_refunds=True)
    for run in (baseline, candidate):
        run.compute_metrics([RIGHT_TOOLS, "tool_selection"])

    for metric in ("right_tools", "tool_selection"):
        assert results(baseline, metric) == [("scored", 1)] * 120
        assert results(candidate, metric) == [("scored", 0)] * 100 + [("scored", 1)] * 20
        assert baseline.compare(candidate).gate({metric: 0.1}).verdict == "fail"


def test_a_stored_result_that_passed_over_no_tool_calls_is_computed_again(embedded, judge):
    run = shop_run(embedded, "r", GREETINGS[:2])
    metrics = [RIGHT_TOOLS, "tool_selection", "tool_arguments"]
    run.compute_metrics(metrics)
    embedded.query(
        "UPDATE SCORES SET STATUS = 'not_applicable', SCORE = NULL, EXPLANATION = 'the record has no TOOL_CALLS'"
    )
    stored = "SELECT CONTENT_HASH FROM RECORDS WHERE TOOL_CALLS IS NULL ORDER BY RECORD_ID"
    hashes = list(embedded.query(stored)["CONTENT_HASH"])

    assert run.compute_metrics(metrics).complete

    assert results(run, "right_tools") == results(run, "tool_selection") == [("scored", 1)] * 2
    assert results(run, "tool_arguments") == [("not_applicable", None)] * 2
    assert [request.prompt.endswith("calls: []") for request in verdict_requests(judge)] == [True] * 2
    assert len(hashes) == 2
    assert list(embedded.query(stored)["CONTENT_HASH"]) == hashes


def test_logs_that_map_no_tool_calls_say_nothing_about_them(embedded):
    with pytest.raises(eh.InvalidDataError, match="needs TOOL_CALLS"):
        log_run(embedded, "r", rag_rows(2)).compute_metrics([RIGHT_TOOLS])


def test_a_judge_that_can_do_without_tool_calls_is_not_shown_an_empty_list():
    said = {"request": "Hi", "answer": "Hello"}
    assert prompt("logical_consistency", steps=[], **said) == prompt("logical_consistency", **said)
