"""Which way a plan's bytes take: the hot window, the pool's pages, or a scan's stretches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from siltmq._kernels.pages import PAGE_BYTES
from siltmq._kernels.plan import Plan
from siltmq._storage.cache.cached_file import CachedFile
from siltmq._storage.cache.pool import Pool
from siltmq._storage.cache.scans import STRETCH_BYTES, Stretch
from siltmq._storage.positions import is_settled, offset_of, position_in, segment_of
from siltmq._storage.shard import Shard

# Copying this much costs less than another system call.
MAX_GAP_BYTES = 8 << 10

Shards = Sequence[Shard | None]


def cached_file(shard: Shard, position: int, size: int) -> CachedFile | None:
    """None if these bytes reach into the hot window, or into the page in which it starts."""
    number = segment_of(position)
    if is_settled(number):
        return shard.files.cached(number)
    kept_from = shard.log.hot.kept_from
    final_bytes = min(kept_from - kept_from % PAGE_BYTES, position_in(number + 1)) - position
    if final_bytes < size:
        return None
    file = shard.files.cached(number)
    file.size = offset_of(position) + final_bytes
    return file


def is_scanning(backlog_bytes: int, pool: Pool) -> bool:
    """A reader that has just come below half of the pool still finds what was read ahead."""
    return backlog_bytes > pool.limit_bytes // 4


class Found(NamedTuple):
    first_part: int
    shard: int
    position: int
    queue: int
    file: CachedFile
    stretch: Stretch
    is_new: bool


def stretches_for(plan: Plan, shards: Shards, pool: Pool, backlog_bytes: int) -> Iterator[Found]:
    """The stretches that hold the plan's long runs. They are added if the pool would overflow."""
    for first_part, shard_id, position, size, queue in plan.runs(MAX_GAP_BYTES, STRETCH_BYTES):
        try:
            file = cached_file(require_shard(shards, shard_id), position, size)
        except FileNotFoundError:
            continue
        start = offset_of(position)
        if file and not file.is_remote and start + size <= file.size:
            may_add = backlog_bytes > pool.limit_bytes // 2 and file.may_scan(start, start + size)
            for stretch, is_new in file.stretches.cover(start, start + size, may_add=may_add):
                at = position - start + stretch.start
                yield Found(first_part, shard_id, at, queue, file, stretch, is_new)


def require_shard(shards: Shards, shard_id: int) -> Shard:
    shard = shards[shard_id]
    assert shard is not None, "a plan leaves out the shards that are offline"
    return shard
