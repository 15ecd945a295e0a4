"""RUN_AGENT, over a scripted agent."""

import json
import time

import pandas as pd
import pytest
from snowflake.snowpark.exceptions import SnowparkSQLException

import evalhouse as eh
from evalhouse_core.errors import ConflictError, InvalidArgumentError, NotFoundError, WarehouseError
from evalhouse_procedures.ingestion.invocations import cortex_agent
from evalhouse_procedures.ingestion.invocations.agent_replies import read_agent_reply
from tests.support.cortex_agents import add_evaluation, add_version, reply, requests
from tests.support.traces import AGENT

SPEC = {"INPUT": "q", "GROUND_TRUTH_OUTPUT": "a"}
OVERLOADED = {"code": "399504", "message": "Error during execution"}


def shout(said):
    return reply(said[-1].upper(), query=said[-1], found=["one", "two"])


def cases(*questions):
    return pd.DataFrame({"q": questions, "a": [question.upper() for question in questions]})


def new_run(house, name="run", spec=SPEC, **settings):
    config = eh.RunConfig(run_name=name, dataset_name="rows", dataset_spec=spec, **settings)
    return eh.App(app_name="app", connector=house).add_run(config)


@pytest.mark.slow
def test_two_versions_are_compared_from_sql_and_the_command(embedded, cli):
    add_version(embedded, "VERSION$2", shout)
    add_version(embedded, "VERSION$10", lambda said: reply("I cannot say."))
    embedded.dataset("golden").put(cases(*(f"q{n}" for n in range(12))), SPEC)
    config = "{'run_name': 'a', 'dataset_name': 'golden', 'source_type': 'DATASET'}"

    embedded.query(f"CALL CREATE_RUN('app', 'v2', {config})")
    result = json.loads(embedded.query(f"CALL RUN_AGENT('app', 'a', '{AGENT}', 'version$2')").iat[0, 0])
    printed = cli("agent", "run", "app", "b", AGENT, "last", "--dataset", "golden")

    assert (result["records"], result["agent"]) == (12, f"{AGENT}!VERSION$2")
    assert "12 asked, 0 failed" in printed.out
    app = eh.App(app_name="app", connector=embedded)
    app.score_runs(["a", "b"], ["exact_match"])
    assert app.get_run("a").compare(app.get_run("b")).gate({"exact_match": 0.1}).verdict == "fail"
    assert f"{AGENT}!VERSION$10" in json.dumps(app.get_run("b").describe())
    assert list(app.get_run("b").get_record_details().tool_calls) == [[]] * 12


def test_a_record_has_all_that_the_agent_did_and_text_stays_text(embedded):
    question = "it's \\ $$ \"é\" 😀 ? %s\n'); --"
    add_version(embedded, "LIVE", shout)
    run = new_run(embedded)

    assert run.start_agent(AGENT, "live", cases(question)) == (1, 0, 0)

    (record,) = run.get_record_details().to_dict("records")
    assert requests == [[question]]
    assert (record["output"], record["query_text"]) == (question.upper(), question)
    assert record["retrieved_contexts"] == ["one", "two"]
    assert [(it["name"], json.loads(it["arguments"])) for it in record["tool_calls"]] == [("docs", {"query": question})]
    assert (record["model"], record["prompt_tokens"], record["total_tokens"]) == ("planner", 175, 250)
    assert record["latency"] > 0


@pytest.mark.parametrize("letter", ["語", '"', "\\"])
def test_long_answers_are_stored_whatever_bytes_their_characters_take(embedded, letter):
    add_version(embedded, "LIVE", lambda said: reply(letter * 100_000))
    run = new_run(embedded)

    assert run.start_agent(AGENT, "live", cases(*"abcdef")) == (6, 0, 0)
    assert list(run.get_records()["output"]) == [letter * 100_000] * 6


def test_a_conversation_goes_on_from_the_turn_that_failed(embedded):
    rows = pd.DataFrame({"q": ["c", "a", "b", "x"], "talk": [1, 1, 1, 2], "turn": [3, 1, 2, 1]})
    run = new_run(embedded, spec={"INPUT": "q", "CONVERSATION_ID": "talk", "TURN": "turn"})
    add_version(embedded, "VERSION$1", lambda said: OVERLOADED if said[-1] == "b" else shout(said))

    assert run.start_agent(AGENT, "DEFAULT", rows) == (4, 2, 0)
    assert sorted(requests) == [["a"], ["a", "A", "b"], ["x"]]
    add_version(embedded, "VERSION$1", shout)
    assert run.start_agent(AGENT, "VERSION$1", rows) == (2, 0, 2)

    assert requests == [["a", "A", "b"], ["a", "A", "b", "B", "c"]]
    assert sorted(run.get_records().output) == ["A", "B", "C", "X"]


