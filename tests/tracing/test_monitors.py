"""Monitors, the metrics over time, and the nightly task."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import evalhouse as eh
from evalhouse_deploy.embedded import wait_for_tasks
from evalhouse_deploy.migrations import read_statements
from evalhouse_procedures.monitors import rounds
from tests.support.judge_server import Fault
from tests.support.runs import log_run
from tests.support.traces import AGENT, NOON, add_events, rag, traced

pytestmark = pytest.mark.slow

NAMES = {"app_name": "app", "monitor_name": "watch"}


def create(house, **settings):
    return house.call("CREATE_MONITOR", **NAMES | {"agent": AGENT, "metrics": ["latency"]} | settings)


def traffic(house, names, minutes_ago=5):
    at = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    add_events(house, [span for name in names for span in rag(str(name), at=at)])


def fire(house):
    """Run the monitor's own task, and give its row of LIST_MONITORS."""
    house.query(f"EXECUTE TASK {listed(house).task_name}")
    wait_for_tasks(house.session)
    return listed(house)


def listed(house):
    (row,) = house.frame("LIST_MONITORS").itertuples()
    return row


def run_of(house):
    return eh.App(app_name="app", connector=house).get_run("watch")


@pytest.fixture
def priced(embedded, judge):
    """A judge whose calls cost about a credit for each 1,000 tokens."""
    embedded.query("INSERT INTO JUDGE_PRICES SELECT 'scripted', 1000, 1000")
    return judge


def test_the_task_imports_and_scores_only_what_is_new(embedded, priced):
    traffic(embedded, ["old"], minutes_ago=600)
    create(embedded, metrics=["coherence", "latency"], max_credits_per_day=100)
    assert fire(embedded).last_outcome == "finished"

    traffic(embedded, "ab")
    fire(embedded)
    traffic(embedded, ["late"], minutes_ago=30)
    fire(embedded)

    records = run_of(embedded).get_records()
    assert sorted(records["record_id"]) == ["a", "b", "late"]
    assert records["coherence"].notna().all()
    assert sum("answer a" in request.prompt for request in priced.requests) == 1


def test_the_sample_is_repeatable(embedded):
    traffic(embedded, range(200))
    chosen = []
    for name in ("watch", "twin"):
        create(embedded, monitor_name=name, metrics=["latency", "tokens"], sample_rate=0.25)
        for _ in range(2):
            embedded.call("RUN_MONITOR", app_name="app", monitor_name=name)
        records = eh.App(app_name="app", connector=embedded).get_run(name).get_records()
        chosen.append(set(records.dropna(subset="tokens")["record_id"]))

    assert chosen[0] == chosen[1]
    assert 30 < len(chosen[0]) < 70


def test_the_cap_holds_across_rounds_and_opens_the_next_day(embedded, priced, monkeypatch):
    traffic(embedded, range(40))
    create(embedded, metrics=["coherence"], max_credits_per_day=4)

    assert [embedded.call("RUN_MONITOR", **NAMES)["state"] for _ in range(3)] == ["capped"] * 3
    assert 0 < run_of(embedded).frame("GET_JUDGE_USAGE")["credits"].sum() <= 4

    def a_day_later(minutes):
        later = datetime.now(UTC).replace(tzinfo=None) + timedelta(days=1, minutes=minutes)
        monkeypatch.setattr(rounds, "now", lambda: later)
        embedded.call("RUN_MONITOR", **NAMES)
        return run_of(embedded).get_records().dropna(subset="coherence")["record_id"].tolist()

    first = run_of(embedded).describe()["metrics"]["coherence"]["scored"]
    second = a_day_later(0)
    traffic(embedded, ["fresh"], minutes_ago=-24 * 60)
    assert first < len(second) < 40
    assert sorted(a_day_later(60)) == sorted([*second, "fresh"])


