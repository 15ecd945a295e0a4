"""A real Snowpark Session whose connection is the embedded warehouse."""

import atexit
import threading
from pathlib import Path
from typing import Any, cast

import pandas as pd
from snowflake.connector import SnowflakeConnection
from snowflake.snowpark import Session, Table
from snowflake.snowpark._internal.server_connection import ServerConnection

from evalhouse_embedded import loading
from evalhouse_embedded.connector import Connection
from evalhouse_embedded.definitions import Head
from evalhouse_embedded.engine import Engine
from evalhouse_embedded.syntax import Statement
from evalhouse_embedded.warehouse import Warehouse

_running = threading.local()


class _Connection(ServerConnection):
    def get_result_set(self, *arguments: Any, **options: Any) -> Any:
        _running.plan = True
        try:
            return super().get_result_set(*arguments, **options)
        finally:
            _running.plan = False


class EmbeddedSession(Session):
    """A Session on a folder, whether or not Evalhouse is installed there."""

    def __init__(self, folder: str | Path, database: str | None = None, schema: str | None = None) -> None:
        self.engine = Engine(Warehouse.acquire(Path(folder)), database, schema)
        self.engine.session = self
        self.embedded_connection = Connection(self.engine)
        super().__init__(_Connection({"application": "evalhouse"}, cast(SnowflakeConnection, self.embedded_connection)))

    @property
    def _collect_snowflake_plan_telemetry_at_critical_path(self) -> bool:
        """Snowpark measures each plan for telemetry, while running it or else afterwards. No one would receive it."""
        return not getattr(_running, "plan", False)

    @_collect_snowflake_plan_telemetry_at_critical_path.setter
    def _collect_snowflake_plan_telemetry_at_critical_path(self, _: bool) -> None:
        pass

    def cancel_all(self) -> None:
        """No query outlives its call here, so closing has nothing to cancel."""

    def close(self) -> None:
        atexit.unregister(self._close_at_exit)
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
            return str(name) if quote_identifiers else ".".join(Statement(str(name)).name())

        parts = [stored(part) for part in (database, schema, table_name) if part]
        temporary = create_temp_table or table_type.lower() in ("temp", "temporary")
        head = Head("CREATE", "TABLE", parts, replace=overwrite, temporary=temporary, lenient=not overwrite)
        self.embedded_connection.cursor().perform(
            f"COPY INTO {'.'.join(parts)}",
            lambda: loading.write_frame(self.engine, df, list(map(stored, df.columns)), head, create=auto_create_table),
        )
        return self.table(str(self.engine.qualify(parts)))
