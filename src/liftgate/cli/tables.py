"""Tables on the terminal."""

from collections.abc import Mapping, Sequence


def print_table(rows: Sequence[Mapping[str, object]]) -> None:
    """Each row gives its cells by header."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    headers = dict.fromkeys(header for row in rows for header in row)
    table = Table(*(Column(name, overflow="fold") for name in headers), box=box.SIMPLE_HEAD)
    for row in rows:
        # As Text, so that brackets in users' names are not read as markup.
        table.add_row(*(Text(str(row.get(header, ""))) for header in headers))
    console = Console()
    # A log or a pipe has no width, and should get whole lines.
    console.width = console.width if console.is_terminal else 400
    console.print(table)
