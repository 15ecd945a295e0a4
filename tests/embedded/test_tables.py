import itertools
import json
from datetime import datetime

import pandas as pd
import pytest
from snowflake.snowpark import functions as F
from snowflake.snowpark.types import ArrayType, DoubleType, LongType, StringType, StructField, StructType

from evalhouse_deploy.embedded import EmbeddedSession, observe
from evalhouse_embedded.database import database_file, result_sets
from tests.embedded.support import refused, run


@pytest.fixture
def table(session):
    run(session, "CREATE TABLE T (ID INT PRIMARY KEY, TXT VARCHAR)", "INSERT INTO T VALUES (1, 'a'), (2, 'b')")
    return session.table("T")


def test_update_delete_and_merge_count_their_rows(session, table):
    assert table.update({"TXT": "c"}, table["ID"] == 1).rows_updated == 1
    source = session.create_dataframe([(1, "x"), (2, "drop"), (3, "y"), (3, "z")], ["ID", "TXT"])
    merged = table.merge(
        source,
        table["ID"] == source["ID"],
        [
            F.when_matched(source["TXT"] == "drop").delete(),
            F.when_matched().update({"TXT": source["TXT"]}),
            F.when_not_matched().insert({"ID": source["ID"], "TXT": source["TXT"]}),
        ],
    )
    assert tuple(merged) == (2, 1, 1)
    assert run(session, "SELECT * FROM T ORDER BY ALL") == [(1, "x"), (3, "y"), (3, "z")]
    assert table.delete(table["ID"] == source["ID"], source).rows_deleted == 3


def test_merge_refuses_two_source_rows_for_one_target_row(session, table):
    merge = "MERGE INTO T USING (SELECT $1 ID, $2 TXT FROM VALUES (1, 'x'), (1, 'y')) S ON T.ID = S.ID WHEN MATCHED"
    refused(session, f"{merge} THEN UPDATE SET T.TXT = S.TXT", "Duplicate row detected")
    assert run(session, f"{merge} AND S.TXT = 'y' THEN UPDATE SET T.TXT = S.TXT") == [(1,)]


def test_keys_are_not_enforced_but_not_null_and_lengths_are(session, table):
    assert run(session, "INSERT INTO T VALUES (1, 'again')") == [(1,)]
    run(session, "CREATE TABLE U (A VARCHAR(3) NOT NULL, UNIQUE (A))", "INSERT INTO U VALUES ('abc'), ('abc')")
    refused(session, "INSERT INTO U VALUES (NULL)", "NOT NULL")
    refused(session, "INSERT INTO U VALUES ('abcd')", "length")


def test_a_variant_column_takes_no_text_and_a_text_column_unquotes_a_variant(session):
    run(session, "CREATE TABLE U (V VARIANT, TXT VARCHAR)")
    refused(session, "INSERT INTO U (V) SELECT '{}'", "expecting VARIANT but got VARCHAR")
    refused(session, "INSERT INTO U (V) VALUES (PARSE_JSON('{}'))", "Invalid expression in VALUES")
    assert run(session, "INSERT INTO U SELECT NULL, 'a'::VARIANT", "SELECT * FROM U") == [(None, "a")]
    refused(session, "UPDATE U SET V = TXT", "expecting VARIANT but got VARCHAR")
    assert run(session, "UPDATE U SET V = [], TXT = 'b'::VARIANT", "SELECT * FROM U") == [("[]", "b")]
    merge = "MERGE INTO U USING (SELECT 'c'::VARIANT AS W) ON FALSE WHEN NOT MATCHED THEN INSERT VALUES (W, W)"
    assert run(session, merge, "SELECT * FROM U WHERE TXT = 'c'") == [('"c"', "c")]


def test_a_temporary_table_is_the_sessions_own_and_hides_a_permanent_one(session, other, table):
    run(session, "CREATE TEMPORARY TABLE T AS SELECT 9 AS ID")
    assert run(session, "SELECT T.ID FROM DB.PUBLIC.T") == [(9,)]
    assert run(other, "SELECT COUNT(*) FROM T") == [(2,)]
    assert run(session, "DROP TABLE T", "SELECT COUNT(*) FROM T") == [(2,)]


def test_a_missing_table_has_snowflakes_error(session):
    assert refused(session, "SELECT * FROM NOPE", "does not exist or not authorized").sql_error_code == 2003


def test_with_no_current_schema_a_name_must_be_qualified(session, table):
    run(session, "CREATE SCHEMA GONE", "DROP SCHEMA GONE")
    refused(session, "SELECT * FROM T", "does not have a current schema")
    assert run(session, "SELECT COUNT(*) FROM PUBLIC.T") == [(2,)]


def test_a_view_resolves_names_in_its_own_schema(session, table):
    run(session, "CREATE SCHEMA ELSEWHERE", "CREATE VIEW DB.PUBLIC.V (N COMMENT 'rows') AS SELECT COUNT(*) FROM T")
    assert run(session, "SELECT N FROM PUBLIC.V") == [(2,)]


def test_a_view_can_be_replaced_and_a_temporary_one_reads_permanent_tables(session, table):
    run(
        session,
        "CREATE VIEW V AS SELECT 'x' AS A",
        "SELECT A FROM V",
        "CREATE OR REPLACE VIEW V AS SELECT 'x'::VARIANT A",
    )
    assert run(session, "SELECT A::VARCHAR FROM V") == [("x",)]
    table.sample(n=1).create_or_replace_temp_view("SOME_ROWS")
    assert session.table("SOME_ROWS").count() == 1


