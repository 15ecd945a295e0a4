"""Rules for queries and for what they read: tables, VALUES, FLATTEN, table functions and earlier results."""

from collections.abc import Iterable

from sqlglot import Expr, exp

from evalhouse_embedded import aggregates, listings, macros, ordering, procedures  # noqa: F401  Two only add rules.
from evalhouse_embedded.catalogue import Entry, Field
from evalhouse_embedded.failures import compilation_error, not_covered
from evalhouse_embedded.functions import cast_arguments, choose, dotted_call
from evalhouse_embedded.kinds import Kinds, Visible, kind_of_node
from evalhouse_embedded.names import Name, fold, identifier
from evalhouse_embedded.paths import share_parsing
from evalhouse_embedded.syntax import OWN, SNOWFLAKE
from evalhouse_embedded.translation import Translation, rule, stored_name
from evalhouse_embedded.values import KIND_OF_STORED

_READERS = (exp.From, exp.Join, exp.Update, exp.Delete, exp.Merge)
_FLATTEN = Entry(
    "FUNCTION",
    Name("", "", "FLATTEN"),
    (
        Field("INPUT", "VARIANT"),
        Field("PATH", "VARCHAR", "''"),
        Field("OUTER", "BOOLEAN", "FALSE"),
        Field("RECURSIVE", "BOOLEAN", "FALSE"),
        Field("MODE", "VARCHAR", "'BOTH'"),
    ),
)
_FLATTENED_KINDS: Kinds = {"KEY": "text", "PATH": "text", "INDEX": "whole", "VALUE": "variant", "THIS": "variant"}
# Lists that are unnested side by side are padded with NULL to the longest, which is how OUTER gets its row.
_FLATTENED = """SELECT CAST(NULL AS BIGINT) AS "SEQ", k AS "KEY",
{path} || coalesce({dot} || k, '[' || i || ']') AS "PATH",
i AS "INDEX", v AS "VALUE", t AS "THIS" FROM (SELECT t, unnest(CASE WHEN is_object THEN json_keys(t) END) AS k,
unnest(CASE WHEN is_array THEN range(CAST(json_array_length(t) AS BIGINT)) END) AS i,
unnest(CASE WHEN is_array THEN json_extract(t, '$[*]') WHEN is_object THEN json_extract(t, '$.*') END) AS v{outer}
FROM (SELECT t, {arrays} AND json_type(t) = 'ARRAY' AS is_array, {objects} AND json_type(t) = 'OBJECT' AS is_object
FROM (SELECT {input}) AS flattened(t)))"""


@rule(exp.Select, exp.Union, exp.Except, exp.Intersect)
def _query(translation: Translation, node: Expr) -> Expr:
    outer = translation.ctes, translation.visible
    if with_ := node.args.get("with_"):
        for cte in with_.expressions:
            name = stored_name(cte.args["alias"].this)
            if with_.args.get("recursive"):
                translation.ctes = translation.ctes | {name: {}}
            translation.descend(cte)
            translation.ctes = translation.ctes | {name: {} if cte.alias_column_names else _kinds(cte.this)}
    translation.visible = Visible()
    if isinstance(node, exp.Select):
        node.set("expressions", [_named(each) for each in node.expressions])
        share_parsing([] if node.args.get("group") else node.expressions)
    translation.descend_into(node, "from_", "joins")
    translation.descend(node, "with_", "from_", "joins")
    if isinstance(node, exp.Select):
        node.meta["kinds"] = translation.visible.selected(node.expressions)
    translation.ctes, translation.visible = outer
    return node


def _kinds(query: Expr) -> Kinds:
    kinds: Kinds = query.meta.get("kinds", {})
    return kinds


def _bring_in(translation: Translation, relation: Expr, name: str, kinds: Kinds) -> None:
    """Make a relation's columns known to its query, unless it is no part of the FROM clause or renames them."""
    outermost = relation
    while isinstance(outermost.parent, exp.Subquery) and not outermost.parent.alias_column_names:
        outermost = outermost.parent
    if isinstance(outermost.parent, _READERS) and outermost.arg_key in ("this", "using"):
        renamed = relation.alias_column_names or relation.args.get("pivots")
        translation.visible.add(relation.alias or name, {} if renamed else kinds)


def _named(selected: Expr) -> Expr:
    """Snowflake names a column that has no alias after its text."""
    if isinstance(selected, exp.Alias | exp.Star | exp.Column):
        return selected
    text = SNOWFLAKE.generate(selected).replace(OWN, "").upper()
    return exp.Alias(this=selected, alias=exp.Identifier(this=text, quoted=True))


@rule(exp.TableSample)
def _sample(translation: Translation, node: exp.TableSample) -> Expr:
    if node.args.get("size"):
        node.set("method", exp.var("RESERVOIR"))
    return translation.descend(node)


