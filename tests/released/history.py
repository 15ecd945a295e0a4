"""What a team did with the released Evalhouse. It uses released public names only, so it runs on today's code too."""

import json
import zlib
from datetime import UTC, datetime, timedelta

import pandas as pd

import evalhouse as eh
from evalhouse import SpanAttributes as A
from tests.support.verdicts import fair_reply

AGENT = "DB.APPS.SUPPORT"
JUDGE = "house-judge"
CASES = 40
LOG_SPEC = {
    "RECORD_ROOT.INPUT": "question",
    "RECORD_ROOT.OUTPUT": "answer",
    "RECORD_ROOT.GROUND_TRUTH_OUTPUT": "expected",
    "RECORD_ROOT.ERROR": "error",
    "RECORD_ROOT.LATENCY": "seconds",
    "RETRIEVAL.RETRIEVED_CONTEXTS": "found",
    "RETRIEVAL.GROUND_TRUTH_CONTEXTS": "relevant",
    "COST.NUM_TOKENS": "tokens",
    "COST.COST": "dollars",
    "COST.COST_CURRENCY": "currency",
    "SCORE.human": "stars",
    "METADATA.topic": "topic",
}
ANSWER_JUDGES = [
    *("coherence", "answer_relevance", "context_relevance", "groundedness", "correctness"),
    *("helpfulness", "conciseness", "harmfulness"),
]
AGENT_JUDGES = ["tool_selection", "tool_arguments", "logical_consistency", "conversation_helpfulness"]


def scripted_reply(request):
    """A verdict whose score follows from the prompt's text."""
    return fair_reply(request.prompt, request.schema, zlib.crc32(request.prompt.encode()) % 3 + 1)


def word_count(text):
    return len(text.split())


def log_metrics():
    """Every built-in code metric, two judges, the registered definitions and a Python metric."""
    return [
        *("exact_match", "contains", "json_valid", "token_f1", "rouge_l", "precision_at_k", "recall_at_k", "mrr"),
        *("ndcg", "latency", "tokens", "cost", "correctness", "groundedness", "polite", "length_ratio", "cites"),
        eh.Metric("regex_match", parameters={"pattern": r"\d+ days"}),
        eh.Metric(word_count, selectors={"text": "output"}, higher_is_better=False, min_score=0, max_score=50),
    ]


def agent_metrics():
    """Judges of whole records, a metric of spans and one of sessions."""
    per_call = eh.Metric("tool_arguments", name="per_call", partition_type="span", span_type="tool")
    return [*ANSWER_JUDGES, *AGENT_JUDGES, per_call, "latency"]


def logs(wrong=(), crashed=(), absent=()):
    """A row for each case, and a second trial of the first three."""
    rows = []
    for case in [*range(CASES), 0, 1, 2]:
        expected = f"Refund {case} takes {case % 7 + 2} days, by section {case % 5}."
        answer = ("I don't know. 分かりません。" if case % 2 else '{"days": -1}') if case in wrong else expected
        sections = [f"Section {(case + place) % 5} is on refunds." for place in range(3)]
        row = {
            "question": f"How long does refund {case} take? It's 100% “urgent” 🙂",
            "answer": None if case in crashed else answer,
            "expected": expected,
            "error": "TimeoutError: no answer" if case in crashed else None,
            "seconds": 0.5 + case % 4 / 8 + (case in wrong),
            "found": sections[::-1] if case in wrong else sections,
            "relevant": sections[:1],
            "tokens": 100 + case + len(answer),
            "dollars": (1 + case % 3) / 1000,
            "currency": "USD",
            "stars": 1 + case % 2 if case in wrong else 5 - case % 2,
            "topic": ("billing", "shipping")[case % 2],
        }
        rows += [] if case in absent else [row]
    return pd.DataFrame(rows)


BASELINE = {"wrong": range(4)}


def add_log_run(house, name, rows):
    app = eh.App(app_name="support", app_version=f"{name}-1", connector=house)
    config = {"dataset_name": "golden", "mode": "LOG_INGESTION", "dataset_spec": LOG_SPEC}
    run = app.add_run(eh.RunConfig(run_name=name, label="nightly", description=f"The {name} prompt", **config))
    run.start(rows)
    return run


