"""IMPORT_EVENTS and the SQL wrappers, over the stand-in for Snowflake's event table."""

import ast
import csv
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

import evalhouse as eh
from evalhouse.importing.otlp_files import read_otlp
from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse_core.errors import ForbiddenError, InvalidArgumentError, NotFoundError
from evalhouse_udfs.spans.attributes import SpanAttributes as A
from tests.support.traces import AGENT, NOON, add_events, judged, rag, span, trace_run

pytestmark = pytest.mark.slow

ARGUMENTS = "'DB', 'APPS', 'SUPPORT', 'external agent'"


@pytest.fixture
def app(embedded):
    return eh.App(app_name="app", connector=embedded)


@pytest.fixture
def trulens(embedded):
    """Two runs that real TruLens made. As when Snowflake writes them, the judges' spans name no run."""
    spans = list(read_otlp(Path(__file__).parent / "data" / "trulens.jsonl"))
    for version in ("v1", "v2"):
        own = [s for s in spans if s.attributes[A.APP_VERSION] == version and A.EVAL.METRIC_NAME not in s.attributes]
        add_events(embedded, own, run=f"run_{version}", version=version)
    judges = [each for each in spans if A.EVAL.METRIC_NAME in each.attributes]
    unnamed = (A.RUN_NAME, A.APP_VERSION)
    add_events(
        embedded, [s._replace(attributes={k: v for k, v in s.attributes.items() if k not in unnamed}) for s in judges]
    )


def ids(run):
    return list(run.get_records().record_id)


@pytest.mark.usefixtures("trulens")
def test_two_imports_and_one_comparison_on_the_command_line(cli):
    first = cli("ingest", "app", "v1", "--agent", AGENT, "--source-run", "run_v1", "--since", "2020-01-01")
    cli("ingest", "app", "v2", "--agent", AGENT, "--agent-type", "external_agent", "--agent-version", "v2")

    compared = cli("compare", "app", "v1", "v2", "--metric", "Answer Length", "--format", "json")

    assert "holds 4 records" in first.out
    assert [row["mean_delta"] for row in json.loads(compared.out)] == [pytest.approx(0.4)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--table", "T", "--agent", AGENT], "either a file, --table or --agent"),
        (["--table", "T", "--since", "2026-01-01"], "--since .* needs --agent"),
        (["--agent", AGENT, "--map", "score.s=q"], "score.s"),
        (["--agent", AGENT, "--until", "soon"], "until"),
        (["--agent", AGENT], "has no spans"),
    ],
)
def test_the_command_refuses_events_that_it_cannot_choose(cli, arguments, cause):
    refused = cli("ingest", "app", "run", *arguments)

    assert refused.code == 2
    assert re.search(cause, refused.err)


@pytest.mark.usefixtures("trulens")
def test_two_imports_and_one_comparison_in_sql(embedded, app):
    for name in ("v1", "v2"):
        embedded.query(
            f"CALL IMPORT_EVENTS(app_name => 'app', run_name => '{name}', agent => 'db.apps.support', "
            f"source_run => 'run_{name}')"
        )

    length = embedded.query("CALL COMPARE_RUNS('app', 'v1', 'v2')").set_index("METRIC").loc["Answer Length"]

    assert (length["N_PAIRS"], length["N_REGRESSED"], length["MEAN_DELTA"]) == (3, 3, pytest.approx(0.4))
    assert app.get_run("v2").app_version == "v2"
    details = app.get_run("v1").get_record_details().set_index("input")
    assert details.loc["France", "Answer Length__explanation"] == "1 words"
    assert list(details.loc["Peru", ["brittle__status", "brittle__explanation"]]) == ["failed", "rate limit"]


