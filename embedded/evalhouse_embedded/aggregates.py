"""Rules for ARRAY_AGG and LISTAGG, with their WITHIN GROUP and OVER clauses."""

from sqlglot import Expr, exp

from evalhouse_embedded.translation import Translation, rule, written
from evalhouse_embedded.values import Value


@rule(exp.ArrayAgg, exp.GroupConcat, exp.WithinGroup, exp.Window)
def _gathering(translation: Translation, node: Expr) -> Expr:
    """Both skip NULL, and give an empty result for no rows."""
    grouped = node.this if isinstance(node, exp.Window) else node
    call = grouped.this if isinstance(grouped, exp.WithinGroup) else grouped
    if isinstance(call, exp.ArrayAgg):
        order = translation.sql(grouped.expression) if grouped is not call else ""
        items = _over(translation, node, f"list({translation.sql(call.this)} {order})")
        return written(Value(f"to_json(list_filter(coalesce({items}, []), lambda e: e IS NOT NULL))", "variant"))
    if isinstance(call, exp.GroupConcat):
        # Over many groups, joining a finished list is several times as fast as DuckDB's own LISTAGG.
        separator = translation.value(call.args.get("separator") or exp.Literal.string("")).as_text()
        items = _over(translation, node, f"list({_texts(translation, call.this)})")
        return written(Value(f"coalesce(list_aggregate({items}, 'string_agg', {separator}), '')", "text"))
    return translation.descend(node)


def _texts(translation: Translation, argument: Expr) -> str:
    if isinstance(argument, exp.Order):
        return f"{_texts(translation, argument.this)} ORDER BY {', '.join(map(translation.sql, argument.expressions))}"
    if isinstance(argument, exp.Distinct):
        return f"DISTINCT {_texts(translation, argument.expressions[0])}"
    return translation.value(argument).as_text()


def _over(translation: Translation, node: Expr, call: str) -> str:
    if not isinstance(node, exp.Window):
        return call
    node.set("this", exp.Var(this=call))
    return translation.write(translation.descend(node))