class Agent:
    """An app that searches, calls a tool, and crashes on one question."""

    def __init__(self, mistaken):
        self.mistaken = mistaken

    @eh.instrument(
        span_type=A.SpanType.RETRIEVAL,
        attributes={A.RETRIEVAL.QUERY_TEXT: "query", A.RETRIEVAL.RETRIEVED_CONTEXTS: "return"},
    )
    def search(self, query):
        return [f"All about {query}", "Parcels leave daily."]

    @eh.instrument(span_type=A.SpanType.TOOL)
    def track(self, order):
        return {"order": order, "days": 3}

    def ask(self, question):
        order = int(question.split()[-1].rstrip("?"))
        self.search(question)
        if order == 5 and self.mistaken:
            raise LookupError("There is no order 5.")
        days = self.track(order)["days"] + (order in self.mistaken)
        return f"Order {order} is on its way. It takes {days} days."


def call_agent(house, name, mistaken=()):
    """Six questions, each asked twice."""
    agent = Agent(mistaken)
    app = eh.App(agent, app_name="agent", app_version=name, connector=house, main_method=agent.ask)
    spec = {"RECORD_ROOT.INPUT": "question", "RECORD_ROOT.GROUND_TRUTH_OUTPUT": "expected"}
    run = app.add_run(eh.RunConfig(run_name=name, dataset_name="orders", dataset_spec=spec))
    questions = [f"Where is order {order}?" for order in range(6)]
    answers = [f"Order {order} is on its way. It takes 3 days." for order in range(6)]
    run.start(pd.DataFrame({"question": questions, "expected": answers}), trials=2)
    return run


def write_conversations(path):
    """A file of OTLP JSON with two conversations of two turns. Each turn has a search and a tool call."""
    turns = [
        ("Hi, where is my parcel?", "Dr. Ito has it. It comes at 3.30! 明日です。Is that all?"),
        ("Yes", ""),
        ("Wo ist mein Paket?", "I don't know."),
        ("Yes", "1. Open the app\n2. Tap “Orders”"),
    ]
    spans = []
    for number, (question, answer) in enumerate(turns, 1):
        root = {A.RECORD_ROOT.INPUT: question, A.RECORD_ROOT.OUTPUT: answer, A.CONVERSATION_ID: f"c{(number + 1) // 2}"}
        steps = {
            "record_root": root | {A.RECORD_ROOT.GROUND_TRUTH_OUTPUT: "It comes tomorrow."},
            "retrieval": {A.RETRIEVAL.QUERY_TEXT: question, A.RETRIEVAL.RETRIEVED_CONTEXTS: '["By van.", "By air."]'},
            "tool": {A.TOOL.NAME: "track", A.TOOL.ARGUMENTS: f'{{"order": {number}}}', A.TOOL.RESULT: "tomorrow"},
        }
        for place, (kind, attributes) in enumerate(steps.items()):
            start = 1_767_268_800 + 60 * number + place
            attributes = attributes | {A.SPAN_TYPE: kind, A.RECORD_ID: f"turn-{number}"}
            span = {
                "traceId": f"{number:032x}",
                "spanId": f"{10 * number + place:016x}",
                "parentSpanId": f"{10 * number:016x}" if place else "",
                "name": kind,
                "startTimeUnixNano": str(start * 10**9),
                "endTimeUnixNano": str((start + (1 if place else 4)) * 10**9),
                "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
            }
            spans.append(span)
    path.write_text(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}))
    return path


