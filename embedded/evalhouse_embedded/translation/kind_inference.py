"""Infers an expression's kind (its coarse type) from the tree and the tables' columns, without asking DuckDB."""

from sqlglot import Expr, exp

from evalhouse_embedded.dialect.casts import Kind

# The kinds of a relation's columns, by their DuckDB names. A column that is not listed is unknown.
Kinds = dict[str, Kind]

_FIXED: dict[type[Expr], Kind] = {
    **dict.fromkeys((exp.Upper, exp.Lower, exp.Trim, exp.Concat, exp.ConcatWs, exp.DPipe, exp.SHA2, exp.MD5), "text"),
    **dict.fromkeys((exp.Substring, exp.Replace, exp.Left, exp.Right, exp.Pad, exp.RegexpReplace), "text"),
    **dict.fromkeys((exp.Count, exp.Length, exp.RowNumber, exp.Rank, exp.DenseRank, exp.DateDiff), "whole"),
    **dict.fromkeys((exp.Ln, exp.Exp, exp.Sqrt, exp.Pow), "float"),
    **dict.fromkeys((exp.Boolean, exp.Not, exp.And, exp.Or), "plain"),
    exp.Null: "null",
}
_SAME_KIND_AS_ARGUMENT = (exp.Paren, exp.Alias, exp.Min, exp.Max, exp.AnyValue, exp.Window)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs, exp.Sum, exp.Avg)


def kind_of_node(node: Expr) -> Kind:
    """The kind of an expression that has been rewritten."""
    if isinstance(node, exp.Var | exp.Column):
        kind: Kind = node.args.get("kind") or "unknown"
        return kind
    if isinstance(node, exp.Literal):
        return "text" if node.is_string else "whole" if node.name.isdigit() else "plain"
    if isinstance(node, _SAME_KIND_AS_ARGUMENT):
        return kind_of_node(node.this)
    if isinstance(node, _ARITHMETIC):
        kinds = {kind_of_node(operand) for operand in node.iter_expressions()}
        whole = kinds == {"whole"} and not isinstance(node, exp.Div | exp.Avg)
        return "float" if "float" in kinds else "whole" if whole else "plain"
    if isinstance(node, exp.Coalesce | exp.Case | exp.If):
        kinds = {kind_of_node(branch) for branch in list_branches(node)} - {"null"}
        return kinds.pop() if len(kinds) == 1 else "unknown"
    return "plain" if isinstance(node, exp.Predicate) else _FIXED.get(type(node), "unknown")


def list_branches(node: exp.Coalesce | exp.Case | exp.If) -> list[Expr]:
    """The expressions that a COALESCE, CASE or IF may return."""
    if isinstance(node, exp.Coalesce):
        return [node.this, *node.expressions]
    ifs = node.args.get("ifs") or [node]
    given = [*(each.args.get("true") for each in ifs), node.args.get("default"), node.args.get("false")]
    return [branch for branch in given if branch]


class VisibleColumns:
    """The kinds of the columns that a query's FROM clause has made visible so far."""

    def __init__(self) -> None:
        self._by_table: dict[str, Kinds] = {"": {}}

    def add(self, table: str, kinds: Kinds) -> None:
        everything = self._by_table[""]
        everything |= {name: kind if everything.get(name, kind) == kind else "unknown" for name, kind in kinds.items()}
        if table:
            self._by_table[table] = kinds

    def kind(self, column: exp.Column) -> Kind:
        return self._by_table.get(column.table, {}).get(column.name, "unknown")

    def kinds_of(self, expressions: list[Expr]) -> Kinds:
        """The kinds of the columns of a rewritten select list. If two have the same name, the first wins."""
        kinds: Kinds = {}
        for each in reversed(expressions):
            if not each.is_star:
                kind = kind_of_node(each)
                kinds[each.alias_or_name] = "unknown" if kind == "null" else kind
            elif isinstance(each, exp.Star) and not any(each.args.values()):
                kinds |= self._by_table[""]
            else:
                kinds = {}
        return kinds
