"""A conversation's score compares between two versions of an app, and nothing that befalls one hides a loss."""

import io
import json

import pandas as pd
import pytest

import evalhouse as eh
from tests.comparison.support import declare
from tests.datasets.support import dataset_run, put
from tests.support.runs import add_run, log_run

COUNT = 100
SPEC = {"INPUT": "q", "OUTPUT": "a", "CONVERSATION_ID": "chat", "ERROR": "error", "METADATA.topic": "topic"}


def no_bad_answer(output):
    return all(turn["assistant"] != "bad" for turn in json.loads(output))


SOLVED = eh.Metric(
    no_bad_answer, name="solved", partition_type="session", min_score=0, max_score=1, higher_is_better=True, version="1"
)


def chats(prefix, bad=(), numbers=range(COUNT)):
    """Conversations that all start with 'Hi' and end with 'Yes'. In the bad ones, the last answer is bad."""
    return pd.DataFrame(
        {
            "id": f"{number}:{turn}",
            "chat": f"{prefix}{number}",
            "number": number,
            "q": text,
            "a": "bad" if number in bad and text == "Yes" else "good",
            "error": None,
            "topic": "odd" if number % 2 else "even",
        }
        for number in numbers
        for turn, text in enumerate(["Hi", f"Order {number}", "Yes"], 1)
    )


def scored(house, name, rows, spec=SPEC, **config):
    run = log_run(house, name, rows, spec, **config)
    run.compute_metrics([SOLVED])
    return run


def gate(baseline, candidate, **options):
    """The verdict, and the counts of cases that are not zero."""
    diff = baseline.compare(candidate, **options)
    (row,) = diff.summary().to_dict("records")
    names = ("n_inputs", "n_new_cases", "n_missing_cases", "n_crashed", "n_reworded", "n_retired")
    return diff.gate({"solved": 0.1}).verdict, {name[2:]: row[name] for name in names if row[name]}


def test_conversations_pair_by_their_user_turns_and_slice_export_and_gate(embedded):
    baseline = scored(embedded, "a", chats("x"))
    candidate = scored(embedded, "b", chats("y", range(1, 60, 2), reversed(range(COUNT))))
    diff = baseline.compare(candidate)

    assert gate(baseline, candidate) == ("fail", {"inputs": COUNT})
    assert diff.summary()["mean_delta"].tolist() == [-0.3]
    assert diff.slices("topic").set_index("slice")["mean_delta"].to_dict() == {"even": 0, "odd": -0.6}
    assert set(diff.items_df("solved", only="regressed", details=True)["record_id_b"]) == {
        f"session:y{n}" for n in range(1, 60, 2)
    }
    rows = pd.read_csv(io.BytesIO(diff.export()))
    assert rows.set_index("target_ref")["solved__delta"].to_dict() == {
        f"x{n}": -(n % 2 and n < 60) for n in range(COUNT)
    }
    assert embedded.leaderboard("app")[["n_shared", "shared_mean"]].to_numpy().tolist() == [[COUNT, 1], [COUNT, 0.7]]


def hide(rows, way):
    """Keep the judge from seeing the bad answers."""
    bad = rows["a"] == "bad"
    theirs = rows["chat"].isin(rows["chat"][bad])
    return {
        "lost": rows[~theirs],
        "shortened": rows[~bad],
        "crashed": rows.assign(a=rows["a"].mask(bad), error=rows["error"].mask(bad, "Timeout")),
        "split": rows.assign(chat=rows["chat"].mask(bad, rows["chat"] + " again")),
        "no id": rows.assign(chat=rows["chat"].mask(bad)),
    }[way]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("way", "by_turns", "by_id"),
    [
        ("lost", {"missing_cases": 8}, {"missing_cases": 8}),
        ("crashed", {"crashed": 8}, {"crashed": 8}),
        ("shortened", {"missing_cases": 8, "new_cases": 8}, {"reworded": 8}),
        ("no id", {"missing_cases": 8, "new_cases": 8}, {"reworded": 8}),
        ("split", {"missing_cases": 8, "new_cases": 9}, {"reworded": 8, "new_cases": 8}),
    ],
)
def test_a_hidden_bad_turn_does_not_pass(embedded, way, by_turns, by_id):
    baseline, candidate = scored(embedded, "a", chats("x")), scored(embedded, "b", hide(chats("x", range(8)), way))
    assert gate(baseline, candidate) == ("inconclusive", {"inputs": 92, **by_turns})
    assert gate(baseline, candidate, match_on="input_id") == ("inconclusive", {"inputs": 92, **by_id})


