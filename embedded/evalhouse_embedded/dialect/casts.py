"""Snowflake's types and casts as DuckDB SQL."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from sqlglot import exp

from evalhouse_embedded.dialect.function_templates import BUILTINS
from evalhouse_embedded.dialect.sql_errors import compilation_error, fail_in_sql, unsupported_error
from evalhouse_embedded.dialect.syntax import parse_text

# The coarse types that translation tells apart. "plain" is any other known type, such as a date or a decimal.
Kind = Literal["variant", "text", "whole", "float", "plain", "null", "unknown"]
KIND_OF_STORED: dict[str, Kind] = {"JSON": "variant", "VARCHAR": "text", "BIGINT": "whole", "DOUBLE": "float"}
SEMI_STRUCTURED = ("VARIANT", "OBJECT", "ARRAY")

# Arithmetic and COALESCE over columns and whole numbers: cheaper to repeat than to evaluate once through a lambda.
_ARITHMETIC = re.compile(r'(?:"\w+"(?!\()|CAST\(\d+ AS BIGINT\)|COALESCE\(|[-+*(), ]){1,40}')

_T = exp.DataType.Type
_NAMES = {
    **dict.fromkeys(exp.DataType.TEXT_TYPES, "VARCHAR"),
    **dict.fromkeys((_T.INT, _T.BIGINT, _T.SMALLINT, _T.TINYINT, _T.DECIMAL), "NUMBER"),
    **dict.fromkeys((_T.FLOAT, _T.DOUBLE), "FLOAT"),
    **dict.fromkeys((_T.TIMESTAMP, _T.TIMESTAMPNTZ, _T.DATETIME), "TIMESTAMP_NTZ"),
    **dict.fromkeys((_T.BINARY, _T.VARBINARY), "BINARY"),
    _T.TIMESTAMPTZ: "TIMESTAMP_TZ",
    _T.TIMESTAMPLTZ: "TIMESTAMP_LTZ",
    **{kind: kind.name for kind in (_T.BOOLEAN, _T.DATE, _T.TIME, _T.VARIANT, _T.OBJECT, _T.ARRAY)},
}
_STORED_AS = {
    **dict.fromkeys(SEMI_STRUCTURED, "JSON"),
    **dict.fromkeys(("TIMESTAMP_TZ", "TIMESTAMP_LTZ"), "TIMESTAMPTZ"),
    "NUMBER": "BIGINT",
    "FLOAT": "DOUBLE",
    "TIMESTAMP_NTZ": "TIMESTAMP",
    "BINARY": "BLOB",
}


class SqlType(NamedTuple):
    """A type by its Snowflake name, and the DuckDB type that holds it."""

    name: str
    stored_as: str

    @property
    def kind(self) -> Kind:
        return KIND_OF_STORED.get(self.stored_as, "plain")


def to_sql_type(node: exp.DataType) -> SqlType:
    if (name := _NAMES.get(node.this)) is None:
        raise unsupported_error(f"the type {node.sql('snowflake')}")
    sizes = [size.name for size in node.expressions]
    if name == "NUMBER" and sizes[1:] not in ([], ["0"]):
        return SqlType(name, f"DECIMAL({','.join(sizes)})")
    return SqlType(name, _STORED_AS.get(name, name))


@lru_cache(maxsize=256)
def parse_type(text: str) -> SqlType:
    node = parse_text(text, exp.DataType)
    assert isinstance(node, exp.DataType)
    return to_sql_type(node)


class Value(NamedTuple):
    """A DuckDB expression and what is known of its type. If the kind is unknown, casts test the type in SQL.

    `text` is a cheaper expression for the same value as text, if there is one.
    """

    sql: str
    kind: Kind
    text: str = ""

    def as_text(self) -> str:
        if self.text or self.kind == "text":
            return self.text or self.sql
        plain = f"CAST({self.sql} AS VARCHAR)"
        unquoted, no_point = f"json_extract_string({plain}, '$')", f"regexp_replace({plain}, '\\.0$', '')"
        if self.kind == "unknown":
            return f"CASE typeof({self.sql}) WHEN 'JSON' THEN {unquoted} WHEN 'DOUBLE' THEN {no_point} ELSE {plain} END"
        if self.kind == "variant":
            return f"json_extract_string({self.sql}, '$')"
        return no_point if self.kind == "float" else plain

    def as_variant(self) -> str:
        return self.sql if self.kind == "variant" else f"to_json({self.sql})"

    def require(self, kind: Literal["variant", "text"], function: str) -> str:
        """Return the SQL for an argument that must be of this kind. Any other kind fails, as on Snowflake."""
        stored_as, wanted = ("JSON", "a VARIANT") if kind == "variant" else ("VARCHAR", "text")
        refusal = f"Invalid argument types for function '{function}': it takes {wanted}."
        if self.kind == kind:
            return self.sql
        if self.kind == "null":
            return f"CAST(NULL AS {stored_as})"
        if self.kind != "unknown":
            raise compilation_error(refusal, 1044, "42P13")
        return (
            f"CASE WHEN typeof({self.sql}) IN ('{stored_as}', '\"NULL\"') THEN CAST({self.sql} AS {stored_as})"
            f" ELSE CAST({fail_in_sql(refusal)} AS {stored_as}) END"
        )

    def convert_for(self, column: str, stored_as: str) -> str:
        """Return the SQL to store in a column, adjusted where DuckDB's implicit cast differs from Snowflake's."""
        if stored_as == "JSON" and self.kind not in ("variant", "null", "unknown"):
            given = "VARCHAR" if self.kind == "text" else "a plain value"
            problem = f"expecting VARIANT but got {given} for column {column}"
            raise compilation_error(f"Expression type does not match column data type, {problem}", 2023, "22000")
        if stored_as == "JSON":
            return self.require("variant", f"storing in {column}")
        if stored_as == "VARCHAR" and self.kind in ("variant", "float", "unknown"):
            return self.as_text()
        return f"round({self.sql})" if (stored_as, self.kind) == ("BIGINT", "float") else self.sql

    def cast(self, to: SqlType) -> "Value":
        if self.kind == "null":
            return Value(f"CAST(NULL AS {to.stored_as})", to.kind)
        if to.name == "VARCHAR":
            return Value(self.as_text(), "text")
        if to.name in SEMI_STRUCTURED or (to.stored_as == "TIMESTAMPTZ" and self.kind == "text"):
            return call_builtin(f"TO_{to.name}", [self])
        if to.name == "BINARY" and self.kind == "text":
            return Value(f"unhex({self.sql})", "plain")
        sql = f"CAST({self.sql} AS {to.stored_as})"
        if to.stored_as == "BIGINT" and self.kind == "variant":
            sql = f"CAST(replace(replace({self.as_text()}, 'true', '1'), 'false', '0') AS BIGINT)"
        elif to.stored_as == "BIGINT" and self.kind not in ("text", "whole"):
            # DuckDB rounds a float's half to the even number, Snowflake away from zero.
            rounded = f"CAST(round(CAST({self.sql} AS DOUBLE)) AS BIGINT)"
            sql = f"CASE typeof({self.sql}) WHEN 'DOUBLE' THEN {rounded} ELSE {sql} END"
        return Value(sql, to.kind)


def call_builtin(name: str, arguments: list[Value]) -> Value:
    """Translate a call of a function that has a template."""
    if (found := BUILTINS.get((name, len(arguments)))) is None:
        raise unsupported_error(f"{name} with {len(arguments)} arguments")
    takes, gives, template = found
    taken = [_convert_argument(value, letter, name) for value, letter in zip(arguments, takes, strict=True)]
    kinds: dict[str, Kind] = {"v": "variant", "t": "text", "w": "whole", "x": "plain"}
    return Value(fill_template(template, taken), kinds[gives])


def fill_template(template: str, arguments: list[str]) -> str:
    """Put arguments into a template. A costly argument that the template repeats is evaluated only once."""
    costly = [place for place, sql in enumerate(arguments) if "(" in sql and not _ARITHMETIC.fullmatch(sql)]
    once = [place for place in costly if template.count(f"{{{place}}}") > 1]
    if not once or any("SELECT " in sql for place, sql in enumerate(arguments) if place not in once):
        return template.format(*arguments)
    body = template.format(*(f"__once.a{place}" if place in once else sql for place, sql in enumerate(arguments)))
    packed = ", ".join(f"a{place} := {arguments[place]}" for place in once)
    return f"list_transform([struct_pack({packed})], lambda __once: {body})[1]"


def _convert_argument(value: Value, letter: str, function: str) -> str:
    if letter == "v":
        return value.require("variant", function)
    return value.as_text() if letter == "t" else value.as_variant() if letter == "j" else value.sql
