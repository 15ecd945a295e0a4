"""SELECT, INSERT, UPDATE, DELETE, MERGE and TRUNCATE."""

from collections import Counter
from collections.abc import Sequence

import duckdb
from sqlglot import Expr, exp

from evalhouse_deploy.embedded.engine import Engine
from evalhouse_deploy.embedded.failures import compilation_error, not_covered, sql_error
from evalhouse_deploy.embedded.names import Name, identifier
from evalhouse_deploy.embedded.relations import table_parts
from evalhouse_deploy.embedded.results import Result, columns_of, converted
from evalhouse_deploy.embedded.syntax import Statement, parse
from evalhouse_deploy.embedded.translation import Translation, stored_name

_PAST = {"INSERT": "inserted", "UPDATE": "updated", "DELETE": "deleted"}


def select(engine: Engine, statement: Statement) -> Result:
    translation = Translation(engine, bound=statement.bound)
    sql = translation.sql(parse_query(statement))
    with engine.duck("read", translation.sources()) as duck:
        return Result.fetch(duck, sql, engine.warehouse.storage.spill_folder)


def describe(engine: Engine, statement: Statement) -> Result:
    """A query's columns, without running it."""
    translation = Translation(engine, bound=statement.bound, describing=True)
    sql = translation.sql(parse_query(statement))
    with engine.duck("read", translation.sources()) as duck:
        return Result(columns_of(duck, sql))


def parse_query(statement: Statement) -> Expr:
    tree = parse(statement.tokens[statement.place :])
    if not isinstance(tree, exp.Query):
        raise statement.unexpected()
    return tree


def insert(engine: Engine, statement: Statement) -> Result:
    engine.require_writable("INSERT")
    tree = parse(statement.tokens)
    if not isinstance(tree, exp.Insert):
        raise not_covered("this form of INSERT")
    translation = Translation(engine, bound=statement.bound)
    table, names = insert_target(translation, tree)
    source = translation.sql(tree.expression)
    if isinstance(tree.expression, exp.Values):
        source = f"VALUES {', '.join(map(translation.write, tree.expression.expressions))}"
    overwrite = bool(tree.args.get("overwrite"))
    with engine.duck("change" if overwrite else "append", translation.sources()) as duck:
        sql = insertion(duck, engine, table, names, source)
        if overwrite:
            sql = f"DELETE FROM {engine.table(table)}; {sql}"
        return counted(inserted=count(engine, duck, sql, atomically=overwrite))


def insert_target(translation: Translation, tree: Expr) -> tuple[Name, list[str]]:
    """The table that an INSERT names, and the columns if it lists them."""
    listed = isinstance(tree.this, exp.Schema)
    table = translation.qualify(table_parts(tree.this.this if listed else tree.this))
    return table, [stored_name(column) for column in tree.this.expressions] if listed else []


def insertion(duck: duckdb.DuckDBPyConnection, engine: Engine, table: Name, names: Sequence[str], source: str) -> str:
    """The DuckDB statement that inserts a query's rows, converting them as Snowflake does."""
    columns = {column.name: column for column in engine.columns(table)}
    if unknown := [name for name in names if name not in columns]:
        raise compilation_error(f"invalid identifier '{unknown[0]}'", 904)
    targets = [columns[name] for name in names or columns]
    listed = ", ".join(identifier(column.name) for column in targets)
    return f"INSERT INTO {engine.table(table)} ({listed}) {converted(source, columns_of(duck, source), targets)}"


def count(engine: Engine, duck: duckdb.DuckDBPyConnection, sql: str, *, atomically: bool = False) -> int:
    """Run DuckDB statements, and return how many rows the last one wrote."""
    wrap = atomically and engine.scope.transaction is None
    [(rows,)] = duck.execute(f"BEGIN; {sql}" if wrap else sql).fetchall()
    if wrap:
        duck.execute("COMMIT")
    return int(rows)


def counted(**counts: int) -> Result:
    return Result.of([f"number of rows {what}" for what in counts], [list(counts.values())])


def update_or_delete(engine: Engine, statement: Statement) -> Result:
    verb = statement.peek()
    engine.require_writable(verb)
    translation = Translation(engine, bound=statement.bound)
    tree = parse(statement.tokens)
    _prepare_assignments(translation, tree)
    if verb == "DELETE" and translation.qualify(table_parts(tree.this)) in engine.warehouse.purging:
        engine.warehouse.storage.rewrite_on_close()
    sql = translation.sql(tree)
    with engine.duck("change", translation.sources()) as duck:
        rows = count(engine, duck, sql)
    if verb == "DELETE":
        return counted(deleted=rows)
    return Result.of(["number of rows updated", "number of multi-joined rows updated"], [[rows, 0]])


def _prepare_assignments(translation: Translation, action: Expr) -> None:
    """DuckDB takes no table name before an assigned column, and an assignment is not a comparison."""
    if isinstance(action, exp.Update):
        assignments = [
            exp.Var(this=f"{identifier(stored_name(each.this.this))} = {translation.sql(each.expression)}")
            for each in action.expressions
        ]
        action.set("expressions", assignments)
    elif isinstance(action, exp.Insert) and action.this:
        for column in action.this.expressions:
            column.set("table", None)


def merge(engine: Engine, statement: Statement) -> Result:
    engine.require_writable("MERGE")
    translation = Translation(engine, bound=statement.bound)
    tree = parse(statement.tokens)
    whens = tree.args["whens"].expressions
    for when in whens:
        _prepare_assignments(translation, when.args["then"])
    target_name = identifier(stored_name((tree.this.args.get("alias") or tree.this).this))
    translation.descend(tree)
    target, source, on = (translation.write(tree.args[part]) for part in ("this", "using", "on"))
    conditions = [when.args.get("condition") or exp.true() for when in whens if when.args["matched"]]
    matched = " OR ".join(f"({translation.write(condition.copy())})" for condition in conditions)
    actions = {"DELETE" if isinstance(then := when.args["then"], exp.Var) else then.key.upper() for when in whens}
    sql = f"MERGE INTO {target} USING {source} ON {on} {translation.write(tree.args['whens'])}"
    matches = f"FROM {target}, {source} WHERE ({on}) AND ({matched})"
    twice = f"SELECT 1 {matches} GROUP BY {target_name}.rowid HAVING count(*) > 1"
    with engine.duck("change", translation.sources()) as duck:
        if "UPDATE" in actions and duck.execute(f"{twice} LIMIT 1").fetchall():
            raise sql_error("Duplicate row detected during DML action", 100090, "42P18")
        if len(actions) == 1:
            counts = Counter({next(iter(actions)): count(engine, duck, sql)})
        else:
            counts = Counter(action for (action,) in duck.execute(f"{sql} RETURNING merge_action").fetchall())
    return counted(**{past: counts[action] for action, past in _PAST.items() if action in actions})


def truncate(engine: Engine, statement: Statement) -> Result:
    engine.require_writable("TRUNCATE")
    statement.expect("TRUNCATE TABLE", "TRUNCATE")
    optional = statement.accept("IF EXISTS")
    table = engine.table(engine.qualify(statement.name()))
    with engine.duck("change") as duck:
        try:
            duck.execute(f"DELETE FROM {table}")
        except duckdb.CatalogException:
            if not optional:
                raise
    return Result.status()
