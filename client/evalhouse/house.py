"""The connection to one Evalhouse installation. Everything that the client does is a CALL through it."""

import json
import os
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, Self

import pandas as pd
import tenacity
from snowflake.connector.cursor import SnowflakeCursor
from snowflake.connector.errors import NotSupportedError
from snowflake.snowpark import Session

from evalhouse.failures import translated
from evalhouse.scoring.computing import register_metric
from evalhouse.scoring.metric import Metric
from evalhouse_core.errors import EvalhouseError, InvalidArgumentError, UnavailableError
from evalhouse_core.names import DEFAULT_FOLDER, DEFAULT_HOME, split_home
from evalhouse_core.text import json_text, replace_surrogates

_BATCH_ROWS = 50_000

# Every procedure can be repeated, so a call that got no answer is safe to send again.
_retried = tenacity.retry(
    retry=tenacity.retry_if_exception_type(UnavailableError),
    wait=tenacity.wait_exponential(multiplier=0.25),
    stop=tenacity.stop_after_attempt(4),
    reraise=True,
)


def connect(
    target: str | os.PathLike[str] | Session | None = None,
    *,
    connection_name: str | None = None,
    home: str = DEFAULT_HOME,
) -> "House":
    """Open Evalhouse in a folder (the embedded warehouse), over a Snowpark Session, or by a connection's name.

    With no argument the folder is `.evalhouse`. `home` is the schema that Evalhouse was deployed to.
    """
    if connection_name is not None:
        if target is not None:
            raise InvalidArgumentError(f"Give either {target!r} or connection_name={connection_name!r}, not both.")
        with translated(home):
            session = Session.builder.config("connection_name", connection_name).create()
        return House(session, home, owns_session=True)
    if isinstance(target, Session):
        return House(target, home)
    if not isinstance(target, str | os.PathLike | None):
        raise InvalidArgumentError(
            f"Cannot connect to {target!r}: give a folder, a Snowpark Session or connection_name."
        )
    if home.upper() != DEFAULT_HOME:
        raise InvalidArgumentError(
            f"The embedded warehouse's home is {DEFAULT_HOME}, not {home!r}. Use another folder."
        )

    from evalhouse_deploy.embedded import open_warehouse  # DuckDB loads only where it is used.

    folder = Path(DEFAULT_FOLDER if target is None else target).expanduser().resolve()
    return House(open_warehouse(folder), home, owns_session=True, folder=folder)


