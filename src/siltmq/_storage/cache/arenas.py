"""Reuses the buffers of long replies, since fresh memory costs more than the copy into it."""

import asyncio

from siltmq._kernels.chunk import Chunk

_LEAST_BYTES = 128 << 10
_KEPT_BYTES = 40 << 20
_KEPT_S = 2


class Arenas:
    def __init__(self) -> None:
        self._kept: list[Chunk] = []
        self._used: set[Chunk] = set()
        self._shrinking: asyncio.TimerHandle | None = None

    def take(self, size: int) -> bytearray | Chunk:
        """At least this long. It is given out again once no view of it is left."""
        if size < _LEAST_BYTES:
            return bytearray(size)
        for arena in self._kept:
            if size <= len(arena) and not arena.views:
                self._used.add(arena)
                return arena
        # Its pages come one by one as it is filled. All at once would hold the loop for long.
        arena = Chunk(size + size // 8, in_huge_pages=False)
        if sum(map(len, self._kept)) + len(arena) <= _KEPT_BYTES:
            self._kept.append(arena)
            self._used.add(arena)
            self._plan_shrinking()
        return arena

    def clear(self) -> None:
        if self._shrinking:
            self._shrinking.cancel()
        self._kept, self._used, self._shrinking = [], set(), None

    def _plan_shrinking(self) -> None:
        if self._kept and not self._shrinking:
            self._shrinking = asyncio.get_running_loop().call_later(_KEPT_S, self._drop_unused)

    def _drop_unused(self) -> None:
        self._kept = [arena for arena in self._kept if arena in self._used]
        self._used, self._shrinking = set(), None
        self._plan_shrinking()
