"""Keeps a statement's bound JSON out of translation, so that its plan can be cached."""

import re
import secrets
from collections.abc import Sequence
from typing import Any

from evalhouse_embedded.dialect.identifiers import literal
from evalhouse_embedded.translation.dml_planner import DuckPlan

_BOUND = "PARSE_JSON(?)"
_PLANNED = re.compile(r"[\s(]*(SELECT|INSERT|UPDATE|MERGE)\b")


def take_out_json(sql: str, binds: Sequence[Any]) -> tuple[str, Sequence[Any], dict[str, str]]:
    """The statement, the values still to bind, and texts by id. If it binds JSON alone, each text is now an id."""
    is_json = sql.count("?") == sql.count(_BOUND) == len(binds) and all(map(_is_filled, binds))
    if not (is_json and _PLANNED.match(sql)):
        return sql, binds, {}
    taken = {secrets.token_hex(16): text for text in binds}
    for mark in taken:
        sql = sql.replace(_BOUND, f"PARSE_JSON('{mark}')", 1)
    return sql, (), taken


def _is_filled(bound: object) -> bool:
    """A blank text parses to NULL, which the plan for an id does not allow for."""
    return isinstance(bound, str) and bool(bound.strip())


def put_back_json(plan: DuckPlan, taken: dict[str, str]) -> DuckPlan:
    """The plan with the texts in place of their ids."""
    for mark, text in taken.items():
        quoted = literal(text)
        parts = {name: getattr(plan, name) for name in ("sql", "duplicates", "afterwards", "reply_insert")}
        plan = plan._replace(**{name: sql.replace(f"'{mark}'", quoted) for name, sql in parts.items()})
    return plan
