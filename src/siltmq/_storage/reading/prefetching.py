"""Plans a backlog reader's next fetches, and has their bytes read before it asks."""

import asyncio
from contextlib import suppress
from functools import partial

from siltmq._kernels import placing
from siltmq._kernels.plan import Plan
from siltmq._storage.cache.pool import Pool
from siltmq._storage.cache.sweep import Sweep
from siltmq._storage.cache.visit import Visit
from siltmq._storage.positions import offset_of
from siltmq._storage.reading.gathering import READ_COST_BYTES, gather
from siltmq._storage.reading.loading import Loading
from siltmq._storage.reading.shards import Shards, cached_file, require_shard
from siltmq._storage.reading.sweeping import add_sweeps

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
            if loading.is_scanning and not loading.is_remote:
                window = min(window, pool.sweeps.portion_bytes)
            work = partial(_prefetch, plan.sequel(window), shards, pool, loading.is_scanning)
            pool.read_ahead.start(lambda: pool.scheduler.run(pool.scheduler.running, work()))


async def _prefetch(plan: Plan, shards: Shards, pool: Pool, is_scan: bool) -> None:
    for _ in range(_INDEX_ROUNDS):
        visit = Visit(takes_errors=False)
        await gather(plan, shards, visit, only_ready=False)
        _sweep_ahead(plan, shards, pool, is_scan)
        extents = placing.extents(plan, _MAX_GAP_AHEAD_BYTES, pool.policies)
        for shard_id, position, size, queue, _, _ in extents:
            await pool.pace.spend(READ_COST_BYTES)
            with suppress(FileNotFoundError):
                if file := cached_file(require_shard(shards, shard_id), position, 1):
                    file.prefetch(offset_of(position), offset_of(position) + size, queue)
        if not visit.flights:
            return
        await asyncio.wait([flight.done for flight in visit.flights], timeout=_INDEX_ROUND_S)
        plan = plan.afresh()


def _sweep_ahead(plan: Plan, shards: Shards, pool: Pool, is_scan: bool) -> None:
    borrowed: dict[Sweep, int] = placing.borrow(plan)
    for sweep in add_sweeps(plan, shards, pool, is_scan=is_scan):
        sweep.is_marked = not is_scan
        sweep.file.lane.guess(sweep)
    # Only one of a scan's is marked, so that a window is planned twice and not at each fetch.
    before_mark_bytes = plan.size // 2
    for sweep, size in (borrowed | placing.borrow(plan)).items():
        sweep.is_marked |= 0 <= before_mark_bytes < size
        before_mark_bytes -= size