@pytest.mark.usefixtures("trulens")
def test_the_wrappers_over_events_agree_with_the_views_over_an_import(embedded):
    for version in ("v1", "v2"):
        eh.App(app_name="app", app_version="v1", connector=embedded).import_events(AGENT, "all", agent_version=version)
    keys = {"RECORDS": ["RECORD_ID"], "SCORES": ["RECORD_ID", "METRIC"], "SPANS": ["TRACE_ID", "SPAN_ID"]}

    for (name, key), count in zip(keys.items(), (8, 12, 46), strict=True):
        theirs = embedded.query(f"SELECT * FROM TABLE(AGENT_{name}({ARGUMENTS}))")
        ours = embedded.query(f"SELECT * FROM RUN_{name} WHERE APP_NAME = 'app' AND RUN_NAME = 'all'")
        shared = [column for column in theirs if column not in ("RUN_NAME", "APP_VERSION", "PACKED")]
        assert len(ours) == count
        pd.testing.assert_frame_equal(*(it[shared].sort_values(key, ignore_index=True) for it in (theirs, ours)))
        assert set(theirs.RUN_NAME.dropna()) == {"run_v1", "run_v2"}


def test_the_guides_queries_work_on_our_wrappers_and_snowflakes_functions_cannot_see_our_runs(embedded):
    root, *children = rag("r")
    trace_run(embedded, "run", [root._replace(dropped_attributes=2), *children])
    theirs = """record_attributes:"snow.ai.observability.run.name" = 'run'"""

    events = embedded.query(f"SELECT * FROM TABLE(GET_APP_EVENTS('app')) WHERE {theirs}")
    logs = embedded.query(
        f"""SELECT * FROM TABLE(GET_APP_LOGS('app')) WHERE record:"severity_text" IN ('ERROR', 'WARN') AND {theirs}"""
    )
    snowflakes = embedded.query(f"SELECT * FROM TABLE(SNOWFLAKE.LOCAL.GET_AI_OBSERVABILITY_EVENTS({ARGUMENTS}))")

    assert sorted(events.RECORD_TYPE) == ["LOG", "SPAN", "SPAN", "SPAN"]
    assert "dropped: 2" in logs.VALUE[0]
    assert snowflakes.empty
    assert list(events) == list(logs) == list(snowflakes)


def test_an_agents_logs_are_flat_and_are_not_imported(embedded, app):
    add_events(embedded, rag("r"))
    add_events(embedded, [span("t", "note")], run="night", record_type="LOG")
    embedded.query(
        "UPDATE SNOWFLAKE.LOCAL.AI_OBSERVABILITY_EVENTS SET RECORD = {'severity_text': 'WARN'}, "
        "VALUE = TO_VARIANT('slow'), START_TIMESTAMP = NULL, TRACE = NULL WHERE RECORD_TYPE = 'LOG'"
    )

    logs = embedded.query(f"SELECT RUN_NAME, SEVERITY, MESSAGE FROM TABLE(AGENT_LOGS({ARGUMENTS}))")

    assert logs.to_numpy().tolist() == [["night", "WARN", "slow"]]
    assert ids(app.import_events(AGENT, run_name="all")) == ["r"]


def test_records_are_chosen_by_agent_run_version_and_window(embedded, app):
    add_events(embedded, rag("a", start=0) + rag("b", start=100), run="one", version="V1")
    add_events(embedded, rag("c", start=200), run="two", version="V2")
    add_events(embedded, rag("elsewhere"), agent="DB.APPS.OTHER")
    window = {"since": NOON + timedelta(seconds=1), "until": "2026-01-01T13:01:41+01:00"}

    assert ids(app.import_events(AGENT, run_name="one", source_run="one")) == ["a", "b"]
    assert ids(app.import_events(AGENT, run_name="v2", agent_version="v2")) == ["c"]
    straddling = app.import_events(AGENT, run_name="window", **window).get_record_details()
    assert straddling[["record_id", "total_tokens"]].to_numpy().tolist() == [["b", 25]]


