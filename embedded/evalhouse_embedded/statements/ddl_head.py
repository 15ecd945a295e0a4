"""The opening words of a CREATE, ALTER or DROP statement, and the replies that all such statements share."""

from dataclasses import dataclass

from evalhouse_embedded.database.object_catalogue import Entry
from evalhouse_embedded.database.result_sets import Result
from evalhouse_embedded.dialect.sql_errors import compilation_error, exists_error, missing_error
from evalhouse_embedded.dialect.syntax import Statement
from evalhouse_embedded.execution.engine import Engine


@dataclass(frozen=True)
class DdlHead:
    """A statement up to the object's name. `lenient` is true for IF EXISTS and IF NOT EXISTS."""

    verb: str
    kind: str
    parts: list[str]
    replace: bool
    temporary: bool
    lenient: bool

    @classmethod
    def read(cls, statement: Statement) -> "DdlHead":
        verb = statement.expect("CREATE", "ALTER", "DROP")
        replace = bool(statement.accept("OR REPLACE"))
        modifiers = set()
        while word := statement.accept("LOCAL", "GLOBAL", "SCOPED", "TEMPORARY", "TEMP", "TRANSIENT", "SECURE"):
            modifiers.add(word)
        kind = statement.accept("DATABASE ROLE", "OR ALTER") or statement.take().text.upper()
        lenient = statement.accept("IF NOT EXISTS", "IF EXISTS")
        parts = [] if kind == "SESSION" else statement.take_name()
        lenient = lenient or statement.accept("IF NOT EXISTS")
        if replace and lenient:
            raise compilation_error("options IF NOT EXISTS and OR REPLACE are incompatible.")
        return cls(verb, kind, parts, replace, bool(modifiers & {"TEMPORARY", "TEMP"}), bool(lenient))

    def report_created(self) -> Result:
        return Result.status(f"{self.kind.capitalize()} {self.parts[-1]} successfully created.")

    def report_dropped(self) -> Result:
        return Result.status(f"{self.parts[-1]} successfully dropped.")

    def report_existing(self) -> Result:
        if not self.lenient:
            raise exists_error(self.parts[-1])
        return Result.status(f"{self.parts[-1]} already exists, statement succeeded.")

    def report_missing(self, name: object) -> Result:
        if not self.lenient:
            raise missing_error(self.kind.capitalize(), name)
        return Result.status()

    def keeps(self, engine: Engine, entry: Entry) -> bool:
        """True if the catalogue already has this entry, and the statement does not say OR REPLACE."""
        return not self.replace and engine.catalogue.get(entry.key) is not None
