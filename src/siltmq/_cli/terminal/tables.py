"""Prints tables for people."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console

from siltmq._cli.terminal.text import printable

Row = tuple[Sequence[object], str | None]
"""The cells, and their colour."""


def plain_console(*, stderr: bool = False) -> Console:
    """It takes nothing in a name for markup, and leaves long lines whole."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_table(console: Console, titles: Sequence[str], rows: Iterable[Row]) -> None:
    """One line for each row, for grep. Rich's tables fold rows, and take seconds for thousands."""
    lines: list[tuple[list[str], str | None]] = [(list(titles), "bold")]
    for cells, colour in rows:
        lines.append((["-" if each is None else printable(str(each)) for each in cells], colour))
    widths = [max(cell_len(cells[column]) for cells, _ in lines) for column in range(len(titles))]
    for cells, colour in lines:
        padded = (c + " " * (width - cell_len(c)) for c, width in zip(cells, widths, strict=True))
        console.out("  ".join(padded).rstrip(), style=colour)
