"""Rules for queries and for what they read: tables, VALUES, FLATTEN, table functions and earlier results."""

from collections.abc import Iterable

from sqlglot import Expr, exp

from evalhouse_embedded.database.object_catalogue import Entry, RoutineField
from evalhouse_embedded.dialect.casts import KIND_OF_STORED, parse_type
from evalhouse_embedded.dialect.identifiers import Name, encode_case, identifier
from evalhouse_embedded.dialect.sql_errors import compilation_error, unsupported_error
from evalhouse_embedded.dialect.syntax import OWN_MARK, SNOWFLAKE, parse_text
from evalhouse_embedded.execution.introspection import read_information_schema, read_task_history
from evalhouse_embedded.translation import order_rules  # noqa: F401  Importing it registers its rules.
from evalhouse_embedded.translation.call_rules import cast_arguments, choose_overload, select_from_procedure, split_call
from evalhouse_embedded.translation.kind_inference import Kinds, VisibleColumns, kind_of_node
from evalhouse_embedded.translation.macros import ensure_macro
from evalhouse_embedded.translation.path_rules import share_parsing
from evalhouse_embedded.translation.translator import Translation, rule, stored_name

_READERS = (exp.From, exp.Join, exp.Update, exp.Delete, exp.Merge)
_FLATTEN_DEFAULTS = {"INPUT": None, "PATH": "''", "OUTER": "FALSE", "RECURSIVE": "FALSE", "MODE": "'BOTH'"}
_FLATTEN_ARGUMENTS = tuple(RoutineField(name, "VARIANT", default) for name, default in _FLATTEN_DEFAULTS.items())
_FLATTEN = Entry("FUNCTION", Name("", "", "FLATTEN"), _FLATTEN_ARGUMENTS)
_FLATTENED_KINDS: Kinds = {"KEY": "text", "PATH": "text", "INDEX": "whole", "VALUE": "variant", "THIS": "variant"}
# Lists that are unnested side by side are padded with NULL to the longest, which is how OUTER gets its row.
_FLATTENED = """SELECT CAST(NULL AS BIGINT) AS "SEQ", k AS "KEY",
{path} || coalesce({dot} || k, '[' || i || ']') AS "PATH",
i AS "INDEX", v AS "VALUE", t AS "THIS" FROM (SELECT t, unnest(CASE WHEN is_object THEN json_keys(t) END) AS k,
unnest(CASE WHEN NOT is_object THEN range(len(items)) END) AS i, unnest(items) AS v{outer}
FROM (SELECT t, {objects} AND starts_with(t, '{{') AS is_object,
CASE WHEN is_object THEN json_extract(t, '$.*') WHEN {arrays} THEN json_extract(t, '$[*]') END AS items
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
            translation.ctes = translation.ctes | {name: {} if cte.alias_column_names else _get_kinds(cte.this)}
    translation.visible = VisibleColumns()
    if isinstance(node, exp.Select):
        node.set("expressions", [_add_alias(each) for each in node.expressions])
        share_parsing(node)
    translation.descend_into(node, "from_", "joins")
    translation.descend(node, "with_", "from_", "joins")
    if isinstance(node, exp.Select):
        node.meta["kinds"] = translation.visible.kinds_of(node.expressions)
    translation.ctes, translation.visible = outer
    return node


def _get_kinds(query: Expr) -> Kinds:
    kinds: Kinds = query.meta.get("kinds", {})
    return kinds


def _expose_columns(translation: Translation, relation: Expr, name: str, kinds: Kinds) -> None:
    """Make a relation's columns visible to its query, if it is in the FROM clause. Renamed ones stay unknown."""
    outermost = relation
    while isinstance(outermost.parent, exp.Subquery) and not outermost.parent.alias_column_names:
        outermost = outermost.parent
    if isinstance(outermost.parent, _READERS) and outermost.arg_key in ("this", "using"):
        renamed = relation.alias_column_names or relation.args.get("pivots")
        translation.visible.add(relation.alias or name, {} if renamed else kinds)


def _add_alias(selected: Expr) -> Expr:
    """Give a column with no alias the name that Snowflake gives it: its own SQL text."""
    if isinstance(selected, exp.Alias | exp.Star | exp.Column):
        return selected
    text = SNOWFLAKE.generate(selected).replace(OWN_MARK, "").upper()
    return exp.Alias(this=selected, alias=exp.Identifier(this=text, quoted=True))


@rule(exp.TableSample)
def _sample(translation: Translation, node: exp.TableSample) -> Expr:
    if node.args.get("size"):
        node.set("method", exp.var("RESERVOIR"))
    return translation.descend(node)


