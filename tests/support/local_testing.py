"""Evalhouse installed in Snowpark's local testing mode, from snowflake.yml and the migrations."""

import importlib
import json
import pkgutil
from copy import copy
from functools import cache
from types import SimpleNamespace

import pandas as pd
import sqlglot
from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark import types as T
from snowflake.snowpark.functions import parse_json
from sqlglot import exp

from evalhouse.house import House
from evalhouse_core.names import DEFAULT_HOME, unquote_identifier
from evalhouse_core.text import json_text
from evalhouse_deploy import manifest, migrations
from tests.support import patches
from tests.support.patches.expressions import scalar

_TYPES = {
    "VARCHAR": T.StringType(),
    "BIGINT": T.LongType(),
    "INT": T.LongType(),
    "DOUBLE": T.DoubleType(),
    "FLOAT": T.DoubleType(),
    "BOOLEAN": T.BooleanType(),
    "TIMESTAMPNTZ": T.TimestampType(T.TimestampTimeZone.NTZ),
    "ARRAY": T.ArrayType(),
    "OBJECT": T.MapType(),
    "VARIANT": T.VariantType(),
}
_UPLOADED = {"i": T.LongType(), "f": T.DoubleType(), "b": T.BooleanType(), "M": _TYPES["TIMESTAMPNTZ"]}


class SqlNull:
    """What Snowflake passes for a NULL VARIANT."""

    is_sql_null = True


def _snowpark_type(kind):
    return _TYPES[exp.DataType.build(kind, dialect="snowflake").this.name]


@cache
def _procedures():
    """Load the patches, add the declared functions, and return the declared procedures by name."""
    for module in pkgutil.iter_modules(patches.__path__):
        importlib.import_module(f"{patches.__name__}.{module.name}")
    routines = manifest.load_routines()
    for routine in routines:
        if routine.kind == "function":
            scalar(routine.qualified_name, _snowpark_type(routine.returns), strict=False)(_one_row(routine))
    return {routine.name: routine for routine in routines if routine.kind == "procedure"}


def _one_row(routine):
    def call(*values):
        handler = routine.load_handler()
        if not hasattr(handler, "_sf_vectorized_input"):
            return handler(*values)
        kinds = ["string" if parameter.type == "varchar" else object for parameter in routine.signature]
        batch = pd.DataFrame({place: pd.Series([values[place]], dtype=kind) for place, kind in enumerate(kinds)})
        return next(iter(handler(batch)))

    return call


@cache
def _tables():
    """Each table's columns, and the literal rows that the migrations insert."""
    tables = {}
    for script in migrations.list_scripts("migrations"):
        for tree in (sqlglot.parse_one(text, dialect="snowflake") for text in migrations.read_statements(script)):
            if isinstance(tree, exp.Create) and tree.kind == "TABLE":
                fields = [T.StructField(column.name, _snowpark_type(column.kind)) for column in tree.this.expressions]
                tables[tree.this.this.name] = (T.StructType(fields), [])
            elif isinstance(tree, exp.Alter):
                schema, rows = tables[tree.this.name]
                for column in tree.args["actions"]:
                    schema.add(column.name, _snowpark_type(column.kind))
                    rows[:] = [[*row, None] for row in rows]
            elif isinstance(tree, exp.Insert):
                schema, rows = tables[tree.this.this.name]
                names = [column.name for column in tree.this.expressions]
                for row in getattr(tree.expression.find(exp.Values), "expressions", [tree.expression]):
                    values = dict(zip(names, map(_literal, row.expressions), strict=True))
                    rows.append([values.get(name) for name in schema.names])
    return tables


def _new_session():
    return Session.builder.configs({"local_testing": True, "disable_local_testing_telemetry": True}).create()


@cache
def _installed():
    """The tables of a new installation, made once for all sessions to copy."""
    with _new_session() as session:
        for name, (schema, rows) in _tables().items():
            session.create_dataframe(rows, schema).write.save_as_table(f"{DEFAULT_HOME}.{name}")
        return dict(session._conn.entity_registry.table_registry)


def _literal(node):
    if not isinstance(node, exp.Literal | exp.Boolean):
        return None
    return float(node.this) if node.is_number and not node.is_int else node.to_py()


class _Statements:
    """Stands in for `session.sql`, which local testing mode lacks, for transactions, DROP TABLE and bound rows."""

    def __init__(self, session):
        self.session, self.saved = session, None

    def __call__(self, text, params=None):
        if params:
            items = [[json.dumps(item)] for item in json.loads(params[0])]
            schema = T.StructType([T.StructField("ITEM", T.StringType())])
            return self.session.create_dataframe(items, schema).select(parse_json("ITEM").alias("ITEM"))
        return SimpleNamespace(collect=lambda: self.run(text))

    def run(self, text):
        registry = self.session._conn.entity_registry
        if text == "BEGIN":
            self.saved = {name: copy(table) for name, table in registry.table_registry.items()}
        elif text == "ROLLBACK":
            registry.table_registry = self.saved
        elif text.startswith("DROP TABLE IF EXISTS "):
            registry.drop_table(text.removeprefix("DROP TABLE IF EXISTS "))
        elif text != "COMMIT":
            raise NotImplementedError(f"Local testing mode runs no SQL: {text}")
        return []


class _Cursor:
    """A procedure's result, as the connector would give it."""

    def __init__(self, result):
        if isinstance(result, DataFrame):
            self.rows, fields = [tuple(row) for row in result.collect()], result.schema.fields
            self.description = [SimpleNamespace(name=unquote_identifier(field.name)) for field in fields]
            self.floats = [place for place, field in enumerate(fields) if isinstance(field.datatype, T.DoubleType)]
        else:
            self.rows = [(json_text(result),)]

    def fetchall(self):
        return self.rows

    def fetch_pandas_all(self):
        frame = pd.DataFrame(self.rows, columns=range(len(self.description)))
        return frame.astype(dict.fromkeys(self.floats, float))

    def fetch_pandas_batches(self):
        return [self.fetch_pandas_all()] if self.rows else []


class LocalTestingHouse(House):
    """The real client, whose CALLs go to the declared handlers on a local testing session."""

    def __init__(self):
        session = _new_session()
        super().__init__(session, DEFAULT_HOME, owns_session=True)
        self.procedures = _procedures()
        session.sql = _Statements(session)
        session._conn.entity_registry.table_registry = {name: copy(table) for name, table in _installed().items()}

    @property
    def address(self):
        return f"local testing {id(self)}"

    def _write(self, frame, name):
        schema = [T.StructField(column, _UPLOADED.get(frame[column].dtype.kind, T.StringType())) for column in frame]
        rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
        self.session.create_dataframe(rows, T.StructType(schema)).write.save_as_table(
            f"{self.home}.{name}", mode="append"
        )

    def _execute(self, procedure, arguments):
        routine = self.procedures[procedure]
        values = [_argument(parameter, arguments.pop(parameter.name, None)) for parameter in routine.signature]
        assert not arguments, f"{procedure} declares no {list(arguments)}"
        with self.turn:
            return _Cursor(routine.load_handler()(self.session, *values))


def read_default(parameter):
    """A declared default as a Python value."""
    sql = parameter.default or "NULL"
    return sql[1:-1] if sql.startswith("'") else json.loads(sql.lower())


def _argument(parameter, value):
    value = read_default(parameter) if value is None else json.loads(json_text(value))
    return SqlNull() if value is None and parameter.type == "variant" else value
