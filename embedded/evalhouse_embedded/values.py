"""Snowflake's types and casts as DuckDB SQL."""

from functools import lru_cache
from typing import Literal, NamedTuple

from sqlglot import exp

from evalhouse_embedded.builtins import BUILTINS
from evalhouse_embedded.failures import compilation_error, failing, not_covered
from evalhouse_embedded.syntax import parse_text

# "plain" is anything that is neither a VARIANT nor text.
Kind = Literal["variant", "text", "whole", "float", "plain", "null", "unknown"]
KIND_OF_STORED: dict[str, Kind] = {"JSON": "variant", "VARCHAR": "text", "BIGINT": "whole", "DOUBLE": "float"}
SEMI_STRUCTURED = ("VARIANT", "OBJECT", "ARRAY")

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


def sql_type(node: exp.DataType) -> SqlType:
    if (name := _NAMES.get(node.this)) is None:
        raise not_covered(f"the type {node.sql('snowflake')}")
    sizes = [size.name for size in node.expressions]
    if name == "NUMBER" and sizes[1:] not in ([], ["0"]):
        return SqlType(name, f"DECIMAL({','.join(sizes)})")
    return SqlType(name, _STORED_AS.get(name, name))


@lru_cache(maxsize=256)
def named_type(text: str) -> SqlType:
    node = parse_text(text, exp.DataType)
    assert isinstance(node, exp.DataType)
    return sql_type(node)


class Value(NamedTuple):
    """A DuckDB expression and what is known of its type. For an unknown one, DuckDB decides while it plans.

    `text` is the value as text, where there is a shorter way to that than through the value itself.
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

    def only(self, kind: Literal["variant", "text"], function: str) -> str:
        """The value for a function that Snowflake refuses any other type."""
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
            f" ELSE CAST({failing(refusal)} AS {stored_as}) END"
        )

    def stored_in(self, column: str, stored_as: str) -> str:
        """The value for a column, in a form that DuckDB's own cast gives Snowflake's result for."""
        if stored_as == "JSON" and self.kind not in ("variant", "null", "unknown"):
            problem = (
                f"expecting VARIANT but got {'VARCHAR' if self.kind == 'text' else 'a plain value'} for column {column}"
            )
            raise compilation_error(f"Expression type does not match column data type, {problem}", 2023, "22000")
        if stored_as == "JSON":
            return self.only("variant", f"storing in {column}")
        if stored_as == "VARCHAR" and self.kind in ("variant", "float", "unknown"):
            return self.as_text()
        return f"round({self.sql})" if (stored_as, self.kind) == ("BIGINT", "float") else self.sql

    def cast(self, to: SqlType) -> "Value":
        if self.kind == "null":
            return Value(f"CAST(NULL AS {to.stored_as})", kind_of(to))
        if to.name == "VARCHAR":
            return Value(self.as_text(), "text")
        if to.name in SEMI_STRUCTURED:
            return builtin(f"TO_{to.name}", [self])
        if to.name == "BINARY" and self.kind == "text":
            return Value(f"unhex({self.sql})", "plain")
        if to.stored_as == "TIMESTAMPTZ" and self.kind == "text":
            return builtin(f"TO_{to.name}", [self])
        sql = f"CAST({self.sql} AS {to.stored_as})"
        if to.stored_as == "BIGINT" and self.kind == "variant":
            sql = f"CAST(replace(replace({self.as_text()}, 'true', '1'), 'false', '0') AS BIGINT)"
        elif to.stored_as == "BIGINT" and self.kind not in ("text", "whole"):
            # DuckDB rounds a float's half to the even number, Snowflake away from zero.
            rounded = f"CAST(round(CAST({self.sql} AS DOUBLE)) AS BIGINT)"
            sql = f"CASE typeof({self.sql}) WHEN 'DOUBLE' THEN {rounded} ELSE {sql} END"
        return Value(sql, kind_of(to))


def kind_of(type_: SqlType) -> Kind:
    return KIND_OF_STORED.get(type_.stored_as, "plain")


def builtin(name: str, arguments: list[Value]) -> Value:
    """A call of one of the functions that have a template."""
    if (found := BUILTINS.get((name, len(arguments)))) is None:
        raise not_covered(f"{name} with {len(arguments)} arguments")
    taken = [_taken(value, letter, name) for value, letter in zip(arguments, found.takes, strict=True)]
    gives: dict[str, Kind] = {"v": "variant", "t": "text", "w": "whole", "x": "plain"}
    return Value(filled(found.template, taken), gives[found.gives])


def filled(template: str, arguments: list[str]) -> str:
    """A template with its arguments. One that is repeated, and is more than a column, is evaluated only once."""
    once = [place for place, sql in enumerate(arguments) if "(" in sql and template.count(f"{{{place}}}") > 1]
    if not once or any("SELECT " in sql for place, sql in enumerate(arguments) if place not in once):
        return template.format(*arguments)
    body = template.format(*(f"__once.a{place}" if place in once else sql for place, sql in enumerate(arguments)))
    packed = ", ".join(f"a{place} := {arguments[place]}" for place in once)
    return f"list_transform([struct_pack({packed})], lambda __once: {body})[1]"


def _taken(value: Value, letter: str, function: str) -> str:
    if letter == "v":
        return value.only("variant", function)
    return value.as_text() if letter == "t" else value.as_variant() if letter == "j" else value.sql
