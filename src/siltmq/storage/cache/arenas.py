"""Reuses the buffers of long replies, since fresh memory costs more than the copy into it."""

import asyncio

_LEAST_BYTES = 128 << 10
_KEPT_BYTES = 40 << 20
_KEPT_S = 2


class Arenas:
    def __init__(self) -> None:
        self._kept: list[bytearray] = []
        self._sweep: asyncio.TimerHandle | None = None

    def take(self, size: int) -> bytearray:
        """At least this long. It is given out again once no view of it is left."""
        if size < _LEAST_BYTES:
            return bytearray(size)
        for arena in self._kept:
            if size <= len(arena) and not _is_viewed(arena):
                return arena
        arena = bytearray(size + size // 8)
        if sum(map(len, self._kept)) + len(arena) <= _KEPT_BYTES:
            self._kept.append(arena)
            self._sweep = self._sweep or asyncio.get_running_loop().call_later(_KEPT_S, self.clear)
        return arena

    def clear(self) -> None:
        if self._sweep:
            self._sweep.cancel()
        self._kept, self._sweep = [], None


def _is_viewed(arena: bytearray) -> bool:
    try:
        arena.append(arena.pop())
    except BufferError:
        return True
    return False
