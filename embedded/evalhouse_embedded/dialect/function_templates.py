"""DuckDB templates for the Snowflake functions that sqlglot does not translate, or translates differently.

VARIANT, OBJECT and ARRAY values are all DuckDB JSON, minified and with sorted keys so that equal values compare equal.
A key such as "ARRAY_APPEND vj>v" has the function's names, a letter for each argument, and one for the result:

    v  VARIANT; anything else is refused     t  text; a VARIANT is unquoted
    j  anything, made a VARIANT              x  anything, as it is
    w  a whole number
"""

import re

from evalhouse_embedded.dialect.sql_errors import fail_in_sql


def _is(*json_types: str) -> str:
    return f"(json_type({{0}}) IN ({', '.join(map(repr, json_types))}))"


def _items(place: int) -> str:
    """The elements of an array as a DuckDB list; NULL for any other value."""
    return f"CASE WHEN json_type({{{place}}}) = 'ARRAY' THEN json_extract({{{place}}}, '$[*]') END"


def _object(entries: str) -> str:
    return f"CAST(json_normalize(to_json(map_from_entries({entries}))) AS JSON)"


_NUMBERS = ("BIGINT", "UBIGINT", "DOUBLE")
_ENTRIES = "map_entries(map(json_keys({0}), json_extract({0}, '$.*')))"
_OTHER_ENTRIES = f"list_filter({_ENTRIES}, lambda e: e.key <> {{1}})"
_NEW_ENTRY = "list_filter([struct_pack(key := {1}, value := {2})], lambda e: e.key IS NOT NULL AND e.value IS NOT NULL)"
_PAIRS = "list(struct_pack(key := {0}, value := {1}))"
_TEXT_OF_E = "coalesce(json_extract_string(e, '$'), '')"
# Snowflake takes a whole number as seconds, or as a finer unit when seconds would be past the year 2968.
_EPOCH = (
    "make_timestamp(CAST(list_transform([CAST({0} AS HUGEINT)], lambda n: CASE WHEN abs(n) < 31536000000"
    " THEN n * 1000000 WHEN abs(n) < 31536000000000 THEN n * 1000 WHEN abs(n) < 31536000000000000 THEN n"
    " ELSE n // 1000 END)[1] AS BIGINT))"
)
_TIMESTAMP = f"CASE WHEN regexp_full_match({{0}}, '-?[0-9]+') THEN {_EPOCH} ELSE CAST({{0}} AS TIMESTAMP) END"
_SCALED = "make_timestamp(CAST(CAST({0} AS HUGEINT) * 1000000 // CAST(10 ** ({1}) AS HUGEINT) AS BIGINT))"
_TYPEOF = (
    "CASE json_type({0}) WHEN 'NULL' THEN 'NULL_VALUE' WHEN 'BIGINT' THEN 'INTEGER' WHEN 'UBIGINT' THEN 'INTEGER'"
    " WHEN 'DOUBLE' THEN 'DECIMAL' ELSE json_type({0}) END"
)
_NOT_AN_OBJECT = fail_in_sql("Failed to cast variant value to OBJECT", 100071)

