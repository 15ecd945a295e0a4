"""Rules for paths into VARIANT values: `v:a.b[0]`, `v['a']`, GET and GET_PATH."""

from collections import defaultdict
from typing import NamedTuple

from sqlglot import Expr, exp

from evalhouse_embedded.dialect.casts import Value
from evalhouse_embedded.dialect.identifiers import literal
from evalhouse_embedded.dialect.sql_errors import unsupported_error
from evalhouse_embedded.translation.translator import Translation, rule

_FEWEST_KEYS_TO_SHARE = 4
# Adding this makes an expression volatile, so that DuckDB does not copy it into a filter and parse the JSON twice.
_VOLATILE_ZERO = "CAST(random() < 0 AS INTEGER)"
# Each key's reader repeats all the pointers, and DuckDB plans one text sooner than a list. No pointer holds this.
_BETWEEN_POINTERS = "~,"
_TRANSPARENT = (exp.Alias, exp.Cast, exp.Paren, exp.Bracket, exp.JSONExtract)


class _SharedKeys(NamedTuple):
    """`ahead` names each parse that is left to `parse_ahead`. It is None in a query that does not allow that."""

    keys: list[str]
    all_as_text: bool
    ahead: dict[str, str] | None


def get_element(
    translation: Translation, container: Expr, keys: list[Expr], shared: _SharedKeys | None = None
) -> Value:
    """Read an element of a VARIANT, by a path of keys and indexes."""
    value = translation.value(container)
    if shared:
        value, keys = _read_shared_key(value, keys[0].name, shared), keys[1:]
    sql, text = value.require("variant", "GET"), value.text
    for key in keys:
        if isinstance(key, exp.Literal):
            call = f"({sql}, {literal(_to_pointer(key.name)) if key.is_string else key.name})"
        else:
            call = f"({sql}, '/' || replace(replace({translation.value(key).as_text()}, '~', '~0'), '/', '~1'))"
        sql, text = f"json_extract{call}", f"json_extract_string{call}"
    return Value(sql, "variant", text)


def _read_shared_key(container: Value, key: str, shared: _SharedKeys) -> Value:
    pointers = literal(_BETWEEN_POINTERS.join(map(_to_pointer, shared.keys)))
    call = f"({container.require('variant', 'GET')}, string_split({pointers}, '{_BETWEEN_POINTERS}'))"
    function, place = "json_extract_string" if shared.all_as_text else "json_extract", shared.keys.index(key) + 1
    if shared.ahead is None or container.kind != "variant":  # A column of unknown kind may be an alias.
        read = f"{function}{call}[{place} + {_VOLATILE_ZERO}]"
    else:
        parse = f"{function}{call}[1 + {_VOLATILE_ZERO}:]"
        read = f"{shared.ahead.setdefault(parse, f'__keys_{len(shared.ahead)}')}[{place}]"
    if shared.all_as_text:
        return Value(f"json_extract{call}[{place}]", "variant", read)
    return Value(read, "variant")


def parse_ahead(translation: Translation, query: exp.Select) -> None:
    """Put the parses that a translated query has collected into a subquery. DuckDB then plans each only once."""
    if ahead := query.meta.pop("ahead", None):
        source = query.args["from_"].this
        parses = ", ".join(f"{parse} AS {name}" for parse, name in ahead.items())
        source.replace(exp.Subquery(this=exp.Var(this=f"SELECT *, {parses} FROM {translation.write(source)}")))


def share_parsing(query: exp.Select) -> None:
    """If a select list reads many keys of one column, mark them to be read together, in one parse of the JSON."""
    readers = defaultdict(list)
    for node in () if query.args.get("group") else query.expressions:
        while isinstance(node, _TRANSPARENT) and not isinstance(node.this, exp.Column):
            node = node.this
        if isinstance(node, exp.Bracket | exp.JSONExtract) and (keys := _list_keys(node)) and keys[0].is_string:
            readers[node.this].append((node, keys))
    for paths in readers.values():
        all_as_text = all(len(keys) == 1 and _is_cast_to_text(node) for node, keys in paths)
        shared = _SharedKeys(sorted({keys[0].name for _, keys in paths}), all_as_text, query.meta.get("ahead"))
        for node, _ in paths if len(shared.keys) >= _FEWEST_KEYS_TO_SHARE else ():
            node.meta["shared"] = shared


def _is_cast_to_text(node: Expr) -> bool:
    return isinstance(node.parent, exp.Cast) and node.parent.to.this in exp.DataType.TEXT_TYPES


@rule(exp.Bracket, exp.JSONExtract)
def _path(translation: Translation, node: Expr) -> Value:
    return get_element(translation, node.this, _list_keys(node), node.meta.get("shared"))


@rule(exp.JSONExtractScalar)
def _path_in_text(translation: Translation, node: exp.JSONExtractScalar) -> Value:
    found = get_element(translation, exp.Anonymous(this="PARSE_JSON", expressions=[node.this]), _list_keys(node))
    return Value(found.as_text(), "text")


def _list_keys(node: Expr) -> list[Expr]:
    if isinstance(node, exp.Bracket):
        return node.expressions
    if not isinstance(node.expression, exp.JSONPath):
        raise unsupported_error("a path that is not a constant")
    return [exp.convert(step.this) for step in node.expression.expressions[1:]]


def _to_pointer(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")
