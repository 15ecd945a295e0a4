"""Thumbs up and down from production, as labels."""

import json

import pytest

import evalhouse as eh
from tests.support.traces import AGENT, add_events, rag, trace_run


def thumbs(run):
    return run.get_labels("feedback")[["record_id", "labeller", "score"]].to_numpy().tolist()


def test_feedback_waits_for_its_record_and_follows_copies_of_it(embedded):
    app = eh.App(app_name="app", app_version="v1", connector=embedded)
    app.add_feedback("live", "r", True)
    app.add_feedback("live", "r", False, comment="Wrong city")
    app.add_feedback("live", "r", True, labeller="u2")
    assert thumbs(app.get_run("live")) == []

    run = trace_run(embedded, "live", [*rag("r"), *rag("s")])

    assert thumbs(run) == thumbs(app.copy_traces("live", "copy")) == [["r", "u2", 1], ["r", "unnamed", 0]]
    run.delete(purge=True)
    with pytest.raises(eh.NotFoundError):
        app.add_feedback("live", "r", False, comment="Late")
    assert embedded.query("SELECT * FROM LABELS").empty


@pytest.mark.slow
@pytest.mark.parametrize("has_main_method", [False, True])
def test_a_live_app_learns_the_id_that_feedback_names(embedded, has_main_method):
    @eh.instrument()
    def answer(question):
        return question.upper()

    app = eh.App(app_name="app", connector=embedded, main_method=answer if has_main_method else None)

    @eh.trace_with_run(app, "live")
    def serve(question):
        answer(question)
        app.add_feedback("live", eh.get_record_id(), question == "good")

    serve("good")
    serve("bad")

    run = app.get_run("live")
    found = run.get_labels("feedback").merge(run.get_records(), on="record_id")
    assert dict(zip(found["input"], found["score"], strict=True)) == {"good": 1, "bad": 0}
    assert eh.get_record_id() is None


@pytest.mark.slow
def test_a_cortex_agents_feedback_events_become_labels(embedded):
    def give(record_id, minute, value):
        names = {"database.name": "DB", "schema.name": "APPS", "object.name": "SUPPORT", "object.type": "Cortex Agent"}
        attributes = {f"snow.ai.observability.{key}": name for key, name in names.items()}
        objects = (
            {"name": "CORTEX_AGENT_FEEDBACK"},
            attributes | {"ai.observability.record_id": record_id},
            {"snow.user.name": "U1"},
            value,
        )
        embedded.query(
            "INSERT INTO SNOWFLAKE.LOCAL.AI_OBSERVABILITY_EVENTS (TIMESTAMP, RECORD_TYPE, RECORD, RECORD_ATTRIBUTES, "
            f"RESOURCE_ATTRIBUTES, VALUE) SELECT '2030-01-01 00:0{minute}:00'::TIMESTAMP_NTZ, 'EVENT'"
            + "".join(f", PARSE_JSON('{json.dumps(each)}')" for each in objects)
        )

    add_events(embedded, [*rag("r"), *rag("s")], agent_type="Cortex Agent")
    give("r", 1, {"positive": True})
    give("s", 1, {})
    give("elsewhere", 1, {"positive": True})
    app = eh.App(app_name="app", connector=embedded)
    assert thumbs(app.import_events(AGENT, "agent", agent_type="CORTEX AGENT")) == [["r", "U1", 1]]

    give("r", 2, {"positive": False, "feedback_message": "On second thought"})
    run = app.import_events(AGENT, "agent", agent_type="CORTEX AGENT", until="2029-01-01")

    assert thumbs(run) == [["r", "U1", 0]]
    assert embedded.query("SELECT COMMENT FROM LABELS")["COMMENT"].tolist() == ["On second thought"]
    assert len(run.get_records()) == 2
