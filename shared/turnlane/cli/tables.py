"""Tables for a terminal."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        # As Text, a name with [brackets] is not read as markup.
        table.add_row(*(Text("" if cell is None else str(cell)) for cell in row))
    # Ids must be whole to be of use, however narrow the terminal.
    Console(width=500).print(table)


def dollars(amount: float | None, missing: str = "unknown") -> str:
    """Write an amount with more decimals the smaller it is, since one turn often costs far less than a cent."""
    return (
        missing
        if amount is None
        else f"${amount:,.{6 if 0 < amount < 0.01 else 4 if 0 < amount < 1 else 2}f}"
    )
