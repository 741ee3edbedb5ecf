"""Slows producers to the pace of settling, by holding their answers back."""

from siltmq._priority.scheduler import Scheduler
from siltmq._priority.share import Share
from siltmq._storage.log.milestone import Callback, Milestone

# A tenant that is less than this ahead of its part of what is allowed isn't held for the others.
_FREE_BYTES = 256 << 10


class Brake:
    def __init__(self, scheduler: Scheduler) -> None:
        self.is_on = False
        self.written_bytes = 0
        self._scheduler = scheduler
        self._debts: dict[Share, float] = {}
        self._allowed = Milestone(0)

    def hold(self, done: Callback) -> Callback:
        if (share := self._scheduler.running) and self._debts.get(share, 0) < _FREE_BYTES:
            return done
        return lambda stored: self._allowed.when(
            self.written_bytes if self.is_on else 0, lambda _: done(stored)
        )

    def charge(self, share: Share, size_bytes: int) -> None:
        if self.is_on:
            self._debts[share] = self._debts.get(share, 0) + size_bytes

    def engage(self) -> None:
        if not self.is_on:
            self.is_on = True
            self._allowed.advance(self.written_bytes)

    def allow(self, size_bytes: int) -> None:
        if self.is_on:
            self._allowed.advance(self._allowed.position + size_bytes)
            each = size_bytes / (sum(share.weight for share in self._debts) or 1)
            left = {share: debt - each * share.weight for share, debt in self._debts.items()}
            self._debts = {share: debt for share, debt in left.items() if debt > 0}

    def release(self) -> None:
        self._debts = {}
        self.is_on = False
        self._allowed.advance(self.written_bytes)
