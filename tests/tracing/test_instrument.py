"""What `@instrument` records, and that the app behaves as it would without it."""

import asyncio
import dataclasses
import functools
import inspect
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from langchain_core.messages import AIMessage
from opentelemetry import trace

import evalhouse as eh
from tests.support.traced_apps import ROOT, Rag, SpanType, answered, retrieval, span_named, stored_spans

pytestmark = pytest.mark.slow


@retrieval
def search(query):
    return [f"About {query}."]


def test_a_request_is_one_tree_of_spans(embedded):
    (record,) = answered(embedded, Rag(), "Oslo").itertuples()

    root, found, written = stored_spans(embedded)
    assert (record.input, record.output, record.query_text) == ("Oslo", "Oslo is answered.", "Oslo")
    assert record.retrieved_contexts == ["About Oslo.", "In general."]
    assert [span["span_type"] for span in (root, found, written)] == ["record_root", "retrieval", "generation"]
    assert found["parent_span_id"] == written["parent_span_id"] == root["span_id"]
    assert written["call.kwargs.contexts"] == record.retrieved_contexts
    assert written["name"] == "tests.support.traced_apps.Rag.generate"


def plain(q):
    return f"{search(q)[0]} Done."


async def awaited(q):
    await asyncio.sleep(0.001)
    return f"{(await asyncio.to_thread(search, q))[0]} Done."


def streamed(q):
    yield search(q)[0]
    yield " Done."


async def streamed_async(q):
    await asyncio.sleep(0.001)
    yield search(q)[0]
    yield " Done."


_pool = ThreadPoolExecutor(2)


def pooled(q):
    return f"{_pool.submit(search, q).result()[0]} Done."


def threaded(q):
    found = []
    thread = threading.Thread(target=lambda: found.extend(search(q)))
    thread.start()
    thread.join()
    return f"{found[0]} Done."


def chunk(text):
    return SimpleNamespace(choices=[SimpleNamespace(delta=SimpleNamespace(content=text))])


def sdk_stream(q):
    return iter([chunk(search(q)[0]), chunk(None), chunk(" Done.")])


SHAPES = [plain, awaited, streamed, streamed_async, pooled, threaded, sdk_stream]


def assert_whole(records, names):
    assert records["output"].tolist() == [f"About {q}. Done." for q in names]
    assert records["retrieved_contexts"].tolist() == [[f"About {q}."] for q in names]


@pytest.mark.parametrize("shape", [awaited, streamed, streamed_async])
def test_an_instrumented_main_method_of_each_kind_gives_the_whole_output(embedded, shape):
    assert_whole(answered(embedded, eh.instrument(shape), *"abcdefgh"), "abcdefgh")


@pytest.mark.parametrize("decorate", [lambda shape: shape, eh.instrument], ids=["bare", "instrumented"])
def test_each_shape_of_app_gives_one_record_a_request(embedded, decorate):
    apps = {f"{shape.__name__} {number}": decorate(shape) for number in range(8) for shape in SHAPES}

    assert_whole(answered(embedded, lambda q: apps[q](q), *apps), apps)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_function_keeps_its_kind_and_signature(shape):
    def kind(function):
        tests = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
        return [test(function) for test in tests], inspect.signature(function), function.__name__

    assert kind(eh.instrument()(shape)) == kind(shape)


def test_random_trees_of_calls_keep_their_shape(embedded):
    parents = {}

    def step(path):
        rng = random.Random(path)
        for branch in range(rng.randrange(4) if path.count("/") < 3 else 0):
            parents[f"{path}/{branch}"] = path
            rng.choice(ways)(f"{path}/{branch}")

    @eh.instrument
    def in_generator(path):
        yield
        step(path)

    @eh.instrument
    async def in_coroutine(path):
        await asyncio.to_thread(step, path)

    def in_pool(path):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(direct, path).result()

    direct = eh.instrument(step)
    ways = [direct, in_pool, lambda path: list(in_generator(path)), lambda path: asyncio.run(in_coroutine(path))]

    answered(embedded, direct, *map(str, range(30)), invocation_max_workers=8)

    spans = stored_spans(embedded)
    paths = {(span["record_id"], span["span_id"]): span["call.kwargs.path"] for span in spans}
    children = [span for span in spans if "parent_span_id" in span]
    assert len(children) == len(parents) > 100
    assert {s["call.kwargs.path"]: paths[s["record_id"], s["parent_span_id"]] for s in children} == parents


