"""Spans and sessions pair only over the same stored traces. Records pair by input in any case."""

import csv
import io

import pytest

import evalhouse as eh
from tests.support.traces import hex_id, rag, trace_run


def score(run, value):
    def constant(text):
        return value

    run.compute_metrics(
        [
            eh.Metric(constant, name=level, partition_type=level, selectors={"text": "output"}, higher_is_better=True)
            for level in ("span", "trace", "session")
        ]
    )
    return run


def traces(prefix):
    return [
        span for turn in (0, 1) for span in rag(f"{prefix}{turn}", f"question {turn}", session="chat", start=turn * 10)
    ]


def test_runs_over_the_same_traces_compare_occurrence_by_occurrence(embedded):
    first = score(trace_run(embedded, "first", traces("r")), 1)
    diff = first.compare(score(first.app.copy_traces("first", run_name="again"), 0))

    assert {name: (m.n_matched, m.mean_delta) for name, m in diff.metrics.items()} == {
        "session": (1, -1),
        "span": (6, -1),
        "trace": (2, -1),
    }
    assert diff.metrics["span"].n_clusters == 2

    rows = list(csv.DictReader(io.StringIO(diff.export().decode())))
    placed = ["input_id", "row_status", "partition_type", "target_ref", "trace_id", "parent_id"]
    assert list(rows[0])[:6] == placed
    trace, span = hex_id("r0", 32), hex_id(("r0", "write"))
    found = {tuple(row[name] for name in placed): (row["span__delta"], row["trace__delta"]) for row in rows}
    assert len(found) == 9
    assert found[trace, "matched", "trace", trace, trace, "chat"] == ("", "-1")
    assert found[f"{trace}:{span}", "matched", "span", span, trace, "chat"] == ("-1", "")
    assert found["chat", "matched", "session", "chat", "", ""] == ("", "")


def test_over_separately_ingested_traces_records_and_conversations_compare_but_not_spans(embedded):
    a, b = (score(trace_run(embedded, name, traces(name)), 1) for name in "ab")
    diff = a.compare(b)
    assert {name: m.n_pairs for name, m in diff.metrics.items()} == {"trace": 2, "session": 1}
    assert sum("separately ingested traces" in warning for warning in diff.warnings) == 1
    assert diff.export().count(b'"matched","trace"') == 2
    with pytest.raises(eh.IncomparableRunsError, match="separately ingested"):
        a.compare(b, metrics="span")
    with pytest.raises(eh.IncomparableRunsError):
        diff.gate({"span": 0.1})
