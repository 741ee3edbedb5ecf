"""Bounds the bytes that tenants have on their way to the disk, while several of them write.

A write waits for the fsync and the replication of all that lies before it in the log. So tenants
that a writer outranks get one small window for each priority. Any other has a larger one alone.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from weakref import WeakKeyDictionary

from siltmq._priority.line import Turnstile
from siltmq._priority.share import WEIGHTS, Company, Share
from siltmq._storage.options import Environment
from siltmq._storage.shard import Shard

PART_BYTES = 256 << 10
"""An outranked tenant's longer request is stored in parts, if it has several batches."""

_WINDOW_BYTES = 8 << 20
_OUTRANKED_BYTES_PER_WEIGHT = 256 << 10
# Nobody waits for an async shard's fsync, but a long one takes the disk and the processor.
_ASYNC_DISCOUNT = 16
# Then a window is emptied, so that a shard that hangs doesn't stop the writes to others.
_PATIENCE_S = 0.1


class _Window:
    """It has room for one more write, of any size, until it is full."""

    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self.turnstile = Turnstile()
        self.held: dict[object, int] = {}
        self.held_bytes = 0
        self.unsynced: set[Shard] = set()
        """Async shards that are in no hurry to free it."""
        self._freed = asyncio.Event()

    async def wait_for_room(self) -> None:
        while self.held_bytes >= self.limit_bytes:
            while self.unsynced:
                self.unsynced.pop().log.request_sync()
            self._freed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_S):
                    await self._freed.wait()
            if not self._freed.is_set():
                self.held, self.held_bytes = {}, 0

    def hold(self, owner: object, size_bytes: int) -> None:
        self.held[owner] = size_bytes
        self.held_bytes += size_bytes

    def hold_until_synced(self, shard: Shard, size_bytes: int) -> None:
        owner, log = object(), shard.log

        def on_synced(is_synced: bool) -> None:
            if not is_synced or log.synced.position >= log.end:
                self.unsynced.discard(shard)
            self.free(owner)

        self.hold(owner, size_bytes)
        self.unsynced.add(shard)
        log.synced.when(log.end, on_synced)

    def free(self, owner: object) -> None:
        self.held_bytes -= self.held.pop(owner, 0)
        self._freed.set()


class Passage:
    """One write's. It begins right before the write is stored."""

    def __init__(self, environment: Environment, share: Share, window: _Window | None) -> None:
        self._environment = environment
        self._share = share
        self._window = window
        counters = environment.counters
        self._before = counters.produced_bytes, counters.written_bytes

    def note_stored(self, shards: Iterable[Shard]) -> None:
        counters, (produced, written) = self._environment.counters, self._before
        # Batches are written at the end of the turn, and held messages at once.
        size = max(counters.produced_bytes - produced, counters.written_bytes - written)
        self._environment.brake.charge(self._share, size)
        if window := self._window:
            window.turnstile.line.charge(self._share, size)
            window.hold(self, size)
            self._async_shards = [shard for shard in shards if not shard.options.sync]

    def note_answered(self) -> None:
        if window := self._window:
            size_bytes = window.held.get(self, 0) // _ASYNC_DISCOUNT
            for shard in self._async_shards:
                window.hold_until_synced(shard, size_bytes // len(self._async_shards))
            window.free(self)


class WriteWindows:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._writers = Company()
        self._own = WeakKeyDictionary[Share, _Window]()
        self._outranked = {
            weight: _Window(weight * _OUTRANKED_BYTES_PER_WEIGHT) for weight in WEIGHTS.values()
        }

    def is_open(self, share: Share) -> bool:
        if (window := self._window_of(share)) is None:
            return True
        return window.held_bytes < window.limit_bytes and not window.turnstile.is_taken

    async def wait(self, share: Share) -> None:
        if not self.is_open(share) and (window := self._window_of(share)):
            await window.turnstile.enter(share)
            try:
                await window.wait_for_room()
            finally:
                # The next is chosen once this write is charged.
                asyncio.get_running_loop().call_soon(window.turnstile.leave)

    def begin(self, share: Share) -> Passage:
        return Passage(self._environment, share, self._window_of(share))

    def _window_of(self, share: Share) -> _Window | None:
        """None while no other tenant writes."""
        writers, now_s = self._writers, self._environment.scheduler.clock()
        writers.note(share, now_s)
        if not writers.is_mixed(now_s):
            return None
        if writers.outranks(share, now_s):
            return self._outranked[share.weight]
        if share not in self._own:
            self._own[share] = _Window(_WINDOW_BYTES)
        return self._own[share]