@rule(exp.Table)
def _table(translation: Translation, node: exp.Table) -> Expr:
    if not isinstance(node.this, exp.Identifier):
        raise not_covered(f"reading from {node.this.sql('snowflake')}")
    parts = table_parts(node)
    if len(parts) == 1 and parts[0] in translation.ctes:
        _bring_in(translation, translation.descend(node), fold(parts[0]), translation.ctes[parts[0]])
        return node
    if node.args.get("when") or node.args.get("changes"):
        raise not_covered("Time Travel")
    name = translation.qualify(parts)
    translation.descend(node, "this", "db", "catalog")
    if name.schema == "INFORMATION_SCHEMA":
        place = f"({translation.source(listings.information_schema(translation.engine, name))})"
        node.set("alias", node.args.get("alias") or exp.TableAlias(this=exp.Var(this=identifier(name.name))))
    else:
        place = translation.engine.table(name)
        _bring_in(translation, node, fold(name.name), _stored_kinds(translation.columns(name)))
    node.set("this", exp.Var(this=place))
    node.set("db", None)
    node.set("catalog", None)
    return node


def _stored_kinds(columns: Iterable[tuple[str, str]]) -> Kinds:
    return {fold(name): KIND_OF_STORED.get(type_, "plain") for name, type_ in columns}


def table_parts(table: exp.Table) -> list[str]:
    return [stored_name(part) for part in table.parts]


@rule(exp.Subquery)
def _subquery(translation: Translation, node: exp.Subquery) -> Expr:
    """Snowpark puts a table's name in brackets, which DuckDB does not take."""
    inner = translation.descend(node).this
    _bring_in(translation, node, "", _kinds(inner))
    if not isinstance(inner, exp.Table | exp.TableFromRows) or inner.args.get("joins"):
        return node
    for key in ("alias", "joins", "pivots", "sample"):
        inner.set(key, node.args.get(key) or inner.args.get(key))
    return inner


@rule(exp.Values)
def _values(translation: Translation, node: exp.Values) -> Expr:
    rows = translation.descend(node).expressions
    if not translation.describing and any(kind_of_node(cell) == "variant" for row in rows for cell in row.expressions):
        raise compilation_error("Invalid expression in VALUES clause: use INSERT ... SELECT for a VARIANT.", 2014)
    alias = node.args.get("alias") or exp.TableAlias(this=exp.to_identifier("VALUES", quoted=True))
    if not alias.columns:
        alias.set("columns", [exp.to_identifier(f"COLUMN{place + 1}") for place in range(len(rows[0].expressions))])
    node.set("alias", alias)
    return node


@rule(exp.TableFromRows, exp.Lateral)
def _table_function(translation: Translation, node: Expr) -> Expr:
    if (call := dotted_call(node.this)) is None:
        return translation.descend(node)
    query = _rows_of(translation, *call)
    translation.descend(node, "this")
    _bring_in(translation, node, "", _FLATTENED_KINDS if call[0] == ["FLATTEN"] else {})
    return exp.Subquery(this=exp.Var(this=query), alias=node.args.get("alias"), joins=node.args.get("joins"))


def _rows_of(translation: Translation, parts: list[str], given: list[Expr]) -> str:
    engine = translation.engine
    if parts == ["FLATTEN"]:
        return _flatten(translation, given)
    if parts == ["RESULT_SCAN"] and len(given) == 1:
        query_id = engine.query_id(int(given[0].to_py())) if given[0].is_number else translation.visit(given[0]).name
        return translation.source(engine.result(query_id or ""))
    if parts[-2:] == ["INFORMATION_SCHEMA", "TASK_HISTORY"]:
        named = {each.this.name.upper(): each.expression.name for each in given if isinstance(each, exp.Kwarg)}
        return translation.source(listings.task_history(engine, named.get("TASK_NAME")))
    name = translation.qualify(parts)
    if overloads := engine.catalogue.find("PROCEDURE", name):
        return translation.source(procedures.select_from(translation, *choose(overloads, given)))
    if not (overloads := [each for each in engine.catalogue.find("FUNCTION", name) if each.returns == "TABLE"]):
        raise compilation_error(f"Unknown table function {'.'.join(parts)}", 2143)
    function, bound = choose(overloads, given)
    macros.ensure(translation, function)
    return f"SELECT * FROM {identifier(function.key)}({', '.join(cast_arguments(translation, function, bound))})"


def _flatten(translation: Translation, given: list[Expr]) -> str:
    if given and not isinstance(given[0], exp.Kwarg) and isinstance(given[-1], exp.Kwarg):
        given = [exp.Kwarg(this=exp.var("INPUT"), expression=given[0]), *given[1:]]
    source, path, outer, recursive, mode = _FLATTEN.bind(given)
    if recursive.to_py():
        raise not_covered("a recursive FLATTEN")
    if path.name:
        source = exp.JSONExtract(this=source, expression=SNOWFLAKE.to_json_path(exp.Literal.string(path.name)))
    return _FLATTENED.format(
        input=translation.value(source).only("variant", "FLATTEN"),
        path=translation.sql(path),
        dot="'.'" if path.name else "''",
        outer=", unnest([0])" if outer.to_py() else "",
        arrays=mode.name.upper() != "OBJECT",
        objects=mode.name.upper() != "ARRAY",
    )
