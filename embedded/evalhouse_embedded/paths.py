"""Rules for paths into VARIANT values: `v:a.b[0]`, `v['a']`, GET and GET_PATH."""

from collections import defaultdict
from typing import NamedTuple

from sqlglot import Expr, exp

from evalhouse_embedded.failures import not_covered
from evalhouse_embedded.names import literal
from evalhouse_embedded.translation import Translation, rule, written
from evalhouse_embedded.values import Value

_WORTH_SHARING = 4
# DuckDB moves a filter below the select list that it reads, and so parses twice, unless what it reads is volatile.
_VOLATILE_ZERO = "CAST(random() < 0 AS INTEGER)"
_TRANSPARENT = (exp.Alias, exp.Cast, exp.Paren, exp.Bracket, exp.JSONExtract)


class _Shared(NamedTuple):
    keys: list[str]
    all_as_text: bool


def element(translation: Translation, container: Expr, keys: list[Expr], shared: _Shared | None = None) -> Expr:
    """An element of a VARIANT, by a path of keys and indexes."""
    sql, text = translation.value(container).only("variant", "GET"), ""
    for key in keys:
        together = shared if key is keys[0] else None
        if together:
            place = together.keys.index(key.name) + 1
            call = f"({sql}, [{', '.join(map(_pointer, together.keys))}])[{place} + {_VOLATILE_ZERO}]"
        elif isinstance(key, exp.Literal):
            call = f"({sql}, {_pointer(key.name) if key.is_string else key.name})"
        else:
            call = f"({sql}, '/' || replace(replace({translation.value(key).as_text()}, '~', '~0'), '/', '~1'))"
        sql = f"json_extract{call}"
        text = "" if together and not together.all_as_text else f"json_extract_string{call}"
    return written(Value(sql, "variant", text))


def share_parsing(selected: list[Expr]) -> None:
    """Where a select list reads many keys of one column, have them read together, so that DuckDB parses it once."""
    readers = defaultdict(list)
    for node in selected:
        while isinstance(node, _TRANSPARENT) and not isinstance(node.this, exp.Column):
            node = node.this
        if isinstance(node, exp.Bracket | exp.JSONExtract) and (keys := _keys(node)) and keys[0].is_string:
            readers[node.this].append((node, keys))
    for paths in readers.values():
        all_as_text = all(len(keys) == 1 and _is_cast_to_text(node) for node, keys in paths)
        shared = _Shared(sorted({keys[0].name for _, keys in paths}), all_as_text)
        for node, _ in paths if len(shared.keys) >= _WORTH_SHARING else ():
            node.meta["shared"] = shared


def _is_cast_to_text(node: Expr) -> bool:
    return isinstance(node.parent, exp.Cast) and node.parent.to.this in exp.DataType.TEXT_TYPES


@rule(exp.Bracket, exp.JSONExtract)
def _path(translation: Translation, node: Expr) -> Expr:
    return element(translation, node.this, _keys(node), node.meta.get("shared"))


@rule(exp.JSONExtractScalar)
def _path_in_text(translation: Translation, node: exp.JSONExtractScalar) -> Expr:
    found = element(translation, exp.Anonymous(this="PARSE_JSON", expressions=[node.this]), _keys(node))
    return written(Value(translation.value_of(found).as_text(), "text"))


def _keys(node: Expr) -> list[Expr]:
    if isinstance(node, exp.Bracket):
        return node.expressions
    if not isinstance(node.expression, exp.JSONPath):
        raise not_covered("a path that is not a constant")
    return [exp.convert(step.this) for step in node.expression.expressions[1:]]


def _pointer(key: str) -> str:
    return literal("/" + key.replace("~", "~0").replace("/", "~1"))
