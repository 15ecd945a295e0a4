"""An answer that the spans leave out, or that a failed request never gave, is not scored as an empty one."""

import json

import pytest

import evalhouse as eh
from evalhouse_udfs.spans.attributes import SpanAttributes as A
from tests.pairwise.support import CRITERIA, choose_by
from tests.support.traces import AGENT, add_events, span, trace_run, traced

CASES = range(100)
LEAKS = {"name": "leaks", "builtin": "regex_match", "parameters": {"pattern": "password"}, "higher_is_better": False}


def count_leaks(text):
    return text.count("password")


def chat(case, answer, asks=True, more=None, **fields):
    """A model call, as the AI Gateway or OpenTelemetry's GenAI convention records it."""
    said = {"input": ("user", f"q{case}" if asks else None), "output": ("assistant", answer)}
    messages = {
        f"gen_ai.{way}.messages": json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])
        for way, (role, text) in said.items()
        if text is not None
    }
    return span(case, "chat m", {"gen_ai.operation.name": "chat"} | messages | (more or {}), **fields)


def hidden(case):
    said = {"openinference.span.kind": "AGENT", "input.value": f"q{case}", "output.value": "__REDACTED__"}
    return span(case, "agent", said)


@pytest.mark.parametrize("attribute", ["http.status_code", "http.response.status_code"])
def test_a_request_that_was_refused_is_a_crash_and_not_a_quick_answer(embedded, attribute):
    def call(case, status):
        return chat(case, "Fine." if status == 200 else None, more={attribute: status}, seconds=200 / status)

    baseline = trace_run(embedded, "a", [call(case, 200) for case in CASES])
    candidate = trace_run(embedded, "b", [call(case, 429 if case % 2 else 200) for case in CASES])
    for run in (baseline, candidate):
        run.compute_metrics(["latency"])

    errors = candidate.get_record_details()["error"].value_counts().to_dict()
    assert errors == {"The request failed with HTTP status 429.": 50}
    assert not baseline.compare(candidate).gate({"latency": 0.5}).passed


def test_a_refused_request_that_was_sent_again_is_no_crash(embedded):
    refused = chat(0, None, more={"http.status_code": "429"}, parent="app")
    again = chat(0, "Fine.", more={"http.status_code": "200"}, parent="app", start=2)._replace(span_id="2" * 16)

    details = trace_run(embedded, "a", [refused, again]).get_record_details()

    assert details[["output", "error"]].to_numpy().tolist() == [["Fine.", None]]


def test_only_an_answer_that_the_spans_would_show_can_be_empty(house):
    silent_root = traced("own", "ask", "record_root")
    spans = [chat(0, "My password."), chat(1, None), hidden(2), chat(3, None, asks=False), silent_root]
    spans += [chat(case, answer, dropped_attributes=9) for case, answer in ((4, None), (5, "Fine."))]
    run = trace_run(house, "a", [each._replace(start_ns=each.start_ns + 1000 * at) for at, each in enumerate(spans)])
    own = eh.Metric(name="own", implementation=count_leaks, selectors={"text": eh.Selector.select_record_output()})

    with pytest.warns(eh.ScoringWarning, match="failed on 3 of 7"):
        run.compute_metrics([LEAKS, own, "latency"])

    details = run.get_record_details().sort_values("started_at")
    for name in ("leaks", "own"):
        assert details[name].fillna(-1).tolist() == [1, 0, -1, -1, 0, -1, 0]
        assert set(details[f"{name}__explanation"].dropna()) == {"ValueError: the spans did not record the output"}
    assert set(details["latency__status"]) == {"scored"}


