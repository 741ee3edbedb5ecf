"""A progress bar for long work. It shows only on a terminal, and leaves no trace."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import (
    BarColumn,
    DownloadColumn,
    Progress,
    ProgressColumn,
    TextColumn,
    TimeRemainingColumn,
    TransferSpeedColumn,
)

from siltmq._cli.terminal.tables import plain_console
from siltmq._cli.terminal.text import printable


def new_bar(*figures: ProgressColumn, auto_refresh: bool = True) -> Progress:
    """On standard error, after its task's description."""
    console = plain_console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        *figures,
        console=console,
        auto_refresh=auto_refresh,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_interactive,
    )


@contextmanager
def byte_progress(doing: str, total_bytes: int | None) -> Iterator[Callable[[int], None]]:
    """Yields the function that is told how many bytes are done in all."""
    bar = new_bar(DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn())
    if bar.disable:
        yield lambda _: None
        return
    with bar:
        task = bar.add_task(printable(doing), total=total_bytes)
        yield lambda done_bytes: bar.update(task, completed=done_bytes)