def test_outside_a_run_the_function_is_only_called(embedded):
    assert Rag().ask("Oslo") == "Oslo is answered."
    assert list(eh.instrument(streamed)("a")) == ["About a.", " Done."]
    assert stored_spans(embedded) == []


def test_a_generator_is_sent_to_thrown_into_and_left_early(embedded):
    @eh.instrument(name="talk")
    def talk():
        try:
            yield (yield "a")
        except KeyError:
            yield "c"
        yield "never read"

    def app(q):
        voice = talk()
        heard = [next(voice), search(q) and voice.send("b"), voice.throw(KeyError())]
        voice.close()
        return "".join(heard)

    assert answered(embedded, app)["output"].tolist() == ["abc"]
    span = span_named(embedded, "talk")
    assert (span["call.return"], span.get("call.error")) == ("abc", None)
    assert span_named(embedded, "search")["parent_span_id"] == span["parent_span_id"]


def test_an_error_that_the_app_handles_marks_the_span_and_not_the_record(embedded):
    @eh.instrument(name="flaky")
    def flaky():
        raise TimeoutError("slow")

    def app(q):
        try:
            return flaky()
        except TimeoutError:
            return "fallback"

    records = answered(embedded, app)

    assert records["output"].tolist() == ["fallback"]
    assert records["error"].isna().all()
    assert span_named(embedded, "flaky")["call.error"] == "TimeoutError: slow"


@pytest.mark.parametrize(
    "attributes",
    [
        lambda ret, exception, *args, **kwargs: {"seen": f"{kwargs['q']} {kwargs['k']} {ret}"},
        lambda ret, exception, *args, **kwargs: {"seen": f"{args[0]} 3 {ret}"},
        lambda ret, exception, q, k: {"seen": f"{q} {k} {ret}"},
    ],
)
def test_attributes_from_a_function(embedded, attributes):
    answered(embedded, eh.instrument(name="step", attributes=attributes)(lambda q, k=3: "out"), "in")

    assert span_named(embedded, "step")["seen"] == "in 3 out"


def test_no_attribute_is_dropped(embedded):
    many = {f"key.{number}": number for number in range(500)}

    @eh.instrument(name="wide", attributes=lambda *_, **__: many)
    def app(q):
        trace.get_current_span().set_attribute("by.hand", "yes")
        return q

    answered(embedded, app)

    assert span_named(embedded, "wide").items() >= (many | {"by.hand": "yes"}).items()


def test_a_broken_attribute_function_is_logged_and_the_app_answers(embedded, caplog):
    records = answered(embedded, eh.instrument(attributes=lambda *_, **__: 1 / 0)(plain), "a")

    assert records["output"].tolist() == ["About a. Done."]
    assert "ZeroDivisionError" in caplog.text


def test_mistakes_are_refused_where_the_function_is_defined():
    with pytest.raises(eh.InvalidArgumentError, match="Did you mean 'query'"):
        eh.instrument(attributes={ROOT.INPUT: "qeury"})(lambda query: query)
    with pytest.raises(eh.InvalidArgumentError, match="'retreival' is not a span type"):
        eh.instrument(span_type="retreival")


def test_arguments_are_copied_first_with_secrets_masked_and_iterators_unread(embedded):
    @dataclasses.dataclass
    class Settings:
        model: str
        openai_api_key: str

    @eh.instrument(name="step")
    def step(history, words, settings, headers, password, vectors, loop, max_tokens=5):
        history.append("later")
        return " ".join(words)

    loop = []
    loop.append(loop)

    def app(q):
        secrets = Settings("m", "hunter2"), {"Authorization": "hunter2"}, "hunter2"
        return step(["first"], (word for word in "ab"), *secrets, np.zeros((100, 100)), loop)

    assert answered(embedded, app)["output"].tolist() == ["a b"]
    span = span_named(embedded, "step")
    assert "hunter2" not in json.dumps(span)
    assert (span["call.kwargs.history"], span["call.kwargs.max_tokens"]) == (["first"], 5)
    assert span["call.kwargs.vectors"] == "<ndarray of 10000 items>"