@pytest.mark.slow
def test_equal_runs_pass_until_bad_turns_or_conversations_are_added(embedded):
    rows = chats("x")
    baseline, candidate = scored(embedded, "a", rows), scored(embedded, "b", rows)
    assert gate(baseline, candidate) == ("pass", {"inputs": COUNT})

    candidate.start(chats("x", range(200), range(COUNT, 130)), append=True)
    assert baseline.compare(candidate).gate({"solved": 0.1}).verdict == "inconclusive"
    candidate.compute_metrics([SOLVED])
    assert gate(baseline, candidate) == ("inconclusive", {"inputs": COUNT, "new_cases": 30})

    candidate.start(rows[rows["q"] == "Yes"].head(5).assign(a="bad"), append=True)
    assert gate(baseline, candidate)[1] == {"inputs": 95, "new_cases": 35, "missing_cases": 5}


@pytest.mark.slow
def test_with_match_on_input_id_reworded_conversations_pair_by_their_id(embedded):
    rows = chats("x", range(30))
    baseline, candidate = (
        scored(embedded, "a", chats("x")),
        scored(embedded, "b", rows.assign(q=rows["q"] + ", please")),
    )
    with pytest.raises(eh.IncomparableRunsError, match=r"share no conversations.*match_on='input_id'"):
        baseline.compare(candidate)
    assert gate(baseline, candidate, match_on="input_id") == ("fail", {"inputs": COUNT})


def answer(question):
    return "good"


@pytest.mark.slow
def test_a_datasets_conversations_pair_by_id_with_their_trials(embedded):
    rows, golden = chats("x", numbers=range(40)), embedded.dataset("golden")
    rows.loc[rows["number"] == 1, "q"] = ["Hi", "Order 0", "Yes"]  # Another case, with the turns of the first.
    put(golden, id=rows["id"], chat=rows["chat"], input=rows["q"])
    baseline = dataset_run(embedded, "a", answer, [SOLVED], trials=2)

    logged = rows.assign(chat=rows["chat"] + " in a log").drop(index=[8])
    logs = scored(embedded, "logs", logged, SPEC | {"INPUT_ID": "id"}, expected_from="golden")
    assert gate(baseline, logs) == ("inconclusive", {"inputs": 39, "reworded": 1})

    trials = pd.concat([rows.assign(chat=rows["chat"] + " again"), logged])
    logs = scored(embedded, "trials", trials, SPEC | {"INPUT_ID": "id"}, expected_from="golden")
    assert gate(baseline, logs) == ("inconclusive", {"inputs": 39, "reworded": 1})

    golden.remove(["5:1", "5:2", "5:3"])
    put(golden, id=["6:2"], input=["Another order"])
    candidate = dataset_run(embedded, "b", answer, [SOLVED])
    assert gate(baseline, candidate) == ("inconclusive", {"inputs": 38, "reworded": 1, "retired": 1})
    baseline.update_dataset()
    baseline.start()
    baseline.compute_metrics([SOLVED])
    assert gate(baseline, candidate) == ("pass", {"inputs": 39})


@pytest.mark.slow
def test_a_sql_apps_new_turns_reach_its_conversations(embedded):
    embedded.query("CREATE FUNCTION ECHO(Q VARCHAR) RETURNS VARCHAR AS $$ Q $$")
    run = add_run(embedded, "r", {"INPUT": "q", "CONVERSATION_ID": "chat"}, mode="APP_INVOCATION", source_type="TABLE")
    start = "CALL START_RUN(app_name => 'app', run_name => 'r', app_function => 'ECHO', append => TRUE)"
    for text in ("good", "bad"):
        embedded.query(f"CREATE OR REPLACE TABLE ROWS_TO_ASK AS SELECT '{text}' AS Q, 'c' AS CHAT")
        embedded.query(start.replace("TRUE", "TRUE, source_table => 'ROWS_TO_ASK'"))
        assert run.describe()["metrics"].get("solved", {"missing": 1})["missing"] == 1
        run.compute_metrics([SOLVED])
    assert embedded.leaderboard("app")["mean"].tolist() == [0]


