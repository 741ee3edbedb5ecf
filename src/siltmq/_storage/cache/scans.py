"""Serves readers whose backlog is too large for the pool, with no copy between disk and socket.

Their long runs of batches are read into stretches, which a reply then points at. A stretch holds
whole spans, so that each batch can be verified where it lies.
"""

import asyncio
import errno
from bisect import bisect_right, insort
from collections.abc import Callable, Iterator
from operator import attrgetter

from siltmq._kernels.chunk import Chunk
from siltmq._storage.cache.lane import Flight, Lane
from siltmq._storage.disk.interface import ALIGNMENT_BYTES, Readable

STRETCH_BYTES = 5 << 18
"""The most in one stretch: what a client takes of a partition by default, and a little more."""

_LEAST_BYTES = 128 << 10
_CHUNK_BYTES = 4 << 20
# For this long, a stretch that nobody has read yet keeps its memory from others.
_PATIENCE_S = 1.0
_KEPT_S = 5.0
_START = attrgetter("start")


class Stretch(Flight):
    def __init__(self, home: "Stretches", start: int, end: int, memory: memoryview) -> None:
        super().__init__(start, end, home.fill)
        self.home = home
        self.memory = memory
        """From the aligned offset before `start` to the one after `end`."""
        self.data = memory[start % ALIGNMENT_BYTES :][: end - start]
        self.is_marked = False
        """A reader that comes to it has more read ahead."""
        self.is_spent = False


class _Shelf:
    """A chunk, given out from its start on."""

    def __init__(self) -> None:
        self.chunk = Chunk(_CHUNK_BYTES)
        self.used_bytes = 0
        self.stretches: list[Stretch] = []

    def clear(self, unread_before_s: float) -> bool:
        """Let go of the stretches, unless one is still wanted. Returns whether it is empty now."""
        for stretch in self.stretches:
            is_wanted = not stretch.is_spent and stretch.began_s >= unread_before_s
            if is_wanted or not stretch.done.done():
                return False
        for stretch in self.stretches:
            stretch.home.remove(stretch)
            stretch.memory = stretch.data = memoryview(b"")
        self.stretches.clear()
        if not self.chunk.views:
            self.used_bytes = 0
        return not self.used_bytes


class ScanMemory:
    """It is taken as it is needed, and given back when nobody scans."""

    def __init__(self, limit_bytes: int) -> None:
        self._max_shelves = limit_bytes // _CHUNK_BYTES
        self._shelves: list[_Shelf] = []
        self._sweep: asyncio.TimerHandle | None = None

    @property
    def size_bytes(self) -> int:
        return len(self._shelves) * _CHUNK_BYTES

    def take(self, home: "Stretches", start: int, end: int) -> Stretch | None:
        size = (end + -end % ALIGNMENT_BYTES) - (start - start % ALIGNMENT_BYTES)
        if not (shelf := self._shelf_for(size)):
            return None
        stretch = Stretch(home, start, end, shelf.chunk.view()[shelf.used_bytes :][:size])
        shelf.used_bytes += size
        shelf.stretches.append(stretch)
        self._sweep = self._sweep or asyncio.get_running_loop().call_later(_KEPT_S, self._shrink)
        return stretch

    def close(self) -> None:
        if self._sweep:
            self._sweep.cancel()
        self._shelves.clear()

    def _shelf_for(self, size: int) -> _Shelf | None:
        """The last is the one that fills."""
        shelves = self._shelves
        if shelves and shelves[-1].used_bytes + size <= _CHUNK_BYTES:
            return shelves[-1]
        shelf = next((shelf for shelf in shelves if shelf.clear(0)), None)
        if not shelf and len(shelves) < self._max_shelves:
            shelves.append(shelf := _Shelf())
        stale_s = asyncio.get_running_loop().time() - _PATIENCE_S
        if shelf := shelf or next((shelf for shelf in shelves if shelf.clear(stale_s)), None):
            shelves.remove(shelf)
            shelves.append(shelf)
        return shelf

    def _shrink(self) -> None:
        loop = asyncio.get_running_loop()
        old_s = loop.time() - _KEPT_S
        self._shelves = [
            shelf
            for shelf in self._shelves
            if any(each.began_s > old_s for each in shelf.stretches) or not shelf.clear(old_s)
        ]
        self._sweep = loop.call_later(_KEPT_S, self._shrink) if self._shelves else None


class Stretches:
    """Those of one file. They don't overlap."""

    def __init__(self, memory: ScanMemory, lane: Lane, open_file: Callable[[], Readable]) -> None:
        self.lane = lane
        self._memory = memory
        self._open_file = open_file
        self._all: list[Stretch] = []

    def cover(self, start: int, end: int, *, may_add: bool) -> Iterator[tuple[Stretch, bool]]:
        """The stretches for as much of these spans as has any, and whether each is new.

        The caller has the lane run the new ones.
        """
        while start < end:
            index = bisect_right(self._all, start, key=_START)
            if index and start < (stretch := self._all[index - 1]).end:
                start = stretch.end
                yield stretch, False
                continue
            stop = min(end, self._all[index].start) if index < len(self._all) else end
            # What is short may just as well go through the pool, unless it continues a stretch.
            is_long = stop - start >= _LEAST_BYTES or (index and self._all[index - 1].end == start)
            if may_add and is_long and (added := self._memory.take(self, start, stop)):
                insort(self._all, added, key=_START)
                yield added, True
            start = stop

    def remove(self, stretch: Stretch) -> None:
        stretch.is_spent = True
        index = bisect_right(self._all, stretch.start, key=_START) - 1
        if index >= 0 and self._all[index] is stretch:
            del self._all[index]

    def clear(self) -> None:
        for stretch in self._all:
            stretch.is_spent = True
        self._all.clear()

    async def fill(self, stretch: Flight) -> None:
        assert isinstance(stretch, Stretch)
        lead = stretch.start % ALIGNMENT_BYTES
        try:
            filled = await self.lane.read(self._open_file(), stretch.memory, stretch.start - lead)
            # The memory held other batches before.
            unfilled = stretch.data[max(0, filled - lead) :]
            unfilled[:] = bytes(len(unfilled))
        except Exception as error:
            stretch.error = error
            self.remove(stretch)
        except asyncio.CancelledError:
            stretch.error = OSError(errno.ECANCELED, "the broker is stopping")
            raise
        finally:
            stretch.done.set_result(None)