def test_a_busy_morning_leaves_some_of_the_cap_for_each_later_round(embedded, priced, monkeypatch):
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    create(embedded, metrics=["coherence"], max_credits_per_day=10, since=today.isoformat())
    for hour in (1, 6, 11, 16, 21):
        at = today + timedelta(hours=hour)
        add_events(embedded, [span for number in range(60) for span in rag(f"{hour}-{number}", at=at)])
        monkeypatch.setattr(rounds, "now", lambda at=at: at.replace(tzinfo=None, minute=1))
        assert embedded.call("RUN_MONITOR", **NAMES)["state"] == "capped"

    scored = run_of(embedded).get_records().dropna(subset="coherence")["record_id"]
    assert {int(name.split("-")[0]) for name in scored} == {1, 6, 11, 16, 21}
    assert 5 < run_of(embedded).frame("GET_JUDGE_USAGE")["credits"].sum() <= 10


def test_a_round_that_fails_is_shown_and_made_up_for(embedded, priced):
    traffic(embedded, "a")
    create(embedded, metrics=["coherence"], max_credits_per_day=100)
    fair, priced.reply = priced.reply, lambda request: Fault(404, "unknown model")

    failed = fire(embedded)
    priced.reply = fair

    assert failed.last_outcome == "failed"
    assert "scripted" in failed.last_error
    assert fire(embedded).last_outcome == "finished"
    assert run_of(embedded).get_records()["coherence"].notna().tolist() == [True]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"agent": AGENT + "X"}, f"{AGENT}X has no spans"),
        ({"agent_type": "CORTEX AGENT"}, "agent_type"),
        ({"agent_version": "v22"}, "Its versions: 'v2'"),
    ],
)
def test_a_monitor_that_watches_nothing_shows_a_failure(embedded, mistake, message):
    add_events(embedded, rag("a"), version="v2")
    create(embedded, **mistake)

    answer, row = embedded.call("RUN_MONITOR", **NAMES), listed(embedded)

    assert (answer["state"], row.last_outcome, row.state) == ("failed", "failed", "started")
    assert message in answer["error"] == row.last_error


def test_a_monitor_made_before_its_agents_first_request_recovers(embedded):
    create(embedded, agent_version="base")
    assert fire(embedded).last_outcome == "failed"

    traffic(embedded, "a")

    assert [fire(embedded).last_outcome for _ in range(2)] == ["finished"] * 2
    assert len(run_of(embedded).get_records()) == 1


def test_a_purged_runs_events_are_not_imported_again(embedded):
    traffic(embedded, "a")
    create(embedded)
    embedded.call("RUN_MONITOR", **NAMES)

    run_of(embedded).delete(purge=True)
    traffic(embedded, "b", minutes_ago=-1)
    embedded.call("RUN_MONITOR", **NAMES)

    assert run_of(embedded).get_records()["record_id"].tolist() == ["b"]


def test_suspend_resume_and_drop(embedded):
    traffic(embedded, "a")
    name = "it's \\ $1; --"
    names = NAMES | {"monitor_name": name}
    assert create(embedded, monitor_name=name) == create(embedded, monitor_name=name)
    with pytest.raises(eh.ConflictError, match="sample_rate"):
        create(embedded, monitor_name=name, sample_rate=0.5)

    states = [fire(embedded).state]
    for procedure in ("SUSPEND_MONITOR", "RESUME_MONITOR"):
        embedded.call(procedure, **names)
        states.append(listed(embedded).state)
    embedded.call("DROP_MONITOR", **names)

    assert states == ["started", "suspended", "started"]
    assert embedded.frame("LIST_MONITORS").empty
    assert embedded.query("SHOW TASKS").empty
    assert len(eh.App(app_name="app", connector=embedded).get_run(name).get_records()) == 1
    with pytest.raises(eh.NotFoundError, match="has no monitor"):
        embedded.call("RUN_MONITOR", **names)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metrics": ["groundednes"]}, "Did you mean 'groundedness'"),
        ({"metrics": ["coherence"]}, "has no price"),
        ({"schedule": "hourly"}, "schedule cannot be 'hourly'"),
        ({"schedule": "USING CRON 0 * * * *"}, "five cron fields and a time zone"),
        ({"schedule": "9 seconds"}, "from 10 seconds to 8 days"),
        ({"schedule": "193 HOURS"}, "from 10 seconds to 8 days"),
        ({"sample_rate": 10}, "sample_rate cannot be 10"),
        ({"agent": "SUPPORT"}, "DATABASE.SCHEMA.NAME"),
        ({"warehouse": "my warehouse"}, "warehouse cannot be"),
    ],
)
def test_a_bad_monitor_is_refused_and_leaves_nothing(embedded, judge, settings, message):
    with pytest.raises(eh.EvalhouseError, match=message):
        create(embedded, **settings)

    assert embedded.frame("LIST_MONITORS").empty
    assert embedded.frame("LIST_RUNS").empty


