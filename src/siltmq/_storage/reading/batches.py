"""Reads stored batches and inflates them, leaving the loop for any that is large."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import TypeVar

from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.stored_records import StoredRecords
from siltmq._loop.turns import Turns
from siltmq._records.batch import HEADER_BYTES, Batch
from siltmq._records.compression import Codec, inflate
from siltmq._storage.reading.queues import read_batches
from siltmq._storage.shard import Shard

T = TypeVar("T")

_LOOP_BYTES = 1 << 20
_LIKELY_RATIO = 16
_BATCH_COST_BYTES = 8 << 10


def record_turns() -> Turns:
    """Whose steps are bytes of records."""
    return Turns(_LOOP_BYTES, least_steps=_BATCH_COST_BYTES)


async def batches_between(
    shard: Shard, queue: int, offset: int, end: int, step_bytes: int
) -> AsyncGenerator[Batch, None]:
    """The committed batches that hold these offsets, without those that are trimmed by then."""
    while True:
        first, committed = shard.ledger.bounds(queue)
        offset = max(offset, first)
        if offset >= min(end, committed):
            return
        try:
            batches = await read_batches(shard, queue, offset, step_bytes)
        except RefusedError as refusal:
            if refusal.code != ErrorCode.OFFSET_OUT_OF_RANGE:
                raise
            continue  # trimmed while we read
        for batch in batches:
            if batch.header.base_offset >= end:
                return
            if batch.header.end_offset > offset:
                offset = batch.header.end_offset
                yield batch
        if not batches:
            return


def is_delivered(shard: Shard, queue: int, batch: Batch) -> bool:
    """Neither a marker, nor a part of a transaction that is open or aborted."""
    header, transactions = batch.header, shard.ledger.transactions
    return not header.is_transactional or not (
        header.is_marker or transactions.withholds(queue, header.producer_id, header.base_offset)
    )


async def body_of(batch: Batch) -> memoryview:
    if batch.header.codec == Codec.NONE or not batch.header.record_count:
        return batch.data[HEADER_BYTES:]
    if (room := _LIKELY_RATIO * len(batch.data)) <= _LOOP_BYTES:
        with suppress(RefusedError):
            packed = batch.data[HEADER_BYTES:]
            inflated = inflate(batch.header.codec, packed, memoryview(bytearray(room)))
            return memoryview(bytes(inflated))  # a caller may keep it, and not the spare room
    return await asyncio.to_thread(batch.body)


async def records_of(batch: Batch) -> StoredRecords:
    body = await body_of(batch)
    return await walk(len(body), lambda: StoredRecords(batch.data, body))


async def walk(size_bytes: int, kernel: Callable[[], T]) -> T:
    return kernel() if size_bytes <= _LOOP_BYTES else await asyncio.to_thread(kernel)