@pytest.mark.parametrize(("other", "named"), [("v2", "'v1', 'v2'"), (None, "'base', 'v1'")])
@pytest.mark.parametrize("choice", [{}, {"source_run": "night"}, {"since": NOON}])
def test_an_import_that_would_mix_versions_is_refused(embedded, app, other, named, choice):
    add_events(embedded, rag("a", start=10), run="night", version="v1")
    add_events(embedded, rag("b", start=100), run="night", version=other)

    with pytest.raises(InvalidArgumentError, match=f"versions {named} of .*agent_version"):
        app.import_events(AGENT, run_name="r", **choice)

    assert ids(app.import_events(AGENT, run_name="r", agent_version=other or "base", **choice)) == ["b"]


def test_a_later_window_does_not_bring_another_version_into_a_run(embedded, app):
    add_events(embedded, rag("a", start=0), version="v1")
    add_events(embedded, rag("b", start=10), version="V1")
    add_events(embedded, rag("c", start=200), version="v2")
    run = app.import_events(AGENT, run_name="r", until=NOON + timedelta(seconds=100))

    with pytest.raises(InvalidArgumentError, match="versions 'v1', 'v2'"):
        app.import_events(AGENT, run_name="r", since=NOON + timedelta(seconds=100))

    assert ids(run) == ["a", "b"]


def test_a_monitor_that_names_no_version_follows_them_all(embedded, app):
    add_events(embedded, rag("a", start=1), version="v1")
    add_events(embedded, rag("b", start=100), version="v2")
    names = {"app_name": "app", "monitor_name": "live"}
    embedded.call("CREATE_MONITOR", **names, agent=AGENT, metrics=["latency"], since=NOON.isoformat())

    embedded.call("RUN_MONITOR", **names)

    assert ids(app.get_run("live")) == ["a", "b"]


def test_late_and_repeated_events_extend_the_run(embedded, app):
    root, search, write = rag("r")
    add_events(embedded, [root, search, search], run="one")
    app.import_events(AGENT, run_name="run", source_run="one")
    add_events(embedded, [judged("r", "tone", 0.5), judged("not of this run", "tone", 1)])
    app.import_events(AGENT, run_name="run", source_run="one")
    add_events(embedded, [write, *rag("s", start=9)], run="one")

    records = app.import_events(AGENT, run_name="run", source_run="one").get_record_details()

    assert records[["record_id", "total_tokens", "tone"]].fillna(-9).to_numpy().tolist() == [
        ["r", 25, 0.5],
        ["s", 25, -9],
    ]
    assert embedded.call("IMPORT_EVENTS", app_name="app", run_name="run", agent=AGENT, source_run="one")["spans"] == 0


def test_imported_scores_follow_trulens_but_a_failure_is_never_a_number(embedded, app):
    part = "ai.observability.eval_root.args_metadata.span_id.text"
    embedded.call("REGISTER_METRIC", name="mood", definition={"kind": "imported", "min_score": -1, "max_score": 1})
    scores = [
        judged("r", "again", 0.1),
        judged("r", "again", 0.9, start=70),
        judged("r", "unread", -1),
        judged("r", "mood", -1),
    ]
    scores += [
        judged("r", "parts", 1, {part: "1"}),
        judged("r", "parts", 0.5, {part: "2"}, start=70),
        judged("r", "input", 1),
    ]
    add_events(embedded, rag("r") + scores)

    with pytest.warns(UserWarning, match="named 'input' were left out"):
        (record,) = app.import_events(AGENT, run_name="run").get_record_details().to_dict("records")

    assert (record["again"], record["parts"], record["mood"], record["unread__status"]) == (0.9, 0.75, -1, "failed")


def test_a_computed_metric_is_not_overwritten_by_an_imported_one(embedded, app):
    add_events(embedded, rag("r"))
    run = app.import_events(AGENT, run_name="run")
    run.compute_metrics(
        [eh.Metric(name="size", implementation=lambda text: 8, selectors={"text": eh.Selector.select_record_output()})]
    )
    add_events(embedded, [judged("r", "size", 0.5)])

    with pytest.warns(UserWarning, match="has computed a metric of that name"):
        app.import_events(AGENT, run_name="run")

    assert list(run.get_records()["size"]) == [8]


