"""Reads queues of one shard for the broker's own use, and waits for every tier."""

from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.plan import Plan
from siltmq._kernels.reads import Reads
from siltmq._kernels.route import Route
from siltmq._records.batch import Batch, split_batches
from siltmq._storage.files.settled import ReplacedError
from siltmq._storage.log.milestone import shard_closed
from siltmq._storage.reading.gathering import gather
from siltmq._storage.reading.loading import Loading
from siltmq._storage.reading.prefetching import read_ahead
from siltmq._storage.shard import Shard

_NEVER = 1 << 62
# With more backlogs than this, what the pool read ahead for one would be gone before its turn.
_MAX_PREFETCHED_BACKLOGS = 32


async def read_batches(shard: Shard, queue: int, offset: int, max_bytes: int) -> list[Batch]:
    """Committed batches of one queue, from the one that holds `offset` or the next that is left."""
    route, reads = Route(), Reads()
    route.extend(queue, 1, [0])
    reads.want("", 0, offset, max_bytes)
    return list(split_batches((await read_one(shard, route, reads, max_bytes))[1]))


async def read_one(
    shard: Shard, route: Route, reads: Reads, max_bytes: int, backlogs: int = 0
) -> tuple[Plan, bytes]:
    """For one partition of a topic without a name, in shard 0. Returns its batches."""
    plan, failures = await read_queues(shard, route, reads, max_bytes, backlogs)
    error, data = plan.outcome(0)
    if error:
        raise failures[0] if failures else RefusedError(ErrorCode(error))
    return plan, data


async def read_queues(
    shard: Shard, route: Route, reads: Reads, max_bytes: int, backlogs: int = 0
) -> tuple[Plan, list[Exception]]:
    """A verified plan and its failures. The route has no name, and calls the shard 0.

    A reader that will go on from there tells how many `backlogs` like this one are being read.
    """
    pool = shard.files.handles.pool
    plan = Plan(reads, {"": route}, [shard.source], max_bytes, max_bytes, _NEVER)
    while not shard.index.is_closed:
        failures = await gather(plan, [shard])
        loading = Loading(plan, [shard], pool, waits=True, backlogs=max(1, backlogs))
        try:
            await loading.begin()
            if 0 < backlogs <= _MAX_PREFETCHED_BACKLOGS:
                read_ahead(plan, [shard], pool, loading, missed=loading.has_missed)
            return plan, failures + await loading.finish()
        except ReplacedError:
            plan = plan.afresh()
    raise shard_closed()
