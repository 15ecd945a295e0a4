"""Any Unicode in names and text, and any cell for the context reader."""

import json
import unicodedata
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import evalhouse as eh
from evalhouse_udfs.contexts import context_list
from evalhouse_udfs.keys import input_key
from tests.support.runs import add_run, log_run

pytestmark = pytest.mark.slow

AWKWARD = st.sampled_from(["'", '"', "\\", "$$", "%s", "?", ":1", "--", "/*", "{", "<%", ";", "."])
TEXT = st.lists(st.text(max_size=6) | AWKWARD, max_size=5).map("".join)
NAME = TEXT.filter(lambda name: name.strip() and all(unicodedata.category(each) != "Cc" for each in name))
on_one_store = settings(max_examples=10, suppress_health_check=list(HealthCheck))


@on_one_store
@given(name=NAME, texts=st.lists(TEXT, min_size=1, max_size=30))
@example(name="a'\"\\$$ %s ? -- /* é🎉", texts=["\x00", "\u2028"])
def test_names_and_text_read_back_unchanged(embedded, name, texts):
    key = name.strip()
    frame = pd.DataFrame({"text": texts, "contexts": [[text, text] for text in texts], "note": name})
    spec = {"input": "text", "retrieved_contexts": "contexts", f"metadata.{key}": "note"}
    run = log_run(embedded, name, frame, spec, app_name=name, app_version=name, label=name, description=texts[0])
    try:
        details = run.app.get_run(name).get_record_details()
        assert details["input"].tolist() == texts
        assert details["retrieved_contexts"].tolist() == frame["contexts"].tolist()
        assert details["metadata"].tolist() == [{key: name}] * len(texts)
        assert run.describe().items() >= {"app_version": name, "label": name, "description": texts[0]}.items()
    finally:
        run.delete(purge=True)


@on_one_store
@given(name=NAME)
@example(name="a'\"\\$$ %s ? -- /* é🎉")
def test_a_metric_name_works_or_is_refused_by_name(embedded, name):
    name = name.strip()
    runs = [add_run(embedded, side, {"input": "q", f"score.{name}": "s"}) for side in "ab"]
    try:
        for run, score in zip(runs, (0.0, 1.0), strict=True):
            run.start(pd.DataFrame({"q": ["x"], "s": [score]}))
    except eh.InvalidArgumentError as error:
        assert repr(name) in str(error)  # noqa: PT017
    else:
        assert runs[1].get_records()[name].tolist() == [1.0]
        assert runs[0].compare(runs[1], metric_directions={name: True}).items_df(name)["delta"].tolist() == [1.0]
    finally:
        for run in runs:
            with suppress(eh.NotFoundError):
                run.delete(purge=True)


@given(st.lists(TEXT.filter(lambda text: "\x00" not in text), max_size=5))
def test_a_list_of_contexts_is_read_however_it_was_printed(contexts):
    for printed in (json.dumps(contexts), repr(contexts), str(np.array(contexts, dtype=object))):
        assert context_list(printed) == contexts


@settings(max_examples=500)
@given(st.text("[](){}'\"\\,: \n\x00ab1.-#*fé", max_size=20).map("[{}]".format))
@example("[" * 100_000 + "]" * 100_000)
@example("[1e999, 1j, b'x', {1}, {(1,): 2}, ...]")
def test_any_cell_gives_a_list_of_text(cell):
    contexts = context_list(cell)
    assert all(isinstance(context, str) for context in contexts)


@given(st.dictionaries(TEXT, st.integers() | TEXT, min_size=1), TEXT)
def test_input_keys_ignore_spelling_and_nothing_else(value, text):
    respelt = json.dumps(dict(reversed(value.items())), indent=2, ensure_ascii=False)
    assert input_key(json.dumps(value)) == input_key(respelt)
    assert input_key(f" x{text}\n") == input_key(unicodedata.normalize("NFD", f"x{text}"))
    assert input_key(f"x{text}") != input_key(f"X{text}")
