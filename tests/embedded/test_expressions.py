"""Each expression with the value that Snowflake's reference gives it."""

import hashlib
import json
from datetime import date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from snowflake.snowpark import functions as F

from evalhouse_deploy.embedded import EmbeddedSession
from tests.embedded.support import refused, run

DOCUMENT = {"a.b": 'say "hi"\n', "n": 7, "s": "7", "nil": None, "/x": 1, "o": {"b": [1, {"c": True}], "a": 2.5}}


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with EmbeddedSession(tmp_path_factory.mktemp("expressions")) as session:
        run(session, "CREATE DATABASE DB")
        columns = "PARSE_JSON(?) AS V, 'a.b' AS K, '\"q\"' AS TXT, 'x'::VARIANT AS X, 2.5::FLOAT AS D"
        session.sql(f"CREATE TABLE T AS SELECT {columns}", [json.dumps(DOCUMENT)]).collect()
        yield session


VALUES = [
    ('V:"a.b"::VARCHAR', 'say "hi"\n'),
    ("V['a.b']::STRING", 'say "hi"\n'),
    ("GET(V, K)::STRING", 'say "hi"\n'),
    ("V['/x']::INT", 1),
    ("V:o.b[1].c::BOOLEAN", True),
    ("V['o']['b'][0]::INT", 1),
    ("V['o'].a::FLOAT", 2.5),
    ("GET_PATH(V, 'o.b[0]')::INT", 1),
    ('JSON_EXTRACT_PATH_TEXT(\'{"a": {"b": "c"}}\', \'a.b\')', "c"),
    ("V:N", None),
    ("V:s::INT", 7),
    ("V:nil IS NULL", False),
    ("V:nil::VARCHAR", None),
    ("V:nil::FLOAT", None),
    ("V:nil::ARRAY", None),
    ("V:absent IS NULL", True),
    ("V:o::VARCHAR", '{"a":2.5,"b":[1,{"c":true}]}'),
    ("X::VARCHAR", "x"),
    ("TXT::VARCHAR", '"q"'),
    ("COALESCE(V:absent, X)::VARCHAR", "x"),
    ("COALESCE(V:absent, 'none')::VARCHAR", "none"),
    ("UPPER(X) || V:s", "X7"),
    ("LENGTH(V:s)", 1),
    ("V:s = '7'", True),
    ("V:n > 6.5", True),
    ("V:n + 1", 8),
    ('TO_JSON(PARSE_JSON(\'{"b": 1, "a": 2}\'))', '{"a":2,"b":1}'),
    ("TO_JSON({'Key': 1, 'gone': NULL, 'kept': PARSE_JSON('null')})", '{"Key":1,"kept":null}'),
    ("TO_JSON(OBJECT_CONSTRUCT(K, TXT, 'x', X))", '{"a.b":"\\"q\\"","x":"x"}'),
    ("TO_JSON(OBJECT_CONSTRUCT_KEEP_NULL('a', NULL))", '{"a":null}'),
    ("TO_JSON(OBJECT_CONSTRUCT())", "{}"),
    ("TO_JSON(OBJECT_INSERT({'a': 1}, 'b', 'x'))", '{"a":1,"b":"x"}'),
    ("TO_JSON(OBJECT_INSERT({'a': 1, 'b': 2}, 'a', [], TRUE))", '{"a":[],"b":2}'),
    ("TO_JSON(OBJECT_DELETE({'a': 1, 'b': 2}, 'a'))", '{"b":2}'),
    ("TO_JSON(OBJECT_KEYS({'b': 1, 'a': 2}))", '["a","b"]'),
    ("TRY_PARSE_JSON('{bad')", None),
    ("PARSE_JSON('')", None),
    ("TYPEOF(V:n) || TYPEOF(V:nil) || TYPEOF(V:s) || TYPEOF(V)", "INTEGERNULL_VALUEVARCHAROBJECT"),
    ("IS_ARRAY(V:o.b) AND IS_OBJECT(V) AND IS_NULL_VALUE(V:nil) AND NOT IS_VARCHAR(V:n)", True),
    ("ARRAY_SIZE(V:o.b)", 2),
    ("ARRAY_SIZE(V)", None),
    ("TO_JSON(TO_ARRAY('a'))", '["a"]'),
    ("TO_JSON(ARRAY_CAT([1], ARRAY_APPEND(['a'], 'b')))", '[1,"a","b"]'),
    ("TO_JSON(ARRAY_SLICE([0, 1, 2, 3], 1, -1))", "[1,2]"),
    ("TO_JSON(ARRAY_CONSTRUCT_COMPACT(1, NULL))", "[1]"),
    ("ARRAY_CONTAINS('a'::VARIANT, ['a'])", True),
    ("ARRAY_TO_STRING(['a', NULL, 1], '-')", "a--1"),
    ("SPLIT('a,b', ',')[1]::VARCHAR", "b"),
    ("TO_JSON(ARRAY_AGG(V:absent))", "[]"),
    ("TO_JSON(OBJECT_AGG(K, X))", '{"a.b":"x"}'),
    ("D::INT", 3),
    ("V:o.a::INT", 3),
    ("(D * 2)::VARCHAR", "5"),
    ("1 / 3", Decimal("0.333333")),
    ("D / 2", 1.25),
    ("X = 'x'", True),
    ("NULLIF(K, 'a.b')", None),
    ("CONCAT_WS('-', K, X, 1)", "a.b-x-1"),
    ("(-D)::INT", -3),
    ("SUM(9007199254740993)", 9007199254740993),
    ("1.50::NUMBER(5, 2)", Decimal("1.50")),
    ("TRY_CAST('x' AS FLOAT)", None),
    ("'NaN'::FLOAT = 'NaN'", True),
    ("GREATEST(1, NULL)", None),
    ("CONCAT('a', NULL)", None),
    ("CONCAT('a', COALESCE(V:absent, 'b'), 1)", "ab1"),
    ("CONCAT('a', COALESCE(V:absent, V:nil))", None),
    ("CONCAT(X, D)", "x2.5"),
    ("CONCAT_WS(',', '', COALESCE(NULL, ''), 'a')", ",,a"),
    ("LISTAGG(X)", "x"),
    ("TO_TIMESTAMP_TZ('2026-01-01 19:00:00 -0500') = '2026-01-02 00:00:00+00:00'::TIMESTAMP_TZ", True),
    ("LISTAGG(V:absent, ',')", ""),
    ("CONCAT_WS(',', 'a', NULL)", None),
    ("REGEXP_REPLACE('aa', 'a', 'b')", "bb"),
    ("REGEXP_SUBSTR('ab12', '[0-9]+')", "12"),
    ("REGEXP_SUBSTR('ab12', '([a-z])\\\\d', 1, 1, 'e')", "b"),
    ("REGEXP_SUBSTR('ab', '[0-9]+')", None),
    ("TO_CHAR('2020-02-03 14:05'::TIMESTAMP, 'YYYY-MM-DD HH24:MI')", "2020-02-03 14:05"),
    ("'6162'::BINARY", b"ab"),
    ("'abc' REGEXP 'b'", False),
    ("SHA2('é', 256)", hashlib.sha256("é".encode()).hexdigest()),
    ("MD5_NUMBER_LOWER64('Snowflake')::VARCHAR", "9203306159527282910"),
    ("TO_TIMESTAMP_NTZ(1700000000123456789, 9)", datetime(2023, 11, 14, 22, 13, 20, 123456)),
    ("TO_TIMESTAMP_NTZ(1700000000)", datetime(2023, 11, 14, 22, 13, 20)),
    ("DATEADD('second', 90, '2020-01-01 00:00:00')", datetime(2020, 1, 1, 0, 1, 30)),
    ("DATEDIFF('millisecond', '2020-01-01', '2020-01-01 00:00:01.5')", 1500),
    ("TO_DATE('2020-02-03')", date(2020, 2, 3)),
    ("CURRENT_DATABASE() || '.' || CURRENT_SCHEMA()", "DB.PUBLIC"),
]


