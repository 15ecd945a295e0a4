"""A store that the released code wrote opens with all its data, gives the same figures, and goes on working."""

import hashlib
import json
import shutil
from datetime import datetime, timedelta

import pytest

import evalhouse as eh
from evalhouse_deploy import migrations
from evalhouse_deploy.embedded import wait_for_tasks
from tests.metrics.support import verdict_requests
from tests.released import history, readings
from tests.released.store import (
    HERE,
    answers,
    assert_as_released,
    assert_comparison_as_released,
    assert_overview_as_released,
    assert_tables_whole,
    unpack,
)

NEW_VERSIONS = {"exact_match", "contains", "regex_match", "cites", "json_valid", "token_f1", "rouge_l", "groundedness"}


@pytest.fixture(scope="module")
def upgraded_folder(tmp_path_factory):
    folder = unpack(tmp_path_factory.mktemp("released"))
    eh.connect(folder).close()
    return folder


@pytest.fixture(scope="module")
def upgraded(upgraded_folder, tmp_path_factory):
    """The upgraded store, for the tests that only read."""
    with eh.connect(shutil.copytree(upgraded_folder, tmp_path_factory.mktemp("read") / "store")) as house:
        yield house


@pytest.fixture
def writable(upgraded_folder, tmp_path, judge):
    with eh.connect(shutil.copytree(upgraded_folder, tmp_path / "store")) as house:
        yield house


def test_the_released_migrations_are_unchanged():
    released = json.loads((HERE / "migrations.json").read_text())
    first = migrations.list_scripts("migrations")[:6]
    assert {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in first} == released


def test_every_row_is_kept_and_every_migration_is_applied(upgraded):
    assert_tables_whole(upgraded)
    assert migrations.find_pending(upgraded.session) == []


@pytest.mark.parametrize("name", answers()["runs"])
def test_a_run_reads_as_it_did(upgraded, name):
    assert_as_released(readings.read_run(upgraded, *name.split()), answers()["runs"][name])


@pytest.mark.parametrize("pair", readings.PAIRS, ids=lambda pair: pair[2])
def test_a_comparison_and_its_gate_give_the_same_figures(upgraded, pair):
    assert_comparison_as_released(upgraded, pair)


def test_the_leaderboards_definitions_and_monitors_read_as_they_did(upgraded):
    assert_overview_as_released(readings.read_overview(upgraded))


def test_scoring_again_computes_only_the_new_versions_and_pays_for_nothing(writable, judge):
    assert readings.get_run(writable, "support", "baseline").compute_metrics(history.log_metrics()).complete
    assert judge.requests == []
    renewed = {(readings.get_run(writable, "support", "baseline").run_id, metric) for metric in NEW_VERSIONS}
    for name in ("SCORES", "RUN_METRICS", "JUDGE_REPLIES"):
        columns, released = (answers()["tables"][name][key] for key in ("columns", "rows"))
        found = readings.table(writable, name, columns)
        assert len(found) == len(released)
        changed = [dict(zip(columns, json.loads(row), strict=True)) for row in set(found) ^ set(released)]
        assert {(row["RUN_ID"], row["METRIC"]) for row in changed} == (set() if name == "JUDGE_REPLIES" else renewed)


def test_scoring_conversations_again_pays_only_for_the_turns_that_follow_another(writable, judge):
    assert readings.get_run(writable, "chat", "traces").compute_metrics(history.agent_metrics()).complete
    assert {"The conversation so far" in request.prompt for request in verdict_requests(judge)} == {True}


def test_a_new_run_of_the_same_logs_has_the_same_metrics_and_scores_from_the_cache(writable, judge):
    today = history.add_log_run(writable, "today", history.logs(**history.BASELINE))
    today.compute_metrics(history.log_metrics())

    baseline = readings.get_run(writable, "support", "baseline")
    before = baseline.compare(today).summary()
    assert set(before["metric"][before["config_match"] == "different"]) == NEW_VERSIONS

    baseline.compute_metrics(history.log_metrics())

    diff = baseline.compare(today)
    summary = diff.summary().set_index("metric")
    assert set(summary.index) == set(answers()["runs"]["support baseline"]["description"]["metrics"])
    assert set(summary.drop("human")["config_match"]) == {"same"}
    assert set(summary["n_inputs"]) == {history.CASES}
    assert not summary[["n_regressed", "n_improved", "n_new", "n_missing"]].any(axis=None)
    assert diff.gate({"token_f1": 0.2, "polite": 0.2, "word_count": 10}).verdict == "pass"
    assert [request for request in judge.requests if request.schema] == []


def test_stored_conversations_pair_with_those_of_new_traces(writable, tmp_path):
    stored = readings.get_run(writable, "chat", "traces")
    other = history.write_conversations(tmp_path / "otlp.json")
    other.write_text(other.read_text().replace('"stringValue": "c', '"stringValue": "another c'))
    today = stored.app.import_traces(other, run_name="today")
    today.compute_metrics(["conversation_helpfulness"])

    (row,) = stored.compare(today, metrics=["conversation_helpfulness"]).summary().to_dict("records")
    assert (row["n_inputs"], row["mean_delta"]) == (2, 0)


def test_repeating_an_ingestion_adds_nothing(writable, tmp_path):
    history.add_log_run(writable, "baseline", history.logs(**history.BASELINE))
    history.call_agent(writable, "first")
    chat = eh.App(app_name="chat", connector=writable)
    chat.import_traces(history.write_conversations(tmp_path / "otlp.json"), run_name="traces")
    chat.import_events(history.AGENT, run_name="events")
    for name in ("RUNS", "RECORDS", "SPANS", "SCORES"):
        table = answers()["tables"][name]
        assert_as_released(readings.table(writable, name, table["columns"]), table["rows"], name)


def test_the_monitors_task_still_runs(writable):
    (monitor,) = answers()["overview"]["monitors"]
    history.add_event(writable, "later", datetime.fromisoformat(monitor["last_run_at"]) + timedelta(seconds=1))

    writable.query(f"EXECUTE TASK {monitor['task_name']}")
    wait_for_tasks(writable.session)

    (listed,) = readings.rows(writable.frame("LIST_MONITORS"))
    assert (listed["last_error"], listed["last_outcome"]) == (None, "finished")
    records = readings.get_run(writable, "chat", "production").get_records().set_index("record_id")
    assert sorted(records.index) == ["event-5", "event-6", "event-7", "later"]
    assert records[["latency", "coherence", "tone"]].notna().all(axis=None)


@pytest.mark.parametrize("found", [{"a": [1.0]}, {"a": [1.0, 2.001]}, {"a": [1.0, None]}, {"b": [1.0, 2.0]}, None])
def test_the_check_finds_a_lost_or_changed_value(found):
    assert_as_released({"a": [1.0, 2.0], "added": 1}, {"a": [1.0, 2.0]})
    with pytest.raises(AssertionError):
        assert_as_released(found, {"a": [1.0, 2.0]})
