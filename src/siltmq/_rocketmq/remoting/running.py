"""One connection's requests that have begun and are not yet answered, and how many may be."""

import asyncio
from collections.abc import Callable

from siltmq._serving.budget import Budget

_MAX_REQUESTS = 1024
_MAX_REQUEST_BYTES = 32 << 20
# A consumer keeps a pull waiting for each of its queues, and more are refused.
_MAX_POLLS = 32_768
_MAX_POLL_BYTES = 32 << 20
_UNCOUNTED_BYTES = 16 << 10


class Running:
    def __init__(self, budget: Budget, on_end: Callable[[BaseException | None], None]) -> None:
        """`on_end` is called after each request, with what its task has raised."""
        self.tasks: dict[asyncio.Task[None], int] = {}
        """With the size of each one's request."""
        self.polls: set[asyncio.Task[None]] = set()
        self.plain_runs = 0
        """Of sends that went through the kernel together. Each counts as one request."""
        self._budget = budget
        self._on_end = on_end
        self._request_bytes = self._poll_bytes = 0

    @property
    def has_room(self) -> bool:
        count = len(self.tasks) - len(self.polls) + self.plain_runs
        return count < _MAX_REQUESTS and self._request_bytes < _MAX_REQUEST_BYTES

    @property
    def has_room_for_poll(self) -> bool:
        return len(self.polls) < _MAX_POLLS and self._poll_bytes < _MAX_POLL_BYTES

    def add_task(self, task: asyncio.Task[None], size_bytes: int, *, is_poll: bool) -> None:
        task.add_done_callback(self._end_task)
        self.tasks[task] = size_bytes
        if is_poll:
            self.polls.add(task)
            self._poll_bytes += size_bytes
        else:
            self._request_bytes += size_bytes
        if size_bytes > _UNCOUNTED_BYTES:
            self._budget.charge(task, size_bytes)

    def add_plain_run(self, size_bytes: int) -> None:
        self.plain_runs += 1
        self._request_bytes += size_bytes

    def end_plain_run(self, size_bytes: int) -> None:
        self.plain_runs -= 1
        self._request_bytes -= size_bytes
        self._on_end(None)

    def _end_task(self, task: asyncio.Task[None]) -> None:
        size_bytes = self.tasks.pop(task)
        if task in self.polls:
            self.polls.remove(task)
            self._poll_bytes -= size_bytes
        else:
            self._request_bytes -= size_bytes
        if size_bytes > _UNCOUNTED_BYTES:
            self._budget.release(task)
        self._on_end(None if task.cancelled() else task.exception())
