"""On Snowflake each statement and describe is a round trip, so their number is pinned, and must not follow the rows.

The counts are cold, and include the CALL. A new procedure needs a step in benchmarks/counted_steps.py and a line here.
"""

import pytest

from benchmarks.counted_steps import (
    evaluation_steps,
    growth_steps,
    judge_steps,
    label_steps,
    other_steps,
    pair_steps,
    readme_steps,
)
from benchmarks.statements import costs, observe_cold
from evalhouse_deploy import manifest
from evalhouse_procedures.scoring import judging

pytestmark = pytest.mark.slow

MAIN_STEPS = {
    "REGISTER_METRIC": 8,
    "CREATE_RUN, upload and START_RUN": 16,
    "COMPUTE_METRICS, two built-ins": 11,
    "A Python metric": 22,
    "GET_RUN": 2,
    "DESCRIBE_RUN": 3,
    "LIST_RUNS": 4,
    "GET_RECORDS": 4,
    "GET_RECORD_DETAILS": 4,
    "COMPARE_RUNS": 6,
    "COMPARE_ITEMS": 5,
    "COMPARE_SLICES": 6,
    "COMPARE_CONFIGS": 3,
    "CHECK_GATE": 6,
    "DIFF_ROWS": 5,
    "COMPARE_CANDIDATES": 6,
    "LEADERBOARD": 8,
    "SLICE_RUN": 7,
    "COPY_TRACES": 13,
    "UPDATE_RUN": 6,
    "CANCEL_RUN": 7,
    "DELETE_RUN": 26,
    "GET_LAST_PURGE": 2,
}
# From 501 rows, they are uploaded and not sent in the CALL, and their results wait in a temporary table.
LARGE_STEPS = {
    "CREATE_RUN, upload and START_RUN": 27,
    "COMPUTE_METRICS, two built-ins": 18,
    "A Python metric": 32,
}
JUDGE_STEPS = {
    "Five judges": 35,
    "Five judges, from the cache": 21,
}
OTHER_STEPS = {
    "Calling a Python app": 64,
    "COMPUTE_METRICS without waiting": 14,
    "GET_RUNS": 2,
    "GET_RUN_STATUS": 3,
    "GET_RUN_LOGS": 3,
    "LIST_APPS": 2,
    "LIST_METADATA": 4,
    "LIST_METRICS": 3,
    "DESCRIBE_RECORD": 5,
    "GET_SCORE_DISTRIBUTION": 6,
    "FIND_RECORDS": 5,
    "GET_CONVERSATIONS": 3,
    "GET_LAST_GATE": 3,
    "GET_ACTIVITY": 2,
    "ADD_LABEL": 9,
    "GET_JUDGE_USAGE": 4,
    "GET_METRIC_VERSIONS": 3,
    "RESTORE_METRIC": 7,
    "ESTIMATE_METRICS": 6,
    "JUDGE_AGREEMENT": 6,
    "SCORE_RUNS": 21,
    "RUN_SCORING_JOB": 3,
    "EXPORT_DIFF": 6,
    "INGEST_SPANS": 21,
    "APPEND_SPANS": 3,
    "DERIVE_RECORDS": 18,
    "GET_RECORD_SPANS": 4,
    "IMPORT_EVENTS": 22,
    "GET_METRICS_OVER_TIME": 4,
    "CREATE_MONITOR": 22,
    "RUN_MONITOR": 44,
    "LIST_MONITORS": 4,
    "SUSPEND_MONITOR": 3,
    "RESUME_MONITOR": 4,
    "DROP_MONITOR": 4,
    "PUT_DATASET_CASES": 12,
    "ADD_DATASET_RECORDS": 10,
    "REMOVE_DATASET_CASES": 8,
    "LIST_DATASETS": 2,
    "GET_DATASET_VERSIONS": 3,
    "GET_DATASET_CASES": 3,
    "DIFF_DATASET": 4,
    "UPDATE_RUN_DATASET": 24,
    "DELETE_DATASET": 8,
    "RUN_AGENT": 37,
    "IMPORT_EVALUATION": 22,
    "RESUME_RUN": 40,
    "RESTART_RUN": 47,
    "RECORD_GATE": 7,
    "GET_VERDICTS": 3,
    "PROMOTE_RUN": 9,
    "GET_HISTORY": 7,
    "GET_PROMOTIONS": 3,
    "UNDO_PROMOTION": 7,
    "DROP_ALIAS": 6,
    "SET_DEFAULT_JUDGE": 2,
    "ASSIGN_CASES": 2,
}
LABEL_STEPS = {
    "DRAW_FOR_REVIEW": 6,
    "A draw for a margin": 7,
    "ADD_LABELS": 13,
    "A corrected comparison": 8,
    "A corrected gate": 8,
    "Agreement with labels": 7,
    "GET_LABELS": 3,
    "REMOVE_LABELS": 7,
    "ADD_FEEDBACK": 8,
}
PAIR_STEPS = {
    "ESTIMATE_PAIRS": 8,
    "JUDGE_PAIRS": 33,
    "A pairwise comparison": 7,
    "A pairwise gate": 7,
}
EVALUATION_STEPS = {
    "EVALUATE": 29,
    "EVALUATE, with the worst regressions": 30,
    "The same from Python": 29,
    "SCORE_AND_GATE": 60,
}
GROWTH_STEPS = {
    "A sweep of 2": 8,
    "A sweep of 5": 17,
    "A sweep of 2, with a gate": 9,
    "A sweep of 5, with a gate": 18,
    "A history of 2": 6,
    "A history of 5": 6,
    "An agent on 2 questions": 35,
    "An agent on 5 questions": 38,
    "SCORE_AND_GATE to look 1": 58,
    "SCORE_AND_GATE to look 2": 97,
    "SCORE_AND_GATE to look 5": 214,
}
README_STEPS = {
    "Two runs made, ingested and scored": 48,
    "Their comparison": 6,
    "Its text": 5,
    "Its gate": 6,
    "A comparison with new cases": 6,
    "A gate with new cases": 7,
}
# The procedures that have no step of their own name.
CALLED_WITHIN = {
    "CREATE_RUN, upload and START_RUN": {"CREATE_RUN", "START_RUN"},
    "COMPUTE_METRICS, two built-ins": {"COMPUTE_METRICS"},
    "A Python metric": {"GET_UNSCORED", "SAVE_SCORES"},
    "Calling a Python app": {"PLAN_INVOCATION", "GET_REMAINING_CALLS", "REPORT_INVOCATION"},
}
MOST_FOR_DOCTOR = 281
MOST_ROWS_FETCHED = 2000


