"""Which files a source has, and how each is opened."""

import codecs
import gzip
import json
import os
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, partial
from itertools import filterfalse
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from evalhouse_core.errors import InvalidArgumentError, InvalidDataError, NotFoundError, format_names

PathLike = str | os.PathLike[str]

_BLOCK = 1 << 16
_PACKING = 100  # How many times larger a compressed file is taken to become.
_EXCELS_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_HIDDEN = (".", "_", "~$")  # Such as Spark's _SUCCESS, and Excel's lock on an open workbook.


class FileKind(Enum):
    """The reader for a file."""

    DELIMITED = auto()
    JSON = auto()
    PARQUET = auto()
    WORKBOOK = auto()
    INSPECT_LOG = auto()


_TEXT_KINDS = dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), FileKind.DELIMITED)
_TEXT_KINDS |= dict.fromkeys((".json", ".jsonl", ".ndjson"), FileKind.JSON)
_KINDS = _TEXT_KINDS | dict.fromkeys((".parquet", ".pq"), FileKind.PARQUET)
_KINDS |= dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), FileKind.WORKBOOK)
_KINDS |= {".eval": FileKind.INSPECT_LOG}


class Files:
    """Files or folders that are read as one source, with options. A path, or a list of paths, does without any.

    Args:
        paths: Read in this order. A folder stands for its files of a known format, at any depth, in order of name.
        rows: For JSON, the path of the list of rows, such as `results.results`.
        sheet: For a workbook, the sheet's name. By default, the one visible sheet that has the wanted columns.
        encoding: For text that is not in UTF-8, UTF-16 or Windows-1252, such as `cp1251`.
    """

    def __init__(
        self, *paths: PathLike, rows: str | None = None, sheet: str | None = None, encoding: str | None = None
    ) -> None:
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise InvalidArgumentError(f"The files cannot be {list(paths)!r:.80}: give one or more paths.")
        try:
            "".encode(encoding or "utf-8")
        except (LookupError, TypeError):
            raise InvalidArgumentError(f"encoding cannot be {encoding!r}: give one such as 'cp1251'.") from None
        self.paths = [Path(path).expanduser() for path in paths]
        self.rows, self.sheet = rows, sheet
        self.encoding = "utf-8-sig" if encoding and codecs.lookup(encoding).name == "utf-8" else encoding

    def __repr__(self) -> str:
        return f"Files({format_names(map(str, self.paths))})"

    @property
    def name(self) -> str:
        """A label for the source."""
        return self.paths[0].resolve().name or "files"


FileSource = PathLike | Sequence[PathLike] | Files


@dataclass(frozen=True)
class SourceFile:
    """One file of a source. `folder` is the folder that it was found in, if the source named one."""

    path: Path
    options: Files
    folder: Path | None = None

    @property
    def name(self) -> str:
        return str(self.path.relative_to(self.folder)) if self.folder else self.path.name

    @property
    def is_compressed(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    @property
    def ending(self) -> str:
        """The name's ending, before any `.gz`."""
        return (self.path.with_suffix("") if self.is_compressed else self.path).suffix.lower()

    @property
    def is_known(self) -> bool:
        return self.ending in (_TEXT_KINDS if self.is_compressed else _KINDS)

    @property
    def kind(self) -> FileKind:
        if not self.is_known:
            raise InvalidDataError(
                f"Cannot tell the format of {self.name!r}: its name must end in one of {format_names(_KINDS)}. "
                "A text file may add '.gz'."
            )
        return _KINDS[self.ending]

    @property
    def size(self) -> int:
        """The file's bytes. For a compressed format, a generous guess at its contents' bytes."""
        return self.path.stat().st_size * (1 if self.ending in _TEXT_KINDS and not self.is_compressed else _PACKING)

    def open(self, mode: str = "rb", **options: Any) -> IO[Any]:
        """Open the file, which is unpacked as it is read."""
        opener: Any = gzip.open if self.is_compressed else open
        file: IO[Any] = opener(self.path, mode, **options)
        return file

    def open_json(self) -> IO[str]:
        """Open the file as text in one of the encodings that JSON allows."""
        with self.open() as file:
            return self.open("rt", encoding=self.options.encoding or json.detect_encoding(file.read(4)))

    def open_delimited(self) -> IO[str]:
        """Open the file as text in one of the encodings that Excel saves."""
        return self.open("rt", encoding=self.options.encoding or self._saved_encoding, newline="")

    @cached_property
    def _saved_encoding(self) -> str:
        import chardet

        with self.open() as file:  # All these encodings agree on ASCII, so only other text can tell them apart.
            sample = next(filterfalse(bytes.isascii, iter(partial(file.read, _BLOCK), b"")), b"") + file.readline(8)
        found = chardet.detect(sample, include_encodings=_EXCELS_ENCODINGS, no_match_encoding="utf-8")["encoding"]
        if found == "Windows-1252":
            warnings.warn(
                f"{self.name} is read as {found}. If its letters look wrong, give its encoding.", stacklevel=2
            )
        return found or "utf-8"

    @contextmanager
    def refuse_unreadable(self) -> Iterator[None]:
        """Turn the errors of reading the file into refusals."""
        try:
            yield
        except UnicodeError as error:
            tried = getattr(error, "encoding", "").upper().removesuffix("-SIG").replace("CHARMAP", "") or "readable"
            raise InvalidDataError(
                f"{self.name} is not {tried} text ({getattr(error, 'reason', error)}). Save it as UTF-8, or give its "
                "encoding. If it is compressed, its name must end in '.gz'."
            ) from None
        except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
            raise InvalidDataError(f"{self.name} cannot be read: {error}") from None


def to_files(source: FileSource) -> Files:
    """A path, or a list of paths, as `Files`."""
    if isinstance(source, Files):
        return source
    if not isinstance(source, str | os.PathLike | list | tuple):
        raise InvalidArgumentError(f"The rows cannot be a {type(source).__name__}: give a pandas DataFrame or a path.")
    return Files(*source) if isinstance(source, list | tuple) else Files(source)


def list_files(source: FileSource) -> list[SourceFile]:
    """The source's files in their order. One that is named twice is listed once."""
    given = to_files(source)
    found: dict[Path, SourceFile] = {}
    for path in given.paths:
        if not path.exists():
            raise NotFoundError(f"There is no file {str(path)!r}.")
        for file in _list_folder(path, given) if path.is_dir() else [SourceFile(path, given)]:
            found.setdefault(file.path.resolve(), file)
    for option, kind in (("rows", FileKind.JSON), ("sheet", FileKind.WORKBOOK)):
        if getattr(given, option) is not None and all(file.kind is not kind for file in found.values()):
            raise InvalidArgumentError(f"{option} is for {kind.name.lower()} files, and {given.name} is none.")
    return list(found.values())


def _list_folder(folder: Path, given: Files) -> list[SourceFile]:
    files = (SourceFile(path, given, folder) for path in sorted(folder.rglob("*")) if path.is_file())
    shown = [file for file in files if not any(part.startswith(_HIDDEN) for part in Path(file.name).parts)]
    if unread := [it.name for it in shown if not it.is_known and _KINDS.keys() & set(it.path.suffixes)]:
        warnings.warn(f"These files have an unknown ending, and were left out: {format_names(unread)}.", stacklevel=2)
    if known := [file for file in shown if file.is_known]:
        return known
    raise NotFoundError(f"The folder {str(folder)!r} has no file whose name ends in one of {format_names(_KINDS)}.")
