"""A spec's value that names no column is a JMESPath into the row, such as `inputs.question`.

The client reads files and DataFrames with this code and READ_PATHS reads tables, so a path means the same in both.
"""

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pandas as pd
from jmespath.exceptions import JMESPathError

from evalhouse_core.dataset_spec import find_column, match_columns
from evalhouse_core.errors import InvalidDataError
from evalhouse_core.text import json_text
from evalhouse_udfs.spans.attribute_paths import parse_path, search_path
from evalhouse_udfs.spans.attribute_values import parse_json
from evalhouse_udfs.spans.unwrapping import find_answer
from evalhouse_udfs.vectorized import vectorized

OUTPUT_KEY = "record_root.output"
EXPECTED_KEY = "record_root.ground_truth_output"
MAY_FIND_NOTHING = "record_root.error"  # For any other key, a path that no row has is taken for a mistake.

# In these nodes of a parsed path, only the first child reads the row. The others read that child's result.
_CHAINS = {"subexpression", "index_expression", "projection", "value_projection", "filter_projection", "pipe"}
_TEXT_OR_UNDEFINED = re.compile(r'("(?:[^"\\]|\\.)*")|undefined')


@dataclass(frozen=True)
class CellPath:
    """A JMESPath, and the source's column for each name at which it starts."""

    text: str
    columns: Mapping[str, str]

    def read(self, row: Mapping[str, Any]) -> Any:
        """What the path finds in a row, or None. A column may hold its JSON as text."""
        return search_path(self.text, {name: parse_cell(row.get(column)) for name, column in self.columns.items()})


CellSources = dict[str, str | CellPath]


def parse_cell(cell: Any) -> Any:
    """The list or object in a text of JSON, or of Python as pandas writes it to CSV. Any other value stays as it is."""
    if isinstance(value := parse_json(cell), str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return json.loads(json.dumps(ast.literal_eval(value.strip())))
    return value


@lru_cache(maxsize=1024)
def list_path_roots(text: str) -> tuple[str, ...]:
    """The names at which a path starts. A plain name has none, nor has text that is no JMESPath."""
    try:
        tree = parse_path(text)
    except JMESPathError:
        return ()
    return () if tree["type"] == "field" else tuple(dict.fromkeys(_walk_roots(tree)))


def _walk_roots(node: dict[str, Any]) -> Iterator[str]:
    if node["type"] == "field":
        yield node["value"]
    elif node["type"] not in ("expref", "slice"):
        for child in node["children"][:1] if node["type"] in _CHAINS else node["children"]:
            yield from _walk_roots(child)


def is_projection(text: str) -> bool:
    """Whether a path gathers a list, as `steps[*].call` does. Such a path gives `[]` where it finds nothing."""
    node = parse_path(text)
    while node["type"] in ("subexpression", "pipe"):
        node = node["children"][-1]
    return str(node["type"]).endswith(("projection", "flatten"))


def describe_empty_path(key: str, text: str) -> str:
    """The refusal of a path that no row has."""
    way_out = " If every list is empty, end the path with || `[]`." if is_projection(text) else ""
    return f"The path {text!r} for {key} finds nothing in any row.{way_out}"


def has_source(wanted: str, columns: Sequence[str]) -> bool:
    """Whether a spec's value names one of the columns, or is a path that starts at one."""
    return any(find_column(name, columns) for name in (wanted, *list_path_roots(wanted)))


def match_sources(spec: Mapping[str, str], columns: list[str], source: str) -> CellSources:
    """The column or the path for each key of the spec. A column's name comes first. An absent one is refused."""
    matched: CellSources = {}
    for key, wanted in spec.items():
        roots = [name for name in list_path_roots(wanted) if find_column(name, columns)]
        if roots and not find_column(wanted, columns):
            matched[key] = CellPath(wanted, {name: match_columns({key: name}, columns, source)[key] for name in roots})
        else:
            _refuse_broken_path(key, wanted, columns)
            matched |= match_columns({key: wanted}, columns, source)
    return matched


def _refuse_broken_path(key: str, wanted: str, columns: list[str]) -> None:
    if find_column(start := re.split(r"[.:\[]", wanted)[0], columns) and not find_column(wanted, columns):
        raise InvalidDataError(
            f"{wanted!r} for {key} is no column, and no valid JMESPath into {start!r}. Put a dot between keys, and "
            'double quotes around any with a space or a hyphen: scores."f1-macro".'
        )


def list_columns(sources: CellSources) -> list[str]:
    """The columns that have to be read."""
    each = (source.columns.values() if isinstance(source, CellPath) else [source] for source in sources.values())
    return list(dict.fromkeys(name for names in each for name in names))


def unwrap_output(output: Any, expected: Any) -> Any:
    """The answer in a wrapper such as {"answer": "Paris"}, as tracing finds it. Text is never a wrapper.

    If the expected answer is an object too, the output stays whole, so that all its fields are compared.
    """
    if not isinstance(output, dict | list) or isinstance(parse_json(expected), dict):
        return output
    return output if (answer := find_answer(output)) is None else answer


@vectorized
def read_paths(batch: pd.DataFrame) -> "pd.Series[str]":
    """What each path finds in a row, as a JSON object by the spec's key. A key whose path finds nothing is left out.

    `row_json` is an object of columns. `paths_json` maps each key to a column's name, or to a path and its columns.
    """
    return pd.Series(list(map(_read_row, batch[0].tolist(), batch[1].tolist())), dtype=object)


@lru_cache(maxsize=16)
def _load_sources(paths_json: str) -> CellSources:
    return {key: it if isinstance(it, str) else CellPath(**it) for key, it in json.loads(paths_json).items()}


def _read_row(row_json: object, paths_json: object) -> str | None:
    if not isinstance(row_json, str) or not isinstance(paths_json, str):
        return None
    if "undefined" in row_json:  # Snowflake writes this for a SQL NULL in an array.
        row_json = _TEXT_OR_UNDEFINED.sub(lambda match: match[1] or "null", row_json)
    row = json.loads(row_json)
    found = {
        key: row.get(source) if isinstance(source, str) else source.read(row)
        for key, source in _load_sources(paths_json).items()
    }
    found[OUTPUT_KEY] = unwrap_output(found.get(OUTPUT_KEY), found.get(EXPECTED_KEY))
    return json_text({key: value for key, value in found.items() if value is not None})
