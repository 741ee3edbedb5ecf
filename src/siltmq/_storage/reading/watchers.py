"""Wakes the readers that wait for messages."""

import asyncio
from collections.abc import Sequence

_Waiter = asyncio.Future[None]


class Watchers:
    def __init__(self) -> None:
        self.by_queue: dict[int, set[_Waiter]] = {}
        self.notifications = 0
        self._of_any_queue: set[_Waiter] = set()

    async def wait(self, queues: Sequence[int] | None, timeout_s: float) -> None:
        """Return when one of `queues` grows, or any queue if None, or when the time is up."""
        loop = asyncio.get_running_loop()
        waiter: _Waiter = loop.create_future()
        timer = loop.call_later(timeout_s, _wake, waiter)
        if queues is None:
            self._of_any_queue.add(waiter)
        for queue in queues or ():
            self.by_queue.setdefault(queue, set()).add(waiter)
        try:
            await waiter
        finally:
            timer.cancel()
            self._of_any_queue.discard(waiter)
            for queue in queues or ():
                self.by_queue[queue].remove(waiter)
                if not self.by_queue[queue]:
                    del self.by_queue[queue]

    def notify(self, queues: list[int]) -> None:
        """Some queues grew, and of those that are watched by name, these."""
        self.notifications += 1
        for waiter in self._of_any_queue:
            _wake(waiter)
        for queue in queues:
            for waiter in self.by_queue[queue]:
                _wake(waiter)

    def notify_all(self) -> None:
        """Readers may have to go to another node."""
        self.notify(list(self.by_queue))


def _wake(waiter: _Waiter) -> None:
    if not waiter.done():
        waiter.set_result(None)
