"""Other libraries' spans: real LangChain and LangGraph apps under OpenInference, and the user's own provider."""

import contextvars
import os
import subprocess
import sys
from typing import TypedDict

import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tools import tool
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.graph import START, MessagesState, StateGraph
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import evalhouse as eh
from tests.support.traced_apps import Rag, answered, app_of, span_named, stored_spans

pytestmark = pytest.mark.slow

FACTS = {
    "Norway": "Oslo is the capital of Norway.",
    "Peru": "Lima is the capital of Peru.",
    "Laos": "Laos has no coast.",
}


class Keywords(Embeddings):
    def embed_query(self, text):
        return [float(country in text) for country in FACTS] + [0.1]

    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))


class Reader(BaseChatModel):
    """Answers with the first line of its prompt."""

    @property
    def _llm_type(self):
        return "reader"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        usage = {"input_tokens": 20, "output_tokens": 5, "total_tokens": 25}
        message = AIMessage(messages[-1].content.splitlines()[0], usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=message)])


def rag_chain(documents=None, k=1):
    store = InMemoryVectorStore.from_documents(list(map(Document, documents or FACTS.values())), Keywords())
    context = store.as_retriever(search_kwargs={"k": k}) | (lambda found: found[0].page_content)
    prompt = ChatPromptTemplate.from_template("{context}\nQuestion: {question}")
    return {"context": context, "question": RunnablePassthrough()} | prompt | Reader() | StrOutputParser()


@pytest.fixture
def instrument_langchain():
    yield LangChainInstrumentor().instrument
    LangChainInstrumentor().uninstrument()


@pytest.fixture
def users_spans(monkeypatch):
    """The exporter of a global provider that the user has set."""
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    return exporter


def test_a_langchain_rag_chain_gives_contexts_and_tokens(embedded, instrument_langchain):
    instrument_langchain(tracer_provider=eh.tracer_provider())
    chain, countries = rag_chain(), list(FACTS) * 4

    for name, method in {"plain": chain, "async": chain.ainvoke, "stream": chain.stream}.items():
        records = answered(embedded, method, *(f"What of {country}?" for country in countries), name=name)

        assert records["output"].tolist() == [FACTS[country] for country in countries]
        assert records["retrieved_contexts"].tolist() == [[FACTS[country]] for country in countries]
        assert records["query_text"].tolist() == records["input"].tolist()
        assert set(records["total_tokens"]) == {25}
    spans = stored_spans(embedded)
    places = {(span["record_id"], span["span_id"]) for span in spans}
    assert all((s["record_id"], s["parent_span_id"]) in places for s in spans if s.get("span_type") != "record_root")


def test_hundreds_of_documents_are_all_kept(embedded, instrument_langchain):
    instrument_langchain(tracer_provider=eh.tracer_provider())
    documents = [f"Peru fact {number}" for number in range(300)]

    (contexts,) = answered(embedded, rag_chain(documents, k=300), "Peru")["retrieved_contexts"]

    assert sorted(contexts) == sorted(documents)


def test_a_langgraph_agent_in_a_live_run_gives_its_tool_calls(embedded, instrument_langchain):
    instrument_langchain(tracer_provider=eh.tracer_provider())

    class State(TypedDict):
        question: str
        answer: str

    @tool
    def look_up(country: str) -> str:
        """Find a fact."""
        return FACTS[country]

    builder = StateGraph(State).add_node("act", lambda state: {"answer": look_up.invoke(state["question"])})
    graph = builder.add_edge(START, "act").compile()
    app = app_of(embedded, graph)

    eh.trace_with_run(app, "live")(lambda text: graph.invoke({"question": text}))("Peru")

    (record,) = app.get_run("live").get_record_details().itertuples()
    assert (record.input, record.output) == ("Peru", FACTS["Peru"])
    assert [call["name"] for call in record.tool_calls] == ["look_up"]


@pytest.mark.parametrize("mode", ["values", "updates", "messages"])
def test_the_answer_of_a_langgraph_stream_is_its_last_step(embedded, mode):
    builder = StateGraph(MessagesState)
    for name, said in {"think": "Let me see.", "reply": "It is 5."}.items():
        builder.add_node(name, lambda state, said=said: {"messages": [AIMessage(said)]})
    graph = builder.add_edge(START, "think").add_edge("think", "reply").compile()

    records = answered(embedded, lambda q: graph.stream({"messages": [("user", q)]}, stream_mode=mode), "2 + 3?")

    assert records["output"].tolist() == ["It is 5."]


def test_an_instrumentor_on_the_users_provider_serves_both(embedded, users_spans, instrument_langchain):
    instrument_langchain()

    records = answered(embedded, rag_chain(), "Laos")

    assert records["retrieved_contexts"].tolist() == [[FACTS["Laos"]]]
    theirs = [span.name for span in users_spans.get_finished_spans() if "langchain" in span.instrumentation_scope.name]
    assert sorted(theirs) == sorted(span["name"] for span in stored_spans(embedded)[1:])


def test_attributes_that_the_users_provider_drops_are_reported(embedded, users_spans, caplog):
    def app(q):
        trace.get_tracer("mine").start_span("wide", attributes={f"key{n}": n for n in range(130)}).end()

    answered(embedded, app)

    assert "dropped: 2." in caplog.text


def test_the_users_own_traces_are_as_they_would_be_without_us(embedded, users_spans):
    tracer, app = trace.get_tracer("mine"), app_of(embedded, None)

    @eh.trace_with_run(app, "live")
    def handle(q):
        trace.get_current_span().set_attribute("user", "u1")
        with tracer.start_as_current_span("database"):
            return Rag().retrieve(q)

    with tracer.start_as_current_span("http"):
        handle("private")

    database, http = users_spans.get_finished_spans()
    assert (database.name, database.parent.span_id, dict(database.attributes)) == ("database", http.context.span_id, {})
    assert dict(http.attributes) == {"user": "u1"}
    assert span_named(embedded, "database")["parent_span_id"] == span_named(embedded, "handle")["span_id"]


def test_a_run_adds_no_span_to_the_users_exporter(embedded, users_spans):
    answered(embedded, Rag())

    assert users_spans.get_finished_spans() == ()


def test_a_users_span_stays_current_across_a_generators_pauses(embedded, users_spans):
    tracer = trace.get_tracer("mine")

    @eh.trace_with_run(app_of(embedded, None), "live")
    def handle(q):
        with tracer.start_as_current_span("outer"):
            yield "a"
            tracer.start_span("inner").end()

    assert contextvars.Context().run(list, handle("q")) == ["a"]
    inner, outer = users_spans.get_finished_spans()
    assert (inner.parent.span_id, outer.parent) == (outer.context.span_id, None)


def test_opentelemetry_settings_for_other_tools_do_not_empty_a_run(folder):
    script = """
import sys, evalhouse as eh
from opentelemetry import trace
from tests.support.traced_apps import Rag, answered
assert answered(eh.connect(sys.argv[1]), Rag(), "Oslo")["output"].tolist() == ["Oslo is answered."]
assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
"""
    settings = {
        "OTEL_SDK_DISABLED": "true",
        "OTEL_TRACES_SAMPLER": "always_off",
        "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "3",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }

    assert subprocess.run([sys.executable, "-c", script, folder], env=os.environ | settings).returncode == 0
