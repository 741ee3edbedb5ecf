"""Appends and fetches messages."""

import asyncio
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING

from siltmq._broker.catalog.state import Catalog
from siltmq._broker.limits.room import Room
from siltmq._broker.messages.overtaking import Refusals
from siltmq._broker.messages.validation import Validator
from siltmq._broker.messages.write_windows import PART_BYTES, WriteWindows
from siltmq._broker.tracing import Client, Tracer
from siltmq._broker.transactions import Claim, Gate
from siltmq._cluster.local_shards import LocalShards
from siltmq._config import Settings
from siltmq._errors import ErrorCode
from siltmq._histogram import Histogram
from siltmq._kernels.plan import Plan
from siltmq._kernels.reads import Reads
from siltmq._kernels.writes import Writes
from siltmq._priority.share import Share
from siltmq._storage.cache.visit import Visit
from siltmq._storage.files.settled import ReplacedError
from siltmq._storage.reading.filtering import filter_answers
from siltmq._storage.reading.gathering import gather
from siltmq._storage.reading.loading import Loading
from siltmq._storage.reading.prefetching import read_ahead
from siltmq._storage.shard import Shard

if TYPE_CHECKING:
    from siltmq._kernels.route import Routes

# A reader of more queues wakes whenever any queue grows, which is cheaper than watching each.
_MAX_WATCHED_QUEUES = 32
# From this size, sendfile costs less than a copy.
_SLICE_BYTES = 64 << 10
# The longest that the object store delays a fetch which has something else to give.
_STORE_GRACE_S = 0.01
# A fetch with nothing else to give waits this long for the store, even if it asked for less.
_STORE_WAIT_S = 0.5
_STORE_POLL_S = 0.05
_NO_CLAIM = Claim()


