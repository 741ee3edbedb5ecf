"""Keeps what was read for a consumer that takes a few messages at a time, until it has them all."""

import asyncio
from dataclasses import dataclass

from siltmq._kernels.window import Window
from siltmq._records.filters import Filter
from siltmq._storage.shard import Shard

MAX_BYTES = 128 << 20
_MAX_PER_KEY = 8
_EQUAL_SHARES = 128
_IDLE_S = 5.0
_OVERHEAD_BYTES = 1024

Key = tuple[Shard, int, int, Filter]
"""With the shard's epoch, since a new leader may give out a lost tail's offsets again; a queue."""


@dataclass(eq=False, slots=True)
class Kept:
    key: Key
    offsets: range
    """Every committed match among them is in the window."""
    window: Window
    size_bytes: int
    is_used: bool = True


class Windows:
    def __init__(self) -> None:
        self.size_bytes = 0
        self._by_key: dict[Key, list[Kept]] = {}
        self._by_age: dict[Kept, None] = {}
        self._sweeping: asyncio.TimerHandle | None = None

    def share_bytes(self, readers: int) -> int:
        """What one may read ahead, if none is to push out what another still needs.

        Very many get a part of what is free, since most of them are then waiting for a read, and
        hold nothing. If they do hold on, that tends to an equal share too.
        """
        if readers > _EQUAL_SHARES:
            return max(0, MAX_BYTES - self.size_bytes) // _EQUAL_SHARES
        return MAX_BYTES * 7 // 8 // max(1, readers)

    def find(self, key: Key, offset: int) -> Kept | None:
        for kept in self._by_key.get(key, ()):
            if offset in kept.offsets:
                kept.is_used = True
                self._by_age[kept] = self._by_age.pop(kept)
                return kept
        return None

    def keep(self, kept: Kept) -> None:
        """The newest stays even if it alone is too large, or it would be inflated at every read."""
        if len(siblings := self._by_key.get(kept.key, ())) >= _MAX_PER_KEY:
            self.drop(next(iter(siblings)))
        while self._by_age and self.size_bytes + kept.size_bytes > MAX_BYTES:
            self.drop(next(iter(self._by_age)))
        self._by_key.setdefault(kept.key, []).append(kept)
        self._by_age[kept] = None
        self.size_bytes += kept.size_bytes + _OVERHEAD_BYTES
        self._sweep_later()

    def drop(self, kept: Kept) -> None:
        if kept in self._by_age:
            del self._by_age[kept]
            self.size_bytes -= kept.size_bytes + _OVERHEAD_BYTES
            self._by_key[kept.key].remove(kept)
            if not self._by_key[kept.key]:
                del self._by_key[kept.key]

    def close(self) -> None:
        if self._sweeping:
            self._sweeping.cancel()

    def _sweep_later(self) -> None:
        if self._by_age and not self._sweeping:
            self._sweeping = asyncio.get_running_loop().call_later(_IDLE_S, self._sweep)

    def _sweep(self) -> None:
        for kept in list(self._by_age):
            if not kept.is_used:
                self.drop(kept)
            kept.is_used = False
        self._sweeping = None
        self._sweep_later()
