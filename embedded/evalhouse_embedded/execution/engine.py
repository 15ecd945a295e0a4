"""The state of one session, and the DuckDB connections on which its statements run."""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Literal

import duckdb
import pyarrow as pa
from snowflake.connector.errors import ProgrammingError
from snowflake.snowpark import Session

from evalhouse_embedded.database.file_holds import LOCK_TIMEOUT_SECONDS
from evalhouse_embedded.database.object_catalogue import Entry
from evalhouse_embedded.database.open_warehouses import Warehouse
from evalhouse_embedded.database.process_registry import SESSIONS_A_PROCESS
from evalhouse_embedded.database.result_sets import Column, Result, find_columns
from evalhouse_embedded.database.table_sizes import UNKNOWN_SIZE, TableSize, measure_table
from evalhouse_embedded.dialect.identifiers import Name, identifier
from evalhouse_embedded.dialect.sql_errors import (
    OUT_OF_MEMORY,
    as_snowflake_errors,
    compilation_error,
    missing_error,
    sql_error,
)
from evalhouse_embedded.execution.scoped_transactions import CallScope, Transaction
from evalhouse_embedded.execution.timeouts import interrupt_when_late

TaskRunner = Callable[[Entry], None]
_UNKNOWN_SCHEMA = "A caller's schema may be any or none."
_RESULTS_KEPT = 1000
_RESULT_BYTES_KEPT = 96 << 20
_session_ids = itertools.count(1)


