"""CREATE, ALTER and DROP of tables and views. As on Snowflake, keys are accepted and not enforced."""

import duckdb
from sqlglot import Expr, exp

from evalhouse_embedded.database.ai_complete import allow_interrupt
from evalhouse_embedded.database.result_sets import Column, Result, convert_columns, find_columns
from evalhouse_embedded.dialect.casts import to_sql_type
from evalhouse_embedded.dialect.identifiers import Name, identifier
from evalhouse_embedded.dialect.sql_errors import missing_error, unsupported_error
from evalhouse_embedded.dialect.syntax import Statement, parse
from evalhouse_embedded.execution.engine import Engine
from evalhouse_embedded.statements.ddl_head import DdlHead
from evalhouse_embedded.statements.plan_runner import PlanSlot, connect_for
from evalhouse_embedded.translation.dml_planner import DuckPlan, parse_query
from evalhouse_embedded.translation.translator import Translation, stored_name

_CREATE_TABLE = Statement("CREATE TABLE T").tokens
_ALTER_TABLE = Statement("ALTER TABLE T").tokens
_NOT_ENFORCED = (exp.PrimaryKeyColumnConstraint, exp.UniqueColumnConstraint, exp.Reference, exp.CommentColumnConstraint)
_ENFORCED = (exp.NotNullColumnConstraint, exp.CheckColumnConstraint, exp.DefaultColumnConstraint)


def create_table(engine: Engine, head: DdlHead, statement: Statement) -> Result:
    name = engine.qualify_new(head.parts)
    tree = parse(_CREATE_TABLE + statement.tokens[statement.place :])
    translation = Translation(engine, bound=statement.bound)
    parts = tree.this.expressions if isinstance(tree.this, exp.Schema) else []
    if original := tree.args.get("clone") or tree.find(exp.LikeProperty):
        source = f"FROM {translation.sql(original.this)} WHERE {isinstance(original, exp.Clone)}"
    else:
        source = translation.sql(tree.expression) if tree.expression else ""
    with engine.connect("read", translation.sources(), source if source and head.temporary else None) as duck:
        body = f"AS {_apply_columns(duck, source, parts)}" if source else _translate_definitions(translation, parts)
        return head.report_created() if make_table(engine, duck, head, name, body) else head.report_existing()


def copy_query(engine: Engine, head: DdlHead, _: Statement, query: str) -> Result:
    """CREATE TEMPORARY TABLE AS with no list of columns, as procedures send it. Its plan is cached."""
    name = engine.qualify_new(head.parts)
    cache, translation = PlanSlot(engine, f"AS {query}", describing=False), Translation(engine)
    if (plan := cache.recall()) is None:
        source = translation.sql(parse_query(Statement(query, ())))
        with engine.connect("read", translation.sources(), source) as duck:
            cache.keep(plan := DuckPlan("SELECT", _apply_columns(duck, source, [])), translation)
    with connect_for(engine, plan, translation.sources()) as duck:
        made = make_table(engine, duck, head, name, f"AS {plan.sql}")
    return head.report_created() if made else head.report_existing()


def make_table(engine: Engine, duck: duckdb.DuckDBPyConnection, head: DdlHead, name: Name, body: str) -> bool:
    """Create a table. `body` is DuckDB SQL: a list of columns, or AS and a query. False if the table exists."""
    if not head.temporary:
        place = name.place
    elif name in engine.temporary and not head.replace:
        return False
    elif engine.holds_write_lock:
        # A DuckDB transaction may write to one database only, besides its connection's own.
        place = f"temp.main.{identifier(name.name)}"
    else:
        place = engine.temporary_place(name)
    mode = f"{'OR REPLACE' * head.replace} {'TEMP' * place.startswith('temp.')}"
    try:
        with allow_interrupt(body):
            duck.execute(f"CREATE {mode} TABLE {place} {body}")
    except duckdb.CatalogException as error:
        if "already exists" not in str(error):
            raise
        return False
    if head.temporary:
        engine.temporary[name] = place
    engine.forget_columns(place)
    return True


def _apply_columns(duck: duckdb.DuckDBPyConnection, source: str, parts: list[Expr]) -> str:
    """Wrap the query of CREATE TABLE AS so that it has the new table's names and types."""
    columns = [
        Column(stored_name(part.this), to_sql_type(part.kind).stored_as)
        for part in parts
        if isinstance(part, exp.ColumnDef) and part.kind
    ]
    given = find_columns(duck, source)
    if not columns:
        names = [stored_name(part) for part in parts] or [column.name for column in given]
        columns = [Column(name, column.type or "VARCHAR") for name, column in zip(names, given, strict=False)]
    return convert_columns(source, given, columns, named=True)


