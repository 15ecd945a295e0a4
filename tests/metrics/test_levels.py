"""Metrics over spans and sessions, and selectors of span attributes."""

import pytest

import evalhouse as eh
from evalhouse import SpanAttributes
from tests.metrics.support import rag_rows, results, verdict_requests
from tests.support.runs import log_run
from tests.support.traced_apps import Rag, SpanType, calling_run, questions


class Agent(Rag):
    @eh.instrument(span_type=SpanType.TOOL)
    def weather(self, city):
        return f"Rain in {city}"

    def generate(self, query, contexts):
        return " and ".join(self.weather(city) for city in query.split())


@pytest.fixture
def traced(embedded):
    run = calling_run(embedded, Agent())
    run.start(questions("Oslo Lisbon", ""))
    return run


def test_the_agent_judges_see_the_tool_calls_in_one_call_each(traced, judge):
    traced.compute_metrics(["tool_selection", "tool_arguments", "logical_consistency"])
    assert (
        results(traced, "tool_selection")
        == results(traced, "tool_arguments")
        == [("scored", 1), ("not_applicable", None)]
    )
    assert len(traced.get_record_details()["tool_arguments__details"][0]["verdicts"]) == 2
    assert [request.prompt.count("weather") >= 2 for request in verdict_requests(judge)] == [True] * 3


def test_a_span_attribute_is_scored_for_each_span_that_has_it(traced):
    city = eh.Selector(function_name="weather", function_attribute="city")
    answer = eh.Selector(span_type=SpanType.TOOL, span_attribute=SpanAttributes.CALL.RETURN)
    traced.compute_metrics(
        [
            eh.Metric(lambda city: len(city), name="letters", selectors={"city": city}),
            eh.Metric(lambda city, said: said.endswith(city), name="paired", selectors={"city": city, "said": answer}),
        ]
    )
    assert results(traced, "letters") == [("scored", 5), ("not_applicable", None)]
    assert results(traced, "paired")[0] == ("scored", 1)
    with pytest.raises(eh.InvalidDataError, match="needs span attribute 'absent'"):
        traced.compute_metrics(
            [eh.Metric(lambda x: 1, name="m", selectors={"x": eh.Selector(span_attribute="absent")})]
        )


def test_a_span_metric_scores_the_chosen_spans(traced):
    def of_spans(name, span_type):
        fields = {"name": name, "partition_type": "span", "span_type": span_type}
        return eh.Metric("contains", parameters={"text": "Oslo"}, **fields)

    counts = traced.compute_metrics([of_spans("oslo", "tool")]).metrics["oslo"]
    assert (counts["scored"], counts["not_applicable"], counts["missing"]) == (2, 4, 0)
    assert traced.get_status() == eh.RunStatus.COMPLETED
    with pytest.raises(eh.InvalidDataError, match="span_type 'agent', which no span"):
        traced.compute_metrics([of_spans("other", "agent")])


def test_a_conversation_is_judged_whole_and_in_order(embedded, judge):
    run = log_run(embedded, "r", rag_rows(3) | {"RECORD_ROOT.CONVERSATION_ID": ["a", "b", "a"]})
    assert run.compute_metrics(["conversation_helpfulness"]).metrics["conversation_helpfulness"]["scored"] == 2
    (both,) = [request.prompt for request in verdict_requests(judge) if "Answer 0" in request.prompt]
    assert both.index("Question 0") < both.index("Answer 0") < both.index("Question 2")
    assert "Question 1" not in both


def test_a_records_own_attributes_can_be_selected_in_a_run_with_no_spans(embedded):
    truth = eh.Selector(span_type=SpanType.RECORD_ROOT, span_attribute=SpanAttributes.RECORD_ROOT.GROUND_TRUTH_OUTPUT)
    run = log_run(embedded, "r", rag_rows(1))
    run.compute_metrics([eh.Metric(lambda text: len(text), name="m", selectors={"text": truth})])
    assert results(run, "m") == [("scored", 9)]
