"""Tables as aligned text."""

import sys
from collections.abc import Container, Iterable

from rich import box
from rich.console import Console
from rich.table import Table

from evalhouse_core.text import make_printable

TEXT_WIDTH = 116  # Where sentences beside a table are wrapped.


def format_table(
    heads: Iterable[str], rows: Iterable[Iterable[str]], left_aligned: Container[str], *, styled: bool = False
) -> str:
    """Lay cells out in columns, which are aligned right unless their head is in `left_aligned`.

    `styled` draws a rule under the heads and, on a terminal, makes them bold and wraps the cells to fit.
    """
    table = Table(box=box.SIMPLE_HEAD if styled else None, show_edge=False, pad_edge=False)
    for head in heads:
        table.add_column(make_printable(head), justify="left" if head in left_aligned else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(make_printable, row))
    tty = styled and sys.stdout.isatty()
    console = Console(markup=False, emoji=False, highlight=False, force_terminal=tty, force_jupyter=False)
    if not tty:
        console.size = (10_000, 25)
    with console.capture() as capture:
        console.print(table)
    return capture.get().removesuffix("\n")
