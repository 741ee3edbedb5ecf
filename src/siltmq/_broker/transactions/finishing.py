"""Carries each decision to the transaction's queues, for however long that takes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection

from siltmq._broker.transactions.book import Book
from siltmq._broker.transactions.transaction import Transaction
from siltmq._clock import Clock
from siltmq._records.batch import Marker

log = logging.getLogger(__name__)

_FIRST_PAUSE_S = 0.02
_LONGEST_PAUSE_S = 0.5
_COMPLAINT_S = 30.0

SendMarkers = Callable[[Marker, Collection[int]], Awaitable[list[int]]]
"""Returns the queues that may still lack the marker."""


class Finisher:
    def __init__(self, book: Book, send: SendMarkers, clock: Clock) -> None:
        self._book = book
        self._send = send
        self._clock = clock
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def start(self, name: str, transaction: Transaction) -> None:
        self._tasks[name] = asyncio.create_task(self._finish(name, transaction))

    async def wait(self, name: str, patience_s: float) -> None:
        if task := self._tasks.get(name):
            await asyncio.wait([task], timeout=patience_s)

    def close(self) -> None:
        while self._tasks:
            self._tasks.popitem()[1].cancel()

    async def _finish(self, name: str, transaction: Transaction) -> None:
        assert transaction.marker
        now_s = asyncio.get_running_loop().time
        complaint_s: float | None = now_s() + _COMPLAINT_S
        queues, pause_s = sorted(transaction.queues), _FIRST_PAUSE_S
        while queues := await self._try(transaction.marker, queues):
            if complaint_s and now_s() > complaint_s:
                log.warning("The transaction of %r waits for %d partitions", name, len(queues))
                complaint_s = None
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        del self._tasks[name]
        self._book.complete(name, transaction.completed(self._clock()))

    async def _try(self, marker: Marker, queues: list[int]) -> list[int]:
        try:
            return await self._send(marker, queues)
        except Exception:
            log.exception("A transaction's markers could not be sent, and will be sent again")
            return queues
