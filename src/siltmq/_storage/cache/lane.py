"""Runs one tier's reads, so many at a time. Those that somebody waits for go first.

Tenants advance by their weights, and those that are outranked get only some of the reads.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from time import perf_counter
from typing import NamedTuple

from siltmq._kernels.pages import PAGE_BYTES
from siltmq._priority.line import Line
from siltmq._priority.scheduler import Scheduler
from siltmq._priority.share import NORMAL, Share
from siltmq._records.compression import scratch_buffer
from siltmq._storage.cache.counters import ColdReads
from siltmq._storage.disk.interface import Ranges, Readable, read_ranges


class Limits(NamedTuple):
    block_bytes: int
    """Reads start and end at multiples of this, or of a part of it when readers are many."""
    read_bytes: int
    reads: int
    reads_ahead: int
    """How many of `reads` may be guesses."""
    outranked: int
    """How many may be for tenants that an active one outranks. A disk's fsyncs wait behind them."""


DISK = Limits(block_bytes=PAGE_BYTES, read_bytes=1 << 20, reads=16, reads_ahead=8, outranked=2)
STORE = Limits(block_bytes=1 << 20, read_bytes=8 << 20, reads=12, reads_ahead=3, outranked=8)

_MAX_AHEAD_BYTES = 64 << 20
MAX_RESERVED_BYTES = 32 << 20
# For this long, what a fetch has asked for waits for it even if others need the room.
_PATIENCE_S = 1.0
_KEPT_S = 10.0

Run = Callable[["Flight"], Coroutine[None, None, None]]


class Flight:
    """One read, which all who want its bytes share."""

    def __init__(self, start: int, end: int, run: Run) -> None:
        loop = asyncio.get_running_loop()
        self.start = start
        self.end = end
        self.run = run
        self.began_s = loop.time()
        self.done: asyncio.Future[None] = loop.create_future()
        self.share: Share | None = None
        self.is_started = False
        self.is_urgent = False
        self.error: Exception | None = None
        self.deliveries: list[tuple[memoryview, int]] = []
        """Buffers to fill, each with its offset in the file."""
        self.data = memoryview(b"")
        """Kept only under a reservation."""
        self.wanted_s: float | None = None
        """When a fetch last counted on it, unless that fetch has been served."""

    async def wait(self) -> None:
        if not self.done.done():
            await asyncio.shield(self.done)