class House:
    """An open installation. Use it as a context manager, or `close` it, to let other processes open its folder.

    Attributes:
        session: The Snowpark Session, for SQL.
        home: The schema that holds the procedures and the tables.
        pending: Functions that send what was traced in the background. They run before each call.
        turn: Held for each statement, since threads on one Snowflake session would share one transaction.
        process_id: The process that opened it. A fork has a copy of the connection, which is not safe to write through.
    """

    def __init__(self, session: Session, home: str, *, owns_session: bool = False, folder: Path | None = None) -> None:
        self.session = session
        self.home = home
        self.folder = folder
        self.pending: list[Callable[[], None]] = []
        self._database, self._schema = split_home(home)
        self._owns_session = owns_session
        self.turn = threading.RLock()
        self.process_id = os.getpid()

    def __repr__(self) -> str:
        return f"House({self.address!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def address(self) -> str:
        """Names this installation, the same in every process."""
        return str(self.folder or f"{self.session.connection.account}/{self.home}")

    def close(self) -> None:
        """Send what is pending, and close the session unless it was handed to `connect`."""
        try:
            self._send_pending()
        finally:
            if self._owns_session:
                self.session.close()

    def register_metric(
        self, metric: str | Metric, definition: Mapping[str, Any] | None = None, *, replace: bool = False
    ) -> dict[str, Any]:
        """Store a definition under a name, for every run to use: a `Metric`, or a name and REGISTER_METRIC's fields."""
        return register_metric(self, metric, definition, replace=replace)

    def list_metrics(self) -> pd.DataFrame:
        """The built-in and registered metrics."""
        return self.frame("LIST_METRICS")

    def leaderboard(
        self, app_name: str | None = None, *, label: str | None = None, confidence: float | None = None
    ) -> pd.DataFrame:
        """Each metric's mean, interval and coverage for the runs of an app or a label, with their latency and cost."""
        return self.frame("LEADERBOARD", app_name=app_name, label=label, confidence=confidence)

    def doctor(self, judge: str | None = None, agent: str | None = None, agent_type: str | None = None) -> pd.DataFrame:
        """Check the installation: one row a check, with the fix for each that did not pass."""
        from evalhouse.doctor import diagnose

        return diagnose(self, judge, agent, agent_type)

    def call(self, procedure: str, **arguments: object) -> Any:
        """Call a procedure that returns a VARIANT. Arguments that are None keep their defaults."""
        (row,) = self._run(procedure, arguments).fetchall()
        return json.loads(row[0])

    def frame(self, procedure: str, *, lower_case: bool = True, **arguments: object) -> pd.DataFrame:
        """Call a procedure that returns a table."""
        return self._fetch(self._run(procedure, arguments), lower_case)

    def query(self, statement: str) -> pd.DataFrame:
        """Run one SQL statement and fetch its result."""
        self._send_pending()
        return self._fetch(self._cursor(statement), lower_case=False)

    def _fetch(self, cursor: SnowflakeCursor, lower_case: bool) -> pd.DataFrame:
        with translated(self.home):
            try:
                frame: pd.DataFrame = cursor.fetch_pandas_all()
            except NotSupportedError:  # Snowflake may answer a CALL in JSON instead of Arrow.
                frame = pd.DataFrame(cursor.fetchall())
        return _named(frame, cursor, lower_case)

    def batches(self, procedure: str, *, lower_case: bool = True, **arguments: object) -> Iterator[pd.DataFrame]:
        """Call a procedure that returns a table, and yield it a part at a time. An empty table is one part."""
        cursor = self._run(procedure, arguments)
        with translated(self.home):
            try:
                parts = cursor.fetch_pandas_batches()
            except NotSupportedError:
                parts = map(pd.DataFrame, iter(lambda: cursor.fetchmany(_BATCH_ROWS), []))
            rest = iter(parts)
            for part in chain([next(rest, pd.DataFrame())], rest):
                yield _named(part, cursor, lower_case)

    @contextmanager
    def upload(self, frames: pd.DataFrame | Iterable[pd.DataFrame]) -> Iterator[str]:
        """Put rows in a temporary table and give its name. Columns must be plain upper-case identifiers."""
        name = f"UPLOAD_{uuid.uuid4().hex.upper()}"
        try:
            for frame in [frames] if isinstance(frames, pd.DataFrame) else frames:
                with self.turn, translated(self.home):
                    self._write(frame.reset_index(drop=True), name)
            yield f"{self.home}.{name}"
        finally:
            # The table ends with the session anyway, so a failure to drop it must not hide the call's own outcome.
            with suppress(EvalhouseError):
                self._cursor(f"DROP TABLE IF EXISTS {self.home}.{name}")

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

    def _send_pending(self) -> None:
        for send in list(self.pending):
            send()

    def _run(self, procedure: str, arguments: dict[str, object]) -> SnowflakeCursor:
        self._send_pending()
        return self._execute(procedure, {name: value for name, value in arguments.items() if value is not None})

    @_retried
    def _execute(self, procedure: str, arguments: dict[str, object]) -> SnowflakeCursor:
        mark = "%s" if self.session.connection.is_pyformat else "?"
        named, binds = [], []
        for name, value in arguments.items():
            plain = isinstance(value, str | bool | int | float)
            named.append(f"{name} => {mark}" if plain else f"{name} => PARSE_JSON({mark})")
            binds.append(
                replace_surrogates(str(value)) if isinstance(value, str) else value if plain else json_text(value)
            )
        return self._cursor(f"CALL {self.home}.{procedure}({', '.join(named)})", binds)

    def _cursor(self, statement: str, binds: list[object] | None = None) -> SnowflakeCursor:
        with self.turn, translated(self.home):
            cursor: SnowflakeCursor = self.session.connection.cursor()
            cursor.execute(statement, binds or None)
            return cursor


def _named(frame: pd.DataFrame, cursor: SnowflakeCursor, lower_case: bool) -> pd.DataFrame:
    names = [column.name.lower() if lower_case else column.name for column in cursor.description]
    if frame.columns.empty:
        return pd.DataFrame(columns=names)
    # Snowflake sends whole numbers in the narrowest type that fits, where arithmetic would wrap around.
    narrow = {name: "int64" for name, kind in frame.dtypes.items() if kind.kind == "i" and kind != "int64"}
    return (frame.astype(narrow) if narrow else frame).set_axis(names, axis="columns")
