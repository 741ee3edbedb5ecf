"""Finds an offset in a queue, by time or by leader epoch."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.batch import find_record
from siltmq._kernels.entries import find_stamp, top_stamp
from siltmq._kernels.spans import SPAN_BYTES
from siltmq._records.batch import Batch
from siltmq._records.compression import Codec
from siltmq._storage.index.spans import Span
from siltmq._storage.reading.queues import read_batches
from siltmq._storage.shard import Shard


class Found(NamedTuple):
    offset: int
    timestamp: int
    epoch: int


async def first_at_or_after(shard: Shard, queue: int, time_ms: int) -> Found | None:
    """The first committed record with at least this timestamp."""
    offset, end = shard.ledger.bounds(queue)
    while span := await _first_span(shard, queue, offset, end, time_ms):
        # A span can come up empty, if its late records were trimmed away.
        if found := await _search(shard, span, time_ms, newest=False):
            return found
        offset = span.last_offset + 1
    return None


async def newest(shard: Shard, queue: int) -> Found | None:
    """The first of the committed records with the largest timestamp."""
    start, end = shard.ledger.bounds(queue)
    first = await _first_span(shard, queue, start, end, -1)
    if first is None:
        return None
    # Only the first span may hold trimmed records, so the index is exact for the others.
    best = await _search(shard, first, -1, newest=True)
    top = floor = best.timestamp if best else -2
    async with aclosing(shard.index.entries(queue, first.last_offset + 1, floor)) as chunks:
        async for entries in chunks:
            count = len(entries) // SPAN_BYTES
            while count and Span.at(entries, count - 1).base_offset >= end:
                count -= 1
            top = max(top, top_stamp(entries[: count * SPAN_BYTES], SPAN_BYTES))
            await asyncio.sleep(0)
    return best if top == floor else await first_at_or_after(shard, queue, top)


async def epoch_at(shard: Shard, queue: int, offset: int) -> int:
    """The epoch in which `offset` was written, or the present one if it is yet to be."""
    span = await _first_span(shard, queue, offset, shard.ledger.bounds(queue)[1], -(2**63))
    return span.epoch if span else shard.ledger.epoch


async def end_of_epoch(shard: Shard, queue: int, epoch: int) -> int:
    """The first offset that was written in a later epoch, or the end of the queue."""
    low, high = shard.ledger.bounds(queue)
    if (
        epoch >= shard.ledger.epoch
        or low == high
        or await epoch_at(shard, queue, high - 1) <= epoch
    ):
        return high
    while low < high:
        middle = (low + high) // 2
        if await epoch_at(shard, queue, middle) <= epoch:
            low = middle + 1
        else:
            high = middle
    return low


async def _first_span(shard: Shard, queue: int, offset: int, end: int, time_ms: int) -> Span | None:
    if offset >= end:
        return None
    async with aclosing(shard.index.entries(queue, offset, time_ms)) as chunks:
        async for entries in chunks:
            count = len(entries) // SPAN_BYTES
            index = find_stamp(entries, SPAN_BYTES, 0, count, time_ms)
            if index < count:
                span = Span.at(entries, index)
                return span if span.base_offset < end else None
    return None


async def _search(shard: Shard, span: Span, time_ms: int, *, newest: bool) -> Found | None:
    best = None
    async with aclosing(_live_batches(shard, span)) as batches:
        async for batch, start in batches:
            if batch.header.max_timestamp < time_ms or (
                best and batch.header.max_timestamp <= best.timestamp
            ):
                continue
            if found := find_record(batch.data, await _body(batch), start, time_ms, newest):
                if best is None or found[1] > best.timestamp:
                    best = Found(*found, span.epoch)
                if not newest:
                    break
    return best


async def _live_batches(shard: Shard, span: Span) -> AsyncGenerator[tuple[Batch, int], None]:
    """Each batch with the first offset of it that is not trimmed. Raises DamageError at damage."""
    offset = span.base_offset
    while True:
        start, end = shard.ledger.bounds(span.queue)
        offset = max(offset, start)
        if offset > span.last_offset or offset >= end:
            return
        try:
            batches = await read_batches(shard, span.queue, offset, span.size)
        except RefusedError as refusal:
            if refusal.code != ErrorCode.OFFSET_OUT_OF_RANGE:
                raise
            continue  # trimmed while we read
        for batch in batches:
            if offset <= span.last_offset:
                yield batch, offset
                offset = batch.header.end_offset


async def _body(batch: Batch) -> memoryview:
    if batch.header.codec == Codec.NONE:
        return batch.body()
    return await asyncio.to_thread(batch.body)
