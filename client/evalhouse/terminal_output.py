"""Keep stored text from giving orders to a terminal."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from evalhouse_core.text import make_printable


@contextmanager
def escape_for_terminal(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Yield a file to write UTF-8 to. A terminal gets it without control characters; a file or a pipe, unchanged."""
    if not file.isatty():
        yield file
        return
    written = io.BytesIO()
    yield written
    file.write(make_printable(written.getvalue().decode(errors="replace").replace("\r\n", "\n")).encode())
