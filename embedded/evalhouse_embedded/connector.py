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

from evalhouse_embedded import dispatch, loading
from evalhouse_embedded.engine import Engine
from evalhouse_embedded.failures import not_covered, sql_error
from evalhouse_embedded.listings import ACCOUNT
from evalhouse_embedded.results import Result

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


class Connection:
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
        self._session_parameters = {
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
    """Stands in for `SnowflakeCursor`. A procedure's statements may run on it in the middle of the CALL."""

    _request_id = None

    def __init__(self, connection: Connection) -> None:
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
        keep = bool((_statement_params or {}).get("SNOWPARK_SKIP_TXN_COMMIT_IN_DDL"))
        return self.perform(
            command,
            lambda: dispatch.run(
                self._engine, command, self._checked(command, params), keep_transaction=keep, stream=file_stream
            ),
        )

    def executemany(self, command: str, rows: Sequence[Sequence[Any]], **_: object) -> Self:
        return self.perform(command, lambda: loading.insert_rows(self._engine, command, rows))

    def execute_async(self, *_: object, **__: object) -> None:
        raise not_covered("asynchronous queries")

    def describe(self, command: str, params: Sequence[Any] | None = None, **_: object) -> list[ResultMetadata]:
        self.perform(
            command, lambda: dispatch.describe(self._engine, command, self._checked(command, params)), is_describe=True
        )
        return self.description

    _describe_internal = describe

    def perform(self, sql: str, action: Callable[[], Result], *, is_describe: bool = False) -> Self:
        """Take the result of an action as that of a statement."""
        if self.connection.is_closed():
            raise DatabaseError("Connection is closed", errno=250002, sqlstate="08003", send_telemetry=False)
        procedure = self._engine.scope.procedure
        sent, query_id = Sent(sql, is_describe, procedure.name.name if procedure else None), str(uuid.uuid4())
        for observer in self.connection.observers:
            observer(sent)
        started = time.perf_counter()
        try:
            result = self._engine.attempt(action, repeatable=not _CALL.match(sql))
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

    def _checked(self, sql: str, params: Sequence[Any] | None) -> Sequence[Any]:
        """The values to bind, unless Snowflake would mistake them or find the statement too large."""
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
        return (self._fetched(pa.Table.from_batches([batch])) for batch in self.result.batches())

    def fetch_arrow_all(self, force_return_table: bool = False) -> pa.Table | None:
        table = self.result.reader().read_all().rename_columns([column.name for column in self.result.columns])
        return self._fetched(table) if table.num_rows or force_return_table else None

    def fetch_pandas_batches(self, **options: Any) -> Iterator[pd.DataFrame]:
        return (table.to_pandas(**options) for table in self.fetch_arrow_batches())

    def fetch_pandas_all(self, **options: Any) -> pd.DataFrame:
        table: pa.Table = self.fetch_arrow_all(force_return_table=True)
        frame: pd.DataFrame = table.to_pandas(**options)
        return frame

    def _fetched(self, table: pa.Table) -> pa.Table:
        self._sent.rows_fetched += table.num_rows
        if not self._engine.in_project_procedure:
            return table
        return pa.table([_narrowest(column) for column in table.columns], names=table.column_names)


def _narrowest(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Snowflake sends whole numbers in the smallest type that holds them, in which NumPy's arithmetic overflows."""
    if column.type != pa.int64():
        return column
    largest = max(abs(value or 0) for value in pc.min_max(column).as_py().values())
    return column.cast(
        next((each for each in (pa.int8(), pa.int16(), pa.int32()) if largest < 2 ** (each.bit_width - 1)), pa.int64())
    )