def test_answers_of_a_version_that_was_edited_or_replaced_are_not_mixed_in(embedded):
    run, rows = new_run(embedded), cases("a")
    add_version(embedded, "VERSION$1", shout)
    run.start_agent(AGENT, "VERSION$1", rows)
    add_version(embedded, "VERSION$1", lambda said: reply("no"), specification="Always decline.")

    with pytest.raises(ConflictError, match="differs in 'specification'"):
        run.start_agent(AGENT, "VERSION$1", rows)
    assert run.start_agent(AGENT, "VERSION$1", rows, restart=True) == (1, 0, 0)
    assert list(run.get_records().output) == ["no"]


@pytest.mark.slow
def test_a_wrong_name_is_refused_before_any_call(embedded):
    add_version(embedded, "VERSION$1", shout)
    run = new_run(embedded)
    for agent, version, error, cause in (
        ("SUPPORT", "LAST", InvalidArgumentError, "full name"),
        ("DB.APPS.TYPO", "LAST", NotFoundError, "Cannot list the versions"),
        (AGENT, "VERSION", NotFoundError, r"It has 'VERSION\$1'"),
    ):
        with pytest.raises(error, match=cause):
            run.start_agent(agent, version, cases("a"))
    with pytest.raises(SnowparkSQLException, match="needs to be constant"):
        embedded.session.sql(f"SELECT SNOWFLAKE.CORTEX.DATA_AGENT_RUN('{AGENT}!LIVE', RUN_NAME) FROM RUNS").collect()
    assert requests == []


@pytest.mark.slow
def test_an_agent_that_keeps_failing_stops_the_run_and_untried_rows_come_first(embedded):
    def broken(said):
        raise RuntimeError("no warehouse")

    add_version(embedded, "LIVE", broken)
    run, rows = new_run(embedded, invocation_max_workers=1), cases(*(f"q{n}" for n in range(25)))

    with pytest.raises(WarehouseError, match=r"(?s)20 cases in a row.*no warehouse"):
        run.start_agent(AGENT, "LIVE", rows)
    assert len(requests) == len(run.get_records()) == 20
    add_version(embedded, "LIVE", shout)
    assert run.start_agent(AGENT, "LIVE", rows) == (25, 0, 0)
    assert requests[0] == ["q20"]


@pytest.mark.slow
def test_a_cancelled_run_keeps_the_answers_that_were_paid_for(embedded, monkeypatch):
    monkeypatch.setattr(cortex_agent, "SAVE_EVERY_SECONDS", 0.01)
    run = new_run(embedded, invocation_max_workers=1)

    def ask(*arguments):
        requests.append(arguments)
        run.cancel()
        time.sleep(0.1)
        return {"output": "yes"}

    add_version(embedded, "LIVE", shout)
    monkeypatch.setattr(cortex_agent, "ask_agent", ask)
    run.start_agent(AGENT, "LIVE", cases(*(f"q{n}" for n in range(200))))

    assert len(run.get_records()) == len(requests) < 200
    assert run.get_status() == "CANCELLED"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (OVERLOADED, "Error during execution (399504)"),
        (None, "no answer"),
        (reply("So far", status="cancelled"), "ended as 'cancelled'"),
        (reply("A guess", warnings=[{"code": "399569", "message": "TOOL_NOT_ACCESSIBLE"}]), "TOOL_NOT_ACCESSIBLE"),
    ],
)
def test_a_reply_that_is_not_the_versions_whole_answer_is_an_error(given, cause):
    assert cause in read_agent_reply(given and json.dumps(given))["error"]


def test_an_answer_that_ends_in_half_a_character_is_still_an_answer():
    assert read_agent_reply(json.dumps(reply("Sure \ud83d")))["output"].startswith("Sure")


def test_a_table_is_part_of_the_answer_and_citations_stand_for_hidden_results():
    table = {"result_set": {"resultSetMetaData": {"rowType": [{"name": "N"}]}, "data": [["7"]]}}
    cited = {"type": "text", "text": "See:", "annotations": [{"type": "cortex_search_citation", "text": "Seven."}] * 2}

    answer = read_agent_reply(json.dumps({"content": [cited, {"type": "table", "table": table}]}))

    assert (answer["output"], answer["retrieved_contexts"]) == ('See:\n\n["N"]\n["7"]', ["Seven."])


@pytest.mark.slow
def test_doctor_probes_the_agents_reply_and_its_evaluation(embedded, judge):
    def statuses():
        found = embedded.doctor(agent=AGENT, agent_type="cortex_agent").set_index("name").status
        return list(found[["agent", "evaluations"]])

    add_version(embedded, "VERSION$1", shout)
    add_evaluation(embedded, "a", [1])
    assert statuses() == ["ok", "ok"]
    add_version(embedded, "VERSION$1", lambda said: OVERLOADED)
    embedded.query("UPDATE SNOWFLAKE.LOCAL.AI_EVALUATION_DATA SET METRIC_STATUS = PARSE_JSON('{\"http\": 200}')")
    assert statuses() == ["warning", "failed"]
