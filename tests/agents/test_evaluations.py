"""Snowflake's own evaluation runs, imported from their results and from their events, and the AI Gateway's spans."""

import json
import warnings
from datetime import UTC, datetime, timedelta

import pytest

import evalhouse as eh
from evalhouse_core.errors import ConflictError, InvalidArgumentError, InvalidDataError, NotFoundError
from evalhouse_embedded.dialect.sql_errors import sql_error
from evalhouse_udfs.spans.ground_truth import unwrap_ground_truth
from tests.support.cortex_agents import JUDGE, add_evaluation, add_gateway_call, add_gateway_client_span
from tests.support.traces import AGENT, judged, rag, trace_run

METRIC = "answer_correctness"
RESULTS = "SNOWFLAKE.LOCAL.AI_EVALUATION_DATA"


@pytest.fixture
def app(embedded):
    return eh.App(app_name="app", connector=embedded)


@pytest.fixture(params=["results", *(pytest.param(route, marks=pytest.mark.slow) for route in ("events", "view"))])
def imported(request, app):
    """Import an evaluation run by each route in turn."""

    def load(name, scores=None, **options):
        if scores:
            add_evaluation(app.house, name, scores, **options)
        with warnings.catch_warnings(action="ignore"):
            if request.param == "results":
                return app.import_evaluation(AGENT, name)
            if request.param == "events":
                return app.import_events(AGENT, name, agent_type="cortex agent", source_run=name)
            app.house.query(
                "CREATE OR REPLACE VIEW CHOSEN AS SELECT * FROM SNOWFLAKE.LOCAL.AI_OBSERVABILITY_EVENTS "
                f"WHERE RECORD_ATTRIBUTES:\"snow.ai.observability.run.name\" = '{name}'"
            )
            app.house.call("INGEST_SPANS", app_name="app", run_name=name, spans_table="CHOSEN", app_version="v1")
            return app.get_run(name)

    return load


def test_system_metrics_are_gated_at_once_unless_the_judge_has_changed(imported):
    baseline = imported("a", [1] * 40)

    assert baseline.compare(imported("same", [1] * 40)).gate({METRIC: 0.2}).verdict == "pass"
    assert baseline.compare(imported("worse", [1, 0] * 20)).gate({METRIC: 0.2}).verdict == "fail"
    diff = baseline.compare(imported("other", [1] * 40, judge="openai-gpt-5.4"))
    gate = diff.gate({METRIC: 0.2})
    assert gate.verdict == "inconclusive"
    assert f"judged by {JUDGE} in the baseline and by openai-gpt-5.4" in str(gate)
    assert list(diff.summary().config_match) == ["different"]


@pytest.mark.slow
def test_a_judge_that_only_one_run_names_must_be_vouched_for(imported):
    diff = imported("a", [1] * 40).compare(imported("b", [1] * 40, judge=None))

    assert "the other names no judge" in str(diff.gate({METRIC: 0.2}))
    assert [diff.gate({METRIC: 0.2}, trust_unknown=it).verdict for it in (False, True)] == ["inconclusive", "pass"]


@pytest.mark.slow
def test_an_evaluation_in_which_the_agent_crashed_or_that_is_unfinished_does_not_pass(embedded, app):
    for name, change in (("a", "ERROR = ''"), ("crashed", "ERROR = 'Timeout'"), ("early", "METRIC_NAME = NULL")):
        add_evaluation(embedded, name, [1] * 40)
        embedded.query(f"UPDATE {RESULTS} SET {change} WHERE RUN = '{name}' AND INPUT LIKE 'question 1%'")
    baseline, *others = (app.import_evaluation(AGENT, name) for name in ("a", "crashed", "early"))

    assert "pass" not in [baseline.compare(other).gate({METRIC: 0.2}).verdict for other in others]


def test_a_score_whose_status_is_not_200_is_failed(imported):
    baseline, candidate = imported("a", [1] * 40), imported("b", [1] * 40, failed=range(15))

    counts = candidate.describe()["metrics"][METRIC]
    diff = baseline.compare(candidate)

    assert (counts["scored"], counts["failed"]) == (25, 15)
    assert (diff.summary().mean_delta[0], diff.summary().verdict[0]) == (0, "unclear")
    assert diff.gate({METRIC: 0.2}).verdict == "inconclusive"


