"""Logged and expected tool calls as fields of a record."""

import hashlib

import pandas as pd

import evalhouse as eh
from tests.datasets.support import dataset_run, listed, sums
from tests.support.runs import log_run

CALLS = [{"name": "refund", "arguments": {"order": 7}}]


def same_calls(made, expected):
    return float(made == expected)


def test_a_metric_reads_logged_and_expected_calls(embedded):
    rows = {"input": ["a", "b"], "TOOL_CALLS": [CALLS, CALLS[0]], "GROUND_TRUTH_TOOL_CALLS": [CALLS, [{"name": "x"}]]}
    run = log_run(embedded, "r", rows)
    selectors = {"made": "tool_calls", "expected": "ground_truth_tool_calls"}
    run.compute_metrics([eh.Metric(name="same", implementation=same_calls, selectors=selectors)])
    assert listed(run.get_record_details(), "tool_calls", "same") == [(CALLS, 1), (CALLS, 0)]


def test_only_a_record_with_expected_calls_has_them_in_its_hash(embedded):
    log_run(embedded, "r", pd.DataFrame({"input": ["a"] * 3, "GROUND_TRUTH_TOOL_CALLS": [None, [], CALLS]}))
    hashes = embedded.query("SELECT CONTENT_HASH FROM RECORDS ORDER BY ROW_INDEX")["CONTENT_HASH"].tolist()
    assert hashes[0] == hashlib.md5(b"a").hexdigest()
    assert len(set(hashes)) == 3


RELEASED_CONTENT = """
    INPUT OUTPUT GROUND_TRUTH_OUTPUT QUERY_TEXT RETRIEVED_CONTEXTS GROUND_TRUTH_CONTEXTS CONTEXT_QUERIES TOOL_CALLS
    METADATA ERROR LATENCY PROMPT_TOKENS COMPLETION_TOKENS TOTAL_TOKENS COST COST_CURRENCY MODEL
"""


def test_traced_records_and_span_rows_are_hashed_as_before(embedded):
    sums(embedded, 1)
    dataset_run(embedded, "r", metrics=[eh.Metric("latency", partition_type="span")])
    texts = ", ".join(f"{name}::VARCHAR AS {name}" for name in RELEASED_CONTENT.split())
    rows = embedded.query(f"SELECT CONTENT_HASH, {texts} FROM RECORDS ORDER BY PARTITION_TYPE")
    for (stored, *values), span_count in zip(listed(rows, *rows), ([], ["1"]), strict=True):
        text = "\x1f".join("\x1e" if value is None else value for value in [*values, *span_count])
        assert stored == hashlib.md5(text.encode()).hexdigest()
