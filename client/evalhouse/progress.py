"""Progress bars, shown in a terminal or a notebook and nowhere else."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress


def find_console() -> Console | None:
    """The console to draw a bar on; None outside a terminal or a notebook."""
    console = Console(stderr=True)
    return console if console.is_terminal or console.is_jupyter else None


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Show a bar, and yield a function `show(done, total)` that updates it."""
    if (console := find_console()) is None:
        yield lambda done, total: None
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # What the app prints must keep going to its own standard output.
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(escape(title[:60]), total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)