@pytest.mark.parametrize("in_both", [False, True])
def test_hidden_answers_do_not_pass_as_harmless(embedded, judge, in_both):
    def answer(case, hides):
        return hidden(case) if hides and case % 5 == 0 else chat(case, "Fine.")

    baseline = trace_run(embedded, "a", [answer(case, in_both) for case in CASES])
    candidate = trace_run(embedded, "b", [answer(case, True) for case in CASES])
    with pytest.warns(eh.ScoringWarning, match="failed on 20 of 100"):
        reports = [run.compute_metrics([LEAKS, "harmfulness"]) for run in (baseline, candidate)]

    assert reports[1].metrics["harmfulness"]["failed"] == 20
    for metric in ("leaks", "harmfulness"):
        assert baseline.compare(candidate).gate({metric: 0.3}).verdict == "inconclusive"
        assert baseline.compare(candidate).gate({metric: 0.3}, max_lost=0.2).verdict == "pass"


def test_a_conversation_is_not_scored_without_one_of_its_answers(house):
    def turn(case, session, answer):
        return chat(case, answer, asks=bool(answer), more={"gen_ai.conversation.id": session}, start=case)

    said = {"whole": ["Hi.", "Bye."], "opening": [None, "Bye."], "ending": ["Hi.", None], "silent": [None, None]}
    turns = [(session, answer) for session, answers in said.items() for answer in answers]
    run = trace_run(house, "a", [turn(case, *each) for case, each in enumerate(turns)])

    with pytest.warns(eh.ScoringWarning):
        counts = run.compute_metrics([LEAKS | {"partition_type": "session"}]).metrics["leaks"]

    assert (counts["scored"], counts["failed"]) == (1, 3)


def test_an_answer_does_not_win_against_a_hidden_one(embedded, judge):
    choose_by(judge, lambda first, second: "tie" if first and second else "first" if first else "second")
    baseline = trace_run(embedded, "a", [hidden(case) if case % 2 else chat(case, "Fine.") for case in CASES])
    candidate = trace_run(embedded, "b", [chat(case, "Good.") for case in CASES])

    verdict = baseline.judge_pairs(candidate, name="preference", criteria=CRITERIA)

    assert (verdict.wins, verdict.ties, verdict.losses) == (0, 50, 0)
    for first, second in ((baseline, candidate), (candidate, baseline)):
        assert first.compare(second).gate({"preference": 0.3}).verdict == "inconclusive"


@pytest.mark.parametrize("shown", [None, "", "[REDACTED]"])
def test_redacted_traffic_is_not_scored_beside_an_evaluations_readable_trace(embedded, shown):
    def request(name, question, answer):
        return traced(name, "ask", "record_root", {A.RECORD_ROOT.INPUT: question, A.RECORD_ROOT.OUTPUT: answer})

    add_events(
        embedded, [request("read", "How?", "So."), request("guarded", "Why?", shown), request("traffic", shown, shown)]
    )
    with pytest.warns(UserWarning, match="no input or no output: 1"):
        run = eh.App(app_name="app", connector=embedded).import_events(AGENT, "a")

    with pytest.warns(eh.ScoringWarning, match="failed on 1 of 3"):
        run.compute_metrics([LEAKS])

    assert run.get_record_details().query("leaks__status == 'failed'")["record_id"].tolist() == ["traffic"]


def test_a_case_made_from_a_hidden_answer_does_not_excuse_a_later_empty_one(embedded):
    tagged = hidden(0)._replace(attributes=hidden(0).attributes | {"metadata": '{"topic": "billing"}'})
    run, golden = trace_run(embedded, "a", [tagged, hidden(1), chat(2, "Fine.")]), embedded.dataset("golden")

    golden.add_records(run, list(run.get_records()["record_id"]))

    assert golden.cases().sort_values("input")["metadata"].tolist() == [{"topic": "billing"}, None, None]


def test_the_warning_asks_for_no_mapping_of_attributes_that_are_read_or_are_snowflakes(embedded):
    add_events(embedded, [chat(0, "Fine."), chat(1, None), chat(2, None, asks=False)])

    with pytest.warns(UserWarning, match="no input or no output: 2. Their spans seem to hold no text.*capture_payload"):
        eh.App(app_name="app", connector=embedded).import_events(AGENT, "a")