def test_outputs_and_contexts_are_read_from_what_libraries_return(embedded):
    results = {
        "message": (SimpleNamespace(content="hi"), "hi"),
        "chain": ({"answer": "hi", "context": ["c"]}, "hi"),
        "graph": ({"messages": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "hi"}]}, "hi"),
        "structured": ({"text": "é", "label": 1}, '{"text": "é", "label": 1}'),
        "number": (np.int64(7), "7"),
        "object": (SimpleNamespace(city="Oslo", api_key="k"), '{"city": "Oslo", "api_key": "[masked]"}'),
        "printable": (Fraction(1, 3), "1/3"),
        "held stream": (SimpleNamespace(response_gen=iter("hi")), "hi"),
        "nothing": (None, ""),
        "odd text": ("$1 %s ? \\ \x00 \ud83d", "$1 %s ? \\ \x00 \ufffd"),
    }
    documents = retrieval(lambda query: (SimpleNamespace(page_content="a"), {"text": "b"}, "c, d", {"id": 1}))

    records = answered(embedded, lambda q: documents(q) and results[q][0], *results)

    assert records["output"].tolist() == [text for _, text in results.values()]
    assert records["retrieved_contexts"][0] == ["a", "b", "c, d", '{"id": 1}']


def test_a_main_method_beneath_another_decorator_keeps_its_mapping(embedded):
    @functools.cache
    @eh.instrument(span_type=SpanType.RECORD_ROOT, attributes=lambda ret, *_, **__: {ROOT.OUTPUT: ret[0]})
    def ask(q):
        return "the answer", "a source"

    assert answered(embedded, ask)["output"].tolist() == ["the answer"]


def test_an_app_that_seeds_random_keeps_its_draws_and_its_spans(embedded):
    def app(q):
        random.seed(0)
        search(q)
        return random.random()

    records = answered(embedded, app, "a", "b", invocation_max_workers=1)

    assert set(records["output"]) == {str(random.Random(0).random())}
    assert len({span["span_id"] for span in stored_spans(embedded)}) == 4


def test_an_oversized_answer_fails_its_own_record_only(embedded):
    records = answered(embedded, lambda q: "x" * (9_000_000 if q == "big" else 1), "big", "small")

    assert "past the limit" in records["error"][0]
    assert records["output"][1] == "x"


BLOCKS = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Five "}, {"type": "text", "text": "days."}]


@pytest.mark.parametrize(
    ("result", "output"),
    [
        (AIMessage(BLOCKS), "Five days."),
        ({"messages": [AIMessage("Earlier."), AIMessage(BLOCKS)]}, "Five days."),
        ({"role": "assistant", "content": BLOCKS}, "Five days."),
        (iter([AIMessage(BLOCKS[:1]), AIMessage(BLOCKS[1:2]), AIMessage(BLOCKS[2:])]), "Five days."),
        (iter([{"messages": [AIMessage("Five ")]}, {"messages": [AIMessage("days.")]}]), "Five days."),
        (iter([b"d\xc3", b"\xa9j\xc3\xa0"]), "déjà"),
        (pd.DataFrame({"days": [5]}), '[{"days": 5}]'),
    ],
)
def test_the_answer_is_read_from_blocks_bytes_and_tables(embedded, result, output):
    assert answered(embedded, lambda q: result)["output"].tolist() == [output]


def test_contexts_may_be_any_ordinary_collection(embedded):
    found = {
        "series": pd.Series(["a", "b"]),
        "frame": pd.DataFrame({"text": ["a", "b"], "score": [2, 1]}),
        "values": {1: "a", 2: "b"}.values(),
        "map": map(str.lower, "AB"),
    }
    search = retrieval(lambda query: found[query])

    records = answered(embedded, lambda q: len(list(search(q))), *found)

    assert records["retrieved_contexts"].tolist() == [["a", "b"]] * 4
