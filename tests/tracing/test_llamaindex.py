"""Real LlamaIndex engines under their OpenInference instrumentor."""

import re

import pytest

import evalhouse as eh
from tests.support.traced_apps import answered, app_of

pytestmark = pytest.mark.slow

core = pytest.importorskip("llama_index.core", reason="needs the llamaindex-tests extra")
instrumentation = pytest.importorskip("openinference.instrumentation.llama_index")

FACTS = {"Norway": "Oslo is the capital of Norway.", "Peru": "Lima is the capital of Peru."}


class Keywords(core.MockEmbedding):
    def _get_text_embedding(self, text):
        return [float(country in text) for country in FACTS]

    _get_query_embedding = _get_text_embedding

    async def _aget_query_embedding(self, query):
        return self._get_text_embedding(query)


class Reader(core.llms.CustomLLM):
    """Answers with the fact in its prompt."""

    @property
    def metadata(self):
        return core.llms.LLMMetadata(model_name="reader")

    @core.llms.callbacks.llm_completion_callback()
    def complete(self, prompt, formatted=False, **kwargs):
        (fact,) = (fact for fact in FACTS.values() if fact in prompt)
        return core.llms.CompletionResponse(text=fact, raw={"usage": {"prompt_tokens": 20, "completion_tokens": 5}})

    @core.llms.callbacks.llm_completion_callback()
    def stream_complete(self, prompt, formatted=False, **kwargs):
        said = ""
        for word in re.findall(r"\S+ ?", self.complete(prompt).text):
            said += word
            yield core.llms.CompletionResponse(text=said, delta=word)


@pytest.fixture
def index():
    instrumentor = instrumentation.LlamaIndexInstrumentor()
    instrumentor.instrument(tracer_provider=eh.tracer_provider())
    nodes = [core.schema.TextNode(text=fact) for fact in FACTS.values()]
    yield core.VectorStoreIndex(nodes, embed_model=Keywords(embed_dim=len(FACTS)))
    instrumentor.uninstrument()


@pytest.mark.parametrize("method", ["query", "aquery"])
def test_a_query_engine_gives_answers_contexts_and_tokens(embedded, index, method):
    engine, countries = index.as_query_engine(llm=Reader(), similarity_top_k=1), list(FACTS) * 3

    records = answered(embedded, getattr(engine, method), *(f"What of {country}?" for country in countries))

    assert records["output"].tolist() == [FACTS[country] for country in countries]
    assert records["retrieved_contexts"].tolist() == [[FACTS[country]] for country in countries]
    assert records["query_text"].tolist() == records["input"].tolist()
    assert set(records["total_tokens"]) == {25}


def method_of(index, name):
    options = {"llm": Reader(), "similarity_top_k": 1}
    engine = (
        index.as_chat_engine("context", **options)
        if "chat" in name
        else index.as_query_engine(streaming=True, **options)
    )
    return getattr(engine, name)


@pytest.mark.parametrize("name", ["chat", "stream_chat", "astream_chat", "query", "aquery"])
def test_chats_and_streams_are_read_to_their_end(embedded, index, name):
    (record,) = answered(embedded, method_of(index, name), "What of Peru?").itertuples()

    assert (record.output, record.retrieved_contexts) == (FACTS["Peru"], [FACTS["Peru"]])


@pytest.mark.parametrize("name", ["stream_chat", "query"])
def test_a_live_stream_is_recorded_as_the_app_reads_it(embedded, index, name):
    engine = method_of(index, name).__self__
    app = app_of(embedded, engine, main_method=getattr(engine, name))

    @eh.trace_with_run(app, "live")
    def handle(question):
        for word in getattr(engine, name)(question).response_gen:
            yield f"data: {word}\n"

    assert len(list(handle("What of Peru?"))) == 6
    assert app.get_run("live").get_records()[["input", "output"]].to_numpy().tolist() == [
        ["What of Peru?", FACTS["Peru"]]
    ]
