"""What each tenant stores and holds back in the shards that this node leads, and what still fits.

A count now and then gives the truth, and what is written in between is added to it.
"""

import asyncio
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from siltmq._broker.access.names import DEFAULT_TENANT
from siltmq._broker.limits.account import Account
from siltmq._broker.limits.ceilings import Ceilings
from siltmq._broker.limits.producer_states import ProducerStates
from siltmq._cluster.local_shards import LocalShards
from siltmq._errors import ErrorCode
from siltmq._kernels import stock
from siltmq._kernels.writes import Writes
from siltmq._loop.turns import Turns
from siltmq._storage.shard import Shard

SPARE_BYTES, SPARE_TIMERS = 64 << 20, 10_000
"""Retries and dead letters stop at twice a limit and this much, since clients can repeat them."""
_PLENTY = 1 << 62
# Work is measured in rows of a ledger. One turn takes about a millisecond.
_ROWS_PER_TURN = 2048
_ROWS_PER_SHARD = 32
_ROWS_PER_TALLY = 8
# After a count, the next waits twenty to a hundred times as long as it took.
_REST_ROWS_PER_S = 100_000
_LEAST_REST_S = 0.1


class Room:
    def __init__(
        self, accounts: Mapping[str, Account], ceilings: Ceilings, shards: LocalShards
    ) -> None:
        self.is_limited = False
        """For any tenant."""
        self.others_messages = 0
        """Produced by all tenants but the default one."""
        self.producer_states = ProducerStates(shards)
        self._accounts = accounts
        self._ceilings = ceilings
        self._shards = shards
        self._policies = shards.environment.policies
        self._counting = asyncio.Lock()
        self._is_urgent = asyncio.Event()
        self._rested_s = float("-inf")

    def ration(self, writes: Writes, shard_ids: list[int]) -> None:
        if self.is_limited and not writes.is_internal:
            # Producers retry after this error, as they do while a disk is full.
            error = ErrorCode.KAFKA_STORAGE_ERROR
            left = self._left_for_moves if writes.is_moved else self._left
            for tenant, is_for_timers in stock.ration(writes, self._policies, left, error):
                limit = "pending_timers" if is_for_timers else "stored_bytes"
                self._ceilings.refusals[tenant or DEFAULT_TENANT][limit] += 1
        if len(self._accounts) > 1:
            self.producer_states.ration(writes, shard_ids)

    def note_stored(self, writes: Writes) -> None:
        for tenant, records, size_bytes, timers in stock.admitted(writes, self._policies):
            self.others_messages += records if tenant else 0
            if account := self._accounts.get(tenant or DEFAULT_TENANT):
                account.produced.messages += records
                account.here.stored_bytes += size_bytes
                account.here.timers += timers

    def hasten(self) -> None:
        """The next count is due at once."""
        self._is_urgent.set()

    async def rest(self, least_s: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(least_s):
                await self._is_urgent.wait()

    async def count(self) -> None:
        """Unless the last count is too recent."""
        loop = asyncio.get_running_loop()
        async with self._counting:
            if self._is_urgent.is_set() or loop.time() >= self._rested_s:
                self._is_urgent.clear()
                rows = await self._count()
                self._rested_s = loop.time() + max(_LEAST_REST_S, rows / _REST_ROWS_PER_S)

    def _left(self, tenant: str) -> tuple[int, int]:
        if (account := self._accounts.get(tenant or DEFAULT_TENANT)) is None:
            return _PLENTY, _PLENTY
        limits, here, elsewhere = account.limits, account.here, account.elsewhere
        return (
            _less(limits.max_stored_bytes, here.stored_bytes + elsewhere.stored_bytes),
            _less(limits.max_pending_timers, here.timers + elsewhere.timers),
        )

    def _left_for_moves(self, tenant: str) -> tuple[int, int]:
        size_bytes, timers = self._left(tenant)
        if account := self._accounts.get(tenant or DEFAULT_TENANT):
            size_bytes += (account.limits.max_stored_bytes or 0) + SPARE_BYTES
            timers += (account.limits.max_pending_timers or 0) + SPARE_TIMERS
        return min(size_bytes, _PLENTY), min(timers, _PLENTY)

    async def _count(self) -> int:
        """What is written meanwhile may count twice until the next time, but is never missed."""
        before = [
            (name, each.here, each.here.stored_bytes, each.here.timers)
            for name, each in self._accounts.items()
        ]
        queues, sizes, timers = stock.Stock(self._policies), Counter[str](), Counter[str]()
        turns, work = Turns(_ROWS_PER_TURN), 0
        for shard in self._shards.data_shards():
            if shard.standing.is_leader:
                for first in range(0, rows := len(shard.ledger), _ROWS_PER_TURN):
                    queues.add(shard.ledger, first, _ROWS_PER_TURN)
                    await turns.step(min(rows - first, _ROWS_PER_TURN))
                work += rows + await self._count_held(shard, sizes, timers, turns)
            work += _ROWS_PER_SHARD
            await turns.step(_ROWS_PER_SHARD)
        sizes.update(queues.by_tenant())
        for name, here, old_bytes, old_timers in before:
            tenant = "" if name == DEFAULT_TENANT else name
            here.stored_bytes += sizes[tenant] - old_bytes
            here.timers += timers[tenant] - old_timers
        return work + _ROWS_PER_TALLY * len(before)

    async def _count_held(
        self, shard: Shard, sizes: Counter[str], timers: Counter[str], turns: Turns
    ) -> int:
        buckets, policies, seen = shard.state.buckets, self._policies, set[int]()
        for topic, kind in (keys := list(buckets.tallies)):
            if policies.topic_of(topic):  # or it is deleted, and they are about to be swept
                tenant = policies.policy_of(topic).tenant
                timers[tenant] += buckets.tallies.get((topic, kind), 0)
                sizes[tenant] += 0 if topic in seen else buckets.sizes.get(topic, 0)
                seen.add(topic)
            await turns.step(_ROWS_PER_TALLY)
        return _ROWS_PER_TALLY * len(keys)


def _less(limit: int | None, used: int) -> int:
    return _PLENTY if limit is None else limit - used
