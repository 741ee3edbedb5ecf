"""Chooses the parts of a plan that are read in sweeps, and not page by page."""

from collections.abc import Iterator
from itertools import groupby

from siltmq._kernels import placing
from siltmq._kernels.pages import PAGE_BYTES
from siltmq._kernels.plan import Plan
from siltmq._storage.cache.cached_file import CachedFile
from siltmq._storage.cache.pool import Pool
from siltmq._storage.cache.sweep import Sweep
from siltmq._storage.disk.interface import ALIGNMENT_BYTES
from siltmq._storage.positions import offset_of, position_in, segment_of
from siltmq._storage.reading.shards import MAX_GAP_BYTES, Shards, cached_file, require_shard

_SWEEP_BYTES = 2 << 20
_SWEEP_RANGES = 64
# A read of less is more likely a seek. For more, a sweep saves a copy into fresh memory.
_LONG_BYTES = 128 << 10
# It also saves the costs of separate reads, which matter for many short ones.
_LEAST_SCATTERED = 8
_SHORT_BYTES = 64 << 10
# A span on loan costs a row, which should be small beside its bytes.
_LEAST_BYTES_PER_SPAN = 1 << 10
# A range is at most this many times its spans. Beyond that, other readers should share the read.
_MAX_WASTE = 4


def is_scanning(backlog_bytes: int, pool: Pool) -> bool:
    """The reader's backlog would overflow the pool."""
    return backlog_bytes > pool.limit_bytes // 2


def add_sweeps(plan: Plan, shards: Shards, pool: Pool, *, is_scan: bool) -> Iterator[Sweep]:
    """For parts that have no place yet. The plan may then borrow them, and the lanes run them."""
    if plan.size < _LONG_BYTES and (is_scan or plan.indexed_spans < _LEAST_SCATTERED):
        return
    max_gap, max_bytes = MAX_GAP_BYTES if is_scan else PAGE_BYTES, _SWEEP_BYTES - 2 * PAGE_BYTES
    extents = placing.extents(plan, max_gap, pool.policies, max_bytes)
    if not is_scan:
        is_scattered = sum(each[2] <= _SHORT_BYTES for each in extents) >= _LEAST_SCATTERED
        short_bytes = _SHORT_BYTES if is_scattered else 0
        extents = [each for each in extents if not short_bytes < each[2] < _LONG_BYTES]
    for (shard_id, number), of_file in groupby(
        extents, lambda each: (each[0], segment_of(each[1]))
    ):
        wanted = list(of_file)
        try:
            file = cached_file(require_shard(shards, shard_id), wanted[0][1], 1)
        except FileNotFoundError:
            continue
        if file and not (file.is_remote or file.is_suspect):
            for sweep in _cut(file, pool, wanted, is_scan):
                if sweep.lend(plan, shard_id, position_in(number)):
                    yield sweep


def _cut(
    file: CachedFile, pool: Pool, extents: list[tuple[int, int, int, int, int, int]], is_scan: bool
) -> Iterator[Sweep]:
    unit, sweep = ALIGNMENT_BYTES if is_scan else PAGE_BYTES, None
    for _, position, size, queue, span_bytes, span_count in extents:
        start = offset_of(position)
        end = start + size
        lead, spare = start % unit, -end % unit
        size += lead + spare
        is_thin = size < span_count * _LEAST_BYTES_PER_SPAN
        is_wasteful = size > span_bytes * _MAX_WASTE
        if is_thin or is_wasteful or end > file.size or not file.lacks(start, end):
            continue
        if sweep and (sweep.end + size > _SWEEP_BYTES or len(sweep.ranges) == _SWEEP_RANGES):
            yield sweep
            sweep = None
        sweep = sweep or Sweep(file, pool, is_scan=is_scan)
        sweep.ranges.append((start - lead, size))
        sweep.queues.append(queue)
        sweep.end, sweep.spare_bytes = sweep.end + size, spare
    if sweep:
        yield sweep
