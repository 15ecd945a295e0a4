"""How an application sets up a warehouse for itself, beyond what it can say in SQL."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack

from evalhouse_embedded.connector.embedded_session import EmbeddedSession
from evalhouse_embedded.database.object_catalogue import Entry, RoutineField
from evalhouse_embedded.database.open_warehouses import WarehousePolicy
from evalhouse_embedded.dialect.identifiers import Name
from evalhouse_embedded.dialect.sql_errors import as_snowflake_errors
from evalhouse_embedded.dialect.syntax import Statement, normalize_name
from evalhouse_embedded.statements.routine_sql import read_returns

Argument = tuple[str, str, str | None]  # Its name, its type and its default.


class WarehouseHost:
    """The application's side of one Session's warehouse."""

    def __init__(self, session: EmbeddedSession) -> None:
        self._engine = session.engine

    def set_up_once(self, set_up: Callable[[], WarehousePolicy]) -> None:
        """Call `set_up` and adopt the policy that it returns, unless that was done since the folder was opened."""
        warehouse = self._engine.warehouse
        with warehouse.setup_lock, as_snowflake_errors(), ExitStack() as stack:
            if not warehouse.is_set_up:
                stack.callback(warehouse.file.pin())  # No other process sees it half done.
                self._engine.defers_macros = True  # Checking each SQL function would make installing slow.
                warehouse.policy = set_up()
                self._engine.defers_macros, warehouse.is_set_up = False, True
                warehouse.end_orphans()

    @property
    def is_read_only(self) -> bool:
        return self._engine.warehouse.storage.read_only

    def execute_on_duckdb(self, sql: str) -> None:
        """Run DuckDB's own SQL. There the folder's file is the database `warehouse`."""
        with self._engine.connect() as duck:
            duck.execute(sql)

    def read_note(self, name: str) -> str | None:
        """Return the text that `write_note` stored in the folder, if any."""
        return next((note.body for note in self._engine.catalogue.find("NOTE", Name("", "", name))), None)

    def write_note(self, name: str, text: str) -> None:
        with self._engine.hold_file():
            self._engine.catalogue.change(put=[Entry("NOTE", Name("", "", name), body=text)])

    def replace_routines(self, schema: str, tag: str, routines: list[Entry]) -> None:
        """Store Python routines, without importing them, in place of the schema's routines with the option `tag`."""
        catalogue, parts = self._engine.catalogue, tuple(Statement(schema).take_name())
        with self._engine.hold_file():
            old = [each for each in catalogue.all() if each.name[:2] == parts and tag in each.options]
            catalogue.change(put=routines, drop=old)
            for routine in routines:
                if routine.kind == "FUNCTION":
                    self._engine.warehouse.functions.register(routine)


def declare_routine(
    kind: str, name: str, arguments: Iterable[Argument], returns: str, options: dict[str, str]
) -> Entry:
    """Build a Python procedure or function for `replace_routines`. The names and the types are Snowflake SQL."""
    fields = tuple(RoutineField(normalize_name(it), type_.upper(), default) for it, type_, default in arguments)
    full_name, options = Name(*Statement(name).take_name()), {"LANGUAGE": "PYTHON", **options}
    return Entry(kind.upper(), full_name, fields, *read_returns(Statement(returns)), options=options)
