"""Write a file so that nobody sees it half written."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from evalhouse.terminal_output import escape_for_terminal
from evalhouse_core.errors import NotFoundError


@contextmanager
def open_atomically(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a temporary file that replaces `path` when the block ends. After an error, `path` is unchanged."""
    given = Path(path).expanduser()
    if given.exists() and not given.is_file():  # A pipe or a device is written to, never replaced.
        with given.open("wb") as device, escape_for_terminal(device) as file:
            yield file
        return
    target = given.resolve()
    if not target.parent.is_dir():
        raise NotFoundError(f"Cannot write {str(given)!r}: there is no folder {str(target.parent)!r}.")
    part = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with part.open("xb") as file:
            if target.exists():
                part.chmod(target.stat().st_mode)
            yield file
        part.replace(target)
    finally:
        part.unlink(missing_ok=True)
