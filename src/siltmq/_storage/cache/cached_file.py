"""One file as the pool sees it: the pages that it holds, and the reads that are under way."""

import asyncio
import errno
import math
from bisect import bisect_right, insort
from collections.abc import Callable
from functools import partial
from operator import attrgetter

from siltmq._loop.pace import STEP_BYTES
from siltmq._storage.cache.lane import MAX_RESERVED_BYTES, Flight
from siltmq._storage.cache.pool import Account, Pool
from siltmq._storage.cache.visit import NotReadyError, Visit
from siltmq._storage.disk.interface import Readable
from siltmq._storage.tiers.store import StoreError

_START = attrgetter("start")
_SUSPECT_S = 10


class CachedFile:
    """It stands for a file on one tier. When that is replaced or moves, it is closed for good."""

    def __init__(self, pool: Pool, open_file: Callable[[], Readable], tier: str, size: int) -> None:
        self.size = size
        """How much of it can no longer change. Nothing past that may be asked for."""
        self.is_remote = tier == "cold"
        self.is_closed = False
        self.lane = pool.lanes[tier]
        self.generation = 0
        """A read that began in an earlier one is not kept."""
        self._pool = pool
        self._pages = pool.pages
        self._open_file = open_file
        self._id = next(pool.file_ids)
        self._flights: list[Flight] = []
        self._suspect_until_s = -math.inf

    @property
    def is_suspect(self) -> bool:
        """It has lately failed, or given wrong bytes. Only what a reader waits for is read."""
        return asyncio.get_running_loop().time() < self._suspect_until_s

    def open(self) -> Readable:
        if self.is_closed:
            raise FileNotFoundError(errno.ENOENT, "it has been replaced")
        return self._open_file()

    def fill(self, buffer: memoryview, offset: int, queue: int, wanted_end: int) -> list[Flight]:
        """Copy what is at hand. The rest is there once these are done, unless they have errors.

        Reads go on up to `wanted_end`.
        """
        self._check_within(offset + len(buffer))
        awaited = []
        while buffer := buffer[(size := self._copy(buffer, offset)) :]:
            offset += size
            flight = self._flight_at(offset)
            if flight is None or flight.done.done():
                flight = self._launch(offset, wanted_end, self._pool.account_of(queue))
            size = min(len(buffer), flight.end - offset)
            flight.deliveries.append((buffer[:size], offset))
            self.lane.hurry(flight)
            awaited.append(flight)
            buffer, offset = buffer[size:], offset + size
        self._count(is_hit=not awaited)
        return awaited

    def fill_now(self, buffer: memoryview, offset: int) -> bool:
        """After `require`. False if some of the bytes have had to make room since."""
        is_whole = self._copy(buffer, offset) == len(buffer)
        self._pool.counters.pool.hits += is_whole
        return is_whole

    def require(
        self, offset: int, end: int, queue: int, visit: Visit, wanted_end: int, fetch_bytes: int
    ) -> int:
        """How far the bytes from `offset` to `wanted_end` are at hand, which is at least to `end`.

        If they are not, it has a block read, or more for a fetch that takes more, and raises
        NotReadyError. The call after a read has failed raises its error.
        """
        self._pool.crowd.note(queue)
        self._check_within(end)
        now_s = asyncio.get_running_loop().time()
        while (offset := self._pages.held_until(self._id, offset, wanted_end)) < wanted_end:
            flight = self._flight_at(offset)
            if flight is None or offset >= flight.start + len(flight.data):
                break
            flight.wanted_s, offset = now_s, min(wanted_end, flight.start + len(flight.data))
        if offset >= end:
            return offset
        flight = self._flight_at(offset)
        if flight and flight.error:
            visit.failures[self] = flight.error
            for failed in [each for each in self._flights if each.error and visit.takes_errors]:
                self.lane.release(failed)
        if error := visit.failures.get(self):
            raise error.with_traceback(None)
        if flight is None:
            account = self._pool.account_of(queue)
            block_bytes = self._block_bytes(account)
            size = max(block_bytes, min(fetch_bytes, self.lane.limits.block_bytes))
            end = max(end, min(wanted_end, offset + size))
            if not self.lane.can_reserve(end - offset + block_bytes):
                raise NotReadyError
            self._count(is_hit=False)
            flight = self._launch(offset, end, account, is_whole=True)
            self.lane.reserve(flight, self._remove)
        elif not self.lane.is_reserved(flight) and self.lane.can_reserve(flight.end - flight.start):
            self.lane.reserve(flight, self._remove)
        flight.wanted_s = now_s
        self.lane.hurry(flight)
        visit.miss(flight)
        raise NotReadyError

    def prefetch(self, offset: int, end: int, queue: int) -> None:
        """The first wanted page of each read is marked, which tells when a reader gets there."""
        end, account = min(end, self.size), self._pool.account_of(queue)
        if account.limit_bytes < 4 * self._block_bytes(account) or self.is_suspect:
            return
        while (offset := self._pages.held_until(self._id, offset, end)) < end:
            flight = self._flight_at(offset)
            if flight is None:
                if not self.lane.takes_guesses:
                    return
                flight = self._launch(offset, end, account, mark=offset)
                self.lane.guess(flight)
            offset = flight.end

    def lacks(self, offset: int, end: int) -> bool:
        """Most of these bytes are neither at hand nor on their way."""
        middle = self._pages.held_until(self._id, (offset + end) // 2, end)
        return middle < end and not (self._flights and self._flight_at(middle))

    async def keep(self, offset: int, data: memoryview, account: Account, generation: int) -> None:
        """Put what was read in that generation into the pool, from the start of a page."""
        size = min(len(data), account.limit_bytes, self.size - offset)
        for start in range(0, size, STEP_BYTES):
            step = data[start : min(start + STEP_BYTES, size)]
            await self._pool.pace.spend(len(step))
            if generation == self.generation:
                self._pages.put(self._id, offset + start, step, *account)

    def mark(self, offset: int) -> None:
        self._pages.mark(self._id, offset)

    def suspect(self) -> None:
        self._suspect_until_s = asyncio.get_running_loop().time() + _SUSPECT_S

    def distrust(self, offset: int | None = None) -> None:
        """It gave wrong bytes, from `offset` if that is known, and others may be wrong too.

        If that happens again soon, only that place is dropped, and nothing is read ahead. So one
        damaged batch doesn't spoil every read of the file's other queues.
        """
        self._pool.sweeps.withdraw_all_of(self)
        if offset is None or not self.is_suspect:
            self.suspect()
            self._drop_all()
            return
        reach = max(self.lane.limits.block_bytes, STEP_BYTES)
        start, end = offset - offset % reach, offset - offset % reach + 2 * reach
        self._pages.drop(self._id, start, end)
        for flight in [f for f in self._flights if f.data and f.start < end and start < f.end]:
            self.lane.release(flight)

    def close(self) -> None:
        self.is_closed = True
        self._pool.sweeps.withdraw_all_of(self)
        self._drop_all()

    def _drop_all(self) -> None:
        self.generation += 1
        self._pages.forget(self._id)
        for flight in [flight for flight in self._flights if flight.done.done()]:
            self.lane.release(flight)

    def _block_bytes(self, account: Account) -> int:
        most = self.lane.limits.block_bytes
        if not self.is_remote:
            return most
        return min(most, self._pool.crowd.block_bytes(max(account.limit_bytes, MAX_RESERVED_BYTES)))

    def _check_within(self, end: int) -> None:
        if end > self.size:
            raise OSError(errno.EIO, "an index points past its end")

    def _count(self, *, is_hit: bool) -> None:
        lookups = self._pool.counters.pool
        lookups.hits += is_hit
        lookups.misses += not is_hit

    def _copy(self, buffer: memoryview, offset: int) -> int:
        now_ms = self._pool.clock()
        done = self._pages.copy(self._id, offset, buffer, now_ms)
        while done < len(buffer) and (flight := self._flight_at(offset + done)):
            data = flight.data[offset + done - flight.start :][: len(buffer) - done]
            if not data:
                break
            buffer[done : done + len(data)] = data
            done += len(data)
            done += self._pages.copy(self._id, offset + done, buffer[done:], now_ms)
        if self.is_remote:
            for flight in self._flights:
                if flight.data and flight.start < offset + done and offset < flight.end:
                    flight.wanted_s = None
        return done

    def _flight_at(self, offset: int) -> Flight | None:
        index = bisect_right(self._flights, offset, key=_START) - 1
        return self._flights[index] if index >= 0 and offset < self._flights[index].end else None

    def _launch(
        self, offset: int, end: int, account: Account, mark: int = -1, *, is_whole: bool = False
    ) -> Flight:
        """A flight from the block of `offset`, up to `end` or to what is there or on its way."""
        if failed := self._flight_at(offset):
            self.lane.release(failed)
        block_bytes, read_bytes = self._block_bytes(account), self.lane.limits.read_bytes
        index = bisect_right(self._flights, offset, key=_START)
        start = max(offset - offset % block_bytes, self._flights[index - 1].end if index else 0)
        end = min(end + -end % block_bytes, self.size + -self.size % block_bytes)
        if index < len(self._flights):
            end = min(end, self._flights[index].start)
        if not is_whole:
            end = self._pages.missing_until(self._id, offset, min(end, start + read_bytes))
        flight = Flight(start, end, partial(self._fly, account, mark))
        insort(self._flights, flight, key=_START)
        return flight

    def _remove(self, flight: Flight) -> None:
        self._flights.remove(flight)
        flight.data = memoryview(b"")

    async def _fly(self, account: Account, mark: int, flight: Flight) -> None:
        buffer, generation = self.lane.take_buffer(flight.end - flight.start), self.generation
        try:
            data = await self._read(flight, buffer)
            await self.keep(flight.start, data, account, generation)
            if mark >= 0 and not flight.deliveries:
                self.mark(mark)
            while flight.deliveries:
                wanted, offset = flight.deliveries.pop()
                await self._pool.pace.spend(len(wanted))
                found = data[offset - flight.start :][: len(wanted)]
                wanted[: len(found)] = found
                wanted[len(found) :] = bytes(len(wanted) - len(found))
            flight.data = data
            self.lane.give_back(buffer)
        except Exception as error:
            flight.error = error
            self.lane.give_back(buffer)
        except asyncio.CancelledError:
            flight.error = OSError(errno.ECANCELED, "the broker is stopping")
            raise
        finally:
            flight.done.set_result(None)
            flight.wanted_s = asyncio.get_running_loop().time()
            if not self.lane.is_reserved(flight):
                self._remove(flight)
            elif self.is_closed or generation != self.generation:
                self.lane.release(flight)

    async def _read(self, flight: Flight, buffer: memoryview) -> memoryview:
        size = min(flight.end, self.size) - flight.start
        asked = buffer[: size if self.is_remote else flight.end - flight.start]
        filled = await self.lane.read(self.open(), asked, flight.start)
        if self.is_remote and filled < size:
            raise StoreError("the store gave too few bytes")
        return buffer[: min(filled, size)]


class RemoteIndex:
    """Reads the index of a cold object through the pool, which has it fetched in large blocks.

    With a `visit`, it raises NotReadyError in place of waiting for the store.
    """

    def __init__(self, file: CachedFile, queue: int, visit: Visit | None) -> None:
        self._file = file
        self._queue = queue
        self._visit = visit

    def read_cached(self, buffer: memoryview, offset: int) -> bool:
        return False

    async def read_into(self, buffer: memoryview, offset: int) -> int:
        end = offset + len(buffer)
        if self._visit:
            self._file.require(offset, end, self._queue, self._visit, end, 0)
        for flight in self._file.fill(buffer, offset, self._queue, end):
            await flight.wait()
            if flight.error:
                raise flight.error
        return len(buffer)

    def drop_cache(self, offset: int, size: int) -> None:
        """The system caches nothing of it."""
