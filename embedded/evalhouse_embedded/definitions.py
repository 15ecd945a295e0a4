"""The opening of a CREATE, ALTER or DROP statement, and what all of them have in common."""

from dataclasses import dataclass

from evalhouse_embedded.catalogue import Entry
from evalhouse_embedded.engine import Engine
from evalhouse_embedded.failures import compilation_error, exists, missing
from evalhouse_embedded.names import Name
from evalhouse_embedded.results import Result
from evalhouse_embedded.syntax import Statement


@dataclass(frozen=True)
class Head:
    """A statement up to the object's name. `lenient` is IF EXISTS or IF NOT EXISTS."""

    verb: str
    kind: str
    parts: list[str]
    replace: bool
    temporary: bool
    lenient: bool

    @classmethod
    def read(cls, statement: Statement) -> "Head":
        verb = statement.expect("CREATE", "ALTER", "DROP")
        replace = bool(statement.accept("OR REPLACE"))
        modifiers = set()
        while word := statement.accept("LOCAL", "GLOBAL", "SCOPED", "TEMPORARY", "TEMP", "TRANSIENT", "SECURE"):
            modifiers.add(word)
        kind = statement.accept("DATABASE ROLE", "OR ALTER") or statement.take().text.upper()
        lenient = statement.accept("IF NOT EXISTS", "IF EXISTS")
        parts = [] if kind == "SESSION" else statement.name()
        lenient = lenient or statement.accept("IF NOT EXISTS")
        if replace and lenient:
            raise compilation_error("options IF NOT EXISTS and OR REPLACE are incompatible.")
        return cls(verb, kind, parts, replace, bool(modifiers & {"TEMPORARY", "TEMP"}), bool(lenient))

    def new_name(self, engine: Engine) -> Name:
        """The full name of the object to create, in a schema that exists."""
        if len(self.parts) < 3 and engine.in_project_procedure:
            raise compilation_error(
                f"Cannot create '{self.parts[-1]}' unqualified: a caller's schema may be any or none."
            )
        name = engine.qualify(self.parts)
        if (name.database, name.schema) not in engine.warehouse.schemas:
            raise missing("Schema", f"{name.database}.{name.schema}")
        return name

    def created(self) -> Result:
        return Result.status(f"{self.kind.capitalize()} {self.parts[-1]} successfully created.")

    def dropped(self) -> Result:
        return Result.status(f"{self.parts[-1]} successfully dropped.")

    def already_there(self) -> Result:
        if not self.lenient:
            raise exists(self.parts[-1])
        return Result.status(f"{self.parts[-1]} already exists, statement succeeded.")

    def not_there(self, name: object) -> Result:
        if not self.lenient:
            raise missing(self.kind.capitalize(), name)
        return Result.status()

    def keeps(self, engine: Engine, entry: Entry) -> bool:
        """Whether an entry like this one is in the catalogue, and is not to be replaced."""
        return not self.replace and any(each.key == entry.key for each in engine.catalogue.find(entry.kind, entry.name))