def test_the_ground_truth_is_unwrapped(imported):
    details = imported("a", [1, 1]).get_record_details().set_index("input").sort_index()

    assert list(details.ground_truth_output) == ["answer 0", "answer 1"]
    assert list(details.ground_truth_tool_calls) == [[], [{"name": "docs", "arguments": "about 1"}]]


@pytest.mark.slow
def test_declaring_a_custom_metric_keeps_its_judge(imported, embedded):
    runs = [imported(judge, [9] * 40, metric="tone", judge=judge) for judge in ("one", "two")]
    embedded.register_metric("tone", {"kind": "imported", "higher_is_better": True, "min_score": 1, "max_score": 10})

    gate = runs[0].compare(runs[1]).gate({"tone": 3})

    assert gate.verdict == "inconclusive"
    assert "judged by one" in str(gate)


@pytest.mark.parametrize(
    ("given", "output", "calls"),
    [
        ("Paris", "Paris", None),
        ('{"city": "Paris"}', '{"city": "Paris"}', None),
        ('{"ground_truth_invocations": []}', None, []),
        ('{"ground_truth_output": {"n": 1}}', '{"n":1}', None),
        ('{"tone": "kind", "ground_truth_output": "a"}', '{"ground_truth_output":"a","tone":"kind"}', None),
        ('{"ground_truth_invocations": [{"x": 1}]}', '{"ground_truth_invocations":[{"x":1}]}', None),
    ],
)
def test_nothing_of_a_ground_truth_is_lost(given, output, calls):
    found = unwrap_ground_truth(given)
    assert (found.get("ground_truth_output"), found.get("ground_truth_tool_calls")) == (output, calls)


@pytest.mark.slow
def test_importing_again_takes_later_scores_and_keeps_computed_ones(embedded, app):
    add_evaluation(embedded, "a", [1, 0.5])
    result = json.loads(embedded.query(f"CALL IMPORT_EVALUATION('app', 'a', '{AGENT.lower()}', 'a')").iat[0, 0])
    app.get_run("a").compute_metrics(["exact_match"])
    add_evaluation(embedded, "a", [7, 3], metric="tone")

    run = app.import_evaluation(AGENT, "a")

    assert (result["records"], result["judges"], result["warnings"]) == (2, {METRIC: [JUDGE]}, [])
    details = run.get_record_details().sort_values("input")
    assert details[[METRIC, "tone", "exact_match"]].to_numpy().tolist() == [[1, 7, 1], [0.5, 3, 1]]
    first = details.iloc[0]
    assert (first["latency"], first["total_tokens"], str(first["started_at"])) == (1.5, 120, "2026-01-01 12:00:00")
    assert (first[f"{METRIC}__explanation"], run.app_version) == ("because 0", "VERSION$1")


def test_zeros_from_a_judge_that_was_denied_are_no_baseline(embedded, app):
    add_evaluation(embedded, "a", [0] * 3, CALLS="[]", judge=None)

    with pytest.warns(UserWarning) as said:  # noqa: PT030
        run = app.import_evaluation(AGENT, "a")

    assert run.describe()["metrics"][METRIC]["failed"] == 3
    assert "may not use the judge" in str(said[0].message)
    assert "name no judge" in str(said[1].message)


def count_results(run, metric=METRIC):
    counts = run.describe()["metrics"][metric]
    return counts["scored"], counts["failed"]


@pytest.mark.parametrize("metric", [METRIC, "rudeness"])
def test_a_denied_judges_zeros_pass_no_gate_and_a_real_judges_do(imported, embedded, metric):
    denied = imported("denied", [0] * 40, metric=metric, CALLS="[]")
    explained, poor = imported("explained", [0] * 40, metric=metric), imported("poor", [0.5] * 40, metric=metric)
    embedded.register_metric(
        "rudeness", {"kind": "imported", "higher_is_better": False, "min_score": 0, "max_score": 1}
    )

    diffs = [zeros.compare(poor) if metric == METRIC else poor.compare(zeros) for zeros in (denied, explained)]

    assert [diff.gate({metric: 0.2}).verdict for diff in diffs] == ["inconclusive", "pass"]
    assert count_results(denied, metric) == (0, 40)


@pytest.mark.parametrize(("metric", "scores"), [("tool_selection_accuracy", [0, 0]), ("tone", [-2, 0])])
def test_zeros_that_need_no_judge_or_stand_beside_other_scores_count(imported, metric, scores):
    assert count_results(imported("a", scores, metric=metric, CALLS="[]"), metric) == (2, 0)


