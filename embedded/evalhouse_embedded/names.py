"""Snowflake's names, and how DuckDB stores them.

Every Snowflake schema is a schema called "DATABASE.SCHEMA" in one DuckDB file. DuckDB ignores the case of names,
so a name with lower-case letters carries a suffix that spells its case out.
"""

import re
from functools import lru_cache
from typing import NamedTuple

_PLAIN = re.compile(r"[A-Z_][A-Z0-9_$]*")
_CASE_SUFFIX = re.compile(r"§[0-9a-f]+§")


class Name(NamedTuple):
    """The full name of an object, each part as Snowflake stores it."""

    database: str
    schema: str
    name: str

    def __str__(self) -> str:
        return ".".join(part if _PLAIN.fullmatch(part) else _quoted(part) for part in self)

    @property
    def container(self) -> str:
        """The DuckDB schema that holds the object."""
        return fold(f"{self.database}.{self.schema}")


def split_container(container: str) -> tuple[str, str]:
    """The database and the schema that a DuckDB schema stands for."""
    database, _, schema = unfold(container).partition(".")
    return database, schema


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """The name under which DuckDB keeps a case-sensitive one."""
    mask = sum(1 << place for place, letter in enumerate(name) if letter.islower())
    return f"{name}§{mask:x}§" if mask else name


def unfold(text: str) -> str:
    """Text from DuckDB with the names in it as Snowflake has them."""
    return _CASE_SUFFIX.sub("", text) if "§" in text else text


def identifier(name: str) -> str:
    """A Snowflake name as a DuckDB identifier."""
    return _quoted(fold(name))


def schema_identifier(name: Name) -> str:
    """The DuckDB identifier of the schema that holds an object."""
    return f"warehouse.{_quoted(name.container)}"


def literal(text: str) -> str:
    """Text as a DuckDB string."""
    return "'" + text.replace("'", "''") + "'"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
