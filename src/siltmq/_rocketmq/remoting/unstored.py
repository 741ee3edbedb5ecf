"""The bytes of one connection's messages that wait to be stored, apart from its requests.

A request's size doesn't tell them: a body may inflate a thousandfold.
"""

import asyncio

from siltmq._serving.budget import Budget

_MAX_BYTES = 32 << 20
_STEP_BYTES = 64 << 10


class UnstoredBytes:
    """It never waits for the budget, which requests that are lined up behind it may be holding."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._size_bytes = self._charged_bytes = 0
        self._shrunk = asyncio.Event()

    @property
    def has_room(self) -> bool:
        if self._size_bytes < _STEP_BYTES:
            return True
        return self._size_bytes < _MAX_BYTES and not self._budget.presses()

    async def room(self) -> None:
        while not self.has_room:
            self._shrunk.clear()
            await self._shrunk.wait()

    def add(self, size_bytes: int) -> None:
        self._size_bytes += size_bytes
        if (uncharged_bytes := self._size_bytes - self._charged_bytes) >= _STEP_BYTES:
            self._budget.charge(self, uncharged_bytes)
            self._charged_bytes = self._size_bytes

    def remove(self, size_bytes: int) -> None:
        self._size_bytes -= size_bytes
        if self._size_bytes < self._charged_bytes:
            self._budget.release(self)
            self._charged_bytes = 0
            self.add(0)
        self._shrunk.set()
