"""The memory of sweeps. It is taken as it is needed, and given back when nobody scans."""

import asyncio
import math
import sys
from typing import TYPE_CHECKING

from siltmq._kernels.chunk import Chunk
from siltmq._loop.pace import Pace

if TYPE_CHECKING:
    from siltmq._storage.cache.cached_file import CachedFile
    from siltmq._storage.cache.sweep import Sweep

_CHUNK_BYTES = 4 << 20
# For this long, a sweep that nobody has read yet keeps its memory from others.
_PATIENCE_S = 1.0
_KEPT_S = 5.0
_LEAST_PORTION_BYTES = 2 << 20
# What was read ahead before a cut has to be used up before that shows.
_CUT_EVERY_S = 0.25


class _Shelf:
    """A chunk, given out from its start on."""

    def __init__(self, *, in_huge_pages: bool) -> None:
        self.chunk = Chunk(_CHUNK_BYTES, in_huge_pages=in_huge_pages)
        self.used_bytes = 0
        self.sweeps: list[Sweep] = []

    def clear(self, unread_before_s: float) -> bool:
        """Let go of the sweeps, unless one is still wanted. Returns whether it is empty now."""
        for sweep in self.sweeps:
            is_wanted = sweep.unread_bytes > 0 and sweep.began_s >= unread_before_s
            if is_wanted or not sweep.done.done():
                return False
        while self.sweeps:
            self.sweeps.pop().withdraw()
        if not self.chunk.views:
            self.used_bytes = 0
        return not self.used_bytes


class SweepMemory:
    def __init__(self, limit_bytes: int, pace: Pace) -> None:
        self.portion_bytes = sys.maxsize
        """The most that one fetch should take, and have read ahead. It halves when memory runs out.

        Scans that don't all fit would go through the pool, which costs more than smaller fetches.
        """
        self._pace = pace
        self._cut_s = -math.inf
        self._max_shelves = limit_bytes // _CHUNK_BYTES
        self._shelves: list[_Shelf] = []
        """The last is the one that fills."""
        self._shrinking: asyncio.TimerHandle | None = None

    @property
    def size_bytes(self) -> int:
        return len(self._shelves) * _CHUNK_BYTES

    def take(self, sweep: "Sweep", size: int) -> memoryview | None:
        if size > _CHUNK_BYTES or not self._max_shelves:
            return None
        if not (shelf := self._shelf_for(size)):
            self._cut_portions()
            return None
        shelf.used_bytes += size
        shelf.sweeps.append(sweep)
        if not self._shrinking:
            self._shrinking = asyncio.get_running_loop().call_later(_KEPT_S, self._shrink)
        return shelf.chunk.view()[shelf.used_bytes - size : shelf.used_bytes]

    def withdraw_all_of(self, file: "CachedFile") -> None:
        for shelf in self._shelves:
            for sweep in shelf.sweeps:
                if sweep.file is file:
                    sweep.withdraw()

    def close(self) -> None:
        if self._shrinking:
            self._shrinking.cancel()
        while self._shelves:
            for sweep in self._shelves.pop().sweeps:
                sweep.withdraw()

    def _shelf_for(self, size: int) -> _Shelf | None:
        shelves = self._shelves
        if shelves and shelves[-1].used_bytes + size <= _CHUNK_BYTES:
            return shelves[-1]
        shelf = next((shelf for shelf in shelves if shelf.clear(0)), None)
        if not shelf and len(shelves) < self._max_shelves:
            # Huge pages are cheaper to read into. But in a virtual machine the first touch of each
            # can take milliseconds, and the dozens of a new scan would stall producers.
            shelves.append(shelf := _Shelf(in_huge_pages=not self._pace.has_producers))
        stale_s = asyncio.get_running_loop().time() - _PATIENCE_S
        if shelf := shelf or next((shelf for shelf in shelves if shelf.clear(stale_s)), None):
            shelves.remove(shelf)
            shelves.append(shelf)
        return shelf

    def _cut_portions(self) -> None:
        now_s = asyncio.get_running_loop().time()
        if now_s - self._cut_s >= _CUT_EVERY_S:
            # A lone scan fits with a third: for its reply, its next one, and what is being reused.
            half_bytes = min(self.portion_bytes, self.size_bytes // 3) // 2
            self.portion_bytes, self._cut_s = max(_LEAST_PORTION_BYTES, half_bytes), now_s

    def _shrink(self) -> None:
        loop = asyncio.get_running_loop()
        old_s = loop.time() - _KEPT_S
        self._shelves = [
            shelf
            for shelf in self._shelves
            if any(each.began_s > old_s for each in shelf.sweeps) or not shelf.clear(old_s)
        ]
        if not self._shelves:
            self.portion_bytes = sys.maxsize
        elif self._cut_s < old_s:
            self.portion_bytes = min(2 * self.portion_bytes, sys.maxsize)
        self._shrinking = loop.call_later(_KEPT_S, self._shrink) if self._shelves else None