@pytest.mark.parametrize(("expression", "expected"), VALUES, ids=[expression for expression, _ in VALUES])
def test_value(session, expression, expected):
    assert run(session, f"SELECT {expression} FROM T") == [(expected,)]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("D / 0", "Division by zero"),
        ("PARSE_JSON('{bad')", "JSON"),
        ("X::FLOAT", "cast"),
        ("X::OBJECT", "Failed to cast variant value to OBJECT"),
        ("TXT:a", "Invalid argument types for function 'GET'"),
        ("TO_JSON(TXT)", "Invalid argument types for function 'TO_JSON'"),
        ("TRY_CAST(X AS FLOAT)", "Invalid argument types for function 'TRY_CAST'"),
        ('"txt"', "invalid identifier 'txt'"),
        ("list_aggregate(V, 'sum')", "Unknown function"),
        ("1 AS ROWS", "reserved word"),
        ("1 +", "syntax error"),
        ("1; SELECT 2", "statement count"),
    ],
)
def test_refusal(session, expression, message):
    refused(session, f"SELECT {expression} FROM T", message)


@given(st.text() | st.sampled_from(["$price ? %s \\ ' -- /*", "\0", "§ff§ ⟦1 x⟧ ¤", "{0}"]))
def test_text_stays_text_as_a_bind_a_literal_a_value_and_a_key(session, text):
    row = session.sql("SELECT ? AS BOUND", [text]).select(
        "BOUND",
        F.lit(text).alias("LITERAL"),
        F.object_construct(F.lit("k"), F.col("BOUND"))["k"].cast("string").alias("VALUE"),
        F.to_json(F.object_construct(F.col("BOUND"), F.lit(1))).alias("KEY"),
    )
    *texts, keyed = row.collect()[0]
    assert (texts, json.loads(keyed)) == ([text] * 3, {text: 1})


