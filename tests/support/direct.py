"""Produces to and reads from a BrokerCore directly, with no socket in between."""

import asyncio

from siltmq._broker.groups.identity import Identity
from siltmq._broker.groups.offsets.position import Position
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.reads import Reads
from siltmq._kernels.writes import Writes
from tests.support.batches import Record, build_batch, parse_batches
from tests.support.simulation import virtual_clock


def send(broker, topic, values, partition=0, *, all_replicas=True, **batch_fields):
    """Append one batch now. The future gives its error code and its base offset."""
    records = [v if isinstance(v, Record) else Record(v, timestamp=virtual_clock()) for v in values]
    batch = build_batch(records, **batch_fields)
    writes = Writes(batch)
    writes.add(topic, partition, 0, len(batch))
    outcome = asyncio.get_running_loop().create_future()
    started = broker.messages.append(
        writes, all_replicas, lambda: outcome.done() or outcome.set_result(writes.outcome(0))
    )
    assert started
    return outcome


async def produce(broker, topic, values, partition=0, **batch_fields):
    error, offset = await send(broker, topic, values, partition, **batch_fields)
    if error:
        raise RefusedError(ErrorCode(error))
    return offset


async def fetch(broker, topic, offset, partition=0, max_bytes=1 << 20, wait_ms=0):
    """One fetch: its error code, and the records from `offset` on."""
    error, batches = await fetch_batches(broker, topic, offset, partition, max_bytes, wait_ms)
    return error, [
        record for batch in batches for record in batch.records if record.offset >= offset
    ]


async def fetch_batches(broker, topic, offset, partition=0, max_bytes=1 << 20, wait_ms=0):
    error, data = await fetch_bytes(broker, topic, offset, partition, max_bytes, wait_ms)
    return error, parse_batches(data)


async def fetch_bytes(broker, topic, offset, partition=0, max_bytes=1 << 20, wait_ms=0):
    reads = Reads()
    reads.want(topic, partition, offset, max_bytes)
    plan = await broker.messages.fetcher.fetch(
        reads,
        min_bytes=1,
        max_bytes=max_bytes,
        max_wait_ms=wait_ms,
        max_copied_bytes=lambda: max_bytes,
    )
    error, data = plan.outcome(0)
    return ErrorCode(error), data


def partition_of(broker, topic, partition=0):
    return broker.partitions.require(broker.topics.require(topic), partition)


def bounds(broker, topic, partition=0):
    found = partition_of(broker, topic, partition)
    return found.start_offset, found.end_offset


def shard_of(broker, topic, partition=0):
    return broker.shards.by_id[broker.topics.require(topic).shard_id(partition)]


async def read_all(broker, topic, partition=0, max_bytes=1 << 20):
    """Every value of a partition by offset. Raises RefusedError if a fetch fails."""
    offset, end = bounds(broker, topic, partition)
    values = {}
    while offset < end:
        error, records = await fetch(broker, topic, offset, partition, max_bytes)
        if error:
            raise RefusedError(error)
        assert records, f"no progress at offset {offset}"
        values |= {record.offset: record.value for record in records}
        offset = records[-1].offset + 1
    return values


async def values_of(broker, topic, partition=0):
    return list((await read_all(broker, topic, partition)).values())


async def commit_offset(broker, group, topic, offset, partition=0):
    return await broker.groups.offsets.commit(
        group, Identity(), -1, {(topic, partition): Position(offset)}
    )


def committed_offset(broker, group, topic, partition=0):
    return broker.groups.offsets.fetch(group, [(topic, partition)])[topic][partition].offset
