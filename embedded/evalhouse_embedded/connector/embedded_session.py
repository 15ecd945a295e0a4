"""A real Snowpark Session whose connection is the embedded warehouse."""

import atexit
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import pandas as pd
from snowflake.connector import SnowflakeConnection
from snowflake.snowpark import Session, Table
from snowflake.snowpark._internal.server_connection import ServerConnection

from evalhouse_embedded.connector.cursor import EmbeddedConnection, Sent
from evalhouse_embedded.database.object_catalogue import Entry
from evalhouse_embedded.database.open_warehouses import Warehouse
from evalhouse_embedded.database.result_sets import Result
from evalhouse_embedded.dialect.syntax import Statement
from evalhouse_embedded.execution.engine import Engine
from evalhouse_embedded.statements.bulk_insert import write_frame
from evalhouse_embedded.statements.ddl_head import DdlHead
from evalhouse_embedded.translation import wide_rows  # noqa: F401  Importing it registers its rule.

_running = threading.local()
# What the connector's write_pandas sends before its COPY. Observers see these, though here they have nothing to do.
_BEFORE_LOADING = (
    "CREATE TEMPORARY STAGE {table}_STAGE",
    "PUT 'file://rows.parquet' @{table}_STAGE",
    "CREATE TEMPORARY FILE FORMAT {table}_FORMAT TYPE = PARQUET",
    "SELECT * FROM TABLE(INFER_SCHEMA(LOCATION => '@{table}_STAGE', FILE_FORMAT => '{table}_FORMAT'))",
    "CREATE TABLE IF NOT EXISTS {table} (INFERRED VARIANT)",
)


class _PlanTrackingConnection(ServerConnection):
    """Notes while a Snowpark plan is running, so that the Session can switch off the plan's telemetry."""

    def get_result_set(self, *arguments: Any, **options: Any) -> Any:
        _running.plan = True
        try:
            return super().get_result_set(*arguments, **options)
        finally:
            _running.plan = False


class EmbeddedSession(Session):
    """A Session on the warehouse in a folder. A new folder starts with no database."""

    def __init__(self, folder: str | Path, database: str | None = None, schema: str | None = None) -> None:
        self.engine = Engine(Warehouse.acquire(Path(folder)), database, schema, self, self._run_task)
        self.embedded_connection = EmbeddedConnection(self.engine)
        super().__init__(
            _PlanTrackingConnection({"application": "embedded"}, cast(SnowflakeConnection, self.embedded_connection))
        )

    @property
    def _collect_snowflake_plan_telemetry_at_critical_path(self) -> bool:
        """Skip costly telemetry. Snowpark collects it during a plan if this is true, and afterwards if it is false."""
        return not getattr(_running, "plan", False)

    @_collect_snowflake_plan_telemetry_at_critical_path.setter
    def _collect_snowflake_plan_telemetry_at_critical_path(self, _: bool) -> None:
        pass

    def _run_task(self, task: Entry) -> None:
        """Run a task's statement on a Session of its own, in the task's schema."""
        with EmbeddedSession(self.engine.warehouse.folder, task.name.database, task.name.schema) as session:
            try:
                session.sql(task.body).collect()
            finally:
                session.engine.task_workers = set()  # Closing does not wait for the tasks that this one started.

    def cancel_all(self) -> None:
        """Do nothing: here a query is over by the time that its call returns."""

    def close(self) -> None:
        atexit.unregister(self._close_at_exit)
        try:
            self.embedded_connection.close()  # Snowpark would wrap an error, such as a full disk's, in one of its own.
        finally:
            super().close()

    def write_pandas(
        self,
        df: pd.DataFrame,
        table_name: str,
        *,
        database: str | None = None,
        schema: str | None = None,
        quote_identifiers: bool = True,
        auto_create_table: bool = False,
        create_temp_table: bool = False,
        overwrite: bool = False,
        table_type: str = "",
        **_: Any,
    ) -> Table:
        """Load a DataFrame as Snowpark does, without the Parquet files and the stage in between."""

        def stored(name: object) -> str:
            return str(name) if quote_identifiers else ".".join(Statement(str(name)).take_name())

        parts = [stored(part) for part in (database, schema, table_name) if part]
        temporary = create_temp_table or table_type.lower() in ("temp", "temporary")
        head = DdlHead("CREATE", "TABLE", parts, replace=overwrite, temporary=temporary, lenient=not overwrite)
        table, cursor = ".".join(parts), self.embedded_connection.cursor()
        for statement in _BEFORE_LOADING[: None if auto_create_table else 2]:
            cursor.perform(statement.format(table=table), Result.status)
        cursor.perform(
            f"COPY INTO {table} FROM @{table}_STAGE",
            lambda: write_frame(self.engine, df, list(map(stored, df.columns)), head, create=auto_create_table),
        )
        self.engine.begin_implicitly()
        return self.table(str(self.engine.qualify(parts)))


@contextmanager
def observe(session: Session) -> Iterator[list[Sent]]:
    """Collect every statement and describe that a Session sends, including those of the procedures that it calls."""
    assert isinstance(session, EmbeddedSession)
    sent: list[Sent] = []
    observers, observer = session.embedded_connection.observers, sent.append
    observers.append(observer)
    try:
        yield sent
    finally:
        observers.remove(observer)


def wait_for_tasks(session: Session) -> None:
    """Wait until no task is running in a Session's warehouse."""
    assert isinstance(session, EmbeddedSession)
    session.engine.warehouse.scheduler.wait()
