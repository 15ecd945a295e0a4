"""A pytest plugin that fails a test if the embedded warehouse ran a statement which Snowflake might not.

Each shape of statement is read once. The embedded warehouse's own tests, which probe its limits, are left out.
"""

import re
from pathlib import Path

import pytest

from evalhouse_embedded.connector.cursor import Cursor
from tests.support import snowflake_sql

_VARYING = re.compile(r"'[^'\\]*(?:(?:\\.|'')[^'\\]*)*'|[0-9A-F]{32}|SNOWPARK_TEMP_\w+|\b[lr]_\w{4}_|\d+", re.DOTALL)
_EXEMPT = Path(__file__).parents[1] / "embedded"

_seen = set()
_found = []
_perform = Cursor.perform


def _checked(cursor, sql, action, **options):
    result = _perform(cursor, sql, action, **options)
    engine = cursor.connection.engine
    procedure = engine.scope.procedure if engine.in_imported_procedure else None
    role = procedure and ("READER" if "READ_ONLY" in procedure.options else "USER")
    shape = role, _VARYING.sub("", sql)
    # COPY INTO is only how the embedded write_pandas names itself, and a describe may hold an unfinished query.
    if shape not in _seen and not options.get("is_describe") and not sql.startswith("COPY INTO"):
        _seen.add(shape)
        functions = [each.name.name for kind in ("FUNCTION", "PROCEDURE") for each in engine.catalogue.all(kind)]
        problems = snowflake_sql.problems_of(sql, functions)
        if role and not problems and (tree := snowflake_sql.tree_of(sql)):
            problems = snowflake_sql.query_problems(tree) + snowflake_sql.privilege_problems(tree, role)
        _found.extend(f"A statement {problem}:\n{' '.join(sql.split()):.2000}" for problem in problems)
    return result


@pytest.fixture(autouse=True)
def _sent_only_snowflake_sql(request):
    Cursor.perform = _perform if request.path.is_relative_to(_EXEMPT) else _checked
    yield
    problems, _found[:] = list(_found), []
    assert not problems, "\n\n".join(problems)
