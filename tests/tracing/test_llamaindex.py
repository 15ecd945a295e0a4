"""A real LlamaIndex query engine under its OpenInference instrumentor."""

import pytest

import evalhouse as eh
from tests.support.traced_apps import answered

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

    def stream_complete(self, prompt, formatted=False, **kwargs):
        yield self.complete(prompt)


@pytest.fixture
def engine():
    instrumentor = instrumentation.LlamaIndexInstrumentor()
    instrumentor.instrument(tracer_provider=eh.tracer_provider())
    nodes = [core.schema.TextNode(text=fact) for fact in FACTS.values()]
    index = core.VectorStoreIndex(nodes, embed_model=Keywords(embed_dim=len(FACTS)))
    yield index.as_query_engine(llm=Reader(), similarity_top_k=1)
    instrumentor.uninstrument()


@pytest.mark.parametrize("method", ["query", "aquery"])
def test_a_query_engine_gives_answers_contexts_and_tokens(embedded, engine, method):
    countries = list(FACTS) * 3

    records = answered(embedded, getattr(engine, method), *(f"What of {country}?" for country in countries))

    assert records["output"].tolist() == [FACTS[country] for country in countries]
    assert records["retrieved_contexts"].tolist() == [[FACTS[country]] for country in countries]
    assert records["query_text"].tolist() == records["input"].tolist()
    assert set(records["total_tokens"]) == {25}
