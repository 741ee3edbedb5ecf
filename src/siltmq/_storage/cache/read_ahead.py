"""How far to read ahead of backlog readers."""

import asyncio
from collections.abc import Callable, Coroutine

from siltmq._kernels.pages import Pages

_FETCHES_AHEAD = 8
_LEAST_BYTES = 1 << 20
_MOST_BYTES = 16 << 20
_FIRST_REMOTE_BYTES = 8 << 20
_REMOTE_BYTES = 32 << 20
_MAX_TASKS = 32
_SAMPLE_MARKS = 32


class ReadAhead:
    """All windows shrink when guessed pages go unread, as they do when readers are too many."""

    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self._met = self._lost = 0
        self._scale = 1.0
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_closed = False

    def window_bytes(self, fetch_bytes: int, room_bytes: int, *, remote: bool, sure: bool) -> int:
        """`sure` says that the reader has come to what was guessed before."""
        met, lost = self._pages.marks_met - self._met, self._pages.marks_lost - self._lost
        if met + lost >= _SAMPLE_MARKS:
            self._met, self._lost = self._met + met, self._lost + lost
            # A few always go unread, where a fetch has ended sooner than was guessed.
            scale = self._scale / 2 if 2 * lost > met else self._scale + 1 / 8
            self._scale = min(1.0, max(1 / 16, scale))
        if remote:
            wanted = _REMOTE_BYTES if sure else _FIRST_REMOTE_BYTES
        else:
            wanted = min(_MOST_BYTES, max(_LEAST_BYTES, _FETCHES_AHEAD * fetch_bytes))
        return int(min(wanted, room_bytes // 4) * self._scale)

    def start(self, work: Callable[[], Coroutine[None, None, None]]) -> None:
        if len(self._tasks) < _MAX_TASKS and not self._is_closed:
            task = asyncio.create_task(work())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def close(self) -> None:
        self._is_closed = True
        for task in self._tasks:
            task.cancel()
