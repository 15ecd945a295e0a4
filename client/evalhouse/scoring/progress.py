"""The progress of a job that runs in the warehouse."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from snowflake.snowpark.exceptions import SnowparkClientException

from evalhouse.progress import progress_bar, progress_console

if TYPE_CHECKING:
    from evalhouse.run import Run

_POLL_SECONDS = (1.0, 2.0, 2.0, 5.0)


@contextmanager
def watching(run: "Run", names: Sequence[str]) -> Iterator[None]:
    """While the body waits for the warehouse to compute some metrics, count their results from another thread."""
    if not names or progress_console() is None:
        yield
        return
    ended = threading.Event()
    with progress_bar(f"Scoring {', '.join(names)}") as show:
        watcher = threading.Thread(target=_watch, args=(run, names, show, ended), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()


def _watch(run: "Run", names: Sequence[str], show: Callable[[int, int], None], ended: threading.Event) -> None:
    waits = iter(_POLL_SECONDS)
    while not ended.wait(next(waits, _POLL_SECONDS[-1])):
        # House makes its calls take turns, and the turn is taken. This one only reads, so it goes beside it.
        with suppress(SnowparkClientException):
            call = run.house.session.sql(f"CALL {run.house.home}.DESCRIBE_RUN(?, ?)", [run.app_name, run.run_name])
            counts = [it for name, it in json.loads(call.collect()[0][0])["metrics"].items() if name in names]
            if total := sum(sum(it.values()) for it in counts):
                show(total - sum(it["missing"] for it in counts), total)
