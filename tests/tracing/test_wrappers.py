"""An app's wrappers give the same record whether it is traced or its JSON is imported."""

import dataclasses
import json
from types import SimpleNamespace

import numpy as np
import pydantic
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

import evalhouse as eh
from tests.support.traced_apps import app_of
from tests.support.traces import span, trace_run

WHOLE = object()  # The value is no wrapper, and is stored as JSON.


@dataclasses.dataclass(slots=True)
class Slotted:
    question: str
    answer: str


class Open(pydantic.BaseModel, extra="allow"):
    pass


def said(role, content):
    return {"role": role, "content": content}


def blocks(*texts, kind="text"):
    return [{"type": "image", "url": "u"}, *({"type": kind, "text": text} for text in texts)]


CHAT = [said("system", "Be brief."), said("user", "Hi"), said("assistant", "Hello"), said("user", "Q")]
EITHER = [
    *(({key: "T"}, "T") for key in ("prompt", "message", "text", "content")),
    ({"prompt": "Summarise", "document": "D"}, WHOLE),
    ({"text": "T", "label": 1}, WHOLE),
    ({"type": "refund", "amount": 3}, WHOLE),
    ({"role": "developer", "name": "N"}, WHOLE),
    ([{"type": "city", "content": "Oslo"}], WHOLE),
    ({"choices": ["a", "b"]}, WHOLE),
    ({"messages": []}, WHOLE),
    ([[np.zeros(2), 1], [np.ones(2), 2]], WHOLE),
    ([1, 2], WHOLE),
    ("plain", "plain"),
]
QUESTIONS = [
    *EITHER,
    *(({key: "Q", "k": 3}, "Q") for key in ("question", "query", "input", "query_str", "user_input", "user_msg")),
    ({"input": "context", "question": "Q"}, "Q"),
    ({"question": "", "input": "Q"}, "Q"),
    (Slotted("Q", "A"), "Q"),
    (Open(query="Q", k=3), "Q"),
    (CHAT, "Q"),
    ({"messages": [*CHAT, said("assistant", "A prefill")]}, "Q"),
    ({"messages": [("system", "Be brief."), ("user", "Q")]}, "Q"),
    ({"messages": ["Q"]}, "Q"),
    ([SystemMessage("Be brief."), HumanMessage("Q")], "Q"),
    (HumanMessage(blocks("One", "Two")), "One\nTwo"),
]
ANSWERS = [
    *EITHER,
    *(({key: "A", "k": 3}, "A") for key in ("answer", "output", "response", "result", "content", "final_output")),
    ({"output": "draft", "answer": "A"}, "A"),
    ({"answer": "", "output": "debugging"}, ""),
    ({"answer": {"city": "Oslo"}}, WHOLE),
    (Slotted("Q", "A"), "A"),
    (SimpleNamespace(response="A", sources=["s"]), "A"),
    ([*CHAT, said("assistant", "A")], "A"),
    ({"messages": [*CHAT, said("assistant", "")]}, ""),
    ({"messages": [AIMessage("Let me look."), ToolMessage("A", tool_call_id="1")]}, "A"),
    (AIMessage(blocks("Five ", "days.")), "Five days."),
    (Open(content=[Open(type="text", text="A")], is_error=False), "A"),
    (Open(choices=[Open(index=0, message=Open(role="assistant", content="A"))]), "A"),
    ({"choices": [{"message": said("assistant", None)}]}, ""),
    ({"output": [{"type": "reasoning"}, said("assistant", blocks("A", kind="output_text"))]}, "A"),
    (Open(response=Open(role="assistant", blocks=[Open(block_type="text", text="A")]), tool_calls=[]), "A"),
]


def to_json(value):
    """The value as an instrumentor exports it."""

    def convert(item):
        if isinstance(item, BaseMessage):
            return dumpd(item)
        if isinstance(item, np.ndarray):
            return item.tolist()
        if isinstance(item, pydantic.BaseModel):
            return item.model_dump()
        return dataclasses.asdict(item) if dataclasses.is_dataclass(item) else vars(item)

    return value if isinstance(value, str) else json.dumps(value, default=convert)


def test_traced_and_imported_records_are_equal(embedded):
    cases = [(question, ("A", "A")) for question in QUESTIONS] + [(("Q", "Q"), answer) for answer in ANSWERS]
    app, exported = app_of(embedded, None), []
    for number, ((argument, _), (result, _)) in enumerate(cases):
        eh.trace_with_run(app, "traced")(lambda request, result=result: result)(argument)
        texts = {"input.value": to_json(argument), "output.value": to_json(result)}
        exported.append(span(number, "chain", {"openinference.span.kind": "CHAIN"} | texts, start=number))

    runs = app.get_run("traced"), trace_run(embedded, "imported", exported)

    expected = [[to_json(value) if text is WHOLE else text for value, text in case] for case in cases]
    for run in runs:
        records = run.get_record_details().sort_values("started_at")
        assert records[["input", "output"]].to_numpy().tolist() == expected, run.run_name
