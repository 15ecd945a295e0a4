"""Rules that depend on the order of rows: ORDER BY, MIN, MAX, SEQ, ARRAY_AGG and LISTAGG."""

from sqlglot import Expr, exp

from evalhouse_embedded.dialect.casts import Value, fill_template
from evalhouse_embedded.translation.kind_inference import kind_of_node
from evalhouse_embedded.translation.translator import Translation, rule

_SORT_KEY = (
    "CASE WHEN {0} IS NOT NULL THEN struct_pack(number := CASE WHEN json_type({0}) IN ('BIGINT', 'UBIGINT', 'DOUBLE')"
    " THEN CAST({0} AS DOUBLE) END, text := json_extract_string({0}, '$')) END"
)


@rule(exp.Order)
def _order(translation: Translation, node: exp.Order) -> Expr:
    """Sort VARIANT numbers by their value, not by their JSON text."""
    first = node.expressions[0]
    if isinstance(first.this, exp.Column) and first.this.sql().upper() == "ALL":
        first.set("this", exp.var("ALL"))
    translation.descend(node)
    if isinstance(node.parent, exp.WithinGroup) and node.parent.find(exp.Distinct):
        return node
    for ordered in node.expressions:
        key = _resolve_sort_key(node.parent, ordered.this) if isinstance(node.parent, exp.Select) else ordered.this
        if kind_of_node(key) == "variant":
            ordered.set("this", exp.Var(this=fill_template(_SORT_KEY, [translation.write(key.unalias().copy())])))
    return node


def _resolve_sort_key(query: exp.Select, key: Expr) -> Expr:
    """Resolve a sort key that is an alias or a position to its expression in the select list."""
    if key.is_int and not query.is_star and 0 < int(key.name) <= len(query.selects):
        return query.selects[int(key.name) - 1]
    if isinstance(key, exp.Column) and not key.table:
        return next((each for each in query.selects if each.alias == key.name), key)
    return key


@rule(exp.Min, exp.Max)
def _min_or_max(translation: Translation, node: exp.Min | exp.Max) -> Expr | Value:
    if kind_of_node(translation.descend(node).this) != "variant":
        return node
    sql = translation.write(node.this)
    return Value(f"arg_{node.key}({sql}, {fill_template(_SORT_KEY, [sql])})", "variant")


@rule(exp.Seq1, exp.Seq2, exp.Seq4, exp.Seq8)
def _sequence(_: Translation, node: Expr) -> Expr | Value:
    if isinstance(node.parent, exp.Ordered) and node.find_ancestor(exp.Window):
        return exp.Var(this="NULL")  # With every row tied, DuckDB numbers them as they come.
    return Value("(row_number() OVER () - 1)", "whole")


@rule(exp.ArrayAgg, exp.GroupConcat, exp.WithinGroup, exp.Window)
def _list_aggregate(translation: Translation, node: Expr) -> Expr | Value:
    """ARRAY_AGG and LISTAGG, with WITHIN GROUP and OVER. Both skip NULLs, and are empty for no rows."""
    grouped = node.this if isinstance(node, exp.Window) else node
    call = grouped.this if isinstance(grouped, exp.WithinGroup) else grouped
    if isinstance(call, exp.ArrayAgg):
        order = translation.sql(grouped.expression) if grouped is not call else ""
        items = _add_window(translation, node, f"list({translation.sql(call.this)} {order})")
        return Value(f"to_json(list_filter(coalesce({items}, []), lambda e: e IS NOT NULL))", "variant")
    if isinstance(call, exp.GroupConcat):
        # Over many groups, joining a finished list is several times as fast as DuckDB's own LISTAGG.
        separator = translation.value(call.args.get("separator") or exp.Literal.string("")).as_text()
        items = _add_window(translation, node, f"list({_translate_as_text(translation, call.this)})")
        return Value(f"coalesce(list_aggregate({items}, 'string_agg', {separator}), '')", "text")
    return translation.descend(node)


def _translate_as_text(translation: Translation, argument: Expr) -> str:
    if isinstance(argument, exp.Order):
        keys = ", ".join(map(translation.sql, argument.expressions))
        return f"{_translate_as_text(translation, argument.this)} ORDER BY {keys}"
    if isinstance(argument, exp.Distinct):
        return f"DISTINCT {_translate_as_text(translation, argument.expressions[0])}"
    return translation.value(argument).as_text()


def _add_window(translation: Translation, node: Expr, call: str) -> str:
    if not isinstance(node, exp.Window):
        return call
    node.set("this", exp.Var(this=call))
    return translation.write(translation.descend(node))
