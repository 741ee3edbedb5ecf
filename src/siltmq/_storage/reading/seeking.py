"""Finds an offset in a queue, by time or by leader epoch."""

import asyncio
from contextlib import aclosing
from typing import NamedTuple

from siltmq._kernels.batch import find_record
from siltmq._kernels.entries import find_stamp, top_stamp
from siltmq._kernels.spans import SPAN_BYTES
from siltmq._storage.index.spans import Span
from siltmq._storage.reading.batches import batches_between, body_of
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
    live = batches_between(shard, span.queue, span.base_offset, span.last_offset + 1, span.size)
    async with aclosing(live) as batches:
        async for batch in batches:
            if batch.header.max_timestamp < time_ms or (
                best and batch.header.max_timestamp <= best.timestamp
            ):
                continue
            body, start = await body_of(batch), shard.ledger.bounds(span.queue)[0]
            if found := find_record(batch.data, body, start, time_ms, newest):
                if best is None or found[1] > best.timestamp:
                    best = Found(*found, span.epoch)
                if not newest:
                    break
    return best
