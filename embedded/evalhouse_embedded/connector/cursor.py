"""A connection and a cursor with as much of the Snowflake connector's interface as Snowpark and the client use."""

import itertools
import re
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, Self
from weakref import WeakValueDictionary

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from snowflake.connector.cursor import ResultMetadata
from snowflake.connector.errors import DatabaseError, ProgrammingError

from evalhouse_embedded.database.result_sets import Result
from evalhouse_embedded.dialect.sql_errors import sql_error, unsupported_error
from evalhouse_embedded.execution.engine import Engine
from evalhouse_embedded.execution.introspection import ACCOUNT
from evalhouse_embedded.execution.timeouts import limit_time
from evalhouse_embedded.statements.bulk_insert import insert_rows
from evalhouse_embedded.statements.dispatch import run_statement

MOST_STATEMENT_BYTES = 1 << 20
_CALL = re.compile(r"(?:\s|--.*|//.*|/\*(?s:.*?)\*/)*+call\b", re.IGNORECASE)


@dataclass
class Sent:
    """A statement or a describe that a Session sent. `procedure` names the one that sent it, if any did."""

    sql: str
    is_describe: bool
    procedure: str | None
    seconds: float = 0.0
    rows_fetched: int = 0


class EmbeddedConnection:
    """Stands in for `SnowflakeConnection`."""

    account = user = ACCOUNT
    is_pyformat = False
    expired = False
    _paramstyle = "qmark"
    _telemetry = None  # With none, Snowpark sends no telemetry.

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.session_id = engine.id
        self.observers: list[Callable[[Sent], None]] = []
        self.sent: WeakValueDictionary[str, Sent] = WeakValueDictionary()
        self._closed = False

    @property
    def _session_parameters(self) -> dict[str, bool]:
        return {
            "AUTOCOMMIT": self.engine.has_autocommit,
            "PYTHON_SNOWPARK_USE_SCOPED_TEMP_OBJECTS": False,
            "PYTHON_SNOWPARK_ENABLE_THREAD_SAFE_SESSION": True,
            "PYTHON_SNOWPARK_REDUCE_DESCRIBE_QUERY_ENABLED": True,
        }

    @property
    def database(self) -> str | None:
        return self.engine.database

    @property
    def schema(self) -> str | None:
        return self.engine.schema

    @property
    def role(self) -> str:
        return self.engine.parameters.get("ROLE", ACCOUNT)

    @property
    def warehouse(self) -> str:
        return self.engine.parameters.get("WAREHOUSE", ACCOUNT)

    def cursor(self) -> "Cursor":
        return Cursor(self)

    def commit(self) -> None:
        self.cursor().execute("COMMIT")

    def rollback(self) -> None:
        self.cursor().execute("ROLLBACK")

    def is_closed(self) -> bool:
        return self._closed

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.engine.close()


