"""Translates SELECT, INSERT, UPDATE, DELETE, MERGE and TRUNCATE into plans."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from sqlglot import Expr, exp

from evalhouse_embedded.database.result_sets import Column, convert_columns, find_columns
from evalhouse_embedded.dialect.identifiers import Name, identifier
from evalhouse_embedded.dialect.sql_errors import compilation_error, unknown_column_error, unsupported_error
from evalhouse_embedded.dialect.syntax import Statement, parse
from evalhouse_embedded.translation.relation_rules import table_parts
from evalhouse_embedded.translation.translator import Translation, stored_name

QUERY_WORDS = ("SELECT", "WITH", "(")
ARRIVED_ROWS = "arrived_rows"

# The second part has no rows and no order. So DuckDB keeps none, and each core stores its own rows.
_UNORDERED = "({query}) UNION ALL BY NAME (SELECT NULL AS {column} FROM range(2) WHERE random() < 0 GROUP BY range)"


class DuckPlan(NamedTuple):
    """A translated statement, ready for DuckDB.

    Attributes:
        counts: Which of INSERT, UPDATE and DELETE the result has a count for.
        duplicates: A query that returns a row if a MERGE would update a row twice.
        columns: The answer to a describe.
        erases: Whether the deleted rows must leave no trace in the file.
        afterwards: DuckDB SQL to run in the same transaction.
        reply_insert: For an INSERT of the judge's replies, what inserts ARRIVED_ROWS. `sql` then selects the rows.
        reply_place: The place, among those rows' columns, of the request that its reply is to replace.
    """

    verb: Literal["DESCRIBE", "SELECT", "INSERT", "OVERWRITE", "UPDATE", "DELETE", "MERGE"]
    sql: str = ""
    counts: Sequence[str] = ()
    duplicates: str = ""
    columns: Sequence[Column] = ()
    erases: bool = False
    afterwards: str = ""
    reply_insert: str = ""
    reply_place: int = 0


def _select(translation: Translation, statement: Statement) -> DuckPlan:
    sql = translation.sql(parse_query(statement))
    if translation.describing:
        return DuckPlan("DESCRIBE", columns=_describe_query(translation, sql))
    return DuckPlan("SELECT", sql)


def parse_query(statement: Statement) -> Expr:
    tree = parse(statement.tokens[statement.place :])
    if not isinstance(tree, exp.Query):
        raise statement.syntax_error()
    return tree


def _describe_query(translation: Translation, query: str) -> list[Column]:
    with translation.engine.connect("read", translation.sources()) as duck:
        return find_columns(duck, query)


def _insert(translation: Translation, statement: Statement) -> DuckPlan:
    tree = parse(statement.tokens)
    if not isinstance(tree, exp.Insert):
        raise unsupported_error("this form of INSERT")
    table, names = insert_target(translation, tree)
    reply_column = translation.engine.warehouse.policy.reply_columns.get(table, "")
    translation.defers_judge = translation.engine.in_imported_procedure and reply_column in names
    source = translation.visit(tree.expression)
    if isinstance(source, exp.Values):
        source = exp.Var(this=f"VALUES {', '.join(map(translation.write, source.expressions))}")
    query = translation.write(source)
    given = _describe_query(translation, query)
    if translation.deferred_calls:
        insert = build_insert(translation, table, names, f"FROM {ARRIVED_ROWS}", given)
        return DuckPlan("INSERT", query, reply_insert=insert, reply_place=names.index(reply_column))
    if _copies_large_table(translation):
        query = _UNORDERED.format(query=query, column=identifier(given[0].name))
    sql = build_insert(translation, table, names, query, given)
    if tree.args.get("overwrite"):
        return DuckPlan("OVERWRITE", f"DELETE FROM {translation.engine.table(table)}; {sql}", ["INSERT"])
    warehouse = translation.engine.warehouse
    afterwards = warehouse.policy.after_insert(table, warehouse.storage.processes.number)
    return DuckPlan("INSERT", sql, ["INSERT"], afterwards=afterwards)


def _copies_large_table(translation: Translation) -> bool:
    """Whether a procedure's query reads just one temporary table, of many narrow rows."""
    engine, tables = translation.engine, list(translation.tables)
    if not engine.in_imported_procedure or len(tables) != 1 or tables[0] not in engine.temporary:
        return False
    size = translation.measure(tables[0])
    return size.is_narrow and not size.is_small


def insert_target(translation: Translation, tree: Expr) -> tuple[Name, list[str]]:
    """The table that an INSERT names, and the columns if it lists them."""
    listed = isinstance(tree.this, exp.Schema)
    table = translation.qualify(table_parts(tree.this.this if listed else tree.this))
    return table, [stored_name(column) for column in tree.this.expressions] if listed else []


