"""Stream a diff's rows from the warehouse into CSV."""

import io
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from evalhouse.comparison.pairing import Pairing
from evalhouse_core.csv_export import write_csv
from evalhouse_core.errors import NotFoundError


def stream_rows(pairing: Pairing, target: IO[bytes], filters: Mapping[str, object]) -> int:
    """Write the CSV to an open file, a batch at a time, and return how many rows it has."""
    chosen = {name: value for name, value in filters.items() if value is not None}
    return write_csv(
        pairing.house.batches("DIFF_ROWS", lower_case=False, filters=chosen, **pairing.arguments()), target
    )


def export_rows(pairing: Pairing, path: str | os.PathLike[str] | None, filters: Mapping[str, object]) -> bytes | None:
    """Write the CSV to a path, or return it."""
    if path is not None:
        with whole_file(path) as file:
            stream_rows(pairing, file, filters)
        return None
    buffer = io.BytesIO()
    stream_rows(pairing, buffer, filters)
    return buffer.getvalue()


@contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file that takes the path's place only once it is complete. After an error, the path is as it was."""
    given = Path(path).expanduser()
    if given.exists() and not given.is_file():  # A pipe or a device is written to, never replaced.
        with given.open("wb") as file:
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
