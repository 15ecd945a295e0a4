"""The project's files, and the procedures and functions that snowflake.yml declares."""

import pkgutil
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple

from evalhouse_core.names import DEFAULT_HOME

_HOME = re.compile(r"<%\s*ctx\.env\.home\s*%>")


class Parameter(NamedTuple):
    """One argument of a routine. `default` is SQL text, or None when the argument is required."""

    name: str
    type: str
    default: str | None = None


@dataclass(frozen=True)
class Routine:
    """A procedure or a function. `reads_only` marks a procedure that uses the mixin of that name."""

    qualified_name: str
    kind: Literal["procedure", "function"]
    handler: str
    signature: tuple[Parameter, ...]
    returns: str
    packages: tuple[str, ...] = ()
    artifacts: tuple[str, ...] = ()
    runtime: str = ""
    stage: str = ""
    artifact_repository: str = ""
    execute_as_caller: bool = False
    reads_only: bool = False

    @property
    def name(self) -> str:
        """The name without its schema."""
        return self.qualified_name.rpartition(".")[2]

    def load_handler(self) -> Any:
        """Import the handler."""
        return pkgutil.resolve_name(":".join(self.handler.rsplit(".", 1)))


def project_root() -> Path:
    """The folder that holds snowflake.yml and sql/: a copy inside the wheel, or else the checkout."""
    package = Path(__file__).resolve().parent
    return package / "project" if (package / "project").is_dir() else package.parents[1]


def render(path: Path, home: str) -> str:
    """Read a project file with its schema filled in, as the Snowflake CLI does."""
    return _HOME.sub(lambda _: home, path.read_text(encoding="utf-8"))


def load_routines(home: str = DEFAULT_HOME, root: Path | None = None) -> list[Routine]:
    """Every procedure and function in snowflake.yml, in the file's order."""
    import yaml  # Reopening an installed warehouse reads no YAML.

    project = yaml.load(render((root or project_root()) / "snowflake.yml", home), yaml.CSafeLoader)
    return [
        _read_routine(entity, project.get("mixins", {}))
        for entity in project["entities"].values()
        if entity["type"] in ("procedure", "function")
    ]


def _read_routine(entity: dict[str, Any], mixins: dict[str, dict[str, Any]]) -> Routine:
    used = entity.get("meta", {}).get("use_mixins", [])
    layers = [*(mixins[name] for name in used), entity]
    merged = {key: value for layer in layers for key, value in layer.items()}
    for key in ("packages", "artifacts"):  # As in the Snowflake CLI, the layers' lists add up.
        merged[key] = tuple(item for layer in layers for item in layer.get(key, ()))
    merged["signature"] = tuple(map(_read_parameter, merged["signature"] or ()))
    merged |= {"qualified_name": merged["identifier"], "kind": merged["type"], "reads_only": "reads_only" in used}
    merged["runtime"] = str(merged.get("runtime", ""))
    return Routine(**{each.name: merged[each.name] for each in fields(Routine) if each.name in merged})


def _read_parameter(argument: dict[str, Any]) -> Parameter:
    name, type_ = argument["name"], argument["type"]
    if "default" not in argument:
        return Parameter(name, type_)
    default = argument["default"]
    if default is None:
        return Parameter(name, type_, "NULL")
    return Parameter(name, type_, f"'{default}'" if type_.lower() in ("string", "varchar") else str(default))
