"""Gives a consumer stored batches of many partitions, and waits a while if there are none."""

import asyncio
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING

from siltmq._broker.catalog.state import Catalog
from siltmq._cluster.local_shards import LocalShards
from siltmq._config import Settings
from siltmq._histogram import Histogram
from siltmq._kernels.plan import Plan
from siltmq._kernels.reads import Reads
from siltmq._storage.cache.visit import Visit
from siltmq._storage.files.settled import ReplacedError
from siltmq._storage.reading.filtering import filter_answers, mark_recordless
from siltmq._storage.reading.gathering import gather
from siltmq._storage.reading.loading import Loading
from siltmq._storage.reading.prefetching import read_ahead

if TYPE_CHECKING:
    from siltmq._kernels.route import Routes

# Watching this many queues by name costs about as much as being woken once for nothing. A reader
# of more wakes whenever any queue grows, and its allowance doubles each time that was in vain.
_WATCHED_QUEUES = 64
_MAX_WATCHED_QUEUES = 16_384
# From this size, sendfile costs less than a copy.
_SLICE_BYTES = 64 << 10
# The longest that the object store delays a fetch which has something else to give.
_STORE_GRACE_S = 0.01
# A fetch with nothing else to give waits this long for the store, even if it asked for less.
_STORE_WAIT_S = 0.5
_STORE_POLL_S = 0.05


class Fetcher:
    def __init__(self, settings: Settings, catalog: Catalog, shards: LocalShards) -> None:
        self.fetched_bytes = 0
        self.fetched_records = 0
        self.fetch_times = Histogram()
        """Of reads that found messages, without their wait for messages to come."""
        self._routes = catalog.routes
        self._shards = shards
        self._watchers = shards.environment.watchers
        self._pool = shards.environment.pool
        self._max_fetch_bytes = settings.fetch_max_bytes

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
        woken_s, seen_bytes, max_watched = perf_counter(), -1, _WATCHED_QUEUES
        while True:
            allowed = min(max_copied_bytes(), pool.sweeps.portion_bytes)
            notifications = self._watchers.notifications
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
                if reads.hides_markers:
                    mark_recordless(plan)
                if plan.is_outdated:
                    continue
                break
            was_in_vain, seen_bytes = plan.size == seen_bytes, plan.size
            max_watched = (
                min(2 * max_watched, _MAX_WATCHED_QUEUES) if was_in_vain else _WATCHED_QUEUES
            )
            queues = reads.queues(routes) if len(reads) <= max_watched else None
            if visit.is_pending:
                await self._wait_for_store(queues, notifications, wait_s, visit)
            else:
                await self._wait_for_messages(queues, notifications, wait_s)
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
        self, queues: list[int] | None, notifications: int, wait_s: float
    ) -> None:
        # A queue may have grown while this reader waited for the index.
        if notifications == self._watchers.notifications:
            await self._watchers.wait(queues, wait_s)

    async def _wait_for_store(
        self, queues: list[int] | None, notifications: int, wait_s: float, visit: Visit
    ) -> None:
        """Or for messages, whichever comes first."""
        wait_s = wait_s if visit.flights else min(wait_s, _STORE_POLL_S)
        messages = asyncio.create_task(self._wait_for_messages(queues, notifications, wait_s))
        try:
            events = [messages, *(flight.done for flight in visit.flights)]
            await asyncio.wait(events, return_when=asyncio.FIRST_COMPLETED)
        finally:
            messages.cancel()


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
