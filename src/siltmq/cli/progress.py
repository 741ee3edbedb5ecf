"""A progress bar for long work. It shows only on a terminal, and leaves no trace."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import (
    BarColumn,
    DownloadColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
    TransferSpeedColumn,
)

from siltmq.cli.tables import plain_console
from siltmq.cli.text import printable


@contextmanager
def byte_progress(doing: str, total_bytes: int | None) -> Iterator[Callable[[int], None]]:
    """Yields the function that is told how many bytes are done in all."""
    console = plain_console(stderr=True)
    columns = BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
    )
    if not console.is_interactive:
        yield lambda _: None
        return
    with bar:
        task = bar.add_task(printable(doing), total=total_bytes)
        yield lambda done_bytes: bar.update(task, completed=done_bytes)
