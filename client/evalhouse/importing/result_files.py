"""Convert the files of other evaluation tools into runs of logs, each with a spec and a file of plain rows."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from jmespath.exceptions import JMESPathError

from evalhouse.importing.otlp_files import is_otlp
from evalhouse.importing.path_functions import evaluate_path
from evalhouse.importing.result_formats import ResultFormat, list_rows, open_results
from evalhouse.importing.result_scores import ScoreColumn, read_scores
from evalhouse.sources.source_files import FileSource, SourceFile, list_files, to_files
from evalhouse_core.dataset_spec import normalize_column_name
from evalhouse_core.errors import InvalidDataError, LimitExceededError, format_names
from evalhouse_core.run_config import RunConfig, ScoreScale
from evalhouse_core.text import json_text, make_printable

MAX_RUNS = 100
_MOST_METADATA = 30
_LONGEST_METADATA = 200
_LONGEST_LABEL = 40


@dataclass
class ConvertedRun:
    """The rows of one prompt or model, in a file whose columns are named as the keys of a dataset spec."""

    tool: str
    path: Path
    writer: IO[str]
    first: dict[str, Any] = field(default_factory=dict)
    keys: dict[str, None] = field(default_factory=dict)
    scores: dict[str, ScoreColumn] = field(default_factory=dict)

    def add(self, record: dict[str, Any]) -> None:
        """Write a record's values."""
        self.keys |= dict.fromkeys(record)
        self.first = self.first or record
        self.writer.write(json_text(record) + "\n")

    def describe(self) -> str:
        """How the first record was read, so that a wrong reading is seen at once."""
        shown = [key for key in self.first if key in ("input", "output") or key.startswith("score.")]
        lines = (f"  {key}: {self.first[key]!r:.200}" for key in shown)
        return make_printable("\n".join([f"The format is that of {self.tool}. The first record was read as:", *lines]))

    def configure(self, run_name: str, dataset_name: str, expected_from: str | None) -> RunConfig:
        """The run that takes the file. It warns of scores that are left out."""
        unread = {name: column for name, column in self.scores.items() if column.unread}
        for name in (name for name, column in unread.items() if column.count or column.scale != ScoreScale()):
            raise InvalidDataError(
                f"The score {name!r} in {dataset_name} holds {unread[name].unread!r:.80}, which is no number. "
                "Correct that, or give a mapping."
            )
        if unread:
            warnings.warn(f"These scores hold no numbers, and were left out: {format_names(unread)}.", stacklevel=3)
        if len(set(map(normalize_column_name, self.scores))) < len(self.scores):
            raise InvalidDataError(f"Two of the scores {format_names(self.scores)} are spelt alike. Rename one.")
        metadata = {normalize_column_name(key): key for key in sorted(self.keys) if key.startswith("metadata.")}
        keys = [key for key in self.keys if not key.startswith("metadata.")] + list(metadata.values())[:_MOST_METADATA]
        scales = {name: column.declare() for name, column in self.scores.items() if column.count}
        return RunConfig(
            run_name=run_name,
            dataset_name=dataset_name,
            dataset_spec={key: key for key in keys},
            mode="LOG_INGESTION",
            expected_from=expected_from,
            score_scales={name: scale for name, scale in scales.items() if scale != ScoreScale()} or None,
        )


@contextmanager
def convert_results(
    source: FileSource, run_name: str, expected_from: str | None
) -> Iterator[list[tuple[RunConfig, ConvertedRun]]]:
    """Read all the files, and yield a run for each prompt, model or evaluation in them."""
    if is_otlp(source):
        raise InvalidDataError(f"{to_files(source).name} holds traces: import it with import_traces.")
    runs: dict[tuple[str, ...], ConvertedRun] = {}
    with TemporaryDirectory() as folder:
        with ExitStack() as writers:

            def get_run(known: ResultFormat, row: dict[str, Any]) -> ConvertedRun:
                parts = (evaluate_path(path, row) for path in known.run)
                if (key := (known.name, *("" if part is None else str(part) for part in parts))) not in runs:
                    if len(runs) == MAX_RUNS:
                        raise LimitExceededError(f"The files hold more than {MAX_RUNS} runs. Import fewer at a time.")
                    path = Path(folder, f"{len(runs)}.jsonl")
                    runs[key] = ConvertedRun(known.name, path, writers.enter_context(path.open("w", encoding="utf-8")))
                return runs[key]

            for file in list_files(source):
                _convert_file(file, get_run)
        label = to_files(source).name
        if len(tools := dict.fromkeys(run.tool for run in runs.values())) != 1:
            found = f"results of {format_names(tools)}. Import each tool's apart" if tools else "no results of any case"
            raise InvalidDataError(f"{label} holds {found}.")
        names = _name_runs(run_name, list(runs))
        yield [(run.configure(name, label, expected_from), run) for name, run in zip(names, runs.values(), strict=True)]


def _convert_file(file: SourceFile, get_run: Callable[[ResultFormat, dict[str, Any]], ConvertedRun]) -> None:
    known, documents = open_results(file)
    try:
        merged: dict[str, dict[str, float]] = defaultdict(dict)
        if known.same_record:
            for row in list_rows(known, file, documents):
                scores = read_scores(known, row, get_run(known, row).scores)
                held = merged[key := str(evaluate_path(known.same_record, row))]
                if any(held.setdefault(name, score) != score for name, score in scores.items()):
                    raise InvalidDataError(
                        f"{file.name} has two different scores for {key:.80}. Keep each evaluation in its own file."
                    )
            _, documents = open_results(file)
        for row in list_rows(known, file, documents):
            run = get_run(known, row)
            if not known.same_record:
                run.add(_read_record(known, row, read_scores(known, row, run.scores)))
            elif (key := str(evaluate_path(known.same_record, row))) in merged:
                run.add(_read_record(known, row, merged.pop(key)))
    except (JMESPathError, TypeError, AttributeError) as error:
        raise InvalidDataError(
            f"{file.name} begins as {known.name} writes, but a row differs: {error!s:.300}"
        ) from None


def _read_record(known: ResultFormat, row: dict[str, Any], scores: dict[str, float]) -> dict[str, Any]:
    record = {key: evaluate_path(path, row) for key, path in known.fields.items()}
    record |= {f"score.{name}": score for name, score in scores.items()}
    if isinstance(metadata := evaluate_path(known.metadata, row), dict):
        record |= {f"metadata.{name}": value for name, value in metadata.items() if _is_tag(name, value)}
    return record


def _is_tag(name: str, value: Any) -> bool:
    is_plain = isinstance(value, str | int | float) and len(f"{name}{value}") <= _LONGEST_METADATA
    return is_plain and name.isprintable() and name == name.strip() != ""


def _name_runs(run_name: str, keys: list[tuple[str, ...]]) -> list[str]:
    """The name for one run. Each of several adds the parts of its key that tell it from the others."""
    names = [run_name] * len(keys)
    for parts in (*zip(*keys, strict=True), tuple(map(str, range(1, len(keys) + 1)))):
        labels = [re.sub(r"[^\w.]+", "-", part).strip("-")[-_LONGEST_LABEL:] for part in parts]
        longer = [f"{name}-{label}" for name, label in zip(names, labels, strict=True)]
        if len(set(longer)) > len(set(names)):
            names = longer
    return names
