"""The progress of a job that runs in the warehouse."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from snowflake.snowpark.exceptions import SnowparkClientException

from evalhouse.progress import find_console, progress_bar
from evalhouse.run_ref import RunRef

_POLL_SECONDS = (1.0, 2.0, 2.0, 5.0)


@contextmanager
def show_job_progress(run: RunRef, names: Sequence[str]) -> Iterator[None]:
    """Show a progress bar for the named metrics while the block waits for the warehouse."""
    if not names or find_console() is None:
        yield
        return
    ended = threading.Event()
    with progress_bar(f"Scoring {', '.join(names)}") as show, ThreadPoolExecutor(1) as pool:
        pool.submit(_poll_counts, run, names, show, ended)
        try:
            yield
        finally:
            ended.set()


def _poll_counts(run: RunRef, names: Sequence[str], show: Callable[[int, int], None], ended: threading.Event) -> None:
    waits = iter(_POLL_SECONDS)
    while not ended.wait(next(waits, _POLL_SECONDS[-1])):
        # The scoring call holds the connection's lock. This call only reads, so it uses the session directly.
        with suppress(SnowparkClientException):
            call = run.house.session.sql(f"CALL {run.house.home}.DESCRIBE_RUN(?, ?)", [run.pinned_app, run.run_name])
            counts = [it for name, it in json.loads(call.collect()[0][0])["metrics"].items() if name in names]
            if total := sum(sum(it.values()) for it in counts):
                show(total - sum(it["missing"] for it in counts), total)
