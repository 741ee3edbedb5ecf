"""Small reads of one partition, on its leader. They tell of times and counts, and of no content."""

import asyncio
from collections import Counter
from typing import NamedTuple

from siltmq._broker.doctor.evidence import HotPartition, Probe
from siltmq._broker.leaders import led_here
from siltmq._cluster.local_shards import LocalShards
from siltmq._errors import DamageError, ErrorCode, RefusedError
from siltmq._kernels.reads import Reads
from siltmq._kernels.route import Route
from siltmq._loop.turns import Turns
from siltmq._storage.reading import seeking
from siltmq._storage.reading.batches import records_of
from siltmq._storage.reading.queues import read_batches, read_one
from siltmq._storage.shard import Shard

PROBE_S = 3.0
_PROBE_BYTES = 1 << 20
"""What a consumer asks for by default."""
_SAMPLE_MESSAGES = 200
_SAMPLE_BYTES = 256 << 10
_KEY_BYTES = 1024


class ShardQueue(NamedTuple):
    shard_id: int
    queue: int


async def waiting_since_ms(shards: LocalShards, place: ShardQueue, offset: int) -> int | None:
    """The timestamp of the message there. None if there is none, or a transaction withholds it."""
    shard = led_here(shards, place.shard_id)
    if shard.ledger.stable_offset(place.queue) <= offset:
        return None
    return await _timestamp_at(shard, place.queue, offset)


async def count_since(shards: LocalShards, place: ShardQueue, time_ms: int) -> int:
    shard = led_here(shards, place.shard_id)
    found = await seeking.first_at_or_after(shard, place.queue, time_ms)
    return shard.ledger.bounds(place.queue)[1] - found.offset if found else 0


async def sample(
    shards: LocalShards, place: ShardQueue, partition: int, messages: int
) -> HotPartition:
    """Of its newest `messages`."""
    shard = led_here(shards, place.shard_id)
    start, end = shard.ledger.bounds(place.queue)
    first_ms = await _timestamp_at(shard, place.queue, max(start, end - messages))
    last_ms = await _timestamp_at(shard, place.queue, max(start, end - 1))
    first, keys, turns = max(start, end - _SAMPLE_MESSAGES), Counter[bytes | None](), Turns(16)
    for batch in await read_batches(shard, place.queue, first, _SAMPLE_BYTES):
        records, header = await records_of(batch), batch.header
        for offset in range(max(first, header.base_offset), min(end, header.end_offset)):
            if record := records.record(offset, None, _KEY_BYTES, 0):
                keys[record[1]] += 1
            await turns.step()
    keyless = keys.pop(None, 0)
    return HotPartition(
        partition,
        messages,
        sampled=keys.total() + keyless,
        keyed=keys.total(),
        commonest_key=max(keys.values(), default=0),
        span_s=(last_ms - first_ms) / 1000 if first_ms and last_ms else 0,
    )


async def probe(shards: LocalShards, place: ShardQueue, offset: int, node: int) -> Probe:
    """The quicker of two reads, from well past `offset`, which its consumer has just cached."""
    shard, now_s = led_here(shards, place.shard_id), asyncio.get_running_loop().time
    start, end = shard.ledger.bounds(place.queue)
    offset, began_s = max(start, offset), now_s()
    try:
        async with asyncio.timeout(PROBE_S):
            reads = [
                await _timed_read(shard, place.queue, offset + (end - offset) * third // 3, node)
                for third in (2, 1)
            ]
    except (TimeoutError, DamageError, OSError, RefusedError) as error:
        if isinstance(error, RefusedError) and error.code == ErrorCode.OFFSET_OUT_OF_RANGE:
            raise  # trimmed meanwhile
        return Probe(node, 0, 0, now_s() - began_s, has_failed=True)
    return min(reads, key=lambda read: read.took_s / max(1, read.messages))


async def _timed_read(shard: Shard, queue: int, offset: int, node: int) -> Probe:
    route, reads, now_s = Route(), Reads(), asyncio.get_running_loop().time
    route.extend(queue, 1, [0])
    reads.want("", 0, offset, _PROBE_BYTES)
    began_s = now_s()
    # A fetch waits for a turn of the loop, and so does its reply.
    await asyncio.sleep(0)
    plan, _ = await read_one(shard, route, reads, _PROBE_BYTES)
    await asyncio.sleep(0)
    return Probe(node, plan.records, plan.size, now_s() - began_s)


async def _timestamp_at(shard: Shard, queue: int, offset: int) -> int | None:
    """The newest of its batch. None also for a batch that has no timestamps."""
    batches = await read_batches(shard, queue, offset, 1)
    return (
        batches[0].header.max_timestamp
        if batches and batches[0].header.max_timestamp >= 0
        else None
    )
