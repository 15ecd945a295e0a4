"""Rules for order: ORDER BY, MIN and MAX, which put VARIANT numbers in the order of their values."""

from sqlglot import Expr, exp

from evalhouse_embedded.kinds import kind_of_node
from evalhouse_embedded.translation import Translation, rule, written
from evalhouse_embedded.values import Value, filled

_SORT_KEY = (
    "CASE WHEN {0} IS NOT NULL THEN struct_pack(number := CASE WHEN json_type({0}) IN ('BIGINT', 'UBIGINT', 'DOUBLE')"
    " THEN CAST({0} AS DOUBLE) END, text := json_extract_string({0}, '$')) END"
)


@rule(exp.Order)
def _order(translation: Translation, node: exp.Order) -> Expr:
    first = node.expressions[0]
    if isinstance(first.this, exp.Column) and first.this.sql().upper() == "ALL":
        first.set("this", exp.var("ALL"))
    translation.descend(node)
    if isinstance(node.parent, exp.WithinGroup) and node.parent.find(exp.Distinct):
        return node
    for ordered in node.expressions:
        key = _selected(node.parent, ordered.this) if isinstance(node.parent, exp.Select) else ordered.this
        if kind_of_node(key) == "variant":
            ordered.set("this", exp.Var(this=filled(_SORT_KEY, [translation.write(key.unalias().copy())])))
    return node


def _selected(query: exp.Select, key: Expr) -> Expr:
    """What a sort key stands for, if it is an alias or a position in the select list."""
    if key.is_int and not query.is_star and 0 < int(key.name) <= len(query.selects):
        return query.selects[int(key.name) - 1]
    if isinstance(key, exp.Column) and not key.table:
        return next((each for each in query.selects if each.alias == key.name), key)
    return key


@rule(exp.Min, exp.Max)
def _min_or_max(translation: Translation, node: exp.Min | exp.Max) -> Expr:
    if kind_of_node(translation.descend(node).this) != "variant":
        return node
    sql = translation.write(node.this)
    return written(Value(f"arg_{node.key}({sql}, {filled(_SORT_KEY, [sql])})", "variant"))


@rule(exp.Seq1, exp.Seq2, exp.Seq4, exp.Seq8)
def _sequence(_: Translation, node: Expr) -> Expr:
    if isinstance(node.parent, exp.Ordered) and node.find_ancestor(exp.Window):
        return exp.Var(this="NULL")  # With every row tied, DuckDB numbers them as they come.
    return written(Value("(row_number() OVER () - 1)", "whole"))
