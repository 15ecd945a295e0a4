"""An alias stands for a run's name, moves on request, and shields the run that it points at."""

import json

import pandas as pd
import pytest

import evalhouse as eh
from evalhouse.tracing.span_upload import append_spans
from tests.comparison.support import declare, scored_run
from tests.support.runs import add_run
from tests.support.traces import rag, trace_run


@pytest.fixture
def app(embedded):
    declare(embedded)
    for name, score in (("v1", 1), ("v2", 0)):
        scored_run(embedded, name, [score] * 30)
    return eh.App(app_name="app", app_version="v1", connector=embedded)


def test_an_alias_moves_and_moves_back_and_each_step_is_kept(app):
    app.get_run("v1").promote(note="first")
    held = app.get_run("released")
    for _ in range(2):
        app.get_run("v2").promote()
    assert (held.describe()["run_name"], app.get_run("released").describe()["aliases"]) == ("v1", ["released"])
    for _ in range(2):
        undone = app.house.call("UNDO_PROMOTION", app_name="app", request_id="once")
        assert undone == {"alias": "released", "undone": "v2", "run_name": "v1"}
    steps = app.promotions()
    assert steps[["promotion", "run_name", "state"]].to_numpy().tolist() == [[1, "v1", "current"], [2, "v2", "undone"]]
    assert steps["note"][0] == "first"
    assert set(steps["promoted_by"]) == {steps["withdrawn_by"][1], app.house.query("SELECT CURRENT_USER()").iat[0, 0]}
    assert app.undo_promotion() is None
    with pytest.raises(eh.NotFoundError, match="Promote a run"):
        app.get_run("released")
    with pytest.raises(eh.NotFoundError, match="no alias 'released'"):
        app.undo_promotion()


def test_an_alias_stands_for_the_name_in_its_own_app_only(app, cli):
    assert cli("promote", "app", "v1").out == "'released' points at run 'v1'.\n"
    assert cli("promote", "app", "released", "canary").code == 0
    scored_run(app.house, "released", [0.5] * 3, app_name="other").promote("canary")
    gate = cli("gate", "app", "canary", "v2", "--margin", "m=0.1", "--format", "json")
    assert (gate.code, json.loads(gate.out)["baseline"]) == (1, "v1")
    assert len(app.house.frame("GET_RECORDS", app_name="app", run_name="released")) == 30
    assert [run.run_name for run in app.list_runs()] == ["v1", "v2"]
    with pytest.raises(eh.SameRunError):
        app.house.frame("COMPARE_RUNS", app_name="app", baseline="released", candidate="v1")
    assert "'canary' is gone" in cli("alias", "drop", "app", "canary").out
    assert [row["state"] for row in json.loads(cli("alias", "list", "app", "--format", "json").out)] == [
        "dropped",
        "current",
    ]
    assert "'released' is gone" in cli("alias", "undo", "app").out


@pytest.mark.slow
def test_whatever_reads_a_run_gives_the_same_under_its_alias(app):
    house, run = app.house, trace_run(app.house, "traced", rag("r1"))
    run.compute_metrics(["latency"])
    run.promote("live")
    record = {"record_id": "r1"}
    for procedure in ("GET_RECORDS", "GET_METRICS_OVER_TIME", "GET_SCORE_DISTRIBUTION", "GET_RECORD_SPANS"):
        more = record if procedure == "GET_RECORD_SPANS" else {}
        own, aliased = (house.frame(procedure, app_name="app", run_name=name, **more) for name in ("traced", "live"))
        assert len(own), procedure
        pd.testing.assert_frame_equal(aliased, own)
    version = {"metric": "latency", "version": run.get_metric_versions()["version"][0]}
    objects = {"DESCRIBE_RUN": {}, "FIND_RECORDS": {}, "DESCRIBE_RECORD": record, "RESTORE_METRIC": version}
    for procedure, more in objects.items():
        own, aliased = (house.call(procedure, app_name="app", run_name=name, **more) for name in ("traced", "live"))
        assert aliased == own
    assert set(house.frame("LEADERBOARD", app_name="app", run_names=["live", "v2"])["run_name"]) == {"traced", "v2"}

    sheet = pd.DataFrame({"run_name": ["live", "v2"], "record_id": "r1", "score": [1, 0]})
    assert [run.add_labels("human", sheet)[count] for count in ("labels", "other_runs")] == [1, 1]
    append_spans(house, rag("r2"), must_upload=False, app_name="app", app_version="v1", run_name="traced", writer="w")
    assert [house.call("DERIVE_RECORDS", app_name="app", run_name=it)["records"] for it in ("v2", "live")] == [0, 1]


def test_a_promoted_run_is_not_deleted_by_accident(app):
    v1, v2 = app.list_runs()
    v3 = scored_run(app.house, "v3", [1])
    for run in (v1, v2, v3):
        run.promote()
    with pytest.raises(eh.ConflictError, match="'released' points at run 'v3'"):
        v3.delete(purge=True, force=True)
    with pytest.raises(eh.ConflictError, match="is an alias"):
        app.house.call("DELETE_RUN", app_name="app", run_name="released")
    with pytest.raises(eh.ConflictError, match="earlier release"):
        v2.delete()
    v2.delete(force=True)
    assert app.undo_promotion() == "v1"
    v3.delete(purge=True)
    assert list(app.promotions()["run_name"]) == ["v1", "v2"]
    app.drop_alias("released")
    v1.delete()


@pytest.mark.slow
def test_nothing_is_made_or_filled_under_an_alias(app):
    house, more = app.house, pd.DataFrame({"input": ["new"], "SCORE.m": [0.0]})
    trace_run(house, "traced", rag("r1")).promote("live")
    app.get_run("v1").promote()
    names = {"app_name": "app", "run_name": "released"}
    called = eh.App(app_name="app", connector=house, main_method=str.upper)
    run = called.add_run(eh.RunConfig(run_name="called", dataset_name="d", dataset_spec={"INPUT": "input"}))
    run.start(more)
    run.promote("best")
    for write in (
        lambda: add_run(house, "released", app.get_run("v1").config.dataset_spec),
        lambda: app.get_run("released").start(more, append=True),
        lambda: app.get_run("released").start_agent("A.B.C", "LIVE"),
        lambda: house.call("START_RUN", **names, source_table="T", append=True),
        lambda: house.call("RESTART_RUN", **names, app_function="UPPER"),
        lambda: house.call("RUN_AGENT", **names, agent="A.B.C", agent_version="LIVE"),
        lambda: trace_run(house, "live", rag("r2")),
        lambda: called.get_run("best").start(more, restart=True),
        lambda: app.copy_traces("traced", "live"),
    ):
        with pytest.raises(eh.ConflictError, match="is an alias of app 'app'"):
            write()
    assert [run.describe()["records"] for run in app.list_runs()] == [30, 30, 1, 1]


def test_a_taken_name_and_an_unfinished_run_are_refused(app):
    with pytest.raises(eh.ConflictError, match="has a run named 'v2'"):
        app.get_run("v1").promote("v2")
    with pytest.raises(eh.NotFinishedError, match="has no answers"):
        add_run(app.house, "empty", {"INPUT": "q"}).promote()
    app.get_run("v2").cancel()
    with pytest.raises(eh.NotFinishedError, match="was cancelled"):
        app.get_run("v2").promote()
    assert app.promotions().empty
