"""Spans that wait on disk for a warehouse."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_state_path

from evalhouse.tracing.finished_span import FinishedSpan
from evalhouse.tracing.open_record import new_id
from evalhouse.tracing.sizes import BATCH_BYTES
from evalhouse_core.errors import InvalidArgumentError

logger = logging.getLogger("evalhouse")

DEFAULT_MEGABYTES = 256


class Destination(NamedTuple):
    """A live run, with all that is needed to make it."""

    app_name: str
    app_version: str
    run_name: str
    description: str | None
    label: str | None


class Spool:
    """A private folder of batches for one warehouse. Processes may share it, since a batch can be sent twice."""

    def __init__(self, address: str) -> None:
        root = Path(os.environ.get("EVALHOUSE_SPOOL_DIR") or user_state_path("evalhouse") / "spool").absolute()
        self.folder = root / hashlib.sha256(address.encode()).hexdigest()[:16]
        megabytes = os.environ.get("EVALHOUSE_SPOOL_MB") or str(DEFAULT_MEGABYTES)
        if not megabytes.isdecimal():
            raise InvalidArgumentError(f"EVALHOUSE_SPOOL_MB is {megabytes!r}. Set it to a whole number of megabytes.")
        self.capacity = int(megabytes) * 1_000_000

    def keep(self, destination: Destination, spans: list[FinishedSpan]) -> None:
        """Write spans whole, or raise OSError."""
        batch = json.dumps([destination, spans], default=str).encode()
        if self._used() + len(batch) > self.capacity:
            raise OSError(f"{self.folder} is at its limit of {self.capacity // 1_000_000} MB (EVALHOUSE_SPOOL_MB)")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial = self._newest().with_suffix(".partial")
        try:
            partial.write_bytes(batch)
            partial.rename(partial.with_suffix(".json"))
        finally:
            partial.unlink(missing_ok=True)

    def waiting(self) -> list[Path]:
        """The batches to send, oldest first."""
        return sorted(self.folder.glob("*.json"))

    def batches(self) -> Iterator[tuple[Destination, list[FinishedSpan], list[Path]]]:
        """What is waiting, with the files that hold it. An outage leaves many small ones, so they are joined."""
        joined: dict[Destination, tuple[list[FinishedSpan], list[Path]]] = {}
        size = 0
        for path in self.waiting():
            try:
                text = path.read_bytes()
                fields, rows = json.loads(text)
                destination, read = Destination(*fields), [FinishedSpan(*row) for row in rows]
            except OSError:
                continue  # Another process has sent it.
            except (ValueError, TypeError) as damage:
                self.set_aside([path], damage)
                continue
            if size + len(text) > BATCH_BYTES:
                yield from ((place, *batch) for place, batch in joined.items())
                joined, size = {}, 0
            spans, paths = joined.setdefault(destination, ([], []))
            spans += read
            paths.append(path)
            size += len(text)
        yield from ((place, *batch) for place, batch in joined.items())

    def remove(self, paths: list[Path]) -> None:
        """Forget files that were sent."""
        for path in paths:
            path.unlink(missing_ok=True)

    def postpone(self, paths: list[Path]) -> None:
        """Move files that failed behind the others, in case the fault is their own."""
        for path in paths:
            with suppress(OSError):
                path.rename(self._newest())

    def set_aside(self, paths: list[Path], reason: Exception) -> None:
        """Keep files that will not be accepted out of the others' way."""
        logger.error("Spans were refused, and are kept in %s as .refused files. %s", self.folder, reason)
        for path in paths:
            with suppress(OSError):
                path.rename(path.with_suffix(".refused"))

    def _newest(self) -> Path:
        return self.folder / f"{time.time_ns()}-{new_id(4)}.json"

    def _used(self) -> int:
        used = 0
        for path in self.folder.glob("*"):
            with suppress(FileNotFoundError):  # Another process has just sent it.
                used += path.stat().st_size
        return used
