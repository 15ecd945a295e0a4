"""Queries over our own tables need no describe, and what Snowpark is told about them is true."""

import pytest
from snowflake.snowpark import functions as F
from snowflake.snowpark import types as T

from evalhouse_core.names import DEFAULT_HOME
from evalhouse_deploy.embedded import observe
from evalhouse_procedures.storage.expressions import NUMBER, TEXT, make_schema
from evalhouse_procedures.storage.store import Store
from sql import write_columns


def test_the_listed_columns_are_those_that_the_migrations_make(embedded):
    assert write_columns.PATH.read_text() == write_columns.render(embedded), "Run `python -m sql.write_columns`."


def build_frames(store):
    prices, settings = store.table("JUDGE_PRICES"), store.table("SETTINGS")
    mine = store.literal_rows([[0.5, "llama3.1-8b"]] * 300, make_schema({"share": NUMBER, "model": TEXT}))
    lists = mine.select("MODEL", F.array_construct(F.col("SHARE")).alias("LIST"))
    return [
        mine.join(prices, "MODEL", "left"),
        prices.join(settings, F.col("MODEL") == F.col("VALUE")).select("*", F.lit(1).alias('"a b"')),
        prices.join(mine, "MODEL", "anti").sort("MODEL").limit(2),
        prices.filter(F.col("MODEL").isin(mine.select("MODEL"))),
        prices.join(prices.select("MODEL", "PROMPT_CREDITS"), "MODEL"),
        mine.group_by("MODEL").agg(F.sum("SHARE").alias("TOTAL")).filter(F.col("TOTAL") > 0).distinct(),
        settings.union_all(settings.select("VALUE", "NAME")).with_column("ONE", F.lit(1)).drop("NAME"),
        lists.join_table_function("flatten", input=F.col("LIST")),
    ]


@pytest.mark.parametrize("reduces_describes", [True, False])
def test_our_frames_are_built_stored_and_read_with_no_describe(embedded, reduces_describes):
    embedded.session._reduce_describe_query_enabled = reduces_describes
    store = Store(embedded.session, DEFAULT_HOME)
    with observe(embedded.session) as sent:
        frames = build_frames(store)
        told = [sorted(frame.columns) for frame in frames]
        for frame in frames:
            with store.scratch(frame) as table:
                assert table.select(table.columns[-1]).count() == len(frame.collect()) > 0
        store.insert("SETTINGS", VALUE="b", NAME="a")
    assert not [statement.sql for statement in sent if statement.is_describe]
    real = [embedded.session.sql(frame.queries["queries"][-1]).schema for frame in frames]
    assert told == [sorted(schema.names) for schema in real]
    # Snowflake reads the schema of a table that a procedure returns.
    assert [[it.datatype for it in frame.schema] for frame in frames] == [[it.datatype for it in one] for one in real]
    assert store.table("SETTINGS").filter(F.col("NAME") == "a").collect() == [("a", "b")]


def test_joined_rows_are_inserted_by_name(embedded):
    store = Store(embedded.session, DEFAULT_HOME)
    rows, names = (
        store.literal_rows([row], make_schema({columns: TEXT}))
        for row, columns in ((["b", "a"], "value name"), (["a"], "name"))
    )
    store.append("SETTINGS", rows.join(names, "NAME"))
    assert ("a", "b") in store.table("SETTINGS").collect()


def test_a_callers_own_frames_are_still_described(embedded):
    session, name = embedded.session, f"{DEFAULT_HOME}.SETTINGS"
    assert Store(session, DEFAULT_HOME).table("SETTINGS").columns == ["NAME", "VALUE"]
    session.sql(f"ALTER TABLE {name} ADD COLUMN THEIRS FLOAT").collect()
    session._reduce_describe_query_enabled = False
    theirs = session.table(name)
    assert theirs.columns == theirs.distinct().columns == ["NAME", "VALUE", "THEIRS"]
    assert isinstance(theirs.schema["THEIRS"].datatype, T.DoubleType)