class Cursor:
    """Stands in for `SnowflakeCursor`. During a CALL, the procedure's own statements may run on the same cursor."""

    _request_id = None

    def __init__(self, connection: EmbeddedConnection) -> None:
        self.connection = connection
        self._engine = connection.engine
        self._hold(Result([]), Sent("", False, None), None)

    def _hold(self, result: Result, sent: Sent, query_id: str | None) -> None:
        self.result, self._sent, self.sfqid, self.query = result, sent, query_id, sent.sql
        self._rows = result.tuples()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._hold(Result([]), self._sent, self.sfqid)

    def execute(
        self,
        command: str,
        params: Sequence[Any] | None = None,
        *,
        file_stream: IO[bytes] | None = None,
        _statement_params: dict[str, Any] | None = None,
        **_: object,
    ) -> Self:
        given = _statement_params or {}
        keep = bool(given.get("SNOWPARK_SKIP_TXN_COMMIT_IN_DDL"))
        with limit_time(float(given.get("STATEMENT_TIMEOUT_IN_SECONDS", 0))):
            return self._run(command, params, keep_transaction=keep, stream=file_stream)

    def executemany(self, command: str, rows: Sequence[Sequence[Any]], **_: object) -> Self:
        return self.perform(command, lambda: insert_rows(self._engine, command, rows))

    def execute_async(self, *_: object, **__: object) -> None:
        raise unsupported_error("asynchronous queries")

    def describe(self, command: str, params: Sequence[Any] | None = None, **_: object) -> list[ResultMetadata]:
        return self._run(command, params, describing=True).description

    _describe_internal = describe

    def _run(self, sql: str, params: Sequence[Any] | None, *, describing: bool = False, **options: Any) -> Self:
        def run() -> Result:
            return run_statement(self._engine, sql, self._check_binds(sql, params), describing=describing, **options)

        return self.perform(sql, run, is_describe=describing)

    def perform(self, sql: str, action: Callable[[], Result], *, is_describe: bool = False) -> Self:
        """Run an action as the statement `sql`: report it to the observers, time it, and keep its result."""
        if self.connection.is_closed():
            raise DatabaseError("Connection is closed", errno=250002, sqlstate="08003", send_telemetry=False)
        self._engine.follow_fork()
        procedure = self._engine.scope.procedure
        sent, query_id = Sent(sql, is_describe, procedure.name.name if procedure else None), str(uuid.uuid4())
        for observer in self.connection.observers:
            observer(sent)

        def run() -> Result:
            with self._engine.hold_file():
                if procedure is None:
                    self._engine.warehouse.end_orphans()
                return action()

        started = time.perf_counter()
        try:
            result = self._engine.run_with_fallback(run, repeatable=not _CALL.match(sql))
        except ProgrammingError as error:
            error.sfqid, error.query = query_id, sql
            raise
        finally:
            sent.seconds = time.perf_counter() - started
        if not is_describe:
            self._engine.remember(query_id, result)
            self.connection.sent[query_id] = sent
        self._hold(result, sent, query_id)
        return self

    def _check_binds(self, sql: str, params: Sequence[Any] | None) -> Sequence[Any]:
        """Return the values to bind. Refuse those that Snowflake would misread, and a statement over its limit."""
        binds = params or ()
        if self._engine.scope.procedure and any(value is None for value in binds):
            raise sql_error("A bound None can arrive as the text 'None' inside a procedure. Write NULL instead.", 2049)
        try:
            size = sum(len(text.encode()) for text in (sql, *binds) if isinstance(text, str))
        except UnicodeEncodeError as error:
            raise sql_error(f"Invalid UTF8 detected in the statement: {error}", 100069, "22000") from None
        if size > MOST_STATEMENT_BYTES:
            raise sql_error(f"The statement and its bound values take {size:,} bytes. The limit is 1 MB.", 1003)
        return binds

    def get_results_from_sfqid(self, query_id: str) -> None:
        self._hold(self._engine.result(query_id), self.connection.sent.get(query_id, self._sent), query_id)

    @property
    def description(self) -> list[ResultMetadata]:
        return self.result.description

    @property
    def rowcount(self) -> int:
        """The rows written by DML, or else those of the result."""
        written = self.result.columns and self.result.columns[0].name.startswith("number of rows ")
        return int(sum(next(self.result.tuples()))) if written else self.result.rows

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        sent = self._sent
        for row in self._rows:
            sent.rows_fetched += 1
            yield row

    def fetchall(self) -> list[tuple[Any, ...]]:
        return list(self)

    def fetchmany(self, size: int = 1) -> list[tuple[Any, ...]]:
        return list(itertools.islice(self, size))

    def fetchone(self) -> tuple[Any, ...] | None:
        return next(iter(self), None)

    def fetch_arrow_batches(self) -> Iterator[pa.Table]:
        return (self._hand_over(pa.Table.from_batches([batch])) for batch in self.result.reader() if batch.num_rows)

    def fetch_arrow_all(self, force_return_table: bool = False) -> pa.Table | None:
        table = self.result.reader().read_all()
        return self._hand_over(table) if table.num_rows or force_return_table else None

    def fetch_pandas_batches(self, **options: Any) -> Iterator[pd.DataFrame]:
        return (table.to_pandas(**options) for table in self.fetch_arrow_batches())

    def fetch_pandas_all(self, **options: Any) -> pd.DataFrame:
        table: pa.Table = self.fetch_arrow_all(force_return_table=True)
        frame: pd.DataFrame = table.to_pandas(**options)
        return frame

    def _hand_over(self, table: pa.Table) -> pa.Table:
        self._sent.rows_fetched += table.num_rows
        columns = list(map(narrow_integers, table.columns)) if self._engine.in_imported_procedure else table.columns
        return pa.table(columns, names=[column.name for column in self.result.columns])


def narrow_integers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast whole numbers to the smallest type that holds them, as Snowflake does. NumPy can overflow on those."""
    if column.type != pa.int64():
        return column
    largest = max(abs(value or 0) for value in pc.min_max(column).as_py().values())
    narrow = (each for each in (pa.int8(), pa.int16(), pa.int32()) if largest < 2 ** (each.bit_width - 1))
    return column.cast(next(narrow, pa.int64()))
