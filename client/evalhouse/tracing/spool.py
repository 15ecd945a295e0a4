"""The folder to which a live record is written before its request ends, and where it stays until it is stored.

A file holds one run's records, one a line. A process appends to a `.partial` file of its own. Any process may seal
that file at any time, by renaming it to `.json`, then send it and delete it. Nobody takes a lock for that: a writer
that finds its file renamed writes the line again, and the warehouse skips spans that it has.

An `.appended` file holds no spans. It names a run whose spans were sent, and may still lack their records.
An `.answers` file is never sent from here. It holds what an app has answered in a run that calls it (`call_journal`).
"""

import hashlib
import json
import logging
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_state_path

from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse.tracing.open_record import make_id
from evalhouse.tracing.sizes import BATCH_BYTES, fit_size_limit
from evalhouse.tracing.span_upload import encode_json
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_udfs.spans.limits import MAX_SPAN_BYTES

logger = logging.getLogger("evalhouse")

OPEN, SEALED, REFUSED, APPENDED, ANSWERS = ".partial", ".json", ".refused", ".appended", ".answers"
_SHARES = 64  # A process takes this fraction of the room at a time, since other processes write too.
_FULL_SECONDS = 1.0  # How long a full spool is taken to stay full.


class LiveRunTarget(NamedTuple):
    """The run that spans go to, with all that is needed to create it."""

    app_name: str
    app_version: str
    run_name: str
    description: str | None
    label: str | None


class SpooledRecord(NamedTuple):
    """A line of a spool file: a record's spans, or one span that ended after its record."""

    target: LiveRunTarget
    spans: list[FinishedSpan]


def encode_record(target: LiveRunTarget, spans: list[FinishedSpan]) -> bytes:
    """A record as a line. The line break comes first, so that an unfinished write cannot spoil the next record."""
    line = encode_json([target, spans])
    if len(line) > MAX_SPAN_BYTES // 2:
        line = encode_json([target, fit_size_limit(spans)[0]])
    return b"\n" + line


def decode_records(text: bytes) -> Iterator[SpooledRecord]:
    """The records in some lines. A line that was not written to its end is skipped."""
    for line in filter(None, text.split(b"\n")):
        try:
            target, spans = json.loads(line)
            yield SpooledRecord(LiveRunTarget(*target), [FinishedSpan(*span) for span in spans])
        except (ValueError, TypeError):
            logger.warning("An unfinished or damaged line of %d bytes in the spool was skipped.", len(line))


