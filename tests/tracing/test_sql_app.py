"""START_RUN with a SQL function as the app."""

import pytest

import evalhouse as eh
from tests.support.traced_apps import calling_run

APP = "EVALHOUSE.CORE.MY_APP"


def define(house, body, returns="VARCHAR"):
    house.query(f"CREATE OR REPLACE FUNCTION {APP}(Q VARCHAR) RETURNS {returns} AS $$ {body} $$")


def table_run(house, texts, **config):
    rows = house.session.create_dataframe([[text, f"truth of {text}"] for text in texts], ["Q", "TRUTH"])
    rows.write.save_as_table("EVALHOUSE.CORE.GOLDEN")
    spec = {"INPUT": "q", "GROUND_TRUTH_OUTPUT": "truth"}
    return calling_run(house, None, spec, source_type="TABLE", dataset_name="EVALHOUSE.CORE.GOLDEN", **config)


def by_input(run, column):
    records = run.get_record_details()
    return dict(zip(records["input"], records[column].fillna("-"), strict=True))


def test_the_function_answers_each_row_and_trial_once(embedded):
    run = table_run(embedded, [f'say "{number}"\n' for number in range(300)], trials=2)
    define(embedded, "UPPER(Q)")

    first, second = (run.call("START_RUN", app_function=APP) for _ in range(2))

    records = run.get_record_details()
    assert (first["records_added"], second["records_added"], len(records)) == (600, 0, 600)
    assert (records["output"] == records["input"].str.upper()).all()
    assert (records["ground_truth_output"] == "truth of " + records["input"]).all()
    assert run.get_status() == eh.RunStatus.INVOCATION_COMPLETED


def test_a_function_around_ai_complete_is_paid_for_once_a_row(embedded, judge):
    run = table_run(embedded, "abc")
    judge.reply = lambda request: "An answer."
    define(embedded, "AI_COMPLETE('scripted', 'Answer: ' || Q)::VARCHAR")

    embedded.query(f"CALL EVALHOUSE.CORE.START_RUN(app_name => 'app', run_name => 'run', app_function => '{APP}')")

    assert set(by_input(run, "output").values()) == {"An answer."}
    assert len(judge.requests) == 3


def test_an_object_brings_contexts_tokens_and_errors(embedded):
    run = table_run(embedded, "ab")
    good = (
        "OBJECT_CONSTRUCT('output', Q, 'retrieved_contexts', ['x, y', 'z'], 'prompt_tokens', 3, 'completion_tokens', 4)"
    )
    define(embedded, f"IFF(Q = 'a', {good}, OBJECT_CONSTRUCT('error', 'refused'))", "OBJECT")

    run.call("START_RUN", app_function=APP)

    good, bad = run.get_record_details().sort_values("input").itertuples()
    assert (good.output, good.retrieved_contexts, good.total_tokens) == ("a", ["x, y", "z"], 7)
    assert bad.error == "refused"


def test_rows_that_fail_are_recorded_and_retried_alone(embedded):
    run = table_run(embedded, ["1", "2", "x", "0", "5"])
    define(embedded, "NULLIF(Q::INTEGER, 0)::VARCHAR")

    assert run.call("START_RUN", app_function=APP)["errors"] == 2
    errors = by_input(run, "error")
    assert "NULL" in errors["0"]
    assert "'x'" in errors["x"]
    assert run.get_status() == eh.RunStatus.INVOCATION_PARTIALLY_COMPLETED

    define(embedded, "'mended'")
    run.call("RESUME_RUN", app_function=APP)
    assert by_input(run, "output") == {"1": "1", "2": "2", "x": "mended", "0": "mended", "5": "5"}


def test_a_function_that_always_fails_is_given_up(embedded):
    run = table_run(embedded, [f"x{number}" for number in range(100)])
    define(embedded, "Q::INTEGER::VARCHAR")

    with pytest.raises(eh.WarehouseError, match="20 cases in a row"):
        run.call("START_RUN", app_function=APP)

    assert (run.describe()["errors"], run.describe()["pending"]) == (20, 80)


@pytest.mark.parametrize(
    ("function", "message"),
    [(None, "Name a SQL function"), ("NO_SUCH", "NO_SUCH cannot be called"), ("f(1), g", "write a Snowflake name")],
)
def test_a_missing_function_is_refused_and_nothing_is_planned(embedded, function, message):
    run = table_run(embedded, "a")

    with pytest.raises(eh.InvalidArgumentError, match=message):
        run.call("START_RUN", app_function=function)

    assert (run.get_status(), run.describe()["pending"]) == (eh.RunStatus.CREATED, 0)
