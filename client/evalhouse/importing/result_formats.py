"""Recognise the file of another evaluation tool, and read its rows."""

import json
import re
import shlex
import sys
from collections.abc import Iterator
from functools import cache
from importlib import resources
from itertools import chain
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict

from evalhouse.importing.path_functions import evaluate_path
from evalhouse.sources.file_columns import read_whole_rows
from evalhouse.sources.json_rows import list_row_paths, walk_fields
from evalhouse.sources.json_values import read_json_values
from evalhouse.sources.source_files import FileKind, SourceFile
from evalhouse_core.dataset_spec import normalize_column_name
from evalhouse_core.errors import InvalidDataError, format_names
from evalhouse_udfs.spans.attribute_values import parse_json

ScaleName = Literal["proportion", "error_rate", "bounded", "cosine"]

# Only for the mapping that a refusal suggests.
_SUGGESTED_NAMES = {
    "input": ("input", "question", "query", "prompt", "user_input", "q"),
    "output": ("output", "response", "model_answer", "completion", "prediction", "reply", "answer"),
    "ground_truth_output": ("expected", "expected_output", "expected_answer", "reference", "ground_truth", "target"),
    "score.score": ("score", "grade", "rating", "correct"),
}


class ResultFormat(BaseModel):
    """An entry of result_formats.yml. A document is a JSON value of a file, an item of its list, or a table's row.

    Attributes:
        detect: Holds for each document of such a file.
        columns: Names that show where the header of a CSV file is.
        rows: The rows in a document. A path over a row also sees `_document` and `_file`.
        file_name: A pattern whose groups join `name`, `folder`, `path` and the document's `number` in `_file`.
        run: Rows belong to one run if these are equal. Those that differ name the runs.
        same_record: A file's rows for which this is equal are one record, with the scores of them all.
        fields: The value for each key of a dataset spec.
        scores: An object of scores. An object in it is several scores, and a list is averaged.
        ignored: A pattern of names in `scores` that are no scores.
        grades: The number for each word. A score that is given in these runs from 0 to 1, and higher is better.
        scales: A score's range and direction, by the first pattern that its name fits.
        directions: An object with a list for each score: whether the row shows that higher is better.
        metadata: An object, whose short and plain values are kept.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    detect: str
    columns: list[str] = []
    rows: str = "[@]"
    file_name: str = ""
    run: list[str] = []
    same_record: str | None = None
    fields: dict[str, str] = {}
    scores: str = "`null`"
    ignored: str = ""
    grades: dict[str, float] = {}
    scales: dict[str, ScaleName] = {}
    directions: str = "`null`"
    metadata: str = "`null`"


@cache
def load_formats() -> list[ResultFormat]:
    """The known formats, in the order in which they are tried."""
    text = resources.files("evalhouse.importing").joinpath("result_formats.yml").read_text(encoding="utf-8")
    return [ResultFormat(**entry) for entry in yaml.safe_load(text)]


def open_results(file: SourceFile) -> tuple[ResultFormat, Iterator[dict[str, Any]]]:
    """A file's format and its documents. A file of no known format is refused, with a mapping to try."""
    wanted = {name: name for known in load_formats() for name in known.columns}
    readings = [_read_inspect_log(file) if file.kind is FileKind.INSPECT_LOG else read_whole_rows(file, wanted)]
    if file.kind is FileKind.JSON and file.options.rows is None:  # Its value comes before any list of rows in it.
        readings.insert(0, _read_json_documents(file))
    first: dict[str, Any] = {}
    for documents in readings:
        first = next(documents, {})
        for known in load_formats():
            if evaluate_path(known.detect, first):
                return known, chain([first], documents)
    raise _unknown_layout_error(file, first)


def list_rows(known: ResultFormat, file: SourceFile, documents: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The rows of a file's documents. Each also has `_document` and `_file`."""
    named = re.fullmatch(known.file_name, file.path.name)
    path = file.path.resolve()
    about = {"name": file.name.partition(file.ending)[0], "folder": path.parent.name, "path": str(path)}
    about |= named.groupdict() if named else {}
    for number, document in enumerate(documents, 1):
        if not evaluate_path(known.detect, document):
            raise InvalidDataError(
                f"{file.name} begins as {known.name} writes, but its row {number} differs: {document!r:.200}"
            )
        for row in evaluate_path(known.rows, document) or ():
            if not isinstance(row, dict):
                raise InvalidDataError(f"{file.name} has the row {row!r:.80}, where {known.name} writes an object.")
            yield row | {"_document": document, "_file": about | {"number": number}}


def _read_json_documents(file: SourceFile) -> Iterator[Any]:
    for value, _ in read_json_values(file):
        yield from filter(None, value if isinstance(value, list) else [value])


def _read_inspect_log(file: SourceFile) -> Iterator[dict[str, Any]]:
    """An archive's header, with one of its samples at a time. Of a sample that was run again, the last counts."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    try:
        with zipfile.ZipFile(file.path) as archive:
            if "header.json" not in (names := archive.namelist()):
                raise ValueError("it has no header.json, so its evaluation has not finished.")
            header = json.loads(archive.read("header.json"))
            yield header
            samples = {name for name in names if name.startswith("samples/") and name.endswith(".json")}
            for name in sorted(samples, key=lambda name: (len(name), name)):
                yield header | {"samples": [json.loads(archive.read(name))]}
    except (zipfile.BadZipFile, ZstdError, ValueError, EOFError, OSError) as error:
        raise InvalidDataError(f"{file.name} cannot be read as a log of Inspect: {error}") from None


def _unknown_layout_error(file: SourceFile, first: dict[str, Any]) -> InvalidDataError:
    if not first:
        return InvalidDataError(f"{file.name} has no rows.")
    row, flags = {name: parse_json(cell) for name, cell in first.items()}, []
    if file.kind is FileKind.JSON and not _suggest_mapping(row, in_lists=False) and (lists := list_row_paths(row)):
        row, flags = evaluate_path(lists[0], row)[0], [f"--rows {shlex.quote(lists[0])}"]
    fields = [path for path, value in walk_fields(row) if not isinstance(value, dict)]
    mapping = _suggest_mapping(row, in_lists=True) or {"input": "COLUMN", "output": "COLUMN"}
    flags += [f"--map {shlex.quote(f'{key}={path}')}" for key, path in mapping.items()]
    tools = ", ".join(dict.fromkeys(known.name for known in load_formats()))
    return InvalidDataError(
        f"{file.name} is in no layout that is known ({tools}, OTLP JSON). Its fields are {format_names(fields, 40)}. "
        f"Say which holds what, such as: {' '.join(flags)}. In Python, that is a run's dataset_spec."
    )


def _suggest_mapping(row: dict[str, Any], in_lists: bool) -> dict[str, str]:
    plain = [path for path, value in walk_fields(row) if not isinstance(value, dict | list)]
    by_name = {normalize_column_name(it.rpartition(".")[2]): it for it in plain[::-1] if in_lists or "[" not in it}
    found = {key: [by_name[name] for name in names if name in by_name] for key, names in _SUGGESTED_NAMES.items()}
    return {key: paths[0] for key, paths in found.items() if paths}