# fmt: off
_TEMPLATES = {
    "PARSE_JSON t>v": "CASE WHEN strlen({0}) > 99 OR trim({0}) <> '' THEN CAST(json_normalize({0}) AS JSON) END",
    "TRY_PARSE_JSON t>v": "CAST(json_normalize(TRY_CAST({0} AS JSON)) AS JSON)",
    "CHECK_JSON t>t": "CASE WHEN NOT json_valid({0}) AND trim({0}) <> '' THEN 'invalid JSON' END",
    "TO_JSON v>t": "CAST({0} AS VARCHAR)",
    "TO_VARIANT j>v": "{0}",
    "TO_ARRAY j>v": "CASE WHEN starts_with({0}, '[') THEN {0} WHEN starts_with({0}, 'n') THEN NULL"
                    " ELSE CAST('[' || {0} || ']' AS JSON) END",
    "TO_OBJECT v>v": "CASE coalesce(json_type({0}), 'NULL') WHEN 'OBJECT' THEN {0} WHEN 'NULL' THEN NULL"
                     f" ELSE to_json({_NOT_AN_OBJECT}) END",
    "TYPEOF j>t": _TYPEOF,
    "STRIP_NULL_VALUE v>v": "CASE WHEN json_type({0}) <> 'NULL' THEN {0} END",
    "IS_NULL_VALUE v>x": _is("NULL"),
    "IS_ARRAY v>x": _is("ARRAY"),
    "IS_OBJECT v>x": _is("OBJECT"),
    "IS_BOOLEAN v>x": _is("BOOLEAN"),
    "IS_INTEGER v>x": _is("BIGINT", "UBIGINT"),
    "IS_VARCHAR|IS_CHAR v>x": _is("VARCHAR"),
    "IS_DOUBLE|IS_REAL|IS_DECIMAL v>x": _is(*_NUMBERS),
    "AS_ARRAY v>v": f"CASE WHEN {_is('ARRAY')} THEN {{0}} END",
    "AS_OBJECT v>v": f"CASE WHEN {_is('OBJECT')} THEN {{0}} END",
    "AS_VARCHAR|AS_CHAR v>t": f"CASE WHEN {_is('VARCHAR')} THEN json_extract_string({{0}}, '$') END",
    "AS_BOOLEAN v>x": f"CASE WHEN {_is('BOOLEAN')} THEN CAST({{0}} AS BOOLEAN) END",
    "AS_INTEGER v>x": f"CASE WHEN {_is('BIGINT', 'UBIGINT')} THEN CAST({{0}} AS BIGINT) END",
    "AS_DOUBLE|AS_REAL v>x": f"CASE WHEN {_is(*_NUMBERS)} THEN CAST({{0}} AS DOUBLE) END",
    "ARRAY_SIZE v>w": f"CASE WHEN {_is('ARRAY')} THEN CAST(json_array_length({{0}}) AS BIGINT) END",
    "ARRAY_CAT vv>v": f"to_json({_items(0)} || {_items(1)})",
    "ARRAY_APPEND vj>v": f"to_json({_items(0)} || [{{1}}])",
    "ARRAY_PREPEND vj>v": f"to_json([{{1}}] || {_items(0)})",
    "ARRAY_COMPACT v>v": f"to_json(list_filter({_items(0)}, lambda e: json_type(e) <> 'NULL'))",
    "ARRAY_DISTINCT v>v": f"to_json(list_distinct({_items(0)}))",
    "ARRAY_FLATTEN v>v": f"to_json(flatten(list_transform({_items(0)}, lambda e: json_extract(e, '$[*]'))))",
    "ARRAY_CONTAINS jv>x": f"list_contains({_items(1)}, {{0}})",
    "ARRAY_POSITION jv>x": f"(list_position({_items(1)}, {{0}}) - 1)",
    "ARRAYS_OVERLAP vv>x": f"list_has_any({_items(0)}, {_items(1)})",
    "ARRAY_SLICE vxx>v": f"to_json(list_slice({_items(0)}, ({{1}}) + CAST(({{1}}) >= 0 AS INT),"
                         " ({2}) - CAST(({2}) < 0 AS INT)))",
    "ARRAY_TO_STRING vt>t": f"array_to_string(list_transform({_items(0)}, lambda e: {_TEXT_OF_E}), {{1}})",
    "ARRAY_GENERATE_RANGE xx>v": "to_json(range({0}, {1}))",
    "ARRAY_UNIQUE_AGG j>v": "to_json(coalesce(list_distinct(list({0})), []))",
    "SPLIT tt>v": "to_json(CASE WHEN {1} = '' THEN [{0}] ELSE string_split({0}, {1}) END)",
    "OBJECT_KEYS v>v": "to_json(json_keys({0}))",
    "OBJECT_AGG tv>v": _object(
        f"list_filter(coalesce({_PAIRS}, []), lambda e: e.key IS NOT NULL AND e.value IS NOT NULL)"),
    "OBJECT_INSERT vtj>v": _object(f"{_ENTRIES} || {_NEW_ENTRY}"),
    "OBJECT_INSERT vtjx>v": _object(f"CASE WHEN {{3}} THEN {_OTHER_ENTRIES} ELSE {_ENTRIES} END || {_NEW_ENTRY}"),
    "OBJECT_DELETE vt>v": _object(_OTHER_ENTRIES),
    "TO_VARCHAR|TO_CHAR t>t": "{0}",
    "TO_TIMESTAMP|TO_TIMESTAMP_NTZ t>x": _TIMESTAMP,
    "TO_TIMESTAMP|TO_TIMESTAMP_NTZ xx>x": _SCALED,
    # Snowflake prints a space before the offset, which DuckDB does not read.
    "TO_TIMESTAMP_TZ|TO_TIMESTAMP_LTZ t>x": r"CAST(regexp_replace({0}, ' ([+-][0-9:]+)$', '\1') AS TIMESTAMPTZ)",
    "TRY_TO_TIMESTAMP|TRY_TO_TIMESTAMP_NTZ t>x": f"TRY({_TIMESTAMP})",
    "TO_DOUBLE x>x": "CAST({0} AS DOUBLE)",
    "SYSDATE >x": "make_timestamp(epoch_us(now()))",
    "SYSTEM$WAIT x>t": "concat(sleep_ms(CAST(1000 * ({0}) AS BIGINT)), 'waited ', {0}, ' seconds')",
    "UUID_STRING >t": "CAST(uuid() AS VARCHAR)",
    "MD5_NUMBER_LOWER64 t>x": "CAST(CAST('0x' || substr(md5({0}), 17) AS UBIGINT) AS DECIMAL(20, 0))",
    "MD5_NUMBER_UPPER64 t>x": "CAST(CAST('0x' || substr(md5({0}), 1, 16) AS UBIGINT) AS DECIMAL(20, 0))",
    "OCTET_LENGTH t>w": "strlen({0})",
    "NEGATE x>x": "(-({0}))",
}
# fmt: on


# By a function's name and its number of arguments: the arguments' letters, the result's letter and the template.
BUILTINS = {
    (name, len(takes)): (takes, gives, template)
    for key, template in _TEMPLATES.items()
    for names, takes, gives in [re.split("[ >]", key)]
    for name in names.split("|")
}
CONSTRUCTORS = ("OBJECT_CONSTRUCT", "OBJECT_CONSTRUCT_KEEP_NULL", "ARRAY_CONSTRUCT", "ARRAY_CONSTRUCT_COMPACT")
CONTEXT_FUNCTIONS = (
    *(f"CURRENT_{what}" for what in ("DATABASE", "SCHEMA", "ROLE", "USER", "WAREHOUSE", "ACCOUNT", "REGION")),
    *("CURRENT_SESSION", "CURRENT_TRANSACTION", "CURRENT_VERSION"),
    *("LAST_QUERY_ID", "GET_DDL", "SYSTEM$CANCEL_ALL_QUERIES"),
)
OWN_FUNCTIONS = frozenset(
    [*(name for name, _ in BUILTINS), *CONSTRUCTORS, *CONTEXT_FUNCTIONS, "GET", "FLATTEN", "AI_COMPLETE", "HASH"]
)