def test_the_first_zeros_of_an_unfinished_evaluation_count_once_other_scores_follow(imported):
    assert count_results(imported("a", [0, 0], CALLS="[]")) == (0, 2)

    run = imported("a", [1], first=2, CALLS="[]")

    assert sorted(run.get_records()[METRIC]) == [0, 0, 1]


@pytest.mark.slow
def test_a_denied_judges_zeros_fail_when_they_come_before_their_records(embedded):
    denied = {"ai.observability.eval.metric_type": "system"}
    trace_run(embedded, "a", [*rag("first"), *(judged(name, METRIC, 0, denied) for name in ("first", "late"))])

    assert count_results(trace_run(embedded, "a", rag("late"))) == (0, 2)


@pytest.mark.slow
def test_zeros_that_were_computed_here_are_not_taken_for_a_denied_judges(embedded, app):
    add_evaluation(embedded, "a", [1, 1], OUTPUT="wrong")
    app.import_events(AGENT, "a", agent_type="cortex agent").compute_metrics(["exact_match"])
    add_evaluation(embedded, "a", [0, 0], OUTPUT="wrong", metric="exact_match", CALLS="[]")

    with pytest.warns(UserWarning, match="has computed a metric of that name"):
        run = app.import_events(AGENT, "a", agent_type="cortex agent")

    assert count_results(run, "exact_match") == (2, 0)


@pytest.mark.slow
def test_a_denied_evaluation_is_told_from_the_one_that_was_run_in_its_place(embedded, app):
    add_evaluation(embedded, "denied", [0] * 3, CALLS="[]")
    add_evaluation(embedded, "again", [1, 0, 1])

    for _ in range(2):
        with pytest.warns(UserWarning, match="may not use the judge"):
            run = app.import_events(AGENT, "both", agent_type="cortex agent")
        assert count_results(run) == (3, 3)


@pytest.mark.slow
def test_an_import_that_is_refused_stores_nothing(embedded, app):
    for name, score in (("a", 1), ("b", 1), ("wide", 3)):
        add_evaluation(embedded, name, [score])
    app.import_evaluation(AGENT, "a")

    with pytest.raises(NotFoundError, match="no records in an evaluation run 'typo'"):
        app.import_evaluation(AGENT, "typo")
    with pytest.raises(ConflictError, match="holds 'evaluation a of"):
        app.import_evaluation(AGENT, "b", run_name="a")
    with pytest.raises(InvalidDataError, match="outside its range"):
        app.import_evaluation(AGENT, "wide")
    embedded.query(f"UPDATE {RESULTS} SET RECORD_ID = 'of a new evaluation' WHERE RUN = 'a'")
    with pytest.raises(ConflictError, match="records that the evaluation lacks"):
        app.import_evaluation(AGENT, "a")
    assert [(run.run_name, run.describe()["records"]) for run in app.list_runs()] == [("a", 1)]


@pytest.mark.parametrize(
    "withheld", [{"INPUT": "REDACTED", "OUTPUT": "REDACTED"}, {"INPUT": "", "OUTPUT": ""}, {"OUTPUT": "[redacted]"}]
)
def test_an_evaluation_whose_text_is_withheld_names_the_privilege(embedded, app, withheld):
    add_evaluation(embedded, "a", [1, 1], **withheld)

    with pytest.raises(eh.ForbiddenError, match="READ UNREDACTED AI OBSERVABILITY EVENTS TABLE"):
        app.import_evaluation(AGENT, "a")

    assert app.list_runs() == []


def test_an_agent_may_redact_one_answer_or_give_none(embedded, app):
    add_evaluation(embedded, "guarded", [1], OUTPUT="[REDACTED]")
    add_evaluation(embedded, "guarded", [1], first=1)
    add_evaluation(embedded, "silent", [0, 0], OUTPUT="")

    outputs = [sorted(app.import_evaluation(AGENT, name).get_records()["output"]) for name in ("guarded", "silent")]

    assert outputs == [["[REDACTED]", "answer 1"], ["", ""]]


def test_a_gateways_spans_become_records(embedded, app):
    add_gateway_call(embedded, "Hi?", "Hi!")

    details = app.import_events("snowflake", "traffic", agent_type="ai_gateway").get_record_details()

    assert details[["input", "output", "model", "prompt_tokens"]].to_numpy().tolist() == [["Hi?", "Hi!", "m", 9]]
    with pytest.raises(InvalidArgumentError, match="gateway's name"):
        app.import_events(AGENT, "other", agent_type="ai_gateway")