def cortex_turn(question="Any refunds?", answer="Two."):
    def step(name, start, attributes):
        attributes = {f"snow.ai.observability.agent.{key}": value for key, value in attributes.items()}
        return span("turn", name, attributes | {A.RECORD_ID: "r"}, "Agent", start)

    root = step("AgentV2RequestResponseInfo", 9, {"thread_id": 41, "duration": 8500, "status": "SUCCESS"})
    planning = {"planning.model": "large", "planning.token_count.input": "100", "planning.token_count.output": "10"}
    search = {"name": "DB.DOCS.TICKETS", "query": "refunds", "results": '[{"CHUNK": "one", "ID": 1}, "two"]'}
    custom = {"name": "count", "argument.name": '["kind"]', "argument.value": '["refund"]', "results": "2"}
    return [
        root._replace(attributes=root.attributes | {A.RECORD_ROOT.INPUT: question, A.RECORD_ROOT.OUTPUT: answer}),
        span("turn", "Agent", seconds=10),
        step("ReasoningAgentStepPlanning-0", 1, planning),
        step("CortexSearchService_tickets", 2, {f"tool.cortex_search.{key}": it for key, it in search.items()}),
        step("ToolCall-count", 3, {f"tool.custom_tool.{key}": it for key, it in custom.items()}),
        step("SqlExecution_1", 4, {"tool.sql_execution.query": "SELECT", "tool.sql_execution.status": "ERROR"}),
        step("ReasoningAgentStepPlanning-1", 5, planning),
    ]


def test_a_cortex_agents_turn(embedded, app):
    add_events(embedded, cortex_turn(), agent_type="Cortex Agent")

    (record,) = (
        app.import_events(AGENT, run_name="run", agent_type="cortex agent").get_record_details().to_dict("records")
    )

    assert (record["input"], record["output"], record["session_id"]) == ("Any refunds?", "Two.", "41")
    assert (record["query_text"], record["retrieved_contexts"]) == ("refunds", ["one", "two"])
    assert (record["latency"], record["total_tokens"], record["model"]) == (8.5, 220, "large")
    assert [(call["name"], call["arguments"], "error" in call) for call in record["tool_calls"]] == [
        ("DB.DOCS.TICKETS", "refunds", False),
        ("count", '{"kind":"refund"}', False),
        ("sql_execution", "SELECT", True),
    ]


@pytest.mark.parametrize("withheld", [None, "", "[REDACTED]"])
def test_withheld_text_is_an_error_that_names_the_privilege(embedded, app, withheld):
    add_events(embedded, cortex_turn(withheld, withheld), agent_type="Cortex Agent")

    with pytest.raises(ForbiddenError, match="READ UNREDACTED AI OBSERVABILITY EVENTS TABLE"):
        app.import_events(AGENT, run_name="run", agent_type="CORTEX AGENT")

    assert app.list_runs() == []


def test_a_choice_that_finds_nothing_says_what_there_is(embedded, app):
    add_events(embedded, rag("r"), run="night", version="V1")

    with pytest.raises(NotFoundError, match=r"Its runs: 'night'. Its versions: 'V1'. .*2026-01-01 12:00"):
        app.import_events(AGENT, run_name="run", source_run="day")
    with pytest.raises(NotFoundError, match="has no spans"):
        app.import_events('DB.APPS."It\'s ?"', run_name="run")
    assert app.list_runs() == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"agent": "SUPPORT"}, "DATABASE.SCHEMA.NAME"),
        ({"agent": "a.b.c'); DROP TABLE RUNS; --"}, "write a Snowflake name"),
        ({"agent_type": "robot"}, "'EXTERNAL AGENT', 'CORTEX AGENT' or 'AI GATEWAY'"),
        ({"since": "yesterday"}, "since cannot be 'yesterday'"),
        ({"since": "2026-02-01", "until": "2026-01-01"}, "must come before"),
    ],
)
def test_bad_arguments_are_named(app, arguments, message):
    with pytest.raises(InvalidArgumentError, match=message):
        app.import_events(**{"agent": AGENT, "run_name": "run"} | arguments)