_KEYS = st.sampled_from(["a", "B", "ab", "a_", "_", "!b", "a b", "é", "a" * 16, "1"])


@given(st.dictionaries(_KEYS, st.none() | st.integers(-99, 99) | st.text(), max_size=4))
def test_an_object_with_constant_keys_has_the_text_of_the_same_object_parsed(session, cells):
    made = F.object_construct(*(F.lit(part) for pair in cells.items() for part in pair))
    parsed = F.parse_json(F.lit(json.dumps({key: cell for key, cell in cells.items() if cell is not None})))
    texts = [F.to_json(parsed), F.to_json(made), made.cast("string"), F.to_json(F.array_construct(made)[0])]
    (row,) = session.table("T").select([text.alias(f"C{at}") for at, text in enumerate(texts)]).collect()
    assert list(row) == [row[0]] * 4


def test_keys_that_look_like_ids_are_sorted_in_each_statement(session):
    for first, second in ("ab", "dc"):
        (row,) = run(session, f"SELECT TO_JSON(OBJECT_CONSTRUCT('{first * 16}', 1, '{second * 16}', 2)) AS J")
        assert list(json.loads(row[0]).items()) == sorted([(first * 16, 1), (second * 16, 2)])


@pytest.mark.parametrize(("mode", "found"), [("BOTH", ["1", "2"]), ("ARRAY", ["1"]), ("OBJECT", ["2"])])
def test_flatten_opens_only_what_its_mode_names(session, mode, found):
    texts = ", ".join(f"('{text}')" for text in (" [1]", ' {"k": 2}', '"[3]"', '"{}"', "4", "null"))
    source = f"(SELECT PARSE_JSON($1) AS J FROM VALUES {texts}, (NULL))"
    rows = run(session, f"SELECT VALUE::VARCHAR FROM {source}, LATERAL FLATTEN(J, MODE => '{mode}') ORDER BY 1")
    assert [value for (value,) in rows] == found


def test_flatten_gives_a_row_for_each_element_and_outer_keeps_the_empty(session):
    source = "(SELECT $1 AS ID, PARSE_JSON($2) AS J FROM VALUES (1, '[\"a\", null]'), (2, '[]'), (3, '{\"k\": 5}'))"
    query = f"SELECT ID, F.INDEX, F.KEY, F.PATH, F.VALUE::VARCHAR FROM {source}, LATERAL FLATTEN({{}}) F ORDER BY 1, 2"
    query = query.replace('{"k": 5}', '{{"k": 5}}')
    inner = [(1, 0, None, "[0]", "a"), (1, 1, None, "[1]", None), (3, None, "k", "k", "5")]
    assert run(session, query.format("J")) == inner
    assert run(session, query.format("INPUT => J, OUTER => TRUE")) == [
        *inner[:2],
        (2, None, None, None, None),
        inner[2],
    ]


