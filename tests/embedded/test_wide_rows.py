"""Slicing wide rows and flattening without a join change how much memory a query takes, and nothing else."""

import pandas as pd
import pytest
from snowflake.snowpark import functions as F

import evalhouse as eh
from evalhouse_embedded.database import table_sizes, udf_registry
from evalhouse_embedded.translation import wide_rows
from evalhouse_udfs.spans.attributes import SpanAttributes as A
from tests.support.runs import add_run
from tests.support.traces import rag, trace_run


@pytest.mark.parametrize("value", ['[1, null, {"a": [2]}, "x"]', "[]", '{"a": 1}', "7", "null", ""])
def test_an_array_flattens_as_it_does_in_a_lateral_join(session, value):
    rows = session.create_dataframe([(1, value), (2, "[5]")], ["ID", "TEXT"])
    rows = rows.select("ID", F.parse_json("TEXT").alias("LIST"))
    arguments = {"input": F.col("LIST"), "mode": F.lit("ARRAY")}

    direct = rows.join_table_function("flatten", **arguments)
    joined = rows.join_table_function("flatten", **arguments, outer=F.lit(False))

    assert direct.sort("ID", "INDEX").collect() == joined.sort("ID", "INDEX").collect()
    assert direct.schema == joined.schema


@pytest.fixture
def batches(monkeypatch):
    """The function's name and the number of rows, for each call of a function."""
    batches, apply = [], udf_registry._apply

    def watched(function, types, columns):
        batches.append((function.name.name, len(columns[0])))
        return apply(function, types, columns)

    monkeypatch.setattr(udf_registry, "_apply", watched)
    return batches


def test_a_few_narrow_records_are_not_derived_one_at_a_time(embedded, batches):
    trace_run(embedded, "r", [span for number in range(60) for span in rag(f"r{number}")])

    sizes = [rows for function, rows in batches if function == "RECORD_FIELDS"]
    assert sum(sizes) == 60
    assert len(sizes) < 30


def test_a_function_gets_wide_rows_a_few_at_a_time_and_narrow_ones_together(embedded, batches):
    sizes = {}
    for name, length in {"narrow": 1000, "wide": 50_000}.items():  # Even the narrow ones do not fit in the CALL.
        contexts = [[f"{number} {'x' * length}"] for number in range(200)]
        run = add_run(embedded, name, {"retrieved_contexts": "found"})
        run.start(pd.DataFrame({"found": contexts}))
        assert run.get_record_details()["retrieved_contexts"].tolist() == contexts
        sizes[name] = [rows for function, rows in batches if function == "CONTEXT_LIST"]
        batches.clear()

    assert sizes["narrow"] == [200]
    assert sum(sizes["wide"]) == 200
    assert max(sizes["wide"]) < 100


def test_traces_give_the_same_records_and_scores_in_slices(tmp_path, monkeypatch):
    spans = [span for number in range(20) for span in rag(f"r{number}", session=f"s{number % 3}", start=number)]
    selector = eh.Selector(span_attribute=A.RETRIEVAL.RETRIEVED_CONTEXTS, collect_list=False)
    metrics = [eh.Metric(lambda text: len(text), name="length", selectors={"text": selector}), "latency"]
    found = []
    monkeypatch.setattr(table_sizes, "SMALL_TABLE_BYTES", 0)
    for row_bytes in (wide_rows.SLICE_ROW_BYTES, 1):
        monkeypatch.setattr(wide_rows, "SLICE_ROW_BYTES", row_bytes)
        with eh.connect(tmp_path / str(row_bytes)) as house:
            run = trace_run(house, "r", spans)
            assert run.compute_metrics(metrics).complete
            found.append((run.get_record_details(), run.get_spans("r7")))

    for whole, sliced in zip(*found, strict=True):
        pd.testing.assert_frame_equal(whole, sliced)
