"""Rewrites Snowflake's syntax tree as DuckDB's SQL, in one walk.

The modules named `*_rules` register a rule for each type of node that needs one. A rule returns a node, or a `Value`
of finished DuckDB SQL, which goes into the tree as a `Var` that remembers the value's kind.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

from sqlglot import ErrorLevel, Expr, exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import UnsupportedError

from evalhouse_embedded.database.result_sets import Column, Result
from evalhouse_embedded.database.table_sizes import TableSize
from evalhouse_embedded.dialect.casts import Value, parse_type
from evalhouse_embedded.dialect.identifiers import Name
from evalhouse_embedded.dialect.sql_errors import unsupported_error
from evalhouse_embedded.dialect.syntax import OWN_MARK, normalize_name
from evalhouse_embedded.execution.engine import Engine
from evalhouse_embedded.translation.kind_inference import Kinds, VisibleColumns, kind_of_node

Rule = Callable[["Translation", Any], Expr | Value]
_Rule = TypeVar("_Rule", bound=Rule)
_DUCKDB = DuckDB()
_source_ids = itertools.count()


class Translation:
    """The translation of one statement.

    Attributes:
        inside: The view or the function whose body is being translated, if any.
        bound: Whether the statement has bound values.
        expanding: The SQL functions that are being translated, outermost first, to detect a cycle.
        parameters: The arguments of the SQL function whose body this is.
        defers_judge: Whether AI_COMPLETE stands for its request, `[options, prompt, call's number]`, and calls nothing.
        deferred_calls: How many such calls the statement has.
        measured: The sizes of the temporary tables on which the plan depends.
        reusable: Whether the plan may be cached. It holds while `tables` keep their columns, and `measured` holds.
    """

    rules: ClassVar[dict[type[Expr], Rule]] = {}

    def __init__(self, engine: Engine, *, inside: Name | None = None, bound: bool = False, describing: bool = False):
        self.engine = engine
        self.inside = inside
        self.bound = bound
        self.describing = describing
        self.expanding: tuple[str, ...] = ()
        self.ctes: dict[str, Kinds] = {}
        self.visible = VisibleColumns()
        self.parameters: dict[str, Value] = {}
        self.tables: dict[Name, list[Column]] = {}
        self.measured: dict[Name, TableSize] = {}
        self.reusable = not bound
        self.defers_judge, self.deferred_calls = False, 0
        self._sources: dict[str, Result] = {}
        self._generator = _DUCKDB.generator(unsupported_level=ErrorLevel.RAISE)

    def qualify(self, parts: Sequence[str]) -> Name:
        """Complete a name. In the body of a view or a function, use that object's schema and not the session's."""
        return self.engine.qualify([*self.inside[: 3 - len(parts)], *parts] if self.inside else parts)

    def columns(self, table: Name) -> list[Column]:
        """Return a table's columns, and record that a cached plan is valid only while they stay the same."""
        self.tables[table] = self.engine.columns(table)
        return self.tables[table]

    def measure(self, table: Name) -> TableSize:
        """The size of a temporary table. A cached plan is valid only while the table has a like size."""
        self.measured[table] = self.engine.measure(table)
        return self.measured[table]

    def visit(self, node: Expr) -> Expr:
        """Rewrite a tree, in place where possible."""
        found = self.rules.get(type(node))
        rewritten = found(self, node) if found else self.descend(node)
        return _to_node(rewritten) if isinstance(rewritten, Value) else rewritten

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
            raise unsupported_error(f"this statement: {error}") from None

    def sql(self, node: Expr) -> str:
        return self.write(self.visit(node))

    def value(self, node: Expr) -> Value:
        return self.value_of(self.visit(node))

    def value_of(self, rewritten: Expr) -> Value:
        kind = kind_of_node(rewritten)
        return Value(self.write(rewritten), kind, rewritten.args.get("text", ""))

    def cast_in_place(self, rewritten: Expr, type_name: str) -> None:
        """Replace a node that has been rewritten with its cast to a Snowflake type."""
        rewritten.replace(_to_node(self.value_of(rewritten).cast(parse_type(type_name))))

    def source(self, result: Result) -> str:
        """Return a query that reads a result which is held outside DuckDB."""
        if self.inside:
            raise unsupported_error(
                "a procedure's result, RESULT_SCAN or INFORMATION_SCHEMA inside a view or a function"
            )
        name = f"source_{next(_source_ids)}"
        self._sources[name], self.reusable = result, False
        return result.select_from(name)

    def sources(self) -> dict[str, Any]:
        """The Arrow data behind each `source`, to register with DuckDB before the statement runs."""
        return {name: each.reader() if each.table is None else each.table for name, each in self._sources.items()}


def rule(*types: type[Expr]) -> Callable[[_Rule], _Rule]:
    """Register the rule for nodes of these types. A rule must rewrite the node's children itself."""

    def register(function: _Rule) -> _Rule:
        Translation.rules.update(dict.fromkeys(types, function))
        return function

    return register


def _to_node(value: Value) -> Expr:
    """A node that stands for finished DuckDB SQL."""
    return exp.Var(this=value.sql, kind=value.kind, text=value.text)


def stored_name(identifier: Expr | str) -> str:
    """Return a name as Snowflake stores it: in upper case, unless it is quoted."""
    if isinstance(identifier, str):
        return identifier.upper().removesuffix(OWN_MARK)
    return identifier.name if identifier.args.get("quoted") else normalize_name(identifier.name)