def test_the_versions_that_a_gateways_callers_name_are_kept_apart(embedded, app):
    for question, version in (("Old?", "v1"), ("New?", "v2"), ("Whose?", None)):
        add_gateway_call(embedded, question, "Yes.", version)

    with pytest.raises(InvalidArgumentError, match=r"mix the versions (?=.*'base').*'v1'.*'v2'"):
        app.import_events("snowflake", "all", agent_type="ai_gateway")
    run = app.import_events("snowflake", "canary", agent_type="ai_gateway", agent_version="v2")

    assert (run.app_version, list(run.get_records()["input"])) == ("v2", ["New?"])
    rest = app.import_events("snowflake", "rest", agent_type="ai_gateway", agent_version="base")
    assert list(rest.get_records()["input"]) == ["Whose?"]
    with pytest.raises(NotFoundError, match=r"Its versions: 'v1'.*'v2'"):
        app.import_events("snowflake", "typo", agent_type="ai_gateway", agent_version="v3")


def test_a_clients_own_span_has_the_version_that_its_request_gave_the_gateway(embedded, app):
    for question, version in (("Old?", None), ("New?", "v2")):
        add_gateway_client_span(embedded, question)
        add_gateway_call(embedded, question, "Yes.", version)

    runs = [app.import_events("snowflake", it, agent_type="ai_gateway", agent_version=it) for it in ("base", "v2")]

    assert [list(run.get_records()["input"]) for run in runs] == [["Old?"], ["New?"]]


def test_a_clients_span_that_comes_before_the_gateways_does_not_join_the_baseline(embedded, app):
    def import_base():
        return sorted(
            app.import_events("snowflake", "a", agent_type="ai_gateway", agent_version="base").get_records().input
        )

    now = datetime.now(UTC)
    add_gateway_client_span(embedded, "Never sent?", now - timedelta(minutes=11))
    for question in ("Old?", "New?"):
        add_gateway_client_span(embedded, question, now)
    assert import_base() == ["Never sent?"]

    add_gateway_call(embedded, "Old?", "Yes.", at=now)
    add_gateway_call(embedded, "New?", "Yes.", "v2", at=now)

    assert import_base() == ["Never sent?", "Old?"]


@pytest.mark.slow
def test_an_apps_events_hold_the_records_and_scores_that_have_no_spans(embedded, app):
    add_evaluation(embedded, "a", [1, 1], failed=[1])
    with pytest.warns(UserWarning, match="failed: 1"):
        run = app.import_evaluation(AGENT, "a")
    run.compute_metrics(["exact_match"])
    theirs = """TABLE(GET_APP_EVENTS('app')) WHERE record_attributes:"snow.ai.observability.run.name" = 'a'"""

    scores = embedded.query(
        'SELECT record_attributes:"ai.observability.eval.metric_name"::VARCHAR AS METRIC, '
        f'COUNT(record_attributes:"ai.observability.eval_root.score") AS N FROM {theirs} GROUP BY 1'
    )
    embedded.query(f"CREATE TABLE SHOWN AS SELECT * FROM {theirs}")
    embedded.query("CALL INGEST_SPANS('app', 'copy', 'SHOWN', 'v1')")

    assert dict(scores.dropna().to_numpy()) == {METRIC: 1, "exact_match": 2}
    columns = ["record_id", "input", "output", "latency", "total_tokens", "exact_match", f"{METRIC}__status"]
    ours, copied = (it.get_record_details()[columns].sort_values("input") for it in (run, app.get_run("copy")))
    assert copied.to_numpy().tolist() == ours.to_numpy().tolist()


@pytest.mark.parametrize(("kind", "agent"), [("ai_gateway", "snowflake"), ("cortex_agent", AGENT)])
def test_a_denied_read_names_the_privilege(embedded, app, kind, agent):
    def deny(sent):
        if "SNOWFLAKE.LOCAL" in sent.sql.upper() or "AGENT_TRACE_TABLE" in sent.sql:
            raise sql_error("Insufficient privileges to operate on it.", 3001, "42501")

    embedded.session.embedded_connection.observers.append(deny)
    with pytest.raises(eh.ForbiddenError, match="CORTEX_USER and MONITOR on it"):
        app.import_events(agent, "traffic", agent_type=kind)
