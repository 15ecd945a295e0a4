"""A pytest plugin that fails a test if the embedded warehouse ran a statement which Snowflake might not.

It also fails one if Snowpark was told a query's columns, and a real describe gives others; or if a query with
bound values follows IN, where Snowpark drops them.

Each shape of statement is read once. The embedded warehouse's own tests, which probe its limits, are left out.
"""

import re
from pathlib import Path

import pytest
from snowflake.snowpark import Column, DataFrame
from snowflake.snowpark._internal.analyzer.snowflake_plan import SnowflakePlan

from evalhouse_core.names import unquote_identifier
from evalhouse_embedded.connector.cursor import Cursor
from evalhouse_embedded.statements.dispatch import run_statement
from evalhouse_procedures.storage import known_columns
from tests.support import snowflake_sql

_VARYING = re.compile(r"'[^'\\]*(?:(?:\\.|'')[^'\\]*)*'|[0-9A-F]{32}|SNOWPARK_TEMP_\w+|\b[lr]_\w{4}_|\d+", re.DOTALL)
_UPLOADING = re.compile(r"COPY INTO|.*(_STAGE|_FORMAT TYPE = PARQUET|_FORMAT'\)\)|\(INFERRED VARIANT\))$")
_EXEMPT = Path(__file__).parents[1] / "embedded"

_seen = set()
_found = []
_perform = Cursor.perform
_derive_names = known_columns._derive_names
_isin = Column.isin


def _checked(cursor, sql, action, **options):
    result = _perform(cursor, sql, action, **options)
    engine = cursor.connection.engine
    procedure = engine.scope.procedure if engine.in_imported_procedure else None
    role = procedure and ("READER" if "READ_ONLY" in procedure.options else "USER")
    shape = role, _VARYING.sub("", sql)
    _found.extend(f"A statement {problem}:\n{sql}" for problem in snowflake_sql.creation_problems(sql))
    # The embedded write_pandas only outlines its statements, and a describe may hold an unfinished query.
    if shape not in _seen and not options.get("is_describe") and not _UPLOADING.match(sql):
        _seen.add(shape)
        functions = [each.name.name for kind in ("FUNCTION", "PROCEDURE") for each in engine.catalogue.all(kind)]
        problems = snowflake_sql.problems_of(sql, functions)
        if role and not problems and (tree := snowflake_sql.tree_of(sql)):
            problems = snowflake_sql.query_problems(tree) + snowflake_sql.privilege_problems(tree, role)
        _found.extend(f"A statement {problem}:\n{' '.join(sql.split()):.2000}" for problem in problems)
    return result


def _checked_names(node):
    """Compare derived names with a describe that no observer counts, once for each list of names."""
    names = _derive_names(node)
    if names and isinstance(node, SnowflakePlan) and node.schema_query and (shape := tuple(names)) not in _seen:
        _seen.add(shape)
        binds = node.queries[-1].params
        real = run_statement(node.session.engine, node.schema_query, binds, describing=True).columns
        if (told := sorted(map(unquote_identifier, names))) != (real := sorted(column.name for column in real)):
            _found.append(
                f"Snowpark was told the columns {told} of a query that has {real}. After a migration, run "
                f"`python -m sql.write_columns`.\n{' '.join(node.schema_query.split()):.2000}"
            )
    return names


def _checked_isin(column, *values, **options):
    plans = [it._plan for it in values if isinstance(it, DataFrame) and isinstance(it._plan, SnowflakePlan)]
    _found.extend(f"A subquery loses its binds:\n{it.queries[-1].sql:.2000}" for it in plans if it.queries[-1].params)
    return _isin(column, *values, **options)


@pytest.fixture(autouse=True)
def _sent_only_snowflake_sql(request):
    known_columns._derive_names = _checked_names
    Column.isin = _checked_isin
    Cursor.perform = _perform if request.path.is_relative_to(_EXEMPT) else _checked
    yield
    problems, _found[:] = list(_found), []
    assert not problems, "\n\n".join(problems)