class Spool:
    """One warehouse's spool, which processes share. Threads must take turns to `append`.

    Attributes:
        folder: Where this process writes. An embedded warehouse's spool is inside it, to be kept and moved with it.
    """

    def __init__(self, address: str, warehouse_folder: Path | None) -> None:
        chosen = os.environ.get("EVALHOUSE_SPOOL_DIR")
        outside = Path(chosen or user_state_path("evalhouse") / "spool").absolute() / _hash(address.encode())
        self._folders = [outside, warehouse_folder / "spool"] if warehouse_folder else [outside]
        self.folder = outside if chosen else self._folders[-1]
        self._get_open_path = cache(self._make_open_path)
        self._allowance = 0  # What may be written before the spool is measured again.
        self._next_measurement = 0.0

    @cached_property
    def limit(self) -> int | None:
        """The size in bytes that the user has set, if any. Only a process that writes needs it."""
        if not (megabytes := os.environ.get("EVALHOUSE_SPOOL_MB")):
            return None
        if not megabytes.isdecimal():
            raise InvalidArgumentError(f"EVALHOUSE_SPOOL_MB is {megabytes!r}. Set it to a whole number of megabytes.")
        return int(megabytes) * 1_000_000

    def append(self, target: LiveRunTarget, line: bytes) -> bool:
        """Write a line, and return whether that filled a batch. Raises OSError if it fails or the spool is full."""
        self._reserve(len(line))
        path = self._get_open_path(target, os.getpid())
        while True:
            with open(path, "ab", buffering=0, opener=self._open_private) as file:
                _write(file, line)
                written = os.fstat(file.fileno())
                with suppress(FileNotFoundError):
                    if os.path.samestat(written, os.stat(path)):
                        break
        if is_full := written.st_size > BATCH_BYTES // 2:
            self._seal(Path(path))
        return is_full

    def append_to(self, path: Path, line: bytes) -> None:
        """Write a line to a file that nobody seals. Raises OSError as `append` does."""
        self._reserve(len(line))
        with open(path, "ab", buffering=0, opener=self._open_private) as file:
            _write(file, line)

    def list_files(self, *suffixes: str) -> list[Path]:
        """The files that have one of the suffixes. Sealed ones come oldest first."""
        found: list[Path] = []
        for folder in self._folders:
            with suppress(OSError):
                found += [folder / name for name in os.listdir(folder) if name.endswith(suffixes)]
        return sorted(found, key=lambda path: path.name)

    def read_batches(self) -> Iterator[tuple[list[SpooledRecord], list[Path]]]:
        """Seal the open files, and yield each run's waiting records with the files that hold them, in batches."""
        for path in self.list_files(OPEN):
            self._seal(path)
        batches: dict[LiveRunTarget | None, tuple[list[SpooledRecord], list[Path]]] = {}
        size = 0
        for path in self.list_files(SEALED):
            text = read_file(path)
            if text is None:
                continue
            if size + len(text) > BATCH_BYTES:
                yield from batches.values()
                batches, size = {}, 0
            read = list(decode_records(text))
            records, paths = batches.setdefault(read[0].target if read else None, ([], []))
            records += read
            paths.append(path)
            size += len(text)
        yield from batches.values()

    def remove(self, paths: list[Path]) -> None:
        """Delete files whose records are stored, purged or set aside."""
        for path in paths:
            path.unlink(missing_ok=True)

    def note_appended(self, target: LiveRunTarget, folder: Path) -> None:
        """Tell other processes that the run has pending spans. The note replaces the run's earlier ones.

        Each has a new name, so that whoever derives the records removes only the notes that came before.
        """
        prefix = _hash(encode_json([target.app_name, target.run_name]))
        earlier = [path for path in self.list_files(APPENDED) if path.name.startswith(prefix)]
        with suppress(OSError):  # The spans are safe in the warehouse.
            with open(folder / f"{prefix}-{make_id(8)}{APPENDED}", "ab", 0, opener=self._open_private) as file:
                _write(file, encode_record(target, []))
            self.remove(earlier)

    def read_appended(self) -> dict[Path, LiveRunTarget]:
        """The notes of runs that may have pending spans."""
        while True:
            texts = {path: read_file(path) for path in self.list_files(APPENDED)}
            if all(text is not None or path.exists() for path, text in texts.items()):  # None was replaced meanwhile.
                return {path: note.target for path, text in texts.items() for note in decode_records(text or b"")}

    def postpone(self, paths: list[Path]) -> None:
        """Move files that failed to the back of the queue, so that a bad one cannot block the others."""
        for path in paths:
            self._seal(path)

    def set_aside(self, records: Iterable[SpooledRecord], folder: Path) -> None:
        """Keep refused records in a `.refused` file, named by its content so that two senders write the same one."""
        if text := b"".join(encode_record(*record) for record in records):
            with open(folder / (_hash(text) + REFUSED), "ab", buffering=0, opener=self._open_private) as file:
                if file.tell() < len(text):
                    _write(file, text)

    def drop_before(self, path: Path, epoch_seconds: float) -> None:
        """Take the records that began before a time out of a file, and set any others aside."""
        if text := read_file(path):
            records = list(decode_records(text))
            kept = [record for record in records if all(span.start_ns / 1e9 > epoch_seconds for span in record.spans)]
            if not kept or len(kept) < len(records):
                self.set_aside(kept, path.parent)
                self.remove([path])

    def _make_open_path(self, _: LiveRunTarget, process_id: int) -> str:
        return str(self.folder / f"{process_id}-{make_id(4)}{OPEN}")

    def _open_private(self, path: str, flags: int) -> int:
        try:
            return os.open(path, flags, 0o600)
        except FileNotFoundError:
            self._make_folder()
            return os.open(path, flags, 0o600)

    def _make_folder(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def _seal(self, path: Path) -> None:
        with suppress(OSError):  # Another process has just sealed it, or this one may only read.
            path.rename(path.with_name(f"{time.time_ns()}-{make_id(4)}{SEALED}"))

    def _reserve(self, size: int) -> None:
        if size > self._allowance and time.monotonic() >= self._next_measurement:
            room = self._measure_room()
            self._allowance = min(room, size + room // _SHARES)
            self._next_measurement = time.monotonic() + _FULL_SECONDS if size > room else 0.0
        if size > self._allowance:
            raise OSError(f"{self.folder} is at its limit (EVALHOUSE_SPOOL_MB, or else half of the disk's room).")
        self._allowance -= size

    def _measure_room(self) -> int:
        if self.limit is not None:
            return self.limit - self._measure_usage()
        self._make_folder()
        return (shutil.disk_usage(self.folder).free - self._measure_usage()) // 2

    def _measure_usage(self) -> int:
        used = 0
        for path in self.list_files(OPEN, SEALED, REFUSED, ANSWERS):
            with suppress(FileNotFoundError):  # Another process has just sent it.
                used += path.stat().st_size
        return used


def read_target(path: Path) -> LiveRunTarget | None:
    """The run that a file's records belong to; None if it holds none."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        return next((record.target for line in file for record in decode_records(line)), None)
    return None


def read_file(path: Path) -> bytes | None:
    """A spool file's content; None if another process has just sent it, or it is another user's."""
    try:
        return path.read_bytes()
    except OSError:
        return None


def _write(file: FileIO, text: bytes) -> None:
    if file.write(text) < len(text):
        raise OSError(f"There is no room on the disk for {file.name}.")


def _hash(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:16]
