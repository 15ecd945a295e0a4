"""The metrics of tool calls that need no judge, against `agentevals`, brute force and Snowflake's formula."""

import json
import random
from itertools import permutations, product
from pathlib import Path

import pandas as pd
import pytest

import evalhouse as eh
from evalhouse_udfs.tool_call_cells import read_tool_calls
from tests.datasets.support import put
from tests.metrics.support import outcome, results
from tests.support.runs import log_run
from tests.support.traced_apps import SpanType

AGENTEVALS = json.loads((Path(__file__).parent / "data" / "agentevals.json").read_text())
REFUND = {"name": "refund", "arguments": {"order": 7}}
SHAPES = {
    "ours": [REFUND],
    "one call": REFUND,
    "OpenAI's chat": [{"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}}],
    "OpenAI's responses": [
        {"type": "function_call", "call_id": "c1", "name": "refund", "arguments": '{"order":7}', "status": "completed"}
    ],
    "Anthropic's": [
        {"type": "tool_use", "id": "t1", "name": "refund", "input": {"order": 7}, "caller": {"type": "direct"}}
    ],
    "LangChain's": [{"name": "refund", "args": {"order": 7}, "id": "c1", "type": "tool_call"}],
    "Snowflake's": [{"tool_name": "refund", "tool_input": {"order": 7}, "tool_output": None}],
    "Snowflake's ground truth": {
        "ground_truth_output": "Done.",
        "ground_truth_invocations": [{"tool_name": "refund", "tool_input": '{"order": 7}'}],
    },
}


def match(calls, expected, **parameters):
    return outcome({"name": "tool_match", "parameters": parameters}, calls=calls, expected=expected)


def named(*names):
    return [{"name": name} for name in names]


def test_tool_match_agrees_with_agentevals():
    for *sides, answers in AGENTEVALS["cases"]:
        made, expected = ([{"name": name, "arguments": text} for name, text in side] for side in sides)
        found = [match(made, expected, mode=mode, arguments=how).score for mode, how in AGENTEVALS["settings"]]
        assert found == answers, sides


def test_matches_agree_with_trying_every_pairing():
    rng = random.Random(3)

    def draw():
        return [
            {"name": rng.choice("ab")} | rng.choice([{}, {"arguments": {"n": 1}}, {"arguments": {"n": 2}}])
            for _ in range(rng.randrange(5))
        ]

    def fits(call, wanted, how):
        return call["name"] == wanted["name"] and (how == "ignore" or "arguments" not in wanted or call == wanted)

    for made, expected in [(draw(), draw()) for _ in range(150)]:
        for how in ("exact", "ignore"):
            longest = max(len(made), len(expected))
            counts = [
                sum(fits(made[at], wanted, how) for at, wanted in zip(order, expected, strict=False) if at < len(made))
                for order in permutations(range(longest))
            ]
            most = max(counts)
            right = {"strict": counts[0] == longest, "unordered": most == longest}
            right |= {"subset": most == len(made), "superset": most == len(expected)}
            assert {mode: match(made, expected, mode=mode, arguments=how).score for mode in right} == right
        accuracy = outcome("tool_selection_accuracy", calls=made, expected=expected).score
        assert accuracy == (most / longest if longest else 1)


@pytest.mark.parametrize(
    ("made", "expected", "score"),
    [
        ({"on": True}, {"on": 1}, 0),
        ({"n": "7"}, {"n": 7}, 0),
        ({"n": 7, "note": None}, {"n": 7}, 1),
        ({"to": '{"b": 2.0, "a": 1}'}, {"to": {"a": 1, "b": 2}}, 1),
        ({"to": [{"a": 1, "b": None}]}, {"to": [{"a": 1}]}, 1),
        ({"to": [1, 2]}, {"to": [2, 1]}, 0),
        ({"id": 2**53 + 1}, {"id": 2**53}, 0),
        ("", {}, 1),
        ({"n": 7}, {}, 0),
        ('{"n": 7', {"n": 7}, 0),
        ("a query", "a query", 1),
    ],
)
def test_arguments_are_compared_as_json(made, expected, score):
    assert match([{"name": "f", "arguments": made}], [{"name": "f", "arguments": expected}]).score == score


def test_a_mismatch_names_the_calls():
    assert match([REFUND], named("find")).explanation == 'Not expected: refund({"order": 7}). Missing: find.'
    assert match(named("b", "a"), named("a", "b"), arguments="ignore").explanation == "Out of order: b, a."
    assert match(named(*"abcdefg"), [], arguments="ignore").explanation == "Not expected: a, b, c, d, e and 2 more."


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_is_stored_as_ours(shape):
    for write in (json.dumps, repr):
        assert json.loads(read_tool_calls(write(SHAPES[shape]))) == [REFUND]


@pytest.mark.parametrize(
    "cell",
    [["refund"], [{"name": "f", "params": {}}], [{"name": "f", "args": {}, "input": {}}], {"function": "f"}, [{}], 7],
)
def test_an_unknown_shape_is_not_guessed(cell):
    assert read_tool_calls(json.dumps(cell)) is None


@pytest.mark.parametrize(
    ("status", "has_failed"),
    [("timeout", True), ("cancelled", True), (500, True), (False, True), ("SUCCESS", False), (200, False)],
)
def test_a_call_has_failed_unless_its_status_says_otherwise(status, has_failed):
    (call,) = json.loads(read_tool_calls(json.dumps(REFUND | {"status": status})))
    assert ("error" in call) == has_failed


def test_numbered_calls_are_in_the_order_of_their_numbers():
    calls = [{"tool_name": "refund", "tool_sequence": 10}, {"tool_name": "find", "tool_sequence": 9}]
    assert json.loads(read_tool_calls(json.dumps(calls))) == named("find", "refund")


def test_logs_are_scored_and_a_blank_cell_is_no_call(embedded):
    failed = {"name": "refund", "status": "failed"}
    untold = {"ground_truth_output": "Done."}
    rows = {
        "input": list("abcdef"),
        "TOOL_CALLS": [SHAPES["OpenAI's chat"], None, "", [failed, REFUND], [REFUND], None],
        "GROUND_TRUTH_TOOL_CALLS": [SHAPES["Snowflake's ground truth"], [], [REFUND], [REFUND], untold, []],
        "ERROR": [None] * 5 + ["boom"],
    }
    scores = {
        "tool_match": [1, 1, 0, 0, None, None],
        "tool_selection_accuracy": [1, 1, 0, 0.5, None, None],
        "tool_error_rate": [0, 0, 0, 0.5, 0, None],
        "step_count": [1, 0, 0, 2, 1, None],
    }
    run = log_run(embedded, "r", rows)
    assert run.compute_metrics(list(scores)).complete
    assert {name: [score for _, score in results(run, name)] for name in scores} == scores


def test_a_column_that_is_all_blank_is_taken_for_a_broken_log(embedded):
    with pytest.raises(eh.InvalidDataError, match=r"needs TOOL_CALLS.*log \[\]"):
        log_run(embedded, "blank", {"input": ["a", "b"], "TOOL_CALLS": ["", None]}).compute_metrics(["step_count"])
    run = log_run(embedded, "none", {"input": ["a"], "TOOL_CALLS": ["[]"], "GROUND_TRUTH_TOOL_CALLS": ["[]"]})
    run.compute_metrics(["tool_match"])
    assert results(run, "tool_match") == [("scored", 1)]


@pytest.mark.slow
def test_a_traced_tools_arguments_equal_those_that_a_dataset_expects(embedded):
    values = [7, 2.5, True, "7", "", None, [], [1, 2], ["a", "b"], {"to": {"city": "Oslo", "zip": None}}]

    @eh.instrument(span_type=SpanType.TOOL)
    def look_up(value):
        return "found"

    def ask(question):
        return look_up(values[int(question.split()[0])])

    pairs = list(product(range(len(values)), repeat=2))
    calls = [[{"name": "look_up", "arguments": {"value": values[wanted]}}] for _, wanted in pairs]
    put(embedded.dataset("golden"), input=[f"{made} {wanted}" for made, wanted in pairs], calls=pd.Series(calls))
    config = eh.RunConfig(run_name="r", dataset_name="golden", source_type="DATASET")
    run = eh.App(ask, app_name="app", connector=embedded).add_run(config)
    run.start()
    run.compute_metrics(["tool_match"])
    assert results(run, "tool_match") == [("scored", made == wanted) for made, wanted in pairs]
