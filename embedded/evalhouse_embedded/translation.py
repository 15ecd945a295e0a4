"""Snowflake's syntax tree to DuckDB's SQL, in one walk.

The rules for expressions, functions and relations are in modules of their own. A rule that writes DuckDB SQL itself
leaves it in the tree as a `Var` that remembers what is known of its type.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

from sqlglot import ErrorLevel, Expr, exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import UnsupportedError

from evalhouse_embedded.engine import Engine
from evalhouse_embedded.failures import not_covered
from evalhouse_embedded.kinds import Kinds, Visible, kind_of_node
from evalhouse_embedded.names import Name
from evalhouse_embedded.results import Column, Result
from evalhouse_embedded.syntax import OWN, unreserved
from evalhouse_embedded.values import Value

Rule = Callable[["Translation", Any], Expr]
_Rule = TypeVar("_Rule", bound=Rule)
_DUCKDB = DuckDB()
_source_ids = itertools.count()


class Translation:
    """The translation of one statement.

    Attributes:
        inside: The view or the function whose body this is.
        expanding: The SQL functions whose bodies are being translated.
        parameters: The arguments of the SQL function whose body this is.
        reusable: Whether the same text gives the same SQL for as long as `tables` keep their columns.
    """

    rules: ClassVar[dict[type[Expr], Rule]] = {}

    def __init__(
        self,
        engine: Engine,
        *,
        inside: Name | None = None,
        bound: bool = False,
        describing: bool = False,
        expanding: tuple[str, ...] = (),
    ) -> None:
        self.engine = engine
        self.inside = inside
        self.bound = bound
        self.describing = describing
        self.expanding = expanding
        self.ctes: dict[str, Kinds] = {}
        self.visible = Visible()
        self.parameters: dict[str, Value] = {}
        self.tables: dict[Name, list[Column]] = {}
        self.reusable = not bound
        self._sources: dict[str, Result] = {}
        self._generator = _DUCKDB.generator(unsupported_level=ErrorLevel.RAISE)

    def qualify(self, parts: Sequence[str]) -> Name:
        """Complete a name. Inside a view or a function, that goes by the object's own schema."""
        return self.engine.qualify([*self.inside[: 3 - len(parts)], *parts] if self.inside else parts)

    def columns(self, table: Name) -> list[Column]:
        """The columns of a table, on which the translation then depends."""
        self.tables[table] = self.engine.columns(table)
        return self.tables[table]

    def visit(self, node: Expr) -> Expr:
        """Rewrite a tree, in place where possible."""
        found = self.rules.get(type(node))
        return found(self, node) if found else self.descend(node)

    def descend(self, node: Expr, *skip: str) -> Expr:
        """Rewrite a node's children."""
        for key, child in list(node.args.items()):
            if not child or key in skip:
                continue
            if isinstance(child, Expr):
                if (new := self.visit(child)) is not child:
                    node.set(key, new)
            elif isinstance(child, list):
                node.set(key, [self.visit(each) if isinstance(each, Expr) else each for each in child])
        return node

    def descend_into(self, node: Expr, *keys: str) -> None:
        """Rewrite some of a node's children, in this order."""
        for key in keys:
            self.descend(node, *(other for other in node.args if other != key))

    def write(self, rewritten: Expr) -> str:
        """The DuckDB SQL of a tree that has been rewritten."""
        if type(rewritten) is exp.Var:
            return str(rewritten.this)
        try:
            return self._generator.generate(rewritten, copy=False)
        except UnsupportedError as error:
            raise not_covered(f"this statement: {error}") from None

    def sql(self, node: Expr) -> str:
        return self.write(self.visit(node))

    def value(self, node: Expr) -> Value:
        return self.value_of(self.visit(node))

    def value_of(self, rewritten: Expr) -> Value:
        kind = kind_of_node(rewritten)
        return Value(self.write(rewritten), kind, rewritten.args.get("text", ""))

    def source(self, result: Result) -> str:
        """A query over a result that is not in DuckDB."""
        if self.inside:
            raise not_covered("a procedure's result, RESULT_SCAN or INFORMATION_SCHEMA inside a view or a function")
        name = f"source_{next(_source_ids)}"
        self._sources[name], self.reusable = result, False
        return result.select_from(name)

    def sources(self) -> dict[str, Any]:
        """What to register with DuckDB before running the statement."""
        return {
            name: result.reader() if result.table is None else result.table for name, result in self._sources.items()
        }


def rule(*types: type[Expr]) -> Callable[[_Rule], _Rule]:
    """Register how nodes of these types are rewritten. The rule sees the node before its children are."""

    def register(function: _Rule) -> _Rule:
        Translation.rules.update(dict.fromkeys(types, function))
        return function

    return register


def written(value: Value) -> Expr:
    """A node that stands for finished DuckDB SQL."""
    return exp.Var(this=value.sql, kind=value.kind, text=value.text)


def stored_name(identifier: Expr | str) -> str:
    """A name as Snowflake stores it."""
    if isinstance(identifier, str):
        return identifier.upper().removesuffix(OWN)
    return identifier.name if identifier.args.get("quoted") else unreserved(identifier.name)
