"""Bounds the memory that all connections together hold in calls."""

import asyncio
from collections import deque

MAX_CALLS = 65_536


class Room:
    """Half is for large requests, which wait for it. The rest is for small ones and for replies."""

    def __init__(self, limit_bytes: int) -> None:
        self.calls = 0
        self.request_bytes = 0
        """Those that came before anything was reserved for them."""
        self.reply_bytes = 0
        self.reserved_bytes = 0
        self._quarter_bytes = limit_bytes // 4
        self._waiting: deque[tuple[int, asyncio.Future[None]]] = deque()

    @property
    def takes_requests(self) -> bool:
        return self.request_bytes <= self._quarter_bytes

    @property
    def free_reply_bytes(self) -> int:
        return self._quarter_bytes - self.reply_bytes

    @property
    def is_pressed(self) -> bool:
        return bool(self._waiting) or not self.takes_requests or self.free_reply_bytes < 0

    async def reserve(self, size_bytes: int) -> None:
        """In the order of asking. One that is larger than all the room gets it alone."""
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(place := (size_bytes, turn))
        self.release(0)
        try:
            await turn
        except asyncio.CancelledError:
            if place in self._waiting:
                self._waiting.remove(place)
            self.release(0 if turn.cancelled() else size_bytes)
            raise

    def release(self, size_bytes: int) -> None:
        self.reserved_bytes -= size_bytes
        while self._waiting:
            wanted_bytes, turn = self._waiting[0]
            if self.reserved_bytes and self.reserved_bytes + wanted_bytes > 2 * self._quarter_bytes:
                return
            self._waiting.popleft()
            if not turn.cancelled():
                self.reserved_bytes += wanted_bytes
                turn.set_result(None)