def add_event(house, record_id, start):
    """Put a request of the agent in the stand-in for Snowflake's event table, with a score that was made elsewhere."""
    owner = {"database.name": "DB", "schema.name": "APPS", "object.name": "SUPPORT", "object.type": "External Agent"}
    shared = {f"snow.ai.observability.{key}": value for key, value in owner.items()} | {A.RECORD_ID: record_id}
    steps = {
        "record_root": {A.RECORD_ROOT.INPUT: f"Question {record_id}", A.RECORD_ROOT.OUTPUT: f"Answer {record_id}"},
        "eval_root": {A.EVAL.TARGET_RECORD_ID: record_id, A.EVAL.METRIC_NAME: "tone", A.EVAL_ROOT.SCORE: 0.75},
    }
    for kind, attributes in steps.items():
        number = zlib.crc32(f"{record_id} {kind}".encode())
        ids = {"trace_id": f"{number:032x}", "span_id": f"{number:016x}"}
        objects = [ids, {"name": kind}, shared | attributes | {A.SPAN_TYPE: kind}]
        times = [f"'{time:%Y-%m-%d %H:%M:%S}'::TIMESTAMP_NTZ" for time in (start, start + timedelta(seconds=2))]
        values = [*times, "'SPAN'", *(f"PARSE_JSON('{json.dumps(each)}')" for each in objects)]
        house.query(
            "INSERT INTO SNOWFLAKE.LOCAL.AI_OBSERVABILITY_EVENTS "
            f"(START_TIMESTAMP, TIMESTAMP, RECORD_TYPE, TRACE, RECORD, RECORD_ATTRIBUTES) SELECT {', '.join(values)}"
        )


def fill(house, folder):
    """Do it all. `folder` takes a file on the way."""
    _configure(house)
    add_log_run(house, "baseline", logs(**BASELINE)).compute_metrics(log_metrics())
    add_log_run(house, "better", logs(wrong=[1])).compute_metrics(log_metrics())
    add_log_run(house, "worse", logs(wrong=range(2, 24))).compute_metrics(log_metrics())
    add_log_run(house, "crashing", logs(crashed=[7, 8, 9], absent=[11])).compute_metrics(["token_f1", "latency"])
    add_log_run(house, "deleted", logs().head(3)).delete()
    add_log_run(house, "purged", logs().head(3)).delete(purge=True)
    add_log_run(house, "cancelled", logs().head(3)).cancel()

    for name, mistaken in (("first", ()), ("second", (1, 2))):
        call_agent(house, name, mistaken).compute_metrics(["exact_match", "token_f1", "tool_selection"])

    chat = eh.App(app_name="chat", connector=house)
    chat.import_traces(write_conversations(folder / "otlp.json"), run_name="traces").compute_metrics(agent_metrics())
    for minutes in (5, 6, 7):
        add_event(house, f"event-{minutes}", datetime.now(UTC) - timedelta(minutes=minutes))
    chat.import_events(AGENT, run_name="events")
    monitor = {"app_name": "chat", "monitor_name": "production"}
    house.call("CREATE_MONITOR", **monitor, agent=AGENT, metrics=["latency", "coherence"], max_credits_per_day=5)
    house.call("RUN_MONITOR", **monitor)


def _configure(house):
    house.call("SET_DEFAULT_JUDGE", model=JUDGE)
    house.query(f"INSERT INTO JUDGE_PRICES SELECT '{JUDGE}', 2, 6")
    house.query("UPDATE JUDGE_PRICES SET PROMPT_CREDITS = 0.3 WHERE MODEL = 'llama3.3-70b'")
    house.query("DELETE FROM JUDGE_PRICES WHERE MODEL = 'mistral-large2'")
    house.query(
        "CREATE FUNCTION LENGTH_RATIO(ANSWER VARCHAR, EXPECTED VARCHAR) RETURNS FLOAT "
        "AS $$ LENGTH(ANSWER)::FLOAT / LENGTH(EXPECTED) $$"
    )
    ratio = {"function": "LENGTH_RATIO", "arguments": ["output", "ground_truth"], "higher_is_better": True}
    house.register_metric("length_ratio", ratio)
    house.register_metric("cites", {"builtin": "regex_match", "parameters": {"pattern": "section [0-9]"}})
    house.register_metric("human", {"kind": "imported", "higher_is_better": True, "min_score": 1, "max_score": 5})
    house.register_metric("polite", {"criteria": "The answer is kind."})
    rubric = {"criteria": "The answer is courteous.", "min_score_val": 1, "max_score_val": 5}
    house.register_metric("polite", rubric, replace=True)