def build_insert(
    translation: Translation, table: Name, names: Sequence[str], query: str, given: Sequence[Column]
) -> str:
    """The DuckDB statement that inserts a query's rows, converting them as Snowflake does."""
    columns = {column.name: column for column in translation.columns(table)}
    if unknown := [name for name in names if name not in columns]:
        raise unknown_column_error(unknown[0])
    targets = [columns[name] for name in names or columns]
    listed = ", ".join(identifier(column.name) for column in targets)
    return f"INSERT INTO {translation.engine.table(table)} ({listed}) {convert_columns(query, given, targets)}"


def _update(translation: Translation, statement: Statement) -> DuckPlan:
    tree = parse(statement.tokens)
    columns = _find_target_columns(translation, tree)
    translation.descend_into(tree, "this", "from_", "where")
    _assign(translation, tree, columns)
    return DuckPlan("UPDATE", translation.write(tree), ["UPDATE"])


def _delete(translation: Translation, statement: Statement) -> DuckPlan:
    tree = parse(statement.tokens)
    erases = translation.qualify(table_parts(tree.this)) in translation.engine.warehouse.policy.erased_tables
    _find_target_columns(translation, tree)
    return DuckPlan("DELETE", translation.sql(tree), ["DELETE"], erases=erases)


def _truncate(translation: Translation, statement: Statement) -> DuckPlan:
    statement.expect("TRUNCATE TABLE", "TRUNCATE")
    optional = statement.accept("IF EXISTS")
    table = translation.qualify(statement.take_name())
    if optional and not translation.engine.has_table(table):
        translation.reusable = False
        return DuckPlan("DELETE", "SELECT 0", ["DELETE"])
    translation.columns(table)
    return DuckPlan("DELETE", f"DELETE FROM {translation.engine.table(table)}", ["DELETE"])


def _merge(translation: Translation, statement: Statement) -> DuckPlan:
    tree = parse(statement.tokens)
    columns = _find_target_columns(translation, tree)
    target_name = identifier(stored_name((tree.this.args.get("alias") or tree.this).this))
    target, source, on = (translation.sql(tree.args[part]) for part in ("this", "using", "on"))
    actions, matched = set(), []
    for when in tree.args["whens"].expressions:
        condition = translation.sql(when.args.get("condition") or exp.true())
        when.set("condition", exp.Var(this=condition) if when.args.get("condition") else None)
        matched += [f"({condition})"] if when.args["matched"] else []
        then = when.args["then"]
        actions.add("DELETE" if isinstance(then, exp.Var) else then.key.upper())
        _assign(translation, then, columns)
    sql = f"MERGE INTO {target} USING {source} ON {on} {translation.write(tree.args['whens'])}"
    matches = f"FROM {target}, {source} WHERE ({on}) AND ({' OR '.join(matched)})"
    twice = f"SELECT 1 {matches} GROUP BY {target_name}.rowid HAVING count(*) > 1 LIMIT 1"
    return DuckPlan("MERGE", sql, sorted(actions), twice if "UPDATE" in actions else "")


def _find_target_columns(translation: Translation, tree: Expr) -> dict[str, Column]:
    """The columns of the table that a statement changes, by name."""
    if not isinstance(tree.this, exp.Table):
        raise unsupported_error(f"this form of {tree.key.upper()}")
    return {column.name: column for column in translation.columns(translation.qualify(table_parts(tree.this)))}


def _assign(translation: Translation, action: Expr, columns: dict[str, Column]) -> None:
    """Rewrite the SET list of an update, or the columns and values of a MERGE's insert."""

    def stored(name: str, node: Expr) -> str:
        if name not in columns:
            raise unknown_column_error(name)
        return translation.value(node).convert_for(name, columns[name].type)

    if isinstance(action, exp.Update):
        pairs = [(stored_name(each.this.this), each.expression) for each in action.expressions]
        action.set("expressions", [exp.Var(this=f"{identifier(name)} = {stored(name, node)}") for name, node in pairs])
    elif isinstance(action, exp.Insert):
        names = [stored_name(each.this) for each in action.this.expressions] if action.this else list(columns)
        if len(names) != len(values := action.expression.expressions):
            raise compilation_error("Insert value list does not match column list", 2020, "21S01")
        action.set("this", exp.Var(this=f"({', '.join(map(identifier, names))})"))
        action.set("expression", exp.Var(this=f"({', '.join(map(stored, names, values))})"))


PLANNERS: dict[str, Callable[[Translation, Statement], DuckPlan]] = {
    **dict.fromkeys(QUERY_WORDS, _select),
    "INSERT": _insert,
    "UPDATE": _update,
    "DELETE": _delete,
    "MERGE": _merge,
    "TRUNCATE": _truncate,
}
