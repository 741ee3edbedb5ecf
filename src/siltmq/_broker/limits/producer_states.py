"""Keeps one tenant from filling a shard's table of idempotent producers, which all share.

Clients may make producer ids up, so nothing else bounds them. No count is kept below half full.
"""

import asyncio
import logging
from collections import Counter
from weakref import WeakKeyDictionary

from siltmq._broker.limits.ceilings import HELD_PER_FREE
from siltmq._cluster.local_shards import LocalShards
from siltmq._errors import ErrorCode
from siltmq._kernels import stock
from siltmq._kernels.writes import Writes
from siltmq._loop.tasks import Chore
from siltmq._storage.shard import Shard

log = logging.getLogger(__name__)

_ROWS_PER_TURN = 2048
_RECOUNT_S = 30


class ProducerStates:
    def __init__(self, shards: LocalShards) -> None:
        self._shards = shards
        self._policies = shards.environment.policies
        self._held = WeakKeyDictionary[Shard, tuple[float, Counter[str]]]()
        """When each was last counted, and by tenant what that found and what has come since."""
        self._due: list[Shard] = []
        self._counting = Chore(self._count_all, _complain)

    async def close(self) -> None:
        await self._counting.cancel()

    def ration(self, writes: Writes, shard_ids: list[int]) -> None:
        for shard_id in shard_ids:
            if (shard := self._shards.get(shard_id)) and stock.may_crowd(writes, shard.ledger):
                where, error = (shard.ledger, shard_id), ErrorCode.POLICY_VIOLATION
                held = self._held_in(shard)
                stock.ration_producers(writes, self._policies, *where, held, HELD_PER_FREE, error)

    def _held_in(self, shard: Shard) -> Counter[str]:
        now_s = asyncio.get_running_loop().time()
        counted_s, held = self._held.get(shard) or (float("-inf"), Counter())
        if now_s - counted_s >= _RECOUNT_S:
            self._held[shard] = now_s, held
            self._due.append(shard)
            self._counting.start()
        return held

    async def _count_all(self) -> None:
        while self._due:
            shard, states = self._due.pop(0), stock.Stock(self._policies)
            held = self._held[shard][1]
            before = held.copy()
            for first in range(0, len(shard.ledger.producers), _ROWS_PER_TURN):
                states.add_producers(shard.ledger, first, _ROWS_PER_TURN)
                await asyncio.sleep(0)
            held.subtract(before)
            held.update(states.by_tenant())


def _complain(error: Exception) -> None:
    log.error("Tenants' producers can't be counted", exc_info=error)
