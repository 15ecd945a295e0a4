"""A user's own UDF as a metric."""

import pytest
from snowflake.snowpark.exceptions import SnowparkSQLException

import evalhouse as eh
from evalhouse_core.self_contained import is_pure_sql
from evalhouse_deploy.embedded import observe
from evalhouse_procedures.scoring import user_functions
from tests.metrics.support import results, rows_of
from tests.support.runs import log_run

ROWS = {
    "input": ["a", "b", "c"],
    "output": ['say "hi"', "no", None],
    "contexts": [["x", "yyy"], ["zz"], ["w"]],
    "METADATA.limit": [3, 3, 3],
    "RECORD_ROOT.ERROR": [None, None, "boom"],
}
PYTHON = """CREATE FUNCTION EVALHOUSE.CORE.SIZE_OF(t VARCHAR) RETURNS OBJECT LANGUAGE PYTHON RUNTIME_VERSION = '3.12'
HANDLER = 'f' AS $$
def f(t):
    return {"score": 1 / (len(t) - 2), "explanation": t}
$$"""


def _create(house, body):
    house.query(f"CREATE OR REPLACE FUNCTION EVALHOUSE.CORE.OVER_BY(t VARCHAR, n FLOAT) RETURNS FLOAT AS $$ {body} $$")


def test_a_sql_function_scores_records_or_each_context(embedded):
    _create(embedded, "NULLIF(LENGTH(t) - n, -1)")
    embedded.register_metric("over", {"function": "evalhouse.core.over_by", "arguments": ["output", "metadata.limit"]})
    each = {"t": eh.Selector.select_context(collect_list=False), "n": "metadata.limit"}
    run = log_run(embedded, "r", ROWS)
    with pytest.warns(eh.ScoringWarning):
        run.compute_metrics(["over", eh.Metric(name="each", function="EVALHOUSE.CORE.OVER_BY", selectors=each)])
    assert results(run, "over") == [("scored", 5), ("failed", None), ("not_applicable", None)]
    assert results(run, "each") == [("scored", -1), ("failed", None), ("not_applicable", None)]


def test_the_version_follows_the_functions_body(embedded):
    spec = {"name": "over", "function": "EVALHOUSE.CORE.OVER_BY", "arguments": ["output", "metadata.limit"]}
    run = log_run(embedded, "r", ROWS)
    _create(embedded, "LENGTH(t) - n")
    run.compute_metrics([spec])
    assert rows_of(embedded, "RUN_METRICS")[0]["IDENTIFIED"]
    _create(embedded, "LENGTH(t) + n")
    with pytest.raises(eh.ConflictError, match="'source'"):
        run.compute_metrics([spec])
    with pytest.raises(eh.InvalidArgumentError, match="has 1 argument,"):
        run.compute_metrics([spec | {"arguments": ["output"]}])
    with pytest.raises(eh.NotFoundError, match="NO_SUCH"):
        run.compute_metrics([spec | {"function": "EVALHOUSE.CORE.NO_SUCH"}])


def test_a_python_function_gives_reasons_and_one_that_raises_stops_no_other_metric(embedded):
    embedded.query(PYTHON)
    size = {"name": "size", "function": "EVALHOUSE.CORE.SIZE_OF"}
    run = log_run(embedded, "r", ROWS)
    with pytest.warns(eh.ScoringWarning, match="'size' failed on 1 of 3"):
        report = run.compute_metrics([size, size | {"name": "asked", "arguments": ["input"]}, "json_valid"])
    assert results(run, "size") == [("scored", 1 / 6), ("failed", None), ("not_applicable", None)]
    assert report.metrics["json_valid"]["scored"] == 2
    assert list(run.get_record_details().loc[0, ["asked", "asked__explanation"]]) == [-1, "a"]
    assert run.get_status() == eh.RunStatus.PARTIALLY_COMPLETED


def _score_sizes(house, name, outputs):
    run = log_run(house, name, {"input": [f"q{n}" for n in range(len(outputs))], "output": outputs})
    with observe(house.session) as sent, pytest.warns(eh.ScoringWarning):
        report = run.compute_metrics([{"name": "size", "function": "EVALHOUSE.CORE.SIZE_OF"}])
    return run, report.metrics["size"], len(sent)


def test_a_function_that_raises_on_one_record_fails_that_record_alone(embedded):
    embedded.query(PYTHON)
    run, _, statements = _score_sizes(embedded, "r", ["yes"] * 60 + ["no"] + ["yes"] * 40)
    assert results(run, "size") == [("scored", 1)] * 60 + [("failed", None)] + [("scored", 1)] * 40
    assert "division by zero" in run.get_record_details()["size__explanation"][60]
    assert statements < 101


@pytest.mark.slow
def test_a_function_that_always_raises_is_given_up(embedded):
    embedded.query(PYTHON)
    _, counts, statements = _score_sizes(embedded, "r", ["no"] * 2000)
    assert (counts["failed"], counts["missing"]) == (20, 1980)
    assert "division by zero" in counts["error"]
    assert statements < 200


@pytest.mark.parametrize(("code", "tries"), [(604, 0), (630, 2)])
def test_a_cancelled_statement_is_no_metrics_error(embedded, monkeypatch, code, tries):
    embedded.query(PYTHON)
    run, select, allowed = log_run(embedded, "r", ROWS), user_functions._select_replies, iter(range(tries))

    def interrupted(*arguments):
        if next(allowed, None) is None:
            raise SnowparkSQLException("SQL execution canceled", sql_error_code=code)
        return select(*arguments)

    monkeypatch.setattr(user_functions, "_select_replies", interrupted)
    with pytest.raises(eh.EvalhouseError, match="canceled"):
        run.compute_metrics([{"name": "size", "function": "EVALHOUSE.CORE.SIZE_OF"}])
    assert rows_of(embedded, "SCORES") == []
    assert not run.get_logs()["message"].str.contains("'size'").any()


@pytest.mark.parametrize(
    ("body", "pure"),
    [
        ("IFF(LOWER(t) IN ('from', 'f(x)') AND NOT (n > 1), 1, 0)::NUMBER(3, 0) -- from helper(t)", True),
        ("IFF(t IS NOT DISTINCT FROM 'it''s', 1, 0)", True),
        ("HELPER(t)", False),
        ("helper /* a comment */ (t)", False),
        ("db.lib.LOWER(t)", False),
        ('"LOWER"(t)', False),
        (r"LENGTH('\'') + HELPER(t) + LENGTH('')", False),
        ("(SELECT MAX(x) FROM LIMITS)", False),
        ("SELECT x AS y from limits", False),
        ("SELECT DISTINCT x FROM limits", False),
        ("n > $LIMIT", False),
        ("IFF(CURRENT_DATE > t, 1, 0)", False),
        ("AI_COMPLETE('m', t)", False),
    ],
)
def test_only_sql_that_reads_nothing_else_is_pure(body, pure):
    assert is_pure_sql(body) == pure


@pytest.mark.parametrize(
    ("lines", "identified"),
    [
        ("import re\ndef f(t): return len(re.findall('a', t))", True),
        ("import os\ndef f(t): return len(os.environ)", False),
        ("def f(t):\n  import numpy\n  return 1", False),
        ("def f(t): return len(open('limits').read())", False),
    ],
)
def test_a_python_function_is_identified_only_if_it_reads_nothing_else(embedded, lines, identified):
    embedded.query(PYTHON[: PYTHON.index("$$")] + f"$$\n{lines}\n$$")
    assert embedded.register_metric("m", {"function": "SIZE_OF"})["definition"]["identified"] == identified
