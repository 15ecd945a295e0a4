"""Procedures, functions, tasks and stages. DuckDB has no such objects, so they are rows of one table."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import duckdb
import msgspec
from sqlglot import Expr, exp

from evalhouse_embedded.dialect.casts import parse_type
from evalhouse_embedded.dialect.identifiers import Name, literal
from evalhouse_embedded.dialect.sql_errors import compilation_error
from evalhouse_embedded.dialect.syntax import parse_text

# Options of a procedure that Snowflake does not have. An application may set them on the procedures that it declares.
READ_ONLY = "READ_ONLY"  # Every statement that writes is refused.
REPEATABLE = "REPEATABLE"  # A call that ran out of memory may be run again from its start.
DECIMALS_AS_TEXT = "DECIMALS_AS_TEXT"  # Decimals inside a VARIANT argument reach the handler as text.
_TABLE = "warehouse.main.catalogue"


class RoutineField(NamedTuple):
    """An argument, or a column of a returned table. The type and the default are Snowflake SQL."""

    name: str
    type: str
    default: str | None = None


@dataclass(frozen=True)
class Entry:
    """A PROCEDURE, FUNCTION, TASK or STAGE, or a NOTE in which an application keeps some text."""

    kind: str
    name: Name
    arguments: tuple[RoutineField, ...] = ()
    returns: str = ""
    columns: tuple[RoutineField, ...] = ()
    body: str = ""
    options: dict[str, str] = field(default_factory=dict)
    temporary: bool = False  # It is gone once the warehouse closes.

    @property
    def types(self) -> tuple[str, ...]:
        return tuple(parse_type(argument.type).name for argument in self.arguments)

    @property
    def key(self) -> str:
        """The entry's unique key, which tells overloads apart. It is also a function's name in DuckDB."""
        return f"{self.kind} {self.name}({', '.join(self.types)})"

    @property
    def language(self) -> str:
        return self.options.get("LANGUAGE", "SQL")

    @property
    def required(self) -> int:
        """The number of arguments that have no default."""
        return sum(argument.default is None for argument in self.arguments)

    def bind(self, given: list[Expr]) -> list[Expr]:
        """Match a call's named or positional arguments to the declared ones, and fill in the defaults."""
        names = [argument.name for argument in self.arguments]
        named = {each.this.name.upper(): each.expression for each in given if isinstance(each, exp.Kwarg)}
        if named and len(named) != len(given):
            raise compilation_error(f"illegally mixing named and positional arguments for function {self.name.name}")
        if unknown := [name for name in named if name not in names]:
            raise self._mismatch(f"named arguments [{', '.join(unknown)}] do not match any signature")
        if len(given) > len(names):
            raise self._mismatch(f"too many arguments, expected {len(names)}, got {len(given)}")
        values = named or dict(zip(names, given, strict=False))
        if absent := [each.name for each in self.arguments if each.name not in values and each.default is None]:
            raise self._mismatch(f"not enough arguments, missing {', '.join(absent)}")
        return [values.get(each.name) or parse_text(each.default or "NULL") for each in self.arguments]

    def _mismatch(self, problem: str) -> Exception:
        signature = ", ".join(argument.name for argument in self.arguments)
        return compilation_error(f"{problem} for function {self.name.name}({signature})", 939, "22023")


class Catalogue:
    """The entries of one warehouse. Readers need no lock: a change replaces the whole dictionary."""

    def __init__(self, duck: duckdb.DuckDBPyConnection) -> None:
        self._duck = duck
        self.version = 0
        self._lock = threading.Lock()
        self._entries: dict[tuple[str, Name], list[Entry]] = {}
        self._by_key: dict[str, Entry] = {}
        self._stored: dict[str, str] = {}

    def load(self) -> list[Entry]:
        """Read the table, which another process may have changed. Return the entries that were replaced or dropped."""
        with self._lock, self._duck.cursor() as duck:
            try:
                stored = dict(duck.execute(f"SELECT key, entry FROM {_TABLE}").fetchall())
            except duckdb.CatalogException:
                duck.execute(f"CREATE TABLE {_TABLE} (key VARCHAR, entry VARCHAR)")
                stored = {}
            if stored == self._stored:
                return []
            old, decoder = self._by_key, msgspec.json.Decoder(Entry)
            temporary = {key: entry for key, entry in old.items() if entry.temporary}
            self._index({key: decoder.decode(text) for key, text in stored.items()} | temporary)
            self._stored = stored
            return [entry for key, entry in old.items() if entry != self._by_key.get(key)]

    def find(self, kind: str, name: Name) -> list[Entry]:
        """The entry of that name, or its overloads."""
        return self._entries.get((kind, name), [])

    def get(self, key: str) -> Entry | None:
        return self._by_key.get(key)

    def all(self, kind: str | None = None) -> list[Entry]:
        return [entry for _, entry in sorted(self._by_key.items()) if kind in (None, entry.kind)]

    def change(self, put: Iterable[Entry] = (), drop: Iterable[Entry] = ()) -> None:
        """Store and remove entries in one transaction."""
        added = {entry.key: entry for entry in put}
        gone = {entry.key for entry in drop} | added.keys()
        lasting = {key: msgspec.json.encode(entry).decode() for key, entry in added.items() if not entry.temporary}
        rows = ", ".join(f"({literal(key)}, {literal(text)})" for key, text in lasting.items())
        delete = f"DELETE FROM {_TABLE} WHERE key IN ({', '.join(map(literal, gone)) or 'NULL'});"
        with self._lock, self._duck.cursor() as duck:
            duck.execute(f"BEGIN; {delete} {f'INSERT INTO {_TABLE} VALUES {rows};' if rows else ''} COMMIT")
            self._stored = {key: text for key, text in self._stored.items() if key not in gone} | lasting
            self._index({key: entry for key, entry in self._by_key.items() if key not in gone} | added)

    def _index(self, by_key: dict[str, Entry]) -> None:
        entries: dict[tuple[str, Name], list[Entry]] = {}
        for entry in by_key.values():
            entries.setdefault((entry.kind, entry.name), []).append(entry)
        self._by_key, self._entries = by_key, entries
        self.version += 1
