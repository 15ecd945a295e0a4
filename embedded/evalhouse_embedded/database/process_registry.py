"""Which processes have a folder open. Each holds a lock on a file of its own, which the system frees at its death."""

import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

import filelock

SESSIONS_A_PROCESS = 10**7  # A session's id, divided by this, is the number of its process.


class ProcessRegistry:
    """This process's entry among the others. Call `join` and `list_live` only while holding the folder's lock.

    Attributes:
        number: Stands for this process until it closes the folder. Unlike a process id, it is not used again.
        own_folder: Takes this process's temporary files.
    """

    def __init__(self, folder: Path) -> None:
        self.number = secrets.randbits(38)
        self.own_folder = folder / str(self.number)
        self._folder = folder
        self._lock = self._lock_of(self.own_folder.name)

    def join(self) -> None:
        if not self._lock.is_locked:
            self._lock.acquire()
            with suppress(OSError):  # On a full disk, reading must still work.
                self.own_folder.mkdir()

    def list_live(self) -> frozenset[int]:
        """The numbers of the live processes, this one included. What dead ones left behind is removed."""
        live = {self.number}
        names = {name.removesuffix(".lock") for name in os.listdir(self._folder) if not name.endswith(".ticket")}
        for name in names - {self.own_folder.name}:
            try:
                with self._lock_of(name).acquire(blocking=False):
                    self._remove(name)
            except filelock.Timeout:
                live.add(int(name))
        return frozenset(live)

    def leave(self) -> None:
        self._remove(self.own_folder.name)
        self._lock.release()

    def _lock_of(self, name: str) -> filelock.BaseFileLock:
        return filelock.FileLock(self._folder / f"{name}.lock", thread_local=False)

    def _remove(self, name: str) -> None:
        shutil.rmtree(self._folder / name, ignore_errors=True)
        for file in (name, f"{name}.lock"):
            with suppress(OSError):
                (self._folder / file).unlink()