def test_the_statements_do_not_grow_with_the_records(embedded, app):
    counts = []
    for size in (2, 1500):
        spans = [
            each for number in range(size) for each in (*rag(f"{size}-{number}"), judged(f"{size}-{number}", "m", 1))
        ]
        add_events(embedded, spans, run=f"of {size}")
        with embedded.session.query_history(include_describe=True) as history:
            run = app.import_events(AGENT, run_name=f"of {size}", source_run=f"of {size}")
        counts.append(len(history.queries))
        assert run.describe()["metrics"]["m"]["scored"] == size

    assert 0 < counts[0] == counts[1] <= 60


def test_trulens_own_fixtures(embedded, app, shared_data):
    """They are in the envelope of TruLens's local store, so they are put in Snowflake's first."""
    folder = shared_data / "traces" / "trulens"
    rows = [json.loads(path.read_text()) for path in folder.glob("*.json")]
    with (folder / "feedback_computation_events.csv").open(newline="") as file:
        objects = ("record", "record_attributes", "trace")
        rows += [row | {key: ast.literal_eval(row[key]) for key in objects} for row in csv.DictReader(file)]

    def converted(row):
        times = [
            datetime.fromisoformat(row[key]).replace(tzinfo=UTC).timestamp() for key in ("start_timestamp", "timestamp")
        ]
        place = [row["trace"][key] for key in ("trace_id", "span_id", "parent_id")]
        return FinishedSpan(
            *place, row["record"]["name"], *(int(time * 1e9) for time in times), row["record_attributes"]
        )

    add_events(embedded, map(converted, rows))
    runs = [app.import_events(AGENT, run_name=version, agent_version=version) for version in ("v1", "openai")]
    records = pd.concat(run.get_record_details() for run in runs).sort_values("started_at")
    coffee, attention = records.to_dict("records")

    assert (coffee["input"], len(coffee["retrieved_contexts"]), coffee["answer_relevance"]) == (
        "What is the best coffee?",
        4,
        0.75,
    )
    assert (attention["ground_truth_output"], attention["baby_grader"]) == ("Like attention but with more heads.", 0.99)


def test_a_direction_is_taken_from_a_result_that_comes_after_its_judge_call(embedded):
    result = judged("r", "harm", 0.2, {A.EVAL_ROOT.HIGHER_IS_BETTER: False})
    trace_run(
        embedded,
        "run",
        [*rag("r"), span("judge", "call", {A.SPAN_TYPE: "eval", A.RECORD_ID: "r", A.EVAL.METRIC_NAME: "harm"})],
    )

    trace_run(embedded, "run", [result])

    assert embedded.query("SELECT SCORE, HIGHER_IS_BETTER FROM RUN_SCORES").to_numpy().tolist() == [[0.2, False]]


@pytest.mark.parametrize(
    "since",
    ["'20260102'", "'2026-01-01 16:00:00.000 -0800'", "'2026-01-02 00:00:00.000 Z'", "'2026-01-02'::TIMESTAMP_TZ"],
)
def test_a_window_may_be_given_as_snowflake_writes_times(embedded, app, since):
    add_events(embedded, rag("old", at=NOON + timedelta(hours=11)) + rag("new", at=NOON + timedelta(hours=13)))

    embedded.query(f"CALL IMPORT_EVENTS(app_name => 'app', run_name => 'r', agent => '{AGENT}', since => {since})")

    assert ids(app.get_run("r")) == ["new"]


@pytest.mark.parametrize("chosen", [{"agent_version": "v2"}, {"source_run": "run_v2"}])
@pytest.mark.usefixtures("trulens")
def test_another_versions_records_join_a_run_only_when_asked_to(embedded, app, chosen):
    app.import_events(AGENT, "r", agent_version="v1")

    with pytest.raises(eh.ConflictError, match="version 'v1', and these records to 'v2'"):
        app.import_events(AGENT, "r", **chosen)
    both = eh.App(app_name="app", app_version="v1", connector=embedded).import_events(AGENT, "r", **chosen)

    assert len(ids(both)) == 8