@rule(exp.Table)
def _table(translation: Translation, node: exp.Table) -> Expr:
    if not isinstance(node.this, exp.Identifier):
        raise unsupported_error(f"reading from {node.this.sql('snowflake')}")
    parts = table_parts(node)
    if len(parts) == 1 and parts[0] in translation.ctes:
        _expose_columns(translation, translation.descend(node), encode_case(parts[0]), translation.ctes[parts[0]])
        return node
    if node.args.get("when") or node.args.get("changes"):
        raise unsupported_error("Time Travel")
    name = translation.qualify(parts)
    translation.descend(node, "this", "db", "catalog")
    if name.schema == "INFORMATION_SCHEMA":
        place = f"({translation.source(read_information_schema(translation.engine, name))})"
    else:
        place = _read_from(translation, name, node)
        _expose_columns(translation, node, encode_case(name.name), _stored_kinds(translation.columns(name)))
    if place.startswith("("):  # A subquery stands in for the table, and takes its name.
        node.set("alias", node.args.get("alias") or exp.TableAlias(this=exp.Var(this=identifier(name.name))))
    node.set("this", exp.Var(this=place))
    node.set("db", None)
    node.set("catalog", None)
    return node


def _read_from(translation: Translation, name: Name, node: exp.Table) -> str:
    """The table's place in DuckDB, or the subquery that the warehouse's policy has a SELECT read instead."""
    engine = translation.engine
    if (override := engine.find_override(name)) and not translation.inside and node.find_ancestor(exp.Select):
        return f"({Translation(engine, inside=name).sql(parse_text(override))})"
    return engine.table(name)


def _stored_kinds(columns: Iterable[tuple[str, str]]) -> Kinds:
    return {encode_case(name): KIND_OF_STORED.get(type_, "plain") for name, type_ in columns}


def table_parts(table: exp.Table) -> list[str]:
    return [stored_name(part) for part in table.parts]


@rule(exp.Subquery)
def _subquery(translation: Translation, node: exp.Subquery) -> Expr:
    """Remove the brackets that Snowpark puts around a table's name, which DuckDB refuses."""
    inner = translation.descend(node).this
    _expose_columns(translation, node, "", _get_kinds(inner))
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
    if (call := split_call(node.this)) is None:
        return translation.descend(node)
    query, kinds = _select_from_call(translation, *call)
    translation.descend(node, "this")
    _expose_columns(translation, node, "", kinds)
    return exp.Subquery(this=exp.Var(this=query), alias=node.args.get("alias"), joins=node.args.get("joins"))


def _select_from_call(translation: Translation, parts: list[str], given: list[Expr]) -> tuple[str, Kinds]:
    engine = translation.engine
    if parts == ["FLATTEN"]:
        return _flatten(translation, given), _FLATTENED_KINDS
    if parts == ["RESULT_SCAN"] and len(given) == 1:
        query_id = engine.query_id(int(given[0].to_py())) if given[0].is_number else translation.visit(given[0]).name
        return translation.source(engine.result(query_id or "")), {}
    if parts[-2:] == ["INFORMATION_SCHEMA", "TASK_HISTORY"]:
        named = {each.this.name.upper(): each.expression.name for each in given if isinstance(each, exp.Kwarg)}
        return translation.source(read_task_history(engine, named.get("TASK_NAME"))), {}
    name = translation.qualify(["SNOWFLAKE", "LOCAL", *parts] if parts == ["AGENT_TRACE_TABLE"] else parts)
    if overloads := engine.catalogue.find("PROCEDURE", name):
        return translation.source(select_from_procedure(translation, *choose_overload(overloads, given))), {}
    if not (overloads := [each for each in engine.catalogue.find("FUNCTION", name) if each.returns == "TABLE"]):
        raise compilation_error(f"Unknown table function {'.'.join(parts)}", 2143)
    function, bound = choose_overload(overloads, given)
    ensure_macro(translation, function)
    arguments = ", ".join(cast_arguments(translation, function, bound))
    kinds = {encode_case(column.name): parse_type(column.type).kind for column in function.columns}
    return f"SELECT * FROM {identifier(function.key)}({arguments})", kinds


def _flatten(translation: Translation, given: list[Expr]) -> str:
    if given and not isinstance(given[0], exp.Kwarg) and isinstance(given[-1], exp.Kwarg):
        given = [exp.Kwarg(this=exp.var("INPUT"), expression=given[0]), *given[1:]]
    source, path, outer, recursive, mode = _FLATTEN.bind(given)
    if recursive.to_py():
        raise unsupported_error("a recursive FLATTEN")
    if path.name:
        source = exp.JSONExtract(this=source, expression=SNOWFLAKE.to_json_path(exp.Literal.string(path.name)))
    return _FLATTENED.format(
        input=translation.value(source).require("variant", "FLATTEN"),
        path=translation.sql(path),
        dot="'.'" if path.name else "''",
        outer=", unnest([0])" if outer.to_py() else "",
        arrays=mode.name.upper() != "OBJECT",
        objects=mode.name.upper() != "ARRAY",
    )
