"""Tables on the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*(Column(name, overflow="fold") for name in headers), box=box.SIMPLE_HEAD)
    for row in rows:
        # As Text, so that brackets in users' names are not read as markup.
        table.add_row(*(Text(str(cell)) for cell in row))
    console = Console()
    # A log or a pipe has no width, and should get whole lines.
    console.width = console.width if console.is_terminal else 400
    console.print(table)
