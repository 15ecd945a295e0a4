"""STATEMENT_TIMEOUT_IN_SECONDS, when it is given with a statement."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import duckdb

from evalhouse_embedded.dialect.sql_errors import sql_error

_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)


@contextmanager
def limit_time(seconds: float) -> Iterator[None]:
    """Give the queries in a block so long in all. With 0, they keep the limit of the CALL that sent them, if any."""
    limits = [_deadline.get(), time.monotonic() + seconds if seconds else None]
    token = _deadline.set(min(filter(None, limits), default=None))
    try:
        yield
    finally:
        _deadline.reset(token)


@contextmanager
def interrupt_when_late(duck: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Stop the connection's query once the time of `limit_time` is up."""
    if (deadline := _deadline.get()) is None:
        yield
        return
    timer = threading.Timer(deadline - time.monotonic(), duck.interrupt)
    timer.start()
    try:
        if time.monotonic() >= deadline:
            raise duckdb.InterruptException
        yield
    except (duckdb.InterruptException, OSError):  # Arrow's reader reports a failed query as an OSError.
        if time.monotonic() < deadline:
            raise
        raise sql_error("The statement reached its timeout and was cancelled.", 630, "57014") from None
    finally:
        timer.cancel()