class Messages:
    def __init__(
        self, settings: Settings, catalog: Catalog, shards: LocalShards, gate: Gate, tracer: Tracer
    ) -> None:
        self.fetched_bytes = 0
        self.fetched_records = 0
        self.fetch_times = Histogram()
        """Of reads that found messages, without their wait for messages to come."""
        self.pace = shards.environment.pool.pace
        self.room: Room | None = None
        """While there are tenants to tell apart, or limits."""
        self.scheduler = shards.environment.scheduler
        self._windows = WriteWindows(shards.environment)
        self._routes = catalog.routes
        self._shards = shards
        self._gate = gate
        self._tracer = tracer
        self._watchers = shards.environment.watchers
        self._validator = Validator(
            settings.decompressed_max_bytes,
            shards.environment.policies,
            shards.environment.clock,
            settings.half_first_check_ms,
        )
        self._pool = shards.environment.pool
        self._refusals = Refusals(shards.environment.clock)
        self._max_fetch_bytes = settings.fetch_max_bytes

    def close(self) -> None:
        self._validator.close()
        self._pool.close()

    def append(
        self,
        writes: Writes,
        all_replicas: bool,
        done: Callable[[], None],
        claim: Claim = _NO_CLAIM,
        client: Client | None = None,
    ) -> bool:
        """Store the batches that are valid, and call `done` once each has its outcome.

        Either way the source of `writes` is free on return. False means that nothing is stored yet,
        since validation takes long, the coordinator must be asked or the tenant's window is full;
        await `append_slowly` before the same client's next batches.
        """
        shard_ids = writes.route(self._routes, all_replicas)
        share = self.scheduler.running
        is_outranked = share is not None and self.scheduler.is_outranked(share)
        if not self._validator.validate_quickly(writes, is_outranked):
            return False
        if (share and self._must_wait(writes, share)) or (
            writes.has_transactional and not self._gate.is_clear(writes, claim)
        ):
            writes.detach()
            return False
        self._store(writes, shard_ids, all_replicas, done, client)
        return True

    async def append_slowly(
        self,
        writes: Writes,
        all_replicas: bool,
        done: Callable[[], None],
        claim: Claim = _NO_CLAIM,
        client: Client | None = None,
    ) -> None:
        share = self.scheduler.running
        if not writes.is_validated:
            await self._validator.validate_rest(writes, share)
        if self.scheduler.is_outranked(share) and writes.can_split(PART_BYTES):
            await self._store_in_parts(writes, all_replicas, done, client)
            return
        if share:
            await self._windows.wait(share)
        if writes.has_transactional:
            await self._gate.clear(writes, claim)
        # A topic may have been deleted meanwhile.
        self._store(writes, writes.route(self._routes, all_replicas), all_replicas, done, client)

    async def fetch(
        self,
        reads: Reads,
        *,
        min_bytes: int,
        max_bytes: int,
        max_wait_ms: int,
        max_copied_bytes: Callable[[], int],
        routes: "Routes | None" = None,
        before_copy: Callable[[int], None] = lambda size: None,
    ) -> Plan:
        """Wait up to `max_wait_ms` for `min_bytes`, and return what there is then, verified.

        `routes` are a caller's, for reads that have its names. Each wait ends by asking them.
        """
        routes = self._routes if routes is None else routes
        loop, shards, pool = asyncio.get_running_loop(), self._shards, self._pool
        began, visit, has_missed = loop.time(), Visit(), False
        deadline = began + max_wait_ms / 1000
        max_bytes = min(max_bytes, self._max_fetch_bytes)
        pool.apply_limits()
        woken_s = perf_counter()
        while True:
            allowed, notifications = max_copied_bytes(), self._watchers.notifications
            # These two lists go together, even if a shard is replaced meanwhile.
            by_id, sources = shards.by_id, shards.sources_for(reads.rack)
            plan = Plan(reads, routes, sources, max_bytes, allowed, _SLICE_BYTES)
            visit.is_pending, visit.flights = False, set()
            await gather(plan, by_id, visit)
            has_missed |= visit.is_pending
            if plan.size > _SLICE_BYTES and max_copied_bytes() < min(plan.size, allowed) // 2:
                continue  # other readers took the memory while this one waited for the index
            due = _answer_time(plan, visit, min_bytes, began, deadline)
            # The loop's timers count whole milliseconds, and may fire that much early.
            if (wait_s := due - loop.time()) < 0.001:
                before_copy(min(plan.size, allowed))
                loading = Loading(plan, by_id, pool, waits=False)
                try:
                    await loading.begin()
                    read_ahead(plan, by_id, pool, loading, missed=has_missed or loading.has_missed)
                    await loading.finish()
                except ReplacedError:
                    continue
                if plan.has_filters:
                    await filter_answers(plan, by_id, reads)
                if plan.is_outdated:
                    continue
                break
            if visit.is_pending:
                await self._wait_for_store(reads, routes, notifications, wait_s, visit)
            else:
                await self._wait_for_messages(reads, routes, notifications, wait_s)
                woken_s = perf_counter()
        if plan.size:
            self.note_fetched(plan.records, plan.size, woken_s)
        return plan

    def note_fetched(self, records: int, size_bytes: int, began_s: float) -> None:
        """Whatever gives messages to a consumer calls it. The time is `perf_counter`'s."""
        self.fetch_times.observe(perf_counter() - began_s)
        self.fetched_records += records
        self.fetched_bytes += size_bytes

    def wake_readers(self) -> None:
        """Every fetch that waits asks its routes again."""
        self._watchers.notify_all()

    async def _wait_for_messages(
        self, reads: Reads, routes: "Routes", notifications: int, wait_s: float
    ) -> None:
        # A queue may have grown while this reader waited for the index.
        if notifications == self._watchers.notifications:
            queues = reads.queues(routes) if len(reads) <= _MAX_WATCHED_QUEUES else None
            await self._watchers.wait(queues, wait_s)

    async def _wait_for_store(
        self, reads: Reads, routes: "Routes", notifications: int, wait_s: float, visit: Visit
    ) -> None:
        """Or for messages, whichever comes first."""
        wait_s = wait_s if visit.flights else min(wait_s, _STORE_POLL_S)
        messages = asyncio.create_task(
            self._wait_for_messages(reads, routes, notifications, wait_s)
        )
        try:
            events = [messages, *(flight.done for flight in visit.flights)]
            await asyncio.wait(events, return_when=asyncio.FIRST_COMPLETED)
        finally:
            messages.cancel()

    def _must_wait(self, writes: Writes, share: Share) -> bool:
        is_long = writes.can_split(PART_BYTES) and self.scheduler.is_outranked(share)
        return is_long or not self._windows.is_open(share)

    async def _store_in_parts(
        self, writes: Writes, all_replicas: bool, done: Callable[[], None], client: Client | None
    ) -> None:
        """As if each were a request, so that the writes of other tenants can come between."""
        share, parts = self.scheduler.running, writes.split(PART_BYTES)
        assert share
        writes.release()
        waiting = len(parts)

        def count_down() -> None:
            nonlocal waiting
            waiting -= 1
            if not waiting:
                writes.take_outcomes(parts)
                done()

        for part in parts:
            if self.scheduler.is_step_over:
                await asyncio.sleep(0)
            await self._windows.wait(share)
            shard_ids = part.route(self._routes, all_replicas)
            self._store(part, shard_ids, all_replicas, count_down, client)

    def _store(
        self,
        writes: Writes,
        shard_ids: list[int],
        all_replicas: bool,
        done: Callable[[], None],
        client: Client | None,
    ) -> None:
        if self._tracer.topics:
            done = self._tracer.after_storing(writes, client, done)
        waiting = len(shard_ids) + 1
        # Or a failover could take a part of a transaction, or a held message whose id is known.
        all_replicas |= writes.has_transactional or writes.parcels is not None
        self._pool.pace.note_write()
        passage = self._windows.begin(share) if (share := self.scheduler.running) else None

        def count_down() -> None:
            nonlocal waiting
            waiting -= 1
            if not waiting:
                if passage:
                    passage.note_answered()
                done()

        def settled(shard: Shard, committed: bool) -> None:
            if not committed:
                writes.refuse(shard.failure_code, shard.id)
            elif writes.min_in_sync > shard.standing.in_sync:
                code = ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND
                writes.require_in_sync(shard.id, shard.standing.in_sync, code)
            count_down()

        self._refusals.guard(writes)
        if room := self.room:
            room.ration(writes, shard_ids)
        for shard_id in shard_ids:
            if (shard := self._shards.get(shard_id)) is None:
                writes.refuse(self._shards.absence, shard_id)
                count_down()
                continue
            if writes.min_in_sync > shard.standing.in_sync and shard.standing.is_leader:
                code = ErrorCode.NOT_ENOUGH_REPLICAS
                writes.require_in_sync(shard_id, shard.standing.in_sync, code)
            shard.produce(writes, all_replicas, partial(settled, shard))
        if room:
            room.note_stored(writes)
        if passage:
            passage.note_stored(filter(None, map(self._shards.get, shard_ids)))
        self._refusals.note(writes)
        writes.release()
        count_down()


def _answer_time(plan: Plan, visit: Visit, min_bytes: int, began: float, deadline: float) -> float:
    """Until when it is worth waiting for a better plan than this."""
    is_enough = plan.size >= min_bytes or plan.full or plan.limited or plan.has_errors
    if not visit.is_pending or plan.full:
        return began if is_enough else deadline
    if not (plan.size or plan.has_errors):
        return max(deadline, began + _STORE_WAIT_S)
    # A read that is old already will hardly end in the next moment.
    asked = max((flight.began_s for flight in visit.flights), default=began - _STORE_GRACE_S)
    return min(began, asked) + _STORE_GRACE_S if is_enough else deadline
