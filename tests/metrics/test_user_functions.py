"""A user's own UDF as a metric."""

import pytest

import evalhouse as eh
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
    with pytest.raises(eh.InvalidArgumentError, match="has 1 arguments"):
        run.compute_metrics([spec | {"arguments": ["output"]}])
    with pytest.raises(eh.NotFoundError, match="NO_SUCH"):
        run.compute_metrics([spec | {"function": "EVALHOUSE.CORE.NO_SUCH"}])


def test_a_python_function_gives_reasons_and_one_that_raises_stops_no_other_metric(embedded):
    embedded.query(PYTHON)
    size = {"name": "size", "function": "EVALHOUSE.CORE.SIZE_OF"}
    run = log_run(embedded, "r", ROWS)
    with pytest.warns(eh.ScoringWarning, match=r"(?s)'size' failed.*division by zero"):
        report = run.compute_metrics([size, size | {"name": "asked", "arguments": ["input"]}, "json_valid"])
    assert (report.metrics["size"]["missing"], report.metrics["json_valid"]["scored"]) == (3, 2)
    assert list(run.get_record_details().loc[0, ["asked", "asked__explanation"]]) == [-1, "a"]
    assert list(run.get_logs()["severity"]) == ["ERROR"]
    assert run.get_status() == eh.RunStatus.PARTIALLY_COMPLETED
