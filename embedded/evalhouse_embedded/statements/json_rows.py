"""Keeps a procedure's literal rows of JSON out of translation, so that its statement's plan can be cached."""

import re
import secrets

from evalhouse_embedded.dialect.identifiers import literal
from evalhouse_embedded.translation.dml_planner import DuckPlan

# As Snowpark writes a row of one text. Inside another literal, the opening quote would be doubled.
_ROW = re.compile(r"\('(\{(?:[^'\\]++|\\[\\n]|'')*+)' :: STRING\)")
_VALUES = re.compile(rf"VALUES {_ROW.pattern}(?:, {_ROW.pattern})*+(?!\s*,)")
_PLANNED = re.compile(r"[\s(]*(SELECT|INSERT|UPDATE|MERGE)\b")
_ESCAPE = re.compile(r"\\[\\n]|''")
_MEANINGS = {"\\\\": "\\", "\\n": "\n", "''": "'"}


def take_out_rows(sql: str) -> tuple[str, dict[str, str]]:
    """The statement with one row, an id, for each list of such rows; and each id's rows as DuckDB SQL."""
    taken: dict[str, str] = {}

    def replace(values: re.Match[str]) -> str:
        mark = secrets.token_hex(16)
        texts = (_ESCAPE.sub(lambda found: _MEANINGS[found[0]], text) for text in _ROW.findall(values[0]))
        taken[mark] = ", ".join(f"({literal(text)})" for text in texts)
        return f"VALUES ('{mark}' :: STRING)"

    return _VALUES.sub(replace, sql) if _PLANNED.match(sql) else sql, taken


def put_back_rows(plan: DuckPlan, taken: dict[str, str]) -> DuckPlan:
    """The plan with the rows in place of their ids."""
    for mark, rows in taken.items():
        sql, duplicates = (text.replace(f"('{mark}')", rows) for text in (plan.sql, plan.duplicates))
        assert mark not in sql
        plan = plan._replace(sql=sql, duplicates=duplicates)
    return plan