def test_flatten_through_snowpark(session):
    rows = session.table("T").join_table_function("flatten", F.col("V"), F.lit("o.b")).select("K", "INDEX", "PATH")
    assert [tuple(row) for row in rows.sort("INDEX").collect()] == [("a.b", 0, "o.b[0]"), ("a.b", 1, "o.b[1]")]


def test_many_paths_into_one_column(session):
    selected = "V:n::INT, V['/x']::INT, V:o.b[0]::INT, V:nil, V:absent, V:s::VARCHAR, V:n"
    assert run(session, f"SELECT {selected} FROM T") == [(7, 1, 1, "null", None, "7", "7")]


@pytest.mark.parametrize(
    "source",
    [
        "(SELECT X AS TXT, TXT AS X FROM T)",
        "(SELECT * RENAME (X AS TXT, TXT AS X) FROM T)",
        "(SELECT X, TXT FROM T) AS RENAMED (TXT, X)",
        "(SELECT B.X AS TXT, A.X FROM (SELECT TXT AS X FROM T) A, T B)",
        "(WITH T (TXT, X) AS (SELECT X, TXT FROM T) SELECT * FROM T)",
        "(SELECT X AS TXT, TXT AS X FROM T UNION SELECT X, TXT FROM T)",
    ],
)
def test_a_variant_is_told_from_text_under_any_name(session, source):
    assert run(session, f"SELECT TXT::VARCHAR, X::VARCHAR FROM {source}") == [("x", '"q"')]


def test_array_agg_skips_null_and_keeps_its_order(session):
    rows = "FROM VALUES (1), (NULL), (3), (2)"
    assert run(session, f"SELECT ARRAY_AGG(COLUMN1) WITHIN GROUP (ORDER BY COLUMN1 DESC) {rows}") == [("[3,2,1]",)]
    assert run(session, f"SELECT DISTINCT ARRAY_SIZE(ARRAY_AGG(COLUMN1) OVER ()) {rows}") == [(3,)]
    assert run(session, f"SELECT LISTAGG(COLUMN1) WITHIN GROUP (ORDER BY COLUMN1 DESC) {rows}") == [("321",)]
    assert run(session, f"SELECT LISTAGG(DISTINCT COLUMN1 * 0, '-') {rows}") == [("0",)]
    assert run(session, f"SELECT DISTINCT LISTAGG(COLUMN1, '-') WITHIN GROUP (ORDER BY COLUMN1) OVER () {rows}") == [
        ("1-2-3",)
    ]


@pytest.mark.parametrize("key", ["J", "N", "1", "[J][0]"])
def test_variant_numbers_are_ordered_by_value(session, key):
    source = "(SELECT PARSE_JSON($1) AS J FROM VALUES ('10'), (NULL), ('9'), ('-1.5'))"
    assert run(session, f"SELECT J AS N FROM {source} WHERE J IS NOT NULL ORDER BY {key}") == [
        ("-1.5",),
        ("9",),
        ("10",),
    ]
    assert run(session, f"SELECT MAX(J), MIN(J) FROM {source}") == [("10", "-1.5")]
    assert run(session, f"SELECT MAX(J) OVER () FROM {source} ORDER BY J DESC LIMIT 1") == [("10",)]


def test_null_sorts_as_the_largest_value(session):
    assert run(session, "SELECT * FROM VALUES (1), (NULL) ORDER BY 1 DESC") == [(None,), (1,)]


def test_columns_are_named_as_on_snowflake(session):
    frame = session.sql('SELECT count(*), 1 AS low, 2 AS "low", 3 AS "Low" FROM T')
    assert frame.collect()[0].as_dict() == {"COUNT(*)": 1, "LOW": 1, "low": 2, "Low": 3}
    assert frame.select('"Low"').collect()[0][0] == 3


def test_a_cte_hides_a_table_only_after_its_definition(session):
    assert run(session, "WITH T AS (SELECT K || '!' AS K FROM T) SELECT K FROM T") == [("a.b!",)]
