"""Load the apps and the metrics that a command's arguments or its file name."""

import json
import pkgutil
import runpy
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalhouse_core.errors import InvalidArgumentError, NotFoundError

if TYPE_CHECKING:
    from evalhouse.scoring.computing import MetricLike


def load_app(target: str, folder: Path = Path()) -> object:
    """The object that FILE.py:NAME or package.module:NAME names, starting from `folder`."""
    place, _, name = target.rpartition(":")
    if not place:
        raise InvalidArgumentError(f"The app cannot be {target!r}: write FILE.py:NAME, or package.module:NAME.")
    if place.endswith(".py"):
        if (found := _load_from_file(folder / place, name)) is None:
            raise NotFoundError(f"{place} has nothing named {name!r}.")
        return found
    sys.path.insert(0, str(folder.resolve()))
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise NotFoundError(f"The app {target!r} cannot be imported: {error}.") from None


def parse_metric_argument(text: str, folder: Path = Path()) -> "MetricLike":
    """A metric from its name, its definition in JSON, or FILE.py:NAME, where the file's path starts from `folder`."""
    from evalhouse.scoring.metric import Metric

    if text.lstrip().startswith("{"):
        try:
            return dict(json.loads(text))
        except json.JSONDecodeError as error:
            raise InvalidArgumentError(f"The definition {text!r:.200} is not JSON: {error}.") from None
    file, _, name = text.rpartition(":")
    if not file.endswith(".py"):
        return text
    found = _load_from_file(folder / file, name)
    if not isinstance(found, Metric) and not callable(found):
        raise NotFoundError(f"{file} has no function or Metric named {name!r}.")
    return found if isinstance(found, Metric) else Metric(found, name=name)


def _load_from_file(file: Path, name: str) -> Any:
    """Run a Python file, and return what it has under a name, or None."""
    sys.path.insert(0, str(file.resolve().parent))  # As when Python runs the file: it can import its neighbours.
    return runpy.run_path(str(file)).get(name)