def _translate_definitions(translation: Translation, parts: list[Expr]) -> str:
    columns = [_translate_column(translation, part) for part in parts if isinstance(part, exp.ColumnDef)]
    rest = [part for part in parts if not isinstance(part, exp.ColumnDef)]
    checks = [translation.sql(check) for part in rest for check in part.find_all(exp.CheckColumnConstraint)]
    return f"({', '.join(columns + checks)})"


def _translate_column(translation: Translation, column: exp.ColumnDef) -> str:
    rules = [each.kind for each in column.constraints if not isinstance(each.kind, _NOT_ENFORCED)]
    if column.kind is None or not all(isinstance(each, _ENFORCED) for each in rules):
        raise unsupported_error(f"the column definition {column.sql('snowflake')}")
    name, type_ = identifier(stored_name(column.this)), to_sql_type(column.kind)
    checks = [f"CHECK (length({name}) <= {size.name})" for size in column.kind.expressions if type_.name == "VARCHAR"]
    return " ".join([name, type_.stored_as, *map(translation.sql, rules), *checks])


def alter_table(engine: Engine, head: DdlHead, statement: Statement) -> Result:
    name = engine.qualify(head.parts)
    translation = Translation(engine)
    if statement.peek() in ("CLUSTER", "SET", "UNSET"):
        changes = []  # Clustering, comments and retention mean nothing here.
    elif statement.accept("RENAME TO"):
        changes = [f"RENAME TO {identifier(_check_new_name(engine, name, statement.take_name()))}"]
    else:
        actions = parse(_ALTER_TABLE + statement.tokens[statement.place :]).args["actions"]
        changes = [change for action in actions for change in _translate_alteration(translation, action)]
    if not engine.has_table(name):
        return head.report_missing(name)
    place = engine.table(name)
    with engine.connect() as duck:
        duck.execute(f"BEGIN; {''.join(f'ALTER TABLE {place} {change};' for change in changes)} COMMIT")
    engine.forget_columns(place)
    return Result.status()


def _check_new_name(engine: Engine, old: Name, parts: list[str]) -> str:
    new = engine.qualify(parts)
    if new.container != old.container or old in engine.temporary:
        raise unsupported_error("renaming a temporary table, or moving a table to another schema")
    return new.name


def _translate_alteration(translation: Translation, action: Expr) -> list[str]:
    if isinstance(action, exp.Schema):
        return [change for column in action.expressions for change in _translate_alteration(translation, column)]
    if isinstance(action, exp.ColumnDef):
        return [
            f"ADD COLUMN {'IF NOT EXISTS' * bool(action.args.get('exists'))} {_translate_column(translation, action)}"
        ]
    if isinstance(action, exp.Drop):
        columns = action.find_all(exp.Identifier)
        optional = "IF EXISTS" * bool(action.args.get("exists"))
        return [f"DROP COLUMN {optional} {identifier(stored_name(column))}" for column in columns]
    if isinstance(action, exp.RenameColumn):
        return [translation.sql(action)]
    raise unsupported_error(f"ALTER TABLE ... {action.sql('snowflake')}")


def create_view(engine: Engine, head: DdlHead, statement: Statement) -> Result:
    name = engine.qualify_new(head.parts)
    names: list[str] = []
    if statement.accept("("):
        while not names or statement.expect(",", ")") == ",":
            names.append(identifier(statement.take_name()[0]))
            statement.take_until(",", ")")
    statement.take_until("AS")
    statement.expect("AS")
    query = Translation(engine, inside=name).sql(parse_query(statement))
    place = engine.temporary_place(name) if head.temporary else name.place
    mode = "OR REPLACE VIEW" if head.replace else "VIEW IF NOT EXISTS" if head.lenient else "VIEW"
    listed = f"({', '.join(names)})" if names else ""
    with engine.connect() as duck:
        duck.execute(f"CREATE {mode} {place} {listed} AS {query}")
    if head.temporary:
        engine.temporary[name] = place
        engine.temporary_views[place] = query + engine.temporary_views.get(place, "") * head.lenient
    engine.forget_columns(place)
    return head.report_created()


def drop(engine: Engine, head: DdlHead, _: Statement) -> Result:
    name = engine.qualify(head.parts)
    place = engine.table(name)
    # A table in temp was made in the open transaction, and only that transaction's connection can see it.
    with engine.connect() if place.startswith("temp.") else engine.warehouse.duck.cursor() as duck:
        try:
            duck.execute(f"DROP {head.kind} {'IF EXISTS' * head.lenient} {place}")
        except duckdb.CatalogException as error:
            if "does not exist" not in str(error):
                raise
            raise missing_error(head.kind.capitalize(), name) from None
    engine.temporary.pop(name, None)
    engine.forget_columns(place)
    return head.report_dropped()
