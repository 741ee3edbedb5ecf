"""Keeps an internal shard's journal up to date, and says while this node may write to it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from siltmq._broker.journal import Journal
from siltmq._cluster.node import ClusterNode
from siltmq._errors import DamageError, ErrorCode, RefusedError
from siltmq._loop.polling import until
from siltmq._loop.tasks import Chore
from siltmq._storage.shard import Shard

log = logging.getLogger(__name__)

_RETRY_S = 0.25
_POLL_S = 0.002


class Office:
    """A term lasts from when this node leads and has applied all that went before, to its end."""

    def __init__(self, cluster: ClusterNode, shard_id: int, journal: Journal) -> None:
        self.journal = journal
        self.prepare: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)
        """Before a term. If that then doesn't begin, `on_end` is called."""
        self.on_begin: Callable[[], None] = lambda: None
        self.on_end: Callable[[], None] = lambda: None
        self._cluster = cluster
        self._shard_id = shard_id
        self._term: tuple[Shard, int] | None = None
        self._applying = Chore(self._apply, self._fail)
        journal.is_open = False
        cluster.host.on_commit[shard_id] = self._note_commit

    @property
    def is_held(self) -> bool:
        return self._term is not None

    @property
    def is_current(self) -> bool:
        """It is in touch with the shard's leader, and has applied what that has committed."""
        replica = self._cluster.replicas.get(self._shard_id)
        if self._term or not (replica and replica.following and replica.following.is_current):
            return self.is_held
        return self.journal.shard is replica.custody.shard and not self.journal.is_behind

    def review(self) -> None:
        if self._term and self._term != self._leadership():
            self._term, self.journal.is_open = None, False
            self.on_end()
        self._applying.start()

    async def load(self) -> None:
        self.review()
        await self._applying.finish()

    async def reach(self, offset: int, patience_s: float) -> None:
        """Wait until the records before this offset are applied here. Raises RefusedError."""
        if not await until(lambda: self.journal.next_offset >= offset, patience_s, _POLL_S):
            raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, "this node's catalog is behind")

    async def close(self) -> None:
        self.review()
        await self._applying.cancel()

    def _note_commit(self) -> None:
        if not self._term:  # its own records are applied as they commit
            self._applying.start()

    def _leadership(self) -> tuple[Shard, int] | None:
        shard = self._cluster.host.shards.get(self._shard_id)
        leading = self._cluster.replicas.leading(self._shard_id)
        return (
            (shard, leading.epoch) if shard and leading and shard.standing.is_established else None
        )

    async def _apply(self) -> None:
        journal, shards = self.journal, self._cluster.host.shards
        while (shard := shards.get(self._shard_id)) and not (shard.lost_frames or self._term):
            try:
                if shard is not journal.shard:
                    await journal.resume(shard)
                elif journal.is_behind:
                    await journal.catch_up()
                elif term := self._leadership():
                    await self._begin(term)
                else:
                    return
            except DamageError as damage:
                if shard is shards.get(self._shard_id):
                    shard.damage.report(damage)  # so that it is rebuilt
                    return
            except (RefusedError, OSError):
                if self._cluster.host.has_left:
                    return
                await asyncio.sleep(_RETRY_S)

    async def _begin(self, term: tuple[Shard, int]) -> None:
        try:
            await self.prepare()
            if term == self._leadership():
                self._term, self.journal.is_open = term, True
                self.on_begin()
        finally:
            if not self._term:
                self.on_end()

    def _fail(self, error: Exception) -> None:
        log.error("The records of an internal shard can't be applied", exc_info=error)
