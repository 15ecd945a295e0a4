"""The client's bottom layer: a connection to one installation."""

import json
import logging
import os
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import pandas as pd
import tenacity
from snowflake.connector.cursor import SnowflakeCursor
from snowflake.connector.errors import DatabaseError, NotSupportedError
from snowflake.snowpark import Session
from snowflake.snowpark.exceptions import SnowparkClientException

from evalhouse.connector_errors import translate_errors
from evalhouse.inline_frames import to_inline_rows
from evalhouse_core.errors import AuthError, EvalhouseError, UnavailableError
from evalhouse_core.names import split_home
from evalhouse_core.text import json_text, replace_surrogates

_BATCH_ROWS = 50_000
_SESSION_ENDED = range(390_111, 390_116)  # The session is gone, or its token has expired and cannot be renewed.
_logger = logging.getLogger(__name__)


class Connection:
    """Calls the procedures of one installation. Use it as a context manager, or `close` it.

    Attributes:
        session: The Snowpark Session, for SQL. If `log_in` was given, a new one replaces it when it expires.
        home: The schema that holds the procedures and the tables.
        folder: The embedded warehouse's folder; None on Snowflake.
        always_upload: Whether even a few rows go by a temporary table, and not in the CALL.
        pending: Functions that flush buffered spans. They run before each call, so that it sees those spans.
        turn: The lock held for each statement on Snowflake, where a session's threads would share one transaction.
        process_id: The process that opened the connection. A forked child must not write through its copy.
    """

    def __init__(
        self,
        session: Session,
        home: str,
        *,
        owns_session: bool = False,
        folder: Path | None = None,
        log_in: Callable[[], Session] | None = None,
        always_upload: bool = False,
    ) -> None:
        self.session = session
        self.home = home
        self.folder = folder
        self.always_upload = always_upload
        self.pending: list[Callable[[], None]] = []
        self.turn = threading.RLock()
        self.process_id = os.getpid()
        self._database, self._schema = split_home(home)
        self._owns_session = owns_session
        self._log_in = log_in

    def __repr__(self) -> str:
        return f"House({self.address!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def address(self) -> str:
        """The folder, or the account and schema. It identifies the installation across processes."""
        return str(self.folder or f"{self.session.connection.account}/{self.home}")

    @property
    def can_bind_rows(self) -> bool:
        """Whether rows may travel in a CALL. With pyformat, the connector would write them into its text."""
        return not (self.always_upload or self.session.connection.is_pyformat)

    def close(self) -> None:
        """Flush buffered spans, and close the session unless the caller supplied it."""
        try:
            self._send_pending()
        finally:
            if self._owns_session:
                _close_session(self.session)

    def call(self, procedure: str, **arguments: object) -> Any:
        """Call a procedure that returns a VARIANT. Arguments that are None keep their defaults."""
        (row,) = self._run(procedure, arguments).fetchall()
        return json.loads(row[0])

    def frame(self, procedure: str, *, lower_case: bool = True, **arguments: object) -> pd.DataFrame:
        """Call a procedure that returns a table."""
        return self._fetch(self._run(procedure, arguments), lower_case)

    def batches(self, procedure: str, *, lower_case: bool = True, **arguments: object) -> Iterator[pd.DataFrame]:
        """Call a procedure that returns a table, and yield it in batches. An empty table gives one empty batch."""
        cursor = self._run(procedure, arguments)
        with translate_errors(self.home):
            try:
                parts = cursor.fetch_pandas_batches()
            except NotSupportedError:
                parts = map(pd.DataFrame, iter(lambda: cursor.fetchmany(_BATCH_ROWS), []))
            rest = iter(parts)
            for part in chain([next(rest, pd.DataFrame())], rest):
                yield _normalize_frame(part, cursor, lower_case)

    def query(self, statement: str) -> pd.DataFrame:
        """Run one SQL statement and fetch its result."""
        self._send_pending()
        return self._fetch(self._send_statement(statement), lower_case=False)

    @contextmanager
    def upload(self, frames: pd.DataFrame | Iterable[pd.DataFrame]) -> Iterator[str]:
        """Put rows in a temporary table and yield its name. Columns must be plain upper-case identifiers."""
        name = f"UPLOAD_{uuid.uuid4().hex.upper()}"
        owner = None  # The session that has the table.
        try:
            for frame in [frames] if isinstance(frames, pd.DataFrame) else frames:
                owner = self._write_piece(frame.reset_index(drop=True), name, owner)
            yield f"{self.home}.{name}"
        except EvalhouseError:
            if owner not in (None, self.session):
                raise _lost_upload_error() from None
            raise
        finally:
            # The table ends with the session anyway, so a failure to drop it must not hide the call's own outcome.
            with suppress(EvalhouseError):
                self._send_statement(f"DROP TABLE IF EXISTS {self.home}.{name}")

    @contextmanager
    def attach(self, frames: Iterable[pd.DataFrame], name: str) -> Iterator[dict[str, Any]]:
        """Yield the argument that takes rows to a procedure: `<name>_rows` if they are few, or else `<name>_table`."""
        rest = iter(frames)
        first = list(islice(rest, 1))
        if first and self.can_bind_rows and (rows := to_inline_rows(first[0])):
            first += islice(rest, 1)
            if len(first) == 1:
                yield {f"{name}_rows": rows}
                return
        with self.upload(chain((first.pop(0) for _ in range(len(first))), rest)) as table:
            yield {f"{name}_table": table}

    def _fetch(self, cursor: SnowflakeCursor, lower_case: bool) -> pd.DataFrame:
        with translate_errors(self.home):
            try:
                frame: pd.DataFrame = cursor.fetch_pandas_all()
            except NotSupportedError:  # Snowflake may answer a CALL in JSON instead of Arrow.
                frame = pd.DataFrame(cursor.fetchall())
        return _normalize_frame(frame, cursor, lower_case)

    def _write_piece(self, frame: pd.DataFrame, name: str, owner: Session | None) -> Session:
        """Add rows to an upload. Only its first piece may go to a new session, since the others would be lost."""
        with self._take_turn():
            if owner not in (None, self.session):
                raise _lost_upload_error()
            session = self.session
            try:
                with self._watch_session():
                    self._write(frame, name)
            except UnavailableError:
                if owner is not None or self.session is session:
                    raise
                with self._watch_session():
                    self._write(frame, name)
            return self.session

    @contextmanager
    def _watch_session(self) -> Iterator[None]:
        """Translate errors. If the session has expired, log in again and raise the error that asks for a repeat."""
        with translate_errors(self.home):
            try:
                yield
            except (DatabaseError, SnowparkClientException) as error:
                if getattr(getattr(error, "conn_error", None) or error, "errno", None) not in _SESSION_ENDED:
                    raise
                if self._log_in is None:
                    raise AuthError(
                        "The Snowflake session that you gave has expired. Connect with connection_name, which logs in "
                        "again by itself, or make the session with client_session_keep_alive."
                    ) from error
                expired, self.session = self.session, self._log_in()
                _close_session(expired)
                message = (
                    "The Snowflake session had expired. A new one is open, without its settings and temporary tables."
                )
                _logger.warning(message)
                raise UnavailableError(f"{message} Repeat the statement.") from error

    def _write(self, frame: pd.DataFrame, name: str) -> None:
        self.session.write_pandas(
            frame,
            name,
            database=self._database,
            schema=self._schema,
            quote_identifiers=False,
            auto_create_table=True,
            table_type="temporary",
            use_logical_type=True,
        )
        self.session.connection.commit()  # With AUTOCOMMIT off, the load has begun a transaction.

    def _send_pending(self) -> None:
        for send in list(self.pending):
            send()

    def _run(self, procedure: str, arguments: dict[str, object]) -> SnowflakeCursor:
        self._send_pending()
        return self._execute(procedure, {name: value for name, value in arguments.items() if value is not None})

    @tenacity.retry(  # Every procedure is idempotent, so a call that got no answer is safe to send again.
        retry=tenacity.retry_if_exception_type(UnavailableError),
        wait=tenacity.wait_exponential(multiplier=0.25),
        stop=tenacity.stop_after_attempt(4),
        reraise=True,
    )
    def _execute(self, procedure: str, arguments: dict[str, object]) -> SnowflakeCursor:
        mark = "%s" if self.session.connection.is_pyformat else "?"
        named: list[str] = []
        binds: list[object] = []
        for name, value in arguments.items():
            if isinstance(value, str | bool | int | float):
                named.append(f"{name} => {mark}")
                binds.append(replace_surrogates(str(value)) if isinstance(value, str) else value)
            else:
                named.append(f"{name} => PARSE_JSON({mark})")
                binds.append(json_text(value))
        return self._send_statement(f"CALL {self.home}.{procedure}({', '.join(named)})", binds)

    def _take_turn(self) -> AbstractContextManager[object]:
        """The embedded warehouse needs no turns: it gives each thread's CALL its own transactions."""
        return nullcontext() if self.folder else self.turn

    def _send_statement(self, statement: str, binds: list[object] | None = None) -> SnowflakeCursor:
        with self._take_turn(), self._watch_session():
            cursor: SnowflakeCursor = self.session.connection.cursor()
            cursor.execute(statement, binds or None)
            return cursor


