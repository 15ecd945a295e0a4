"""Keeps a statement's bound JSON and its names of apps and runs out of translation, so that its plan can be cached."""

import re
import secrets
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from evalhouse_embedded.dialect.identifiers import literal
from evalhouse_embedded.translation.dml_planner import DuckPlan

_BOUND = "PARSE_JSON(?)"
_PLANNED = re.compile(r"[\s(]*(SELECT|INSERT|UPDATE|MERGE)\b")
# Each quoted name and each text in turn, so that none is taken for SQL. A text with escapes is left where it is.
_QUOTED = re.compile(
    r"""(?P<name>"[^"]*")(?: = '(?P<compared>[^'\\]+)'(?=\)))?"""
    r"""|'(?P<selected>[^'\\]+)'(?= AS ")|'(?:[^'\\]++|\\.|'')*+'|(?P<other>\$\$|--|//|/\*)""",
    re.DOTALL,
)
_SQL_FIELDS = ("sql", "duplicates", "afterwards", "reply_insert")
_ID = re.compile("'([0-9a-f]{32})'")


def take_out_texts(sql: str, binds: Sequence[Any]) -> tuple[str, Sequence[Any], dict[str, str]]:
    """The statement, the values still to bind, and the texts that are now ids in it."""
    is_json = not binds or (sql.count("?") == sql.count(_BOUND) == len(binds) and all(map(_is_filled, binds)))
    if not (is_json and _PLANNED.match(sql)):
        return sql, binds, {}
    sql, taken = _take_out_constants(sql)
    for text in binds:
        taken[mark := secrets.token_hex(16)] = text
        sql = sql.replace(_BOUND, f"PARSE_JSON('{mark}')", 1)
    return sql, (), taken


def _take_out_constants(sql: str) -> tuple[str, dict[str, str]]:
    """Replace the texts in Snowpark's `("A" = 'text')` and `'text' AS "A"`, which translation only copies."""
    marks: dict[str, str] = defaultdict(partial(secrets.token_hex, 16))
    pieces, end = [], 0
    for found in _QUOTED.finditer(sql):
        if found.lastgroup == "other":  # A comment or another kind of quotes, which may hide anything.
            return sql, {}
        if (part := found.lastgroup) in ("compared", "selected"):
            pieces += [sql[end : found.start(part)], marks[found[part]]]
            end = found.end(part)
    return "".join(pieces) + sql[end:], {mark: text for text, mark in marks.items()}


def _is_filled(bound: object) -> bool:
    """A blank text parses to NULL, which the plan for an id does not allow for."""
    return isinstance(bound, str) and bool(bound.strip())


def put_back_texts(plan: DuckPlan, taken: dict[str, str]) -> DuckPlan:
    """The plan with the texts in place of their ids."""
    if not taken:
        return plan
    put_back = partial(_ID.sub, lambda found: literal(taken[found[1]]) if found[1] in taken else found[0])
    parts: dict[str, Any] = {name: put_back(getattr(plan, name)) for name in _SQL_FIELDS}
    return plan._replace(**parts)
