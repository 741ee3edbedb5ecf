"""Plans a backlog reader's next fetches, and has their bytes read before it asks."""

import asyncio
from contextlib import suppress
from functools import partial

from siltmq._kernels.plan import Plan
from siltmq._storage.cache.pool import Pool
from siltmq._storage.cache.visit import Visit
from siltmq._storage.positions import offset_of
from siltmq._storage.reading.gathering import READ_COST_BYTES, gather
from siltmq._storage.reading.loading import Loading
from siltmq._storage.reading.routes import (
    Shards,
    cached_file,
    is_scanning,
    require_shard,
    stretches_for,
)

# Reading this much from a disk costs less than another request.
_MAX_GAP_AHEAD_BYTES = 32 << 10
_INDEX_ROUNDS = 3
_INDEX_ROUND_S = 1


def read_ahead(plan: Plan, shards: Shards, pool: Pool, loading: Loading, *, missed: bool) -> None:
    if (missed or loading.has_met_mark) and (plan.full or plan.limited):
        room = pool.account_of(loading.queue).limit_bytes
        if window := pool.read_ahead.window_bytes(
            plan.size, room, remote=loading.is_remote, sure=loading.has_met_mark
        ):
            sequel, backlog_bytes = plan.sequel(window), plan.backlog_bytes
            work = partial(_prefetch, sequel, shards, pool, backlog_bytes)
            pool.read_ahead.start(lambda: pool.scheduler.run(pool.scheduler.running, work()))


async def _prefetch(plan: Plan, shards: Shards, pool: Pool, backlog_bytes: int) -> None:
    for _ in range(_INDEX_ROUNDS):
        visit = Visit(takes_errors=False)
        await gather(plan, shards, visit, only_ready=False)
        if is_scanning(backlog_bytes, pool):
            _scan_ahead(plan, shards, pool, backlog_bytes)
        for shard_id, position, size, queue in plan.extents(_MAX_GAP_AHEAD_BYTES, pool.policies):
            await pool.pace.spend(READ_COST_BYTES)
            with suppress(FileNotFoundError):
                if file := cached_file(require_shard(shards, shard_id), position, 1):
                    file.prefetch(offset_of(position), offset_of(position) + size, queue)
        if not visit.flights:
            return
        await asyncio.wait([flight.done for flight in visit.flights], timeout=_INDEX_ROUND_S)
        plan = plan.afresh()


def _scan_ahead(plan: Plan, shards: Shards, pool: Pool, backlog_bytes: int) -> None:
    """Only one stretch is marked, so that a window is planned a few times and not at each fetch."""
    passed_bytes, mark_bytes = 0, plan.size // 3
    for found in stretches_for(plan, shards, pool, backlog_bytes):
        stretch = found.stretch
        plan.borrow(found.first_part, found.position, stretch.data)
        if found.is_new:
            stretch.home.lane.guess(stretch)
        stretch.is_marked |= passed_bytes <= mark_bytes < passed_bytes + len(stretch.data)
        passed_bytes += len(stretch.data)