def trials_of(count, cut=(), after=2, crash=False):
    """Trials of each conversation, with a score for each turn. The last trial of those in `cut` ends early."""
    rows = pd.concat([chats(f"trial {trial} of ").assign(trial=trial) for trial in range(count)], ignore_index=True)
    rows = rows.assign(turn=rows.index % 3 + 1, m=1.0, critical=rows["id"] == "0:3")
    is_cut = rows["number"].isin(cut) & (rows["trial"] == count - 1)
    rows["error"] = rows["error"].mask(is_cut & (rows["turn"] == after) & crash, "Timeout")
    return rows[~is_cut | (rows["turn"] <= after)]


def log_turns(house, name, rows, **more):
    return log_run(house, name, rows, SPEC | {"SCORE.m": "m", "METADATA.critical": "critical"} | more)


@pytest.mark.slow
@pytest.mark.parametrize(("count", "after"), [(2, 2), (4, 1)])
def test_a_trial_that_was_cut_short_is_lost(embedded, count, after):
    declare(embedded)
    baseline = log_turns(embedded, "a", trials_of(3))
    diff = baseline.compare(log_turns(embedded, "b", trials_of(count, range(20), after)))
    assert diff.metrics["m"].lost_coverage == pytest.approx(20 / (count * COUNT))
    assert "end where the baseline's go on count as lost: 20." in diff.metrics["m"].warning
    result = diff.gate({"m": 0.1})
    assert result.verdict == "inconclusive"
    assert f"{20 / (count * COUNT):.1%} of its 300 cases" in result.reason


@pytest.mark.slow
@pytest.mark.parametrize("way", ["crashed", "no input", "ids", "reworded", "one id", "another case"])
def test_a_cut_trial_is_found_however_it_is_logged(embedded, way):
    declare(embedded)
    a, whole, cut = trials_of(3), trials_of(2), trials_of(2, range(20), 1 if way == "another case" else 2, True)
    cut = cut if way in ("crashed", "no input") else cut.assign(error=None)
    spec, options = {}, {}
    if way == "no input":
        cut = cut.assign(q=cut["q"].mask(cut["error"].notna()))
    elif way in ("ids", "reworded"):
        spec, options = {"INPUT_ID": "id"}, {"match_on": "input_id"}
        whole, cut = (it.assign(q=it["q"] + "!" * (way == "reworded")) for it in (whole, cut))
    elif way == "one id":
        spec = {"TURN": "turn", "CONVERSATION_ID": "number"}
    elif way == "another case":
        a, whole, cut = (pd.concat([it, a.head(1).assign(chat="only a greeting")]) for it in (a, whole, cut))
    baseline, *candidates = (log_turns(embedded, name, it, **spec) for name, it in (("a", a), ("b", whole), ("c", cut)))
    verdicts = [baseline.compare(it, **options).gate({"m": 0.1}, new_cases="ignore").verdict for it in candidates]
    assert verdicts == ["pass", "inconclusive"]


@pytest.mark.slow
def test_cut_trials_count_for_conversation_metrics_floors_and_must_pass_cases(embedded):
    declare(embedded)
    baseline, many = log_turns(embedded, "a", trials_of(2)), log_turns(embedded, "many", trials_of(2, range(60)))
    baseline.app.score_runs([baseline, many], [SOLVED])
    assert "30.0% of its 100 cases" in baseline.compare(many).gate({"solved": 0.1}).reason
    assert not baseline.compare(many).gate(floors={"m": 0.85})

    one = baseline.compare(log_turns(embedded, "one", trials_of(2, [0])))
    assert one.gate({"m": 0.1}, floors={"m": 0.85})
    assert one.gate({"m": 0.1}, must_pass="critical").verdict == "inconclusive"

    rows = trials_of(2, range(60))
    twice = pd.concat([rows, rows.assign(chat=rows["chat"] + " again")])
    assert many.compare(log_turns(embedded, "no worse", twice)).gate({"m": 0.1})
