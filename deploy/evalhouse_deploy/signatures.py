"""Finds the procedures and functions in a schema that snowflake.yml does not declare."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from snowflake.snowpark import Session

from evalhouse_core.errors import ConflictError, format_names
from evalhouse_core.names import quote_identifier, split_home
from evalhouse_deploy.manifest import load_routines

_OUR_PACKAGES = ("evalhouse_procedures.", "evalhouse_udfs.")
_STORED_AS = {"INTEGER": "NUMBER", "BIGINT": "NUMBER"}
_ARGUMENT = re.compile(r'(?:"[^"]*"|[\w$]+) (\w+)(?:\([^)]*\))?[^,]*')


class Signature(NamedTuple):
    """A routine's kind, name and argument types, which together identify it on Snowflake."""

    kind: str
    name: str
    types: tuple[str, ...]

    def sql(self, home: str) -> str:
        return f"{self.kind} {home}.{quote_identifier(self.name)}({', '.join(self.types)})"


def find_replaced(session: Session, home: str) -> list[Signature]:
    """List an earlier release's routines, which would make ours ambiguous. Raise on anyone else's procedure."""
    declared = set()
    for routine in load_routines(home):
        types = (parameter.type.upper() for parameter in routine.signature)
        declared.add(Signature(routine.kind.upper(), routine.name, tuple(_STORED_AS.get(it, it) for it in types)))
    ours, foreign = [], []
    for signature, language in _list_installed(session, home):
        if signature in declared:
            continue
        if language == "PYTHON" and _read_handler(session, signature, home).startswith(_OUR_PACKAGES):
            ours.append(signature)
        elif signature.kind == "PROCEDURE":
            foreign.append(signature.name)
    if foreign:
        raise ConflictError(
            f"{home} holds procedures that are not Evalhouse's: {format_names(foreign)}. Its roles may call every "
            "procedure there, so move them to another schema."
        )
    return ours


def _list_installed(session: Session, home: str) -> Iterator[tuple[Signature, str]]:
    database, schema = split_home(home)
    for kind in ("PROCEDURE", "FUNCTION"):
        query = (
            f"SELECT {kind}_NAME, ARGUMENT_SIGNATURE, {kind}_LANGUAGE FROM {database}.INFORMATION_SCHEMA.{kind}S "
            f"WHERE {kind}_SCHEMA = '{schema}'"
        )
        for name, arguments, language in session.sql(query).collect():
            yield Signature(kind, name, tuple(_ARGUMENT.findall(arguments))), language


def _read_handler(session: Session, signature: Signature, home: str) -> str:
    properties = {row[0]: row[1] for row in session.sql(f"DESCRIBE {signature.sql(home)}").collect()}
    return str(properties.get("handler"))