def test_metrics_over_time_agree_with_numpy(embedded):
    rng = np.random.default_rng(0)
    hours, seconds = rng.choice([0, 1, 30], 60), rng.uniform(1, 9, 60).round(3)
    names = eh.SpanAttributes.RECORD_ROOT
    roots = [{names.INPUT: f"question {place}", names.OUTPUT: "a"} for place in range(60)]
    spans = [
        traced(str(place), "ask", "record_root", roots[place], start=hour * 3600.0 + place, seconds=seconds[place])
        for place, hour in enumerate(hours)
    ]
    add_events(embedded, spans)
    create(embedded, since=NOON.isoformat())
    embedded.call("RUN_MONITOR", **NAMES)

    for grain, groups in {"hour": [[0], [1], [30]], "day": [[0, 1], [30]]}.items():
        table = run_of(embedded).frame("GET_METRICS_OVER_TIME", grain=grain)
        parts = [seconds[np.isin(hours, group)] for group in groups]
        assert table["scored"].tolist() == table["records"].tolist() == [len(part) for part in parts]
        assert table["mean_score"].tolist() == pytest.approx([part.mean() for part in parts])
        assert table["standard_error"].tolist() == pytest.approx([p.std(ddof=1) / len(p) ** 0.5 for p in parts])
    assert [str(start) for start in table["period_start"]] == ["2026-01-01 00:00:00", "2026-01-02 00:00:00"]


def test_the_nightly_task_passes_a_good_app_and_stops_a_bad_one(embedded, priced):
    def fair_or_zero(request, fair=priced.reply):
        reply = fair(request)
        reply = reply if isinstance(reply, dict) else json.loads(reply)
        return reply | {"score": 0 if "WRONG ANSWER" in request.prompt else 3}

    priced.reply = fair_or_zero
    embedded.query("UPDATE JUDGE_PRICES SET PROMPT_CREDITS = 1, COMPLETION_CREDITS = 1")
    embedded.query("CREATE SCHEMA EVALHOUSE.MY_APP")
    golden = [[f"question {number}", f"QUESTION {number}"] for number in range(100)]
    embedded.session.create_dataframe(golden, ["QUESTION", "ANSWER"]).write.save_as_table("EVALHOUSE.MY_APP.GOLDEN")
    questions, answers = zip(*golden, strict=True)
    baseline = log_run(
        embedded, "baseline", {"input": questions, "output": answers, "truth": answers}, app_name="support"
    )
    baseline.promote("released")
    for statement in read_statements(Path(__file__).parents[2] / "sql/examples/nightly_gate.sql") * 2:
        embedded.query(statement)

    def night(answer):
        embedded.query(f"CREATE OR REPLACE FUNCTION EVALHOUSE.MY_APP.ASK(Q TEXT) RETURNS VARCHAR AS $$ {answer} $$")
        embedded.query("EXECUTE TASK NIGHTLY")
        wait_for_tasks(embedded.session)
        history = embedded.query("SELECT * FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY()) ORDER BY COMPLETED_TIME")
        return history.iloc[-1]

    good, bad = night("UPPER(Q)"), night("'WRONG ANSWER'")

    assert (good["NAME"], good["STATE"], bad["NAME"]) == ("NIGHTLY", "SUCCEEDED", "NIGHTLY")
    assert "EH_GATE_NOT_PASSED" in bad["ERROR_MESSAGE"]
    assert baseline.app.verdicts()["verdict"].tolist() == ["pass", "fail"]
