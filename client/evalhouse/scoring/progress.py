"""Progress bars for scoring, shown in a terminal or a notebook and nowhere else."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress
from snowflake.snowpark.exceptions import SnowparkClientException

if TYPE_CHECKING:
    from evalhouse.run import Run

_POLL_SECONDS = (1.0, 2.0, 2.0, 5.0)


def _console() -> Console | None:
    console = Console(stderr=True)
    return console if console.is_terminal or console.is_jupyter else None


@contextmanager
def bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Give a function that shows how many results are done, of how many."""
    if (console := _console()) is None:
        yield lambda done, total: None
        return
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True) as progress:
        task = progress.add_task(escape(f"Scoring {title}"[:60]), total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)


@contextmanager
def watching(run: "Run", names: Sequence[str]) -> Iterator[None]:
    """While the body waits for the warehouse to compute some metrics, count their results from another thread."""
    if not names or _console() is None:
        yield
        return
    ended = threading.Event()
    with bar(", ".join(names)) as show:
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
