"""Read the file that `evalhouse evaluate` takes into the arguments of `evaluate`."""

from pathlib import Path
from typing import Any

import yaml

from evalhouse.cli.user_code import load_app, parse_metric_argument
from evalhouse_core.errors import InvalidArgumentError, NotFoundError

_IN_WAREHOUSE = ("table", "function", "agent", "agent_version")


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which would drop a margin or a floor without a word."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats the key {key.value!r}. Keep one.")
            seen.add(key.value)
        return node


def read_evaluation_file(path: Path) -> dict[str, Any]:
    """The file's keys, with its app and its metrics loaded. The paths in it start from its own folder."""
    settings, folder = _read_yaml(path), path.parent
    source = {key: settings.pop(key) for key in _IN_WAREHOUSE if key in settings}
    app, logs, cases, dataset = (_pop_text(settings, key, path) for key in ("app", "logs", "cases", "dataset"))
    if (app is None) + (logs is None) + (not source or (app is not None and source.keys() == {"table"})) != 2:
        raise InvalidArgumentError(f"{path} needs one source of answers: app, logs, table, function or agent.")
    if cases is not None and (dataset is not None or "table" in source):
        raise InvalidArgumentError(f"{path} names its cases twice: keep one of cases, dataset and table.")
    if "connector" in settings:
        raise InvalidArgumentError(f"{path} cannot name a connector: pass --connection or --local.")
    named = {"dataset": dataset} if dataset else {}
    metrics = settings.pop("metrics", None) or []
    return settings | {
        "app": load_app(app, folder) if app else folder / logs if logs else source,
        "dataset": folder / cases if cases else (named | (source if app else {})) or None,
        "metrics": [
            parse_metric_argument(metric, folder) if isinstance(metric, str) else metric
            for metric in (metrics if isinstance(metrics, list) else [metrics])
        ],
    }


def _read_yaml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise NotFoundError(f"There is no file {str(path)!r}. Write one with app_name, app, dataset and metrics.")
    try:
        settings = yaml.load(path.read_bytes(), _UniqueKeyLoader)
    except yaml.YAMLError as error:
        raise InvalidArgumentError(f"{path} is not YAML: {error}") from None
    if not isinstance(settings, dict) or not all(isinstance(key, str) for key in settings):
        raise InvalidArgumentError(f"{path} must hold keys and their values, such as `app_name: support`.")
    return settings


def _pop_text(settings: dict[str, Any], key: str, path: Path) -> str | None:
    value = settings.pop(key, None)
    if value is None or (isinstance(value, str) and value):
        return value
    raise InvalidArgumentError(f"{key} cannot be {value!r:.200} in {path}: give a name or a path.")