class Engine:
    """One session's current schema, parameters, temporary tables, transactions and recent results."""

    defers_macros = False  # If true, the body of a new SQL function is not checked until its first call.

    def __init__(
        self, warehouse: Warehouse, database: str | None, schema: str | None, session: Session, run_task: TaskRunner
    ) -> None:
        self.session, self.run_task = session, run_task
        self.database, self.schema = database, schema
        self.parameters: dict[str, str] = {}
        self._start(warehouse)

    def _start(self, warehouse: Warehouse) -> None:
        self.warehouse = warehouse
        self.catalogue = warehouse.catalogue
        self.id = warehouse.storage.processes.number * SESSIONS_A_PROCESS + next(_session_ids) % SESSIONS_A_PROCESS
        self.temporary: dict[Name, str] = {}
        self.temporary_views: dict[str, str] = {}
        self._temporary_columns: dict[str, list[Column]] = {}
        self._sizes: dict[str, TableSize] = {}
        self.temporary_schemas: set[str] = set()
        self.plans: dict[Hashable, str] = {}
        self.task_workers: set[Future[None]] = set()
        self._results: OrderedDict[str, Result] = OrderedDict()
        self._result_bytes = 0
        self._top = CallScope()
        self._thread = threading.local()
        self._lock = threading.Lock()

    def follow_fork(self) -> None:
        """In a forked child, open the folder anew. The parent keeps its temporary tables and its transaction."""
        if (inherited := self.warehouse).is_inherited:
            self._parents_state = vars(self).copy()  # Freeing it would reach into the parent's DuckDB.
            warehouse = Warehouse.acquire(inherited.folder)
            warehouse.policy = inherited.policy
            self._start(warehouse)

    def qualify(self, parts: Sequence[str]) -> Name:
        """Complete a name from the current database and schema."""
        if len(parts) > 3:
            raise missing_error("Object", ".".join(parts))
        database, schema, name = [self.database, self.schema][: 3 - len(parts)] + list(parts)
        if database is None or schema is None:
            what = "database" if database is None else "schema"
            problem = f"Cannot perform this statement. This session does not have a current {what}."
            advice = f"Call 'USE {what.upper()}', or use a qualified name."
            raise sql_error(f"{problem} {advice}", 90105 if database is None else 90106, "22000")
        full = Name(database, schema, name or "")
        if len(parts) < 3 and self.in_imported_procedure and str(full) in self.warehouse.policy.must_qualify:
            raise compilation_error(f"Object '{name}' is not qualified. {_UNKNOWN_SCHEMA}", 2003)
        return full

    def qualify_new(self, parts: Sequence[str]) -> Name:
        """Complete the name of an object that is to be created, and check that its schema exists."""
        if len(parts) < 3 and self.in_imported_procedure:
            raise compilation_error(f"Cannot create '{parts[-1]}' unqualified. {_UNKNOWN_SCHEMA}")
        name = self.qualify(parts)
        if name[:2] not in self.warehouse.schemas:
            raise missing_error("Schema", f"{name.database}.{name.schema}")
        return name

    @property
    def in_imported_procedure(self) -> bool:
        """True inside a procedure whose handler is imported, not inline. Those are held to stricter rules."""
        procedure = self.scope.procedure
        return procedure is not None and not procedure.body

    def find_override(self, table: Name) -> str | None:
        """Return the query that the running procedure reads in place of a table, if the policy has one."""
        procedure = self.scope.procedure
        return self.warehouse.policy.override_read(procedure, table) if procedure else None

    def table(self, name: Name) -> str:
        """The DuckDB identifier of a table or a view. A temporary one hides a permanent one of the same name."""
        return self.temporary.get(name) or name.place

    def columns(self, name: Name) -> list[Column]:
        """The columns of a table or a view."""
        known = self._temporary_columns if name in self.temporary else self.warehouse.columns
        if (place := self.table(name)) not in known:
            with self.connect() as duck:
                try:
                    known[place] = find_columns(duck, f"FROM {place}")
                except duckdb.CatalogException:
                    raise missing_error("Object", name) from None
        return known[place]

    def measure(self, name: Name) -> TableSize:
        """The size of a temporary table. It is measured once in each call of a procedure."""
        known, place = self._sizes, self.table(name)
        if place in self.temporary_views:  # Measuring would run its query.
            return UNKNOWN_SIZE
        if place not in known:
            with self.connect() as duck:
                known[place] = measure_table(duck, place, self.columns(name))
        return known[place]

    def has_table(self, name: Name) -> bool:
        try:
            self.columns(name)
        except ProgrammingError:
            return False
        return True

    def forget_columns(self, place: str) -> None:
        """Drop cached columns after DDL. The cache is replaced, so that a query under way cannot refill it."""
        if place.startswith(("scratch.", "temp.")):
            self._temporary_columns = {}
        else:
            self.warehouse.columns = {}

    def temporary_place(self, name: Name) -> str:
        """The DuckDB identifier for a new temporary table, in an in-memory schema of this session's own."""
        schema = f"scratch.{identifier(f'{self.id}:{name.database}.{name.schema}')}"
        with self._lock:
            if schema not in self.temporary_schemas:
                with self.warehouse.duck.cursor() as duck:
                    duck.execute(f"CREATE SCHEMA {schema}")
                self.temporary_schemas.add(schema)
        return f"{schema}.{identifier(name.name)}"

    @property
    def scope(self) -> CallScope:
        scope: CallScope = getattr(self._thread, "scope", self._top)
        return scope

    @property
    def holds_write_lock(self) -> bool:
        """Whether statements here run in a transaction that has written, and so holds the write lock."""
        transaction = self.scope.transaction
        return transaction is not None and transaction.duck is not None

    @contextmanager
    def enter_procedure(self, procedure: Entry, *, reads_only: bool) -> Iterator[None]:
        """Run this thread's statements as those of a procedure."""
        self.warehouse.file.let_go()  # Each of its statements takes the file for itself.
        caller, self._sizes = self.scope, {}
        scope = self._thread.scope = CallScope(caller, procedure, reads_only or caller.reads_only)
        try:
            yield
            if scope.own:
                message = "Scoped transaction started in stored procedure is incomplete and it was rolled back."
                raise sql_error(message, 90231)
        finally:
            self.end(commit=False, quietly=True)
            self._thread.scope = caller

    def begin(self) -> None:
        scope = self.scope
        if scope.own is None:
            if self.holds_write_lock:
                raise sql_error("A procedure cannot begin a transaction while its caller's holds the write lock.", 625)
            scope.own = Transaction(self.warehouse)

    @property
    def has_autocommit(self) -> bool:
        return self.parameters.get("AUTOCOMMIT", "TRUE").upper() == "TRUE"

    def begin_implicitly(self) -> None:
        """Call before DML. With AUTOCOMMIT off, it begins a transaction unless one is open."""
        if not self.has_autocommit and self.scope.transaction is None:
            self.begin()

    def end(self, *, commit: bool, quietly: bool = False) -> None:
        """End this scope's transaction, if it has one."""
        scope = self.scope
        transaction, scope.own = scope.own, None
        if transaction is None:
            if scope.transaction and not quietly:
                raise sql_error("Modifying a transaction that has started at a different scope is not allowed.", 90232)
            return
        # Temporary tables made in the transaction would vanish with its connection, so a commit copies them out.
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

    @property
    def _lock_timeout(self) -> float:
        return float(self.parameters.get("LOCK_TIMEOUT", LOCK_TIMEOUT_SECONDS))

    def hold_file(self) -> AbstractContextManager[None]:
        """Have the folder's file for a block. Until then the catalogue and the cached columns may be out of date."""
        return self.warehouse.file.hold(self._lock_timeout)

    def _needs_file(self, sql: str) -> bool:
        """Whether DuckDB SQL names anything in the file, itself or through a macro or a temporary view."""
        if "warehouse." in sql:
            return True
        bodies = {identifier(key): body for key, body in self.warehouse.macros.copy().items()} | self.temporary_views
        texts = [sql]
        for text in texts:
            texts += [bodies.pop(name) for name in list(bodies) if name in text]
        return any("warehouse." in text for text in texts)

    @contextmanager
    def connect(
        self,
        access: Literal["read", "append", "change"] = "read",
        sources: Mapping[str, pa.Table] | None = None,
        sql: str | None = None,
    ) -> Iterator[duckdb.DuckDBPyConnection]:
        """Yield a DuckDB connection for one statement, with the locks that it needs and its Arrow sources.

        If `sql` is given and uses temporary tables alone, other processes can have the file while it runs.
        """
        timeout, transaction = self._lock_timeout, self.scope.transaction
        with ExitStack() as stack:
            if sql is None or self._needs_file(sql):
                stack.enter_context(self.hold_file())
            else:
                self.warehouse.file.let_go()
            if transaction and access != "read":
                transaction.start(timeout)
            if transaction and transaction.duck:
                duck = stack.enter_context(transaction.use())
            else:
                if access == "change":
                    self.warehouse.take_write_lock(timeout)
                    stack.callback(self.warehouse.write_lock.release)
                duck = stack.enter_context(self.warehouse.duck.cursor())
            if zone := self.parameters.get("TIMEZONE"):
                duck.execute("SET SESSION TimeZone = ?", [zone])
            for name, source in (sources or {}).items():
                duck.register(name, source)
            with interrupt_when_late(duck):
                yield duck

    def run_with_fallback(self, action: Callable[[], Result], *, repeatable: bool) -> Result:
        """Run a statement. If it runs out of memory and is safe to repeat, run it without the memory limit."""
        try:
            with as_snowflake_errors():
                return action()
        except ProgrammingError as error:
            storage = self.warehouse.storage
            tried = storage.unbounded_for == threading.get_ident()
            if OUT_OF_MEMORY not in str(error) or not repeatable or self.scope.transaction or tried:
                raise
        with storage.lift_memory_limit(), as_snowflake_errors():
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
        """Roll back, wait for the session's tasks, drop its temporary tables and release the warehouse."""
        if self.warehouse.is_inherited:
            return
        self.end(commit=False, quietly=True)
        wait(self.task_workers)
        with self.warehouse.duck.cursor() as duck:
            for schema in self.temporary_schemas:
                duck.execute(f"DROP SCHEMA {schema} CASCADE")
        self._results.clear()
        self.warehouse.release()