def _close_session(session: Session) -> None:
    """Close a session. Snowpark raises if it has expired, though nothing is then left to do."""
    try:
        session.close()
    except SnowparkClientException as error:
        if not any(str(code) in str(error) for code in _SESSION_ENDED):
            raise


def _lost_upload_error() -> UnavailableError:
    return UnavailableError("The Snowflake session expired, and the uploaded rows went with it. Repeat the call.")


def to_rows(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """A frame's rows as dicts of plain Python values, with None for NULL."""
    cells = frame.astype(object).where(frame.notna(), None)
    return [dict(zip(frame.columns, row, strict=True)) for row in cells.to_numpy().tolist()]


def _normalize_frame(frame: pd.DataFrame, cursor: SnowflakeCursor, lower_case: bool) -> pd.DataFrame:
    """Name the columns as the cursor does, and widen the integers."""
    names = [column.name.lower() if lower_case else column.name for column in cursor.description]
    if frame.columns.empty:
        return pd.DataFrame(columns=names)
    # Snowflake sends whole numbers in the narrowest type that fits, where arithmetic would wrap around.
    narrow = {name: "int64" for name, kind in frame.dtypes.items() if kind.kind == "i" and kind != "int64"}
    return (frame.astype(narrow) if narrow else frame).set_axis(names, axis="columns")
