"""Counts bounded memory by tenant.

A tenant gets more only while it holds no more than its weight times what is free. So one of low
priority can take half, and some is always left for the next.
"""

from siltmq._priority.share import Share


class Memory:
    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self.used_bytes = 0
        self._held: dict[Share, int] = {}

    def add(self, share: Share | None, size_bytes: int) -> None:
        """A negative size gives some back."""
        self.used_bytes += size_bytes
        if share and (held_bytes := self._held.pop(share, 0) + size_bytes):
            self._held[share] = held_bytes

    def room_of(self, share: Share) -> int:
        free_bytes = max(0, self.limit_bytes - self.used_bytes)
        return share.weight * free_bytes - self._held.get(share, 0)

    def is_greedy(self, share: Share | None) -> bool:
        return share is not None and self.room_of(share) < 0
