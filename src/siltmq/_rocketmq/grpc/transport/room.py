"""Bounds the memory that all connections together hold in calls."""

import asyncio
from collections import deque

from siltmq._priority.memory import Memory
from siltmq._priority.scheduler import Scheduler
from siltmq._priority.share import Share

MAX_CALLS = 65_536

_Place = tuple[int, asyncio.Future[None]]


class Room:
    """Half is for large requests, which wait for it. The rest is for small ones and for replies."""

    def __init__(self, limit_bytes: int, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.calls = 0
        self.reply_bytes = 0
        self._quarter_bytes = limit_bytes // 4
        self._requests = Memory(self._quarter_bytes)
        """Those that came before anything was reserved for them."""
        self._reserved = Memory(2 * self._quarter_bytes)
        self._waiting: dict[Share | None, deque[_Place]] = {}

    @property
    def free_reply_bytes(self) -> int:
        return self._quarter_bytes - self.reply_bytes

    @property
    def is_pressed(self) -> bool:
        return bool(self._waiting) or not self.takes_requests(None) or self.free_reply_bytes < 0

    def takes_requests(self, share: Share | None) -> bool:
        requests = self._requests
        return requests.used_bytes <= requests.limit_bytes and not requests.is_greedy(share)

    def count_request(self, share: Share | None, size_bytes: int) -> None:
        self._requests.add(share, size_bytes)

    async def reserve(self, share: Share | None, size_bytes: int) -> None:
        """In each tenant's order of asking. One that is larger than all the room gets it alone."""
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(share, deque()).append(place := (size_bytes, turn))
        self.release(share, 0)
        try:
            await turn
        except asyncio.CancelledError:
            if place in self._waiting.get(share, ()):
                self._waiting[share].remove(place)
            self.release(share, 0 if turn.cancelled() else size_bytes)
            raise

    def release(self, share: Share | None, size_bytes: int) -> None:
        self._reserved.add(share, -size_bytes)
        for waiter in list(self._waiting):
            if not self._grant(waiter):
                return

    def _grant(self, share: Share | None) -> bool:
        """False if its next request doesn't fit, which those of others may then not overtake."""
        reserved, places = self._reserved, self._waiting[share]
        while places and not reserved.is_greedy(share):
            wanted_bytes, turn = places[0]
            if reserved.used_bytes and reserved.used_bytes + wanted_bytes > reserved.limit_bytes:
                return False
            places.popleft()
            self._waiting[share] = self._waiting.pop(share)  # to the back
            if not turn.cancelled():
                reserved.add(share, wanted_bytes)
                turn.set_result(None)
        if not places:
            del self._waiting[share]
        return True