class Lane:
    def __init__(self, limits: Limits, counters: ColdReads, scheduler: Scheduler) -> None:
        self.limits = limits
        self._counters = counters
        self._scheduler = scheduler
        self._urgent = Line[Flight]()
        self._ahead = Line[tuple[Flight, int]]()
        self._ahead_bytes = Counter[int]()
        """By weight. What lower priorities hold never counts against a higher one."""
        self._workers: set[asyncio.Task[None]] = set()
        self._guesses = self._outranked = 0
        self._spare_buffers: list[memoryview] = []
        self._reserved: dict[Flight, Callable[[Flight], None]] = {}
        self._expiry: asyncio.TimerHandle | None = None
        self._is_closed = False

    @property
    def takes_guesses(self) -> bool:
        own = _weight_of(self._scheduler.running)
        ahead_bytes = sum(size for weight, size in self._ahead_bytes.items() if weight >= own)
        return ahead_bytes < _MAX_AHEAD_BYTES and not self._is_closed

    def hurry(self, flight: Flight) -> None:
        share = self._scheduler.running
        is_raised = not flight.is_urgent or _weight_of(share) > _weight_of(flight.share)
        if is_raised and not flight.is_started:
            flight.is_urgent, flight.share = True, share
            self._urgent.push(share, flight)
            self._staff(self.limits.reads)

    def guess(self, flight: Flight) -> None:
        flight.share = share = self._scheduler.running
        self._ahead.push(share, (flight, _weight_of(share)))
        self._ahead_bytes[_weight_of(share)] += flight.end - flight.start
        self._staff(self.limits.reads_ahead)

    def take_buffer(self, size: int) -> memoryview:
        """Aligned, so that a disk can fill it directly."""
        if self.limits is not DISK:
            return scratch_buffer(size)
        return self._spare_buffers.pop() if self._spare_buffers else scratch_buffer(DISK.read_bytes)

    def give_back(self, buffer: memoryview) -> None:
        if self.limits is DISK:
            self._spare_buffers.append(buffer)

    def read(self, file: Readable, buffer: memoryview, offset: int) -> Awaitable[int]:
        return self._count(file.read_into(buffer, offset), 1)

    def read_ranges(self, file: Readable, buffer: memoryview, ranges: Ranges) -> Awaitable[int]:
        return self._count(read_ranges(file, buffer, ranges), len(ranges))

    def can_reserve(self, size: int) -> bool:
        """Makes room, if it can, by ending reservations that have served or are forgotten."""
        own = _weight_of(self._scheduler.running)
        counted = [flight for flight in self._reserved if _weight_of(flight.share) >= own]
        used = sum(flight.end - flight.start for flight in counted)
        stale_s = asyncio.get_running_loop().time() - _PATIENCE_S
        for flight in counted:
            if used + size <= MAX_RESERVED_BYTES:
                break
            if flight.done.done() and (flight.wanted_s is None or flight.wanted_s < stale_s):
                used -= flight.end - flight.start
                self.release(flight)
        return not used or used + size <= MAX_RESERVED_BYTES

    def reserve(self, flight: Flight, on_release: Callable[[Flight], None]) -> None:
        """Keep a flight's outcome for a fetch that won't wait, as the pool may have no room."""
        self._reserved[flight] = on_release
        if self._expiry is None:
            self._expiry = asyncio.get_running_loop().call_later(_KEPT_S, self._release_forgotten)

    def is_reserved(self, flight: Flight) -> bool:
        return flight in self._reserved

    def release(self, flight: Flight) -> None:
        if on_release := self._reserved.pop(flight, None):
            on_release(flight)

    def close(self) -> None:
        self._is_closed = True
        self._ahead.clear()
        while self._workers:
            self._workers.pop().cancel()
        if self._urgent:  # or whoever waits for those would wait for ever
            self._staff(1)
        if self._expiry:
            self._expiry.cancel()

    async def _count(self, reading: Awaitable[int], requests: int) -> int:
        counters, began_s = self._counters, perf_counter()
        counters.count += requests
        try:
            filled = await reading
        except OSError:
            counters.errors += 1
            raise
        counters.size_bytes += filled
        counters.durations.observe(perf_counter() - began_s)
        return filled

    def _release_forgotten(self) -> None:
        loop, self._expiry = asyncio.get_running_loop(), None
        for flight in list(self._reserved):
            if flight.done.done() and (flight.wanted_s or 0) < loop.time() - _KEPT_S:
                self.release(flight)
        if self._reserved:
            self._expiry = loop.call_later(_KEPT_S, self._release_forgotten)

    def _staff(self, limit: int) -> None:
        if len(self._workers) < limit:
            self._workers.add(asyncio.create_task(self._work()))

    async def _work(self) -> None:
        try:
            while flight := self._next():
                is_guess, flight.is_started = not flight.is_urgent, True
                is_outranked = self._scheduler.is_outranked(flight.share)
                self._guesses += is_guess
                self._outranked += is_outranked
                try:
                    await self._scheduler.run(flight.share, flight.run(flight))
                finally:
                    self._guesses -= is_guess
                    self._outranked -= is_outranked
        finally:
            self._workers.discard(asyncio.current_task())

    def _next(self) -> Flight | None:
        may_go = self._is_unrivalled if self._outranked >= self.limits.outranked else None
        while flight := self._urgent.pop(may_go):
            if not flight.is_started:
                self._urgent.charge(flight.share, flight.end - flight.start)
                return flight
        while self._guesses < self.limits.reads_ahead and (guess := self._ahead.pop(may_go)):
            flight, weight = guess
            self._ahead_bytes[weight] -= flight.end - flight.start
            if not flight.is_urgent:
                self._ahead.charge(flight.share, flight.end - flight.start)
                return flight
        return None

    def _is_unrivalled(self, share: Share) -> bool:
        return not self._scheduler.is_outranked(share)


def _weight_of(share: Share | None) -> int:
    return share.weight if share else NORMAL
