"""Rules for paths into VARIANT values: `v:a.b[0]`, `v['a']`, GET and GET_PATH."""

from collections import defaultdict

from sqlglot import Expr, exp

from evalhouse_deploy.embedded.failures import not_covered
from evalhouse_deploy.embedded.names import literal
from evalhouse_deploy.embedded.translation import Translation, rule, written
from evalhouse_deploy.embedded.values import Value

_WORTH_SHARING = 4
_TRANSPARENT = (exp.Alias, exp.Cast, exp.Paren, exp.Bracket, exp.JSONExtract)


def element(translation: Translation, container: Expr, keys: list[Expr], siblings: list[str] | None = None) -> Expr:
    """An element of a VARIANT, by a path of keys and indexes."""
    sql = translation.value(container).only("variant", "GET")
    for key in keys:
        if siblings and key is keys[0]:
            sql = f"json_extract({sql}, [{', '.join(map(_pointer, siblings))}])[{siblings.index(key.name) + 1}]"
        elif isinstance(key, exp.Literal):
            sql = f"json_extract({sql}, {_pointer(key.name) if key.is_string else key.name})"
        else:
            escaped = f"replace(replace({translation.value(key).as_text()}, '~', '~0'), '/', '~1')"
            sql = f"json_extract({sql}, '/' || {escaped})"
    return written(Value(sql, "variant"))


def share_parsing(selected: list[Expr]) -> None:
    """Where a select list reads many keys of one column, have them read together, so that DuckDB parses it once."""
    readers = defaultdict(list)
    for node in selected:
        while isinstance(node, _TRANSPARENT) and not isinstance(node.this, exp.Column):
            node = node.this
        if isinstance(node, exp.Bracket | exp.JSONExtract) and (keys := _keys(node)) and keys[0].is_string:
            readers[node.this].append((node, keys[0].name))
    for paths in readers.values():
        siblings = sorted({key for _, key in paths})
        for node, _ in paths if len(siblings) >= _WORTH_SHARING else ():
            node.meta["siblings"] = siblings


@rule(exp.Bracket, exp.JSONExtract)
def _path(translation: Translation, node: Expr) -> Expr:
    return element(translation, node.this, _keys(node), node.meta.get("siblings"))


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