def round_trips(found):
    for step, cost in found.items():
        assert cost.procedures >= CALLED_WITHIN.get(step, set())
    return {step: cost.statements + cost.describes for step, cost in found.items()}


@pytest.mark.parametrize("records", [100, 3000])
def test_each_step_takes_a_fixed_number_of_round_trips(embedded, records):
    found = costs(embedded, records)
    assert round_trips(found) == MAIN_STEPS | (LARGE_STEPS if records > 500 else {})
    assert max(cost.rows for cost in found.values()) <= MOST_ROWS_FETCHED


@pytest.mark.parametrize("reduces_describes", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_readmes_example_takes_a_fixed_number_whatever_the_servers_setting(embedded, reduces_describes):
    embedded.session._reduce_describe_query_enabled = reduces_describes
    assert round_trips(costs(embedded, 50, readme_steps)) == README_STEPS


def test_five_judges_on_50_records_share_two_statements_after_the_trial(embedded, judge, monkeypatch):
    monkeypatch.setattr(judging, "_STATEMENT_SECONDS", 10**6)  # Batches grow as they do for a quick judge.
    with observe_cold(embedded) as sent:
        assert round_trips(costs(embedded, 50, judge_steps)) == JUDGE_STEPS
    assert sum("AI_COMPLETE" in each.sql for each in sent) == 3
    assert len(judge.requests) == 253


def test_the_other_procedures_take_a_fixed_number(embedded):
    assert round_trips(costs(embedded, 20, other_steps)) == OTHER_STEPS


def test_labels_take_a_fixed_number(embedded):
    assert round_trips(costs(embedded, 100, label_steps)) == LABEL_STEPS


@pytest.mark.parametrize("records", [10, 100])
def test_pairwise_judging_takes_a_fixed_number_for_each_batch(embedded, judge, records):
    assert round_trips(costs(embedded, records, pair_steps)) == PAIR_STEPS


@pytest.mark.parametrize("records", [50, 100])
def test_an_evaluation_takes_a_fixed_number(embedded, judge, records):
    assert round_trips(costs(embedded, records, evaluation_steps)) == EVALUATION_STEPS


def test_each_candidate_question_and_look_adds_a_fixed_number(embedded, judge, monkeypatch):
    monkeypatch.setattr(judging, "_STATEMENT_SECONDS", 10**6)
    assert round_trips(costs(embedded, 50, growth_steps)) == GROWTH_STEPS


def test_doctor_takes_a_bounded_number_apart_from_waiting_for_its_task(embedded, judge):
    with observe_cold(embedded) as sent:
        embedded.frame("DOCTOR")
    is_poll = [".JOBS" in each.sql and each.procedure == "DOCTOR" for each in sent]
    assert 0 < is_poll.count(False) <= MOST_FOR_DOCTOR


def test_every_procedure_has_a_pinned_count():
    steps = {*MAIN_STEPS, *OTHER_STEPS, *LABEL_STEPS, *PAIR_STEPS, *EVALUATION_STEPS, "DOCTOR"}
    within = {name for step, names in CALLED_WITHIN.items() if step in steps for name in names}
    declared = {routine.name for routine in manifest.load_routines() if routine.kind == "procedure"}
    assert declared - steps - within == set()
