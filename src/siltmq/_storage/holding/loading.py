"""Reads buckets. What it returns was there when the read began, and may have moved since."""

from collections.abc import AsyncIterator, Sequence

from siltmq._errors import ErrorCode, RefusedError, decoding
from siltmq._kernels.parcels import Parcels
from siltmq._kernels.reads import Reads
from siltmq._kernels.route import Route
from siltmq._loop.turns import Turns
from siltmq._storage.holding.buckets import Bucket
from siltmq._storage.policy import FIRST_BUCKET_QUEUE
from siltmq._storage.reading.queues import read_queues
from siltmq._storage.shard import Shard

STEP_BYTES = 128 << 10
"""Sorting this much takes a few milliseconds."""


def bucket_route(shard: Shard, shard_id: int) -> Route:
    route = Route()
    route.extend(FIRST_BUCKET_QUEUE, len(shard.state.buckets.queues), [shard_id])
    return route


async def read_buckets(
    shard: Shard, places: Sequence[tuple[int, int]], each_bytes: int = STEP_BYTES
) -> tuple[list[tuple[int, bytes]], list[Exception]]:
    """From an offset in each of some queues: their error codes and batches, and the failures."""
    reads = Reads()
    for queue, offset in places:
        reads.want("", queue - FIRST_BUCKET_QUEUE, offset, each_bytes)
    plan, failures = await read_queues(shard, bucket_route(shard, 0), reads, 2 * STEP_BYTES)
    return [plan.outcome(index) for index in range(len(places))], failures


async def read_bucket(shard: Shard, queue: int, offset: int, max_bytes: int = STEP_BYTES) -> bytes:
    """Raises DamageError or RefusedError; OFFSET_OUT_OF_RANGE if it has moved and is trimmed."""
    [(error, batches)], failures = await read_buckets(shard, [(queue, offset)], max_bytes)
    if error:
        raise failures[0] if failures else RefusedError(ErrorCode(error))
    return batches


def load(parcels: Parcels, bucket: Bucket, batches: bytes, first: int, end: int = 0) -> range:
    """Add those that the bucket still has. Returns the offsets that this has covered.

    Raises DamageError.
    """
    first, marks = max(first, bucket.front), bucket.marks or b""
    with decoding(f"offset {first} of queue {bucket.queue}"):
        end = parcels.load(batches, first, end or bucket.end, marks, bucket.marks_start)
    return range(first, end)


async def contents(shard: Shard, bucket: Bucket) -> AsyncIterator[Parcels]:
    """In steps. All that the bucket had must be committed."""
    offset, turns = bucket.front, Turns(1)
    while (offset := max(offset, bucket.front)) < bucket.end:
        batches, parcels = await read_bucket(shard, bucket.queue, offset), Parcels()
        if not batches:
            return
        offset = load(parcels, bucket, batches, offset).stop
        yield parcels
        await turns.step()
