"""The folder in which a live run's spans wait while the warehouse is down or slow."""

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
from evalhouse.tracing.open_record import make_id
from evalhouse.tracing.sizes import BATCH_BYTES
from evalhouse_core.errors import InvalidArgumentError

logger = logging.getLogger("evalhouse")

DEFAULT_MEGABYTES = 256


class LiveRunTarget(NamedTuple):
    """The run that spans go to, with all that is needed to create it."""

    app_name: str
    app_version: str
    run_name: str
    description: str | None
    label: str | None


class Spool:
    """A private folder of batches for one warehouse. Processes may share it: sending a batch twice is harmless."""

    def __init__(self, address: str) -> None:
        root = Path(os.environ.get("EVALHOUSE_SPOOL_DIR") or user_state_path("evalhouse") / "spool").absolute()
        self.folder = root / hashlib.sha256(address.encode()).hexdigest()[:16]
        megabytes = os.environ.get("EVALHOUSE_SPOOL_MB") or str(DEFAULT_MEGABYTES)
        if not megabytes.isdecimal():
            raise InvalidArgumentError(f"EVALHOUSE_SPOOL_MB is {megabytes!r}. Set it to a whole number of megabytes.")
        self.capacity = int(megabytes) * 1_000_000

    def write(self, destination: LiveRunTarget, spans: list[FinishedSpan]) -> None:
        """Write the spans as one batch, atomically. Raises OSError if that fails or the spool is full."""
        batch = json.dumps([destination, spans], default=str).encode()
        if self._measure_usage() + len(batch) > self.capacity:
            raise OSError(f"{self.folder} is at its limit of {self.capacity // 1_000_000} MB (EVALHOUSE_SPOOL_MB)")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial = self._make_path().with_suffix(".partial")
        try:
            partial.write_bytes(batch)
            partial.rename(partial.with_suffix(".json"))
        finally:
            partial.unlink(missing_ok=True)

    def list_waiting(self) -> list[Path]:
        """The batches to send, oldest first."""
        return sorted(self.folder.glob("*.json"))

    def read_batches(self) -> Iterator[tuple[LiveRunTarget, list[FinishedSpan], list[Path]]]:
        """Yield the waiting spans with the files that hold them. Small files for one run are merged into a batch."""
        joined: dict[LiveRunTarget, tuple[list[FinishedSpan], list[Path]]] = {}
        size = 0
        for path in self.list_waiting():
            try:
                text = path.read_bytes()
                fields, rows = json.loads(text)
                destination, read = LiveRunTarget(*fields), [FinishedSpan(*row) for row in rows]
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
        """Delete files that were sent."""
        for path in paths:
            path.unlink(missing_ok=True)

    def postpone(self, paths: list[Path]) -> None:
        """Move files that failed to the back of the queue, so that a bad one cannot block the others."""
        for path in paths:
            with suppress(OSError):
                path.rename(self._make_path())

    def set_aside(self, paths: list[Path], reason: Exception) -> None:
        """Rename files that the warehouse refuses to `.refused`, so that they are not sent again."""
        logger.error("Spans were refused, and are kept in %s as .refused files. %s", self.folder, reason)
        for path in paths:
            with suppress(OSError):
                path.rename(path.with_suffix(".refused"))

    def _make_path(self) -> Path:
        return self.folder / f"{time.time_ns()}-{make_id(4)}.json"

    def _measure_usage(self) -> int:
        used = 0
        for path in self.folder.glob("*"):
            with suppress(FileNotFoundError):  # Another process has just sent it.
                used += path.stat().st_size
        return used
