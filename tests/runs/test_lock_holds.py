"""Storing logs and answers holds the write lock for at most four statements, and loses nothing by it."""

import pandas as pd
import pytest

import evalhouse as eh
from benchmarks.write_lock import record
from evalhouse_procedures.storage.store import Store
from tests.datasets.support import listed, put
from tests.metrics.support import results
from tests.support.cortex_agents import AGENT, add_evaluation
from tests.support.runs import add_run
from tests.tracing.test_write_lock import assert_cheap, locked

pytestmark = pytest.mark.slow

SPEC = {"INPUT": "q", "OUTPUT": "a", "CONVERSATION_ID": "chat", "TURN": "turn", "SCORE.s": "s"}
ROWS = pd.DataFrame(
    {"chat": list("xxyy"), "turn": [1, 2, 1, 2], "q": ["Cancel", "Yes", "Order", "Yes"], "a": "a", "s": 1}
)
KEYS = (
    "SELECT CONVERSATION_KEY, TURN_KEY, HISTORY_KEY, CASE_ID, CONTENT_HASH FROM RECORDS WHERE RUN_ID = '{}' ORDER BY 2"
)


def make_dataset(house):
    put(house.dataset("golden"), chat=ROWS["chat"], input=ROWS["q"], truth=list("1234"))


def start(run, rows):
    assert_cheap(*locked(record(run.house, lambda: run.start(rows, append=True)), "RECORDS"), most=4)


@pytest.mark.filterwarnings("ignore:1 record matched no case")
@pytest.mark.parametrize("expected_from", [None, "golden"])
def test_conversations_with_scores_are_the_same_in_parts_as_whole(embedded, judge, expected_from):
    make_dataset(embedded)
    whole, parts = (add_run(embedded, name, SPEC, expected_from=expected_from) for name in ("whole", "parts"))
    start(whole, ROWS)
    start(parts, ROWS[1:])
    parts.compute_metrics(["json_valid", "coherence"])
    start(parts, ROWS[:1])

    assert embedded.query(KEYS.format(parts.run_id)).equals(embedded.query(KEYS.format(whole.run_id)))
    assert results(parts, "s") == [("scored", 1)] * 4
    assert [status for status, _ in results(parts, "json_valid")] == ["scored"] * 3 + [None]
    if expected_from:
        assert parts.get_record_details()["ground_truth_output"].tolist() == list("2341")


def test_a_turn_that_comes_before_a_judged_one_outdates_it_beside_imported_scores(embedded, judge):
    run = add_run(embedded, "r", SPEC)
    start(run, ROWS[1:])
    run.compute_metrics(["answer_relevance"])
    start(run, ROWS[:1])
    assert [status for status, _ in results(run, "answer_relevance")] == [None, "scored", "scored", None]


def test_rows_that_another_caller_adds_meanwhile_are_stored_once(embedded, folder, monkeypatch):
    make_dataset(embedded)
    run, lock = add_run(embedded, "r", SPEC, expected_from="golden"), Store.locked
    other = eh.connect(folder)

    def overtake(store):
        monkeypatch.setattr(Store, "locked", lock)
        eh.App(app_name="app", connector=other).get_run("r").start(ROWS[:2])
        return lock(store)

    monkeypatch.setattr(Store, "locked", overtake)
    with other:
        run.start(ROWS)
    assert listed(run.get_record_details(), "ground_truth_output", "s") == [(truth, 1) for truth in "1234"]


def test_a_sql_apps_turns_hold_it_as_briefly(embedded):
    embedded.query("CREATE FUNCTION ECHO(Q VARCHAR) RETURNS VARCHAR AS $$ Q $$")
    make_dataset(embedded)
    config = eh.RunConfig(run_name="r", dataset_name="golden", source_type="DATASET")
    eh.App(app_name="app", connector=embedded).add_run(config)
    call = "CALL START_RUN(app_name => 'app', run_name => 'r', app_function => 'ECHO')"
    assert_cheap(*locked(record(embedded, lambda: embedded.query(call)), "RECORDS"), most=4)


def test_one_of_snowflakes_evaluations_holds_it_once_more_to_make_its_run(embedded):
    add_evaluation(embedded, "a", [1, 0])
    app = eh.App(app_name="app", connector=embedded)
    for most in (5, 3):
        assert_cheap(*locked(record(embedded, lambda: app.import_evaluation(AGENT, "a")), "RECORDS"), most=most)
