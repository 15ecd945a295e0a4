"""Spans that wait on disk for a warehouse."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from evalhouse.tracing.records import new_id
from evalhouse_udfs.errors import InvalidArgumentError

DEFAULT_MEGABYTES = 256


class Spool:
    """A private folder of batches for one warehouse. Processes may share it, since a batch can be sent twice."""

    def __init__(self, address: str) -> None:
        root = Path(os.environ.get("EVALHOUSE_SPOOL_DIR") or user_state_path("evalhouse") / "spool").absolute()
        self.folder = root / hashlib.sha256(address.encode()).hexdigest()[:16]
        megabytes = os.environ.get("EVALHOUSE_SPOOL_MB") or str(DEFAULT_MEGABYTES)
        if not megabytes.isdecimal():
            raise InvalidArgumentError(f"EVALHOUSE_SPOOL_MB is {megabytes!r}. Set it to a whole number of megabytes.")
        self.capacity = int(megabytes) * 1_000_000

    def keep(self, batch: bytes) -> None:
        """Write a batch whole, or raise OSError."""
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

    def postpone(self, batch: Path) -> None:
        """Move a batch that failed behind the others, in case the fault is its own."""
        with suppress(OSError):
            batch.rename(self._newest())

    def set_aside(self, batch: Path) -> Path:
        """Keep a batch that will never be accepted out of the others' way."""
        return batch.replace(batch.with_suffix(".refused"))

    def _newest(self) -> Path:
        return self.folder / f"{time.time_ns()}-{new_id(4)}.json"

    def _used(self) -> int:
        used = 0
        for path in self.folder.glob("*"):
            with suppress(FileNotFoundError):  # Another process has just sent it.
                used += path.stat().st_size
        return used
