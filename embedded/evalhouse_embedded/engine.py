"""What one session knows between statements, and its way to DuckDB."""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Literal

import duckdb
import pyarrow as pa
from snowflake.connector.errors import ProgrammingError

from evalhouse_embedded.catalogue import Entry
from evalhouse_embedded.failures import OUT_OF_MEMORY, as_snowflake_errors, compilation_error, missing, sql_error
from evalhouse_embedded.names import Name, identifier, schema_identifier
from evalhouse_embedded.results import Column, Result, columns_of
from evalhouse_embedded.transactions import Scope, Transaction, take_write_lock
from evalhouse_embedded.warehouse import Warehouse

if TYPE_CHECKING:
    from evalhouse_embedded.session import EmbeddedSession

INSTALLED = Name("", "", "INSTALLED")
_RESULTS_KEPT = 1000
_RESULT_BYTES_KEPT = 96 << 20
_session_ids = itertools.count(1)


class Engine:
    """One session's current schema, parameters, temporary tables, transactions and recent results."""

    session: "EmbeddedSession"
    installing = False  # The project's own SQL functions are planned at their first call, not when they are created.

    def __init__(self, warehouse: Warehouse, database: str | None, schema: str | None) -> None:
        self.warehouse = warehouse
        self.catalogue = warehouse.catalogue
        self.id = next(_session_ids)
        self.database, self.schema = database, schema
        self.parameters: dict[str, str] = {}
        self.temporary: dict[Name, str] = {}
        self._temporary_columns: dict[str, list[Column]] = {}
        self.temporary_schemas: set[str] = set()
        self.plans: dict[Hashable, str] = {}
        self.task_workers: set[threading.Thread] = set()
        self._results: OrderedDict[str, Result] = OrderedDict()
        self._result_bytes = 0
        self._top = Scope()
        self._thread = threading.local()
        self._lock = threading.Lock()

    def qualify(self, parts: Sequence[str]) -> Name:
        """Complete a name from the current database and schema."""
        if len(parts) > 3:
            raise missing("Object", ".".join(parts))
        database, schema, name = [self.database, self.schema][: 3 - len(parts)] + list(parts)
        if database is None or schema is None:
            what = "database" if database is None else "schema"
            message = (
                f"This session does not have a current {what}. Call 'USE {what.upper()}', or use a qualified name."
            )
            raise sql_error(f"Cannot perform this statement. {message}", 90105 if database is None else 90106, "22000")
        full = Name(database, schema, name or "")
        if len(parts) < 3 and self.in_project_procedure and self._is_installed(full):
            raise compilation_error(
                f"Object '{name}' is not qualified, and a caller's schema may be any or none.", 2003
            )
        return full

    @property
    def in_project_procedure(self) -> bool:
        procedure = self.scope.procedure
        return procedure is not None and not procedure.body

    def _is_installed(self, name: Name) -> bool:
        return any(str(name) in note.options for note in self.catalogue.find("NOTE", INSTALLED))

    def table(self, name: Name) -> str:
        """Where DuckDB keeps a table or a view. A temporary one hides a permanent one."""
        return self.temporary.get(name) or f"{schema_identifier(name)}.{identifier(name.name)}"

    def columns(self, name: Name) -> list[Column]:
        """The columns of a table or a view."""
        known = self._temporary_columns if name in self.temporary else self.warehouse.columns
        if (place := self.table(name)) not in known:
            with self.duck() as duck:
                try:
                    known[place] = columns_of(duck, f"FROM {place}")
                except duckdb.CatalogException:
                    raise missing("Object", name) from None
        return known[place]

    def has_table(self, name: Name) -> bool:
        try:
            self.columns(name)
        except ProgrammingError:
            return False
        return True

    def forget_columns(self, place: str) -> None:
        """Call after a change to a table's definition. A reader in mid-query fills the dictionary that is dropped."""
        if place.startswith(("scratch.", "temp.")):
            self._temporary_columns = {}
        else:
            self.warehouse.columns = {}

    def temporary_place(self, name: Name) -> str:
        """Where a new temporary table goes. It is in memory, and seen by all of this session's statements."""
        schema = f"scratch.{identifier(f'{self.id}:{name.database}.{name.schema}')}"
        with self._lock:
            if schema not in self.temporary_schemas:
                with self.warehouse.duck.cursor() as duck:
                    duck.execute(f"CREATE SCHEMA {schema}")
                self.temporary_schemas.add(schema)
        return f"{schema}.{identifier(name.name)}"

    @property
    def scope(self) -> Scope:
        scope: Scope = getattr(self._thread, "scope", self._top)
        return scope

    @property
    def writing(self) -> bool:
        """Whether statements here run in a transaction that has written, and so holds the write lock."""
        transaction = self.scope.transaction
        return transaction is not None and transaction.duck is not None

    @contextmanager
    def calling(self, procedure: Entry, *, reads_only: bool) -> Iterator[None]:
        """Run this thread's statements as those of a procedure."""
        caller = self.scope
        scope = self._thread.scope = Scope(caller, procedure, reads_only or caller.reads_only)
        try:
            yield
            if scope.own:
                raise sql_error(
                    "Scoped transaction started in stored procedure is incomplete and it was rolled back.", 90231
                )
        finally:
            self.end(commit=False, quietly=True)
            self._thread.scope = caller

    def begin(self) -> None:
        scope = self.scope
        if scope.own is None:
            if self.writing:
                raise sql_error("A procedure cannot begin a transaction while its caller's holds the write lock.", 625)
            scope.own = Transaction(self.warehouse)

    def end(self, *, commit: bool, quietly: bool = False) -> None:
        """End this scope's transaction, if it has one."""
        scope = self.scope
        transaction, scope.own = scope.own, None
        if transaction is None:
            if scope.transaction and not quietly:
                raise sql_error("Modifying a transaction that has started at a different scope is not allowed.", 90232)
            return
        # Temporary tables made within the transaction live on its connection, which is about to close.
        made = {name: place for name, place in self.temporary.copy().items() if place.startswith("temp.")}
        moves = ""
        for name, place in made.items() if transaction.duck else ():
            del self.temporary[name]
            if commit:
                self.temporary[name] = self.temporary_place(name)
                moves += f"CREATE TABLE {self.temporary[name]} AS FROM {place};"
        transaction.end(commit=commit, afterwards=moves)

    def require_writable(self, what: str) -> None:
        if self.scope.reads_only:
            raise sql_error(f"A procedure that only reads, or is called in a FROM clause, cannot run {what}.", 90236)

    @contextmanager
    def duck(
        self, access: Literal["read", "append", "change"] = "read", sources: Mapping[str, pa.Table] | None = None
    ) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection for one statement, with the locks that it needs and its Arrow sources registered."""
        timeout = float(self.parameters.get("LOCK_TIMEOUT", 43200))
        transaction = self.scope.transaction
        with ExitStack() as stack:
            if transaction and access != "read":
                transaction.start(timeout)
            if transaction and transaction.duck:
                duck = stack.enter_context(transaction.use())
            else:
                if access == "change":
                    take_write_lock(self.warehouse, timeout)
                    stack.callback(self.warehouse.write_lock.release)
                duck = stack.enter_context(self.warehouse.duck.cursor())
            if zone := self.parameters.get("TIMEZONE"):
                duck.execute("SET SESSION TimeZone = ?", [zone])
            for name, source in (sources or {}).items():
                duck.register(name, source)
            yield duck

    def attempt(self, action: Callable[[], Result], *, repeatable: bool) -> Result:
        """Run a statement. If DuckDB's bounded memory is too little for it, run it again with all that there is."""
        try:
            with as_snowflake_errors():
                return action()
        except ProgrammingError as error:
            storage = self.warehouse.storage
            tried = storage.unbounded_for == threading.get_ident()
            if OUT_OF_MEMORY not in str(error) or not repeatable or self.scope.transaction or tried:
                raise
        with storage.unbounded(), as_snowflake_errors():
            return action()

    def remember(self, query_id: str, result: Result) -> None:
        with self._lock:
            self._results[query_id] = result
            self._result_bytes += result.size
            while len(self._results) > (1 if self._result_bytes > _RESULT_BYTES_KEPT else _RESULTS_KEPT):
                self._result_bytes -= self._results.popitem(last=False)[1].size

    def result(self, query_id: str) -> Result:
        if (result := self._results.get(query_id)) is None:
            raise sql_error(f"Statement {query_id} not found", 709, "02000")
        return result

    def query_id(self, place: int = -1) -> str | None:
        """The id of a recent statement, counted back from the latest."""
        with self._lock:
            return next(itertools.islice(reversed(self._results), -place - 1, None), None) if place < 0 else None

    def close(self) -> None:
        """Roll back, finish the session's tasks, drop its temporary tables and let go of the warehouse."""
        self.end(commit=False, quietly=True)
        for worker in self.task_workers:
            worker.join()
        with self.warehouse.duck.cursor() as duck:
            for schema in self.temporary_schemas:
                duck.execute(f"DROP SCHEMA {schema} CASCADE")
        self._results.clear()
        self.warehouse.release()
