"""A gate that is asked to keeps its verdict."""

import json

import pytest

import evalhouse as eh
from tests.comparison.support import declare, diff_of


def test_a_verdict_is_kept_on_request_even_if_it_raises(embedded, cli):
    declare(embedded)
    diff, app = diff_of(embedded, [1] * 50, [0] * 50), eh.App(app_name="app", connector=embedded)
    app.get_run("a").promote()
    assert diff.gate({"m": 0.1}).verdict_id is None
    result = diff.gate({"m": 0.1}, floors={"m": 0.5}, record=True)
    call = "CALL EVALHOUSE.CORE.RECORD_GATE('app', 'released', 'b', {'m': 0.05}, NULL, TRUE, 'once')"
    for _ in range(2):
        with pytest.raises(eh.GateError):
            embedded.query(call)
    assert cli("gate", "app", "released", "--floor", "m=0.5", "--record").code == 0

    columns = ["run_name", "verdict", "margins", "floors"]
    assert app.verdicts()[columns].to_numpy().tolist() == [
        ["b", "fail", {"m": 0.1}, {"m": 0.5}],
        ["b", "fail", {"m": 0.05}, {}],
        ["a", "pass", {}, {"m": 0.5}],
    ]
    row = embedded.query(f"SELECT * FROM EVALHOUSE.CORE.RUN_VERDICTS WHERE VERDICT_ID = '{result.verdict_id}'").iloc[0]
    assert (row["BASELINE"], json.loads(row["BASELINE_ALIASES"]), row["REASON"]) == ("a", ["released"], result.reason)
    assert json.loads(row["RESULT"])["checks"][0]["mean_delta"] == -1
    assert [row["ASKED_BY"], row["ASKED_ROLE"]] == list(embedded.query("SELECT CURRENT_USER(), CURRENT_ROLE()").iloc[0])
    assert [row["verdict"] for row in json.loads(cli("verdicts", "app", "released", "--format", "json").out)] == [
        "pass"
    ]

    app.get_run("b").delete()
    assert len(app.verdicts()) == 3
    embedded.call("DELETE_RUN", app_name="app", run_name="b", purge=True)
    assert embedded.query("SELECT COUNT(*) FROM EVALHOUSE.CORE.VERDICTS").iat[0, 0] == 1
