"""The programs of Snowflake's guide "Evaluate applications with TruLens", through the same calls.

Only the imports, the connection and the provider differ. In SQL, our wrappers take the place of the event functions.
"""

import json
from datetime import datetime

import pandas as pd
import pytest

from evalhouse import (
    App,
    Cortex,
    Metric,
    NotFoundError,
    RunConfig,
    RunStatus,
    Selector,
    SpanAttributes,
    instrument,
    trace_with_run,
)

pytestmark = pytest.mark.slow

FIVE = ["coherence", "answer_relevance", "groundedness", "context_relevance", "correctness"]
run_name = "first"
user_input_df = pd.DataFrame(
    {"user_query_field": ["Is hail covered?", "Is theft covered?"], "golden_answer_field": ["Yes.", "No."]}
)


class Agent:
    def retrieve(self, query):
        if "flood" in query:
            raise LookupError("no such policy")
        return ["Section 2 covers hail.", "Section 3 leaves theft out."]

    @instrument(
        span_type=SpanAttributes.SpanType.RETRIEVAL,
        attributes={
            SpanAttributes.RETRIEVAL.QUERY_TEXT: "query",
            SpanAttributes.RETRIEVAL.RETRIEVED_CONTEXTS: "return",
        },
    )
    def retrieve_context(self, query: str) -> list:
        return self.retrieve(query)

    @instrument()
    def ask(self, query: str) -> str:
        return self.retrieve_context(query)[0]


agent_app = Agent()


@pytest.fixture
def tru_app(embedded, judge):
    return App(agent_app, app_name="policies", app_version="v1", connector=embedded, main_method=agent_app.ask)


def add_run(tru_app, source_type="DATAFRAME", dataset_name="Policy questions"):
    run_config = RunConfig(
        run_name=run_name,
        description="desc",
        label="policy runs",
        source_type=source_type,
        dataset_name=dataset_name,
        dataset_spec={
            "RETRIEVAL.QUERY_TEXT": "user_query_field",
            "RECORD_ROOT.INPUT": "user_query_field",
            "RECORD_ROOT.GROUND_TRUTH_OUTPUT": "golden_answer_field",
        },
        llm_judge_name="mistral-large2",
    )
    return tru_app.add_run(run_config=run_config)


@pytest.fixture
def run(tru_app):
    run = add_run(tru_app)
    run.start(input_df=user_input_df)
    return run


def test_create_describe_and_start_from_a_dataframe(tru_app):
    add_run(tru_app)

    run = tru_app.get_run(run_name=run_name)
    assert run.describe().items() >= {"description": "desc", "label": "policy runs", "status": "CREATED"}.items()
    run.start(input_df=user_input_df)

    records = run.get_record_details()
    assert run.get_status() == RunStatus.INVOCATION_COMPLETED
    assert records["query_text"].tolist() == user_input_df["user_query_field"].tolist()
    assert records["retrieved_contexts"].tolist() == [agent_app.retrieve("")] * 2
    assert records["ground_truth_output"].tolist() == ["Yes.", "No."]


def test_start_from_a_table(tru_app, embedded):
    embedded.session.create_dataframe(user_input_df).write.save_as_table("QUESTIONS")
    run = add_run(tru_app, "TABLE", "QUESTIONS")

    run.start()

    assert sorted(run.get_records()["input"]) == user_input_df["user_query_field"].tolist()


def test_live_tracing(tru_app):
    run_name = f"PROD_MONITOR_{datetime.now().strftime('%Y%m%d_%H%M%S')}"

    @trace_with_run(app=tru_app, run_name=run_name)
    def process_message(message: str) -> str:
        return agent_app.ask(message)

    response = process_message("Is hail covered?")

    run = tru_app.get_run(run_name)
    run.compute_metrics(metrics=["groundedness"])
    (record,) = run.get_records().itertuples()
    assert (record.input, record.output) == ("Is hail covered?", response)
    assert 0 <= record.groundedness <= 1


def test_server_side_metrics(run, judge):
    run.compute_metrics(metrics=FIVE)

    assert run.get_records()[FIVE].stack().between(0, 1).tolist() == [True] * 10
    assert {request.model for request in judge.requests} == {"mistral-large2"}
    assert run.get_status() == RunStatus.COMPLETED


def test_a_python_function_beside_them(run):
    word_count = Metric(
        name="word_count",
        implementation=lambda text: len(text.split()),
        selectors={"text": Selector.select_record_output()},
    )

    run.compute_metrics(metrics=[word_count, *FIVE])

    records = run.get_records()
    assert records["word_count"].tolist() == [4, 4]
    assert records[FIVE].notna().all(axis=None)


def test_a_provider_judge_with_a_rubric(run, judge, embedded):
    provider = Cortex(embedded.session)
    f_relevance = Metric(
        implementation=provider.relevance_with_cot_reasons,
        name="Answer Relevance",
        selectors={
            "prompt": Selector.select_record_input(),
            "response": Selector.select_record_output(),
        },
        criteria="Give 3 only when a section is named.",
        additional_instructions="A bare number earns half.",
        examples=[
            ({"prompt": "Is fire covered?", "response": "Yes, under section 1."}, 3),
            ({"prompt": "Is fire covered?", "response": "I suppose so."}, 0),
        ],
        min_score_val=0,
        max_score_val=3,
    )

    run.compute_metrics(metrics=[f_relevance, "coherence", "groundedness"])

    assert run.get_records()[["Answer Relevance", "coherence", "groundedness"]].notna().all(axis=None)
    rubric = ("Give 3 only when a section is named.", "A bare number earns half.", "I suppose so.")
    assert sum(all(part in request.prompt for part in rubric) for request in judge.requests if request.schema) == 2


def test_status_cancel_delete_and_list(tru_app, run):
    assert [each.run_name for each in tru_app.list_runs()] == [run_name]
    run.cancel()
    assert run.get_status() == RunStatus.CANCELLED

    run.delete()

    assert tru_app.list_runs() == []
    assert tru_app.house.session.table("SPANS").count() == 4
    with pytest.raises(NotFoundError):
        run.get_status()


def test_events_and_logs_in_sql(tru_app, embedded):
    add_run(tru_app).start(input_df=user_input_df.replace("Is theft covered?", "Is a flood covered?"))

    events = embedded.query("SELECT * FROM TABLE(EVALHOUSE.CORE.GET_APP_EVENTS('policies'))")
    logs = embedded.query(
        f"""SELECT * FROM TABLE(EVALHOUSE.CORE.GET_APP_LOGS('policies'))
        WHERE record:"severity_text" IN ('ERROR', 'WARN')
            AND record_attributes:"snow.ai.observability.run.name" = '{run_name}'"""
    )

    spans = map(json.loads, events.query("RECORD_TYPE == 'SPAN'")["RECORD_ATTRIBUTES"])
    assert sorted(span[SpanAttributes.SPAN_TYPE] for span in spans) == ["record_root"] * 2 + ["retrieval"] * 2
    assert ["LookupError: no such policy" in value for value in logs["VALUE"]] == [True]
