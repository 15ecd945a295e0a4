"""Snowflake's object names, and the names under which DuckDB stores them.

The Snowflake schema D.S is the DuckDB schema "D.S". DuckDB ignores the case of names and Snowflake does not, so a
name with lower-case letters gets a suffix that records which letters they are.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from evalhouse_core.names import quote_identifier

_PLAIN = re.compile(r"[A-Z_][A-Z0-9_$]*")
_CASE_SUFFIX = re.compile(r"§[0-9a-f]+§")


class Name(NamedTuple):
    """The full name of an object, each part as Snowflake stores it."""

    database: str
    schema: str
    name: str

    def __str__(self) -> str:
        return ".".join(part if _PLAIN.fullmatch(part) else quote_identifier(part) for part in self)

    @property
    def container(self) -> str:
        """The DuckDB schema that holds the object."""
        return encode_case(f"{self.database}.{self.schema}")

    @property
    def place(self) -> str:
        """The full DuckDB identifier of the permanent table or view with this name."""
        return f"warehouse.{quote_identifier(self.container)}.{identifier(self.name)}"


def split_container(container: str) -> tuple[str, str]:
    """The database and the schema that a DuckDB schema stands for."""
    database, _, schema = decode_case(container).partition(".")
    return database, schema


@lru_cache(maxsize=4096)
def encode_case(name: str) -> str:
    """Add the suffix that keeps a name apart from those that differ from it only in case."""
    mask = sum(1 << place for place, letter in enumerate(name) if letter.islower())
    return f"{name}§{mask:x}§" if mask else name


def decode_case(text: str) -> str:
    """Remove the case suffixes from text that came from DuckDB, such as a column's name or an error."""
    return _CASE_SUFFIX.sub("", text) if "§" in text else text


def identifier(name: str) -> str:
    """Quote a Snowflake name as a DuckDB identifier."""
    return quote_identifier(encode_case(name))


def literal(text: str) -> str:
    """Quote text as a DuckDB string."""
    return "'" + text.replace("'", "''") + "'"