def test_alter_clone_truncate_and_overwrite(session, table):
    run(session, "ALTER TABLE T ADD COLUMN IF NOT EXISTS N FLOAT", "ALTER TABLE T DROP COLUMN TXT")
    run(session, "CREATE TABLE C CLONE T", "CREATE TABLE L LIKE T", "TRUNCATE TABLE T", "ALTER TABLE C RENAME TO D")
    assert run(session, "SELECT * FROM D UNION ALL SELECT * FROM T UNION ALL SELECT * FROM L") == [(1, None), (2, None)]
    assert run(session, "INSERT OVERWRITE INTO D SELECT 5, 0.5", "SELECT * FROM D") == [(5, 0.5)]


@pytest.mark.parametrize("rows", [2, 600])
def test_create_dataframe_and_every_save_mode(session, rows):
    types = {"I": LongType(), "D": DoubleType(), "S": StringType(), "A": ArrayType()}
    data = [(2**62 + i, None if i else 0.1, f"'{i}\\", [i]) for i in range(rows)]
    frame = session.create_dataframe(data, StructType([StructField(*field) for field in types.items()]))
    for mode in ("errorifexists", "ignore", "overwrite", "truncate", "append"):
        frame.write.save_as_table("SAVED", mode=mode)
    saved = session.table("SAVED").cache_result().sort("I").collect()
    assert [(*row[:3], json.loads(row[3])) for row in saved] == sorted(data * 2, key=lambda row: row[0])


def test_write_pandas_keeps_names_and_infers_snowflakes_types(session):
    frame = pd.DataFrame({"a": [1, 2], "A": ["x", None], "l": [["p"], []], "t": pd.to_datetime(["2020-01-02"] * 2)})
    for _ in range(2):
        table = session.write_pandas(frame, "lower", auto_create_table=True, table_type="temporary")
    assert table.columns == ['"a"', "A", '"l"', '"t"']
    assert (table.count(), tuple(table.sort('"a"').first())) == (4, (1, "x", '["p"]', datetime(2020, 1, 2)))
    assert session.create_dataframe(frame[["a"]]).to_pandas().equals(frame[["a"]])


def test_a_large_result_waits_on_disk_and_is_read_in_order(session, monkeypatch):
    monkeypatch.setattr(result_sets, "_MOST_IN_MEMORY", 1000)
    frame = session.range(50_000).sort(F.col("ID").desc())
    with observe(session) as sent:
        batches = frame.to_pandas_batches()
        first = next(batches)
        assert list(session.engine.warehouse.storage.spill_folder.glob("*.arrow"))
        assert sent[-1].rows_fetched == len(first) < 50_000
    assert pd.concat([first, *batches])["ID"].tolist() == list(range(49_999, -1, -1))
    assert run(session, "SELECT SUM(ID) FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()))") == [(sum(range(50_000)),)]
    assert next(frame.to_local_iterator())[0] == 49_999


def test_a_statement_that_needs_more_memory_than_the_bound_gets_it(tmp_path, monkeypatch):
    monkeypatch.setattr(database_file, "MEMORY_LIMIT", "20MB")
    rows = "SELECT '[' || REPEAT('1,', 2000) || SEQ4() || ']' AS J FROM TABLE(GENERATOR(ROWCOUNT => 2000))"
    with EmbeddedSession(tmp_path) as session:
        query = f"SELECT SUM(ARRAY_SIZE(PARSE_JSON(J))) FROM ({rows})"
        assert run(session, query) == [(2001 * 2000,)]
        run(session, "BEGIN")
        refused(session, query, "ran out of memory")


def test_statements_that_differ_only_by_ids_each_get_their_own_answer(session):
    ids = ["a" * 32, "b" * 32, "a" * 16]
    for first, second in itertools.product(ids, ids):
        [row] = session.sql(f"SELECT '{first}' AS A, '{second}' AS B").collect()
        assert tuple(row) == (first, second)
        assert session.sql(f"SELECT '{first}'").columns == [f"\"'{first.upper()}'\""]


def test_a_repeated_statement_follows_changes_to_its_table(session, other):
    query = "SELECT A::VARCHAR AS A FROM U"
    assert run(session, "CREATE TABLE U AS SELECT '\"x\"' AS A", query) == [('"x"',)]
    run(other, "CREATE OR REPLACE TABLE U AS SELECT 'x'::VARIANT AS A")
    assert run(session, query) == [("x",)]
    assert run(session, "CREATE TEMP TABLE U AS SELECT 'y'::VARIANT AS A", query) == [("y",)]
    assert run(session, "CREATE SCHEMA S", "CREATE TABLE U AS SELECT 1 AS A", query) == [("1",)]


def test_a_statement_over_a_megabyte_is_refused_with_its_binds(session):
    with pytest.raises(Exception, match="The limit is 1 MB"):
        session.sql("SELECT ?", ["é" * 600_000]).collect()


def test_listings(session, table):
    run(session, "CREATE VIEW V AS SELECT 1 AS ONE")
    assert [row["name"] for row in session.sql("SHOW TABLES LIKE 't%' IN SCHEMA DB.PUBLIC").collect()] == ["T"]
    assert session.sql("SHOW VIEWS").select('"name"').collect()[0][0] == "V"
    assert [row[:2] for row in run(session, "DESCRIBE TABLE T")] == [("ID", "NUMBER"), ("TXT", "TEXT")]
    columns = "SELECT COLUMN_NAME FROM INFORMATION_SCHEMA.COLUMNS WHERE TABLE_NAME = 'T' ORDER BY ORDINAL_POSITION"
    assert run(session, columns) == [("ID",), ("TXT",)]


@pytest.mark.parametrize(
    "statement", ["CREATE STREAM S ON TABLE T", "SELECT * FROM T AT (OFFSET => -1)", "EXECUTE IMMEDIATE 'SELECT 1'"]
)
def test_what_is_not_covered_fails_loudly(session, table, statement):
    refused(session, statement, "The embedded warehouse does not support")
