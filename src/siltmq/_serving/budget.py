"""Bounds the memory that all connections together hold in large requests and unsent replies."""

import asyncio
from collections.abc import Callable

from siltmq._priority.memory import Memory
from siltmq._priority.scheduler import Scheduler
from siltmq._priority.share import Share

_MAX_COPIED_BYTES = 16 << 20
_MIN_COPIED_BYTES = 64 << 10
_UNCOUNTED_REPLY_BYTES = 256 << 10


class Budget:
    def __init__(self, limit_bytes: int, scheduler: Scheduler | None = None) -> None:
        self._memory = Memory(limit_bytes)
        self._limit_bytes = limit_bytes
        self._scheduler = scheduler or Scheduler()
        self._payers: dict[object, Share] = {}
        self._held: dict[object, int] = {}
        self._waiting: dict[object, Callable[[], None]] = {}
        self._held_back: dict[object, Callable[[], None]] = {}
        """Their tenant has had its part, which is no pressure on others."""

    @property
    def used_bytes(self) -> int:
        return self._memory.used_bytes

    @property
    def under_pressure(self) -> bool:
        return bool(self._waiting) or self.used_bytes > self._limit_bytes

    @property
    def may_press(self) -> bool:
        """Some tenant, since one of low priority can take half."""
        return self.under_pressure or 2 * self.used_bytes > self._limit_bytes

    def presses(self, share: Share | None = None) -> bool:
        """Memory is short for that tenant, which by default is the one whose step this is."""
        return self.under_pressure or self._memory.is_greedy(share or self._scheduler.running)

    def holds(self, owner: object) -> bool:
        return owner in self._held

    def reply_allowance(self) -> int:
        """How many bytes a fetch may copy into memory now."""
        free = self._limit_bytes - self.used_bytes
        if share := self._scheduler.running:
            free = min(free, self._memory.room_of(share))
        return max(_MIN_COPIED_BYTES, min(_MAX_COPIED_BYTES, free // 8))

    def request(self, owner: object, size: int, retry: Callable[[], None], *, huge: bool) -> bool:
        """Take `size` more bytes, or arrange for `retry` to be called when some are freed."""
        # The oldest holder may always go on, or all could wait for each other.
        oldest, oldest_bytes = next(iter(self._held.items()), (owner, 0))
        # Neither it nor the other huge requests can shut out ordinary ones.
        limit = self._limit_bytes * 3 // 4 if huge else self._limit_bytes + oldest_bytes
        if self._is_greedy(owner):
            self._held_back[owner] = retry
            return False
        if self.used_bytes + size > limit and oldest is not owner:
            self._waiting[owner] = retry
            return False
        self.charge(owner, size)
        return True

    def charge(self, owner: object, size: int, share: Share | None = None) -> None:
        """Count memory that is already in use. By default, it is for whoever's step this is."""
        if owner not in self._held and (share := share or self._scheduler.running):
            self._payers[owner] = share
        self._held[owner] = self._held.get(owner, 0) + size
        self._memory.add(self._payers.get(owner), size)

    def charge_until_answered(self, owner: object, size: int) -> None:
        """Count memory until the running request's reply is in an outbox, which counts it anew."""
        task = asyncio.current_task()
        assert task is not None
        self.charge(owner, size)
        task.add_done_callback(lambda _: self.release(owner))

    async def reserve_reply(self, size: int) -> None:
        """Wait for room to build a long reply, and hold it until the reply is in an outbox."""
        if size <= _UNCOUNTED_REPLY_BYTES:
            return
        owner, freed = object(), asyncio.Event()
        try:
            while not self.request(owner, size, freed.set, huge=True):
                await freed.wait()
                freed.clear()
        finally:
            self._stop_waiting(owner)
        self.charge_until_answered(owner, 0)

    def reserve_copy(self, size: int) -> None:
        """Count what a fetch is about to copy, so that others in the same turn are allowed less."""
        if size > _MIN_COPIED_BYTES:
            self.charge_until_answered(object(), size)

    def release(self, owner: object) -> None:
        self._stop_waiting(owner)
        if owner in self._held:
            self._memory.add(self._payers.pop(owner, None), -self._held.pop(owner))
            waiting, self._waiting, self._held_back = self._waiting | self._held_back, {}, {}
            for retry in waiting.values():
                retry()

    def _stop_waiting(self, owner: object) -> None:
        self._waiting.pop(owner, None)
        self._held_back.pop(owner, None)

    def _is_greedy(self, owner: object) -> bool:
        """A tenant's oldest holder never is, or all of its requests could wait for each other."""
        if not self._memory.is_greedy(share := self._scheduler.running):
            return False
        return owner is not next(each for each, payer in self._payers.items() if payer is share)
