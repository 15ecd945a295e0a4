"""A small frame travels in the CALL, and a few results in a statement. Neither may differ from a large one's."""

import re

import pandas as pd
import pytest

import evalhouse as eh
from evalhouse_deploy.embedded import observe
from evalhouse_procedures.scoring import scoring_jobs
from tests.metrics.support import rag_rows, rows_of
from tests.support.runs import add_run, log_run

TEXTS = ['it\'s \\ \\n\n"é" 🙂', "", None, "null", "a\x00b\r\n", "PARSE_JSON(?), $$ ? %s", ' {"b":1, "a":2}']
FRAME = pd.DataFrame(
    {
        "text": TEXTS,
        "contexts": [["a'", "b\\"], [], None, "['x' 'y']", "plain", '["\\u00e9"]', [1, None]],
        "calls": [[{"name": "f", "arguments": {"n": 0.1}}], [], None, "n/a", {"name": "g"}, "", []],
        "number": [0.1 + 0.2, 1e-300, None, 1e22, 3.0, 0.0, 5e-324],
        "whole": [0, 1, None, 2**40, 4, 5, 6],
        "large": [2**63 - 1, -(2**63), 0, 1, 2, 3, 4],
        "truth": [True, False, None, True, True, False, False],
        "endless": [float("inf"), float("-inf"), None, -0.0, 1.5, 2.0, 3.0],
        "none": None,
    }
)
SPEC = {
    **dict.fromkeys(["INPUT", "OUTPUT", "GROUND_TRUTH_OUTPUT", "METADATA.text"], "text"),
    **{f"METADATA.{name}": name for name in ("number", "whole", "large", "truth", "endless", "none")},
    **{f"SCORE.{name}": name for name in ("number", "whole", "truth", "none")},
    "RETRIEVAL.RETRIEVED_CONTEXTS": "contexts",
    "GROUND_TRUTH_TOOL_CALLS": "calls",
    "LATENCY": "number",
}


def take_rows(house, run, work, *tables):
    """What the work stores, and whether it made a table. The rows are then deleted."""
    with observe(house.session) as sent:
        work(run)
    found = [sorted(map(repr, rows_of(house, table))) for table in tables]
    for table in tables:
        house.query(f"DELETE FROM {table}")
    return found, any(each.sql.startswith("CREATE") for each in sent)


def test_a_frame_in_the_call_gives_the_records_ids_and_scores_of_an_upload(embedded):
    arguments = embedded, add_run(embedded, "r", SPEC), lambda run: run.start(FRAME), "RECORDS", "SCORES"
    inline, made_table = take_rows(*arguments)
    assert (list(map(len, inline)), made_table) == ([7, 28], False)
    embedded.always_upload = True
    assert take_rows(*arguments) == (inline, True)


def test_results_stored_at_once_are_those_of_a_job(embedded, monkeypatch):
    run = add_run(embedded, "r", SPEC)
    run.start(FRAME)
    embedded.query("DELETE FROM SCORES")
    arguments = embedded, run, lambda run: run.compute_metrics(["exact_match", "token_f1", "latency"]), "SCORES"
    at_once, made_table = take_rows(*arguments)
    assert (len(at_once[0]), made_table, rows_of(embedded, "JOBS")) == (21, False, [])
    monkeypatch.setattr(scoring_jobs, "MAX_INLINE_ROWS", 0)
    assert take_rows(*arguments) == (at_once, True)


@pytest.mark.parametrize("always_upload", [False, True])
def test_the_rows_text_is_in_no_statement_and_with_always_upload_in_no_call(folder, always_upload):
    with eh.connect(folder, always_upload=always_upload) as house, observe(house.session) as sent:
        metric = eh.Metric(lambda text: (1, {"reason": text}), name="echo")
        log_run(house, "r", rag_rows(2, "Private {}")).compute_metrics(["exact_match", "token_f1", metric])
    assert not any("Private" in each.sql for each in sent)
    assert any("_rows =>" in each.sql for each in sent) != always_upload


def test_the_frame_that_swells_most_when_escaped_still_fits_in_a_statement(embedded):
    run = log_run(embedded, "r", {"input": ["q"], "contexts": ["\\" * 63_000]})
    assert run.get_record_details()["retrieved_contexts"][0] == ["\\" * 63_000]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"columns": [["A", "text"]], "rows": [["a"]]}, "needs the columns"),
        ({"columns": [["A", "text"]], "rows": [[]]}, "needs 1 cell,"),
        ({"columns": [["A", "text"]], "rows": [["a"]] * 501}, "at most 500 rows"),
    ],
)
def test_malformed_rows_are_refused(embedded, rows, message):
    with pytest.raises(eh.InvalidArgumentError, match=message):
        add_run(embedded, "r", {"INPUT": "q"}).call("START_RUN", source_rows=rows)


@pytest.mark.parametrize("count", [3, pytest.param(600, marks=pytest.mark.slow)])
def test_ingesting_and_scoring_hold_the_lock_for_at_most_four_plain_statements(embedded, judge, count):
    with observe(embedded.session) as sent:
        run = log_run(embedded, "r", rag_rows(count) | {"score.a": [1] * count, "score.b": [0] * count})
        run.compute_metrics(["exact_match"])
        run.compute_metrics(["token_f1", "coherence", eh.Metric(lambda text: 1, name="one")], sample=min(1, 20 / count))
    text = "\0".join("DESCRIBE" if each.is_describe else each.sql for each in sent)
    held = re.findall(r"WRITE_LOCK[^\0]*(\0.*?)\0COMMIT", text, re.DOTALL)
    assert len(held) >= 7
    assert max(statements.count("\0") for statements in held) == 4
    assert not re.search(r"DESCRIBE|AI_COMPLETE|CORE\.\w+\(", re.sub(r"INTO \S+\(", "", "".join(held)))
