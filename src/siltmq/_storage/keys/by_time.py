"""Finds a topic's newest records up to a time, through the queue index.

That index knows each span's newest time, so spans that lie wholly in range are found exactly, in
whatever order their times came. A span that is newer than the range may still hold a late record,
and only reading it tells. A queue's first such span is its crossing. The search reads on from there
to the queue's end if that is near, or else while it finds records, and says which it was.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import partial

from siltmq._kernels.entries import find_stamp
from siltmq._kernels.ledger import Ledger
from siltmq._kernels.shortlist import Shortlist
from siltmq._kernels.spans import SPAN_BYTES
from siltmq._records.batch import Batch
from siltmq._storage.index.spans import Span
from siltmq._storage.keys.scope import EARLIEST, LATEST, Rank, Scope
from siltmq._storage.reading.batches import (
    batches_between,
    is_delivered,
    record_turns,
    records_of,
    walk,
)

LATE_RECORD_BYTES = 8 << 20
"""What a search may read past the crossings, in order to reach the ends of the queues."""
_LATE_INDEX_BYTES = 32 << 20
# In a longer queue it gives up after so many bytes without a find; fewer if there are many queues.
_MIN_PATIENCE_BYTES = 4 << 10
_MAX_PATIENCE_BYTES = 64 << 10
_READ_BYTES = 256 << 10
_MAX_QUEUES_PER_TURN = 8192
_QUEUES_PER_STEP = 256
_SPANS_PER_ROUND = 128
_FIRST_WINDOW = 1024
_WINDOW_GROWTH = 32


class TimeSearch:
    def __init__(self, scope: Scope, *, read_everything: bool) -> None:
        self.exhaustive = True
        """No late record can have been missed."""
        self.is_waiting_for_index = False
        self._scope = scope
        share_bytes = LATE_RECORD_BYTES // (1 if scope.only_queue else len(scope.route))
        self._patience_bytes = max(_MIN_PATIENCE_BYTES, min(_MAX_PATIENCE_BYTES, share_bytes))
        self._allowance_bytes = LATEST if read_everything else LATE_RECORD_BYTES
        self._turns = record_turns()
        self._spare_bytes = self._spare_index_bytes = 0

    async def fill(self, records: Shortlist, latest_ms: int, misses: int) -> None:
        self._spare_bytes, self._spare_index_bytes = self._allowance_bytes, _LATE_INDEX_BYTES
        already_read: dict[int, range] = {}
        before, limit = Rank.above(latest_ms), _SPANS_PER_ROUND
        while True:
            spans = self._scope.shortlist(limit, records.floor_ms, before)
            async for newest_ms, queue in self._queues(records.floor_ms, latest_ms):
                if any(each.outranks(newest_ms, queue, LATEST) for each in (spans, records)):
                    break
                if newest_ms == latest_ms < LATEST and queue not in already_read:
                    already_read[queue] = await self._read_crossing(queue, latest_ms, records)
                await self._survey(queue, already_read.get(queue), spans)
                await self._turns.step(0)
            for timestamp, queue, last_offset, first_offset in spans.ranked():
                before = Rank(timestamp, queue, last_offset)
                if records.outranks(*before):
                    return
                shard = self._scope.shard_of(queue)
                async for batch in batches_between(
                    shard, queue, first_offset, last_offset + 1, _MIN_PATIENCE_BYTES
                ):
                    await self._offer(queue, batch, records)
            if not spans.full or records.outranks(*before):
                return
            limit = min(8 * limit, 8192)

    async def _queues(self, oldest_ms: int, latest_ms: int) -> AsyncIterator[tuple[int, int]]:
        """Each queue after the newest time that it may have in range, the newest first."""
        # On a cluster, the shards that other nodes search count as empty here.
        ledgers = dict.fromkeys(
            (n for *_, ids in self._scope.route.extents() for n in ids), Ledger()
        )
        ledgers |= {shard_id: shard.ledger for shard_id, shard in self._scope.shards.items()}
        # Each is ranked once and for all, or one that grows meanwhile could be passed over.
        queues = self._scope.shortlist(len(self._scope.route), oldest_ms, Rank.above(latest_ms))
        for first in range(0, len(self._scope.route), _MAX_QUEUES_PER_TURN):
            queues.offer_queues(
                self._scope.route, first, first + _MAX_QUEUES_PER_TURN, ledgers, latest_ms
            )
            await asyncio.sleep(0)
        if len(queues) > _MAX_QUEUES_PER_TURN:
            await asyncio.to_thread(queues.sort)
        for start in range(0, len(queues), _QUEUES_PER_STEP):
            for newest_ms, queue, _, _ in queues.ranked(start, _QUEUES_PER_STEP):
                yield newest_ms, queue

    async def _read_crossing(self, queue: int, latest_ms: int, records: Shortlist) -> range:
        """Returns the offsets that it has read."""
        shard = self._scope.shard_of(queue)
        first, end = shard.ledger.bounds(queue)
        crossing = await self._first_span_after(queue, first, latest_ms)
        if crossing is None or crossing.base_offset >= end:
            return range(end, end)
        # Reading far is of use only if it gets to the end.
        share = (end - max(first, crossing.base_offset)) / (end - first)
        is_short = shard.ledger.size_bytes(queue) * share <= self._spare_bytes
        step_bytes, fruitless_bytes = _READ_BYTES if is_short else self._patience_bytes, 0
        batches = batches_between(shard, queue, crossing.base_offset, end, step_bytes)
        async with aclosing(batches):
            async for batch in batches:
                found, size = await self._offer(queue, batch, records), len(batch.data)
                fruitless_bytes = 0 if found else fruitless_bytes + size
                if is_short and self._spare_bytes > 0:
                    self._spare_bytes -= size
                elif fruitless_bytes >= self._patience_bytes and (
                    crossing.last_offset < batch.header.end_offset < end
                ):
                    self.exhaustive = False
                    return range(crossing.base_offset, batch.header.end_offset)
        return range(crossing.base_offset, end)

    async def _first_span_after(self, queue: int, offset: int, time_ms: int) -> Span | None:
        index, stamp = self._scope.shard_of(queue).index, _stamp_of(time_ms + 1)
        async with aclosing(index.entries(queue, offset, stamp)) as chunks:
            async for entries in chunks:
                await self._turns.step(len(entries))
                count = len(entries) // SPAN_BYTES
                if (place := find_stamp(entries, SPAN_BYTES, 0, count, stamp)) < count:
                    return Span.at(entries, place)
        return None

    async def _survey(self, queue: int, already_read: range | None, spans: Shortlist) -> None:
        first, end = self._scope.shard_of(queue).ledger.bounds(queue)
        skipped = range(end, end) if already_read is None else already_read
        # The index goes only forwards. Starting near the end raises the floor early, and then it
        # skips most of its blocks unread.
        stop, size = skipped.start, _FIRST_WINDOW
        while stop > first:
            await self._offer_spans(queue, range(max(first, stop - size), stop), spans, LATEST)
            stop, size = stop - size, size * _WINDOW_GROWTH
        if skipped.stop < end and self._spare_index_bytes > 0:
            self._spare_index_bytes -= await self._offer_spans(
                queue, range(skipped.stop, end), spans, self._spare_index_bytes
            )

    async def _offer_spans(
        self, queue: int, offsets: range, spans: Shortlist, max_bytes: int
    ) -> int:
        """Returns how many bytes of the index it went through."""
        floor_ms, size = spans.floor_ms, 0
        if floor_ms < LATEST and spans.outranks(floor_ms, queue, offsets.stop):
            floor_ms += 1
        index = self._scope.shard_of(queue).index
        async with aclosing(index.entries(queue, offsets.start, _stamp_of(floor_ms))) as chunks:
            async for entries in chunks:
                size += len(entries)
                await self._turns.step(len(entries))
                if spans.offer_spans(entries, offsets.stop) or size >= max_bytes:
                    break
        return size

    async def _offer(self, queue: int, batch: Batch, records: Shortlist) -> bool:
        """Whether any of its records got in."""
        shard = self._scope.shard_of(queue)
        if not is_delivered(shard, queue, batch):
            await self._turns.step(0)
            return False
        stored, ledger = await records_of(batch), shard.ledger
        found = await walk(
            stored.size, partial(stored.offer, records, queue, *ledger.bounds(queue))
        )
        await self._turns.step(stored.size)
        return found


def _stamp_of(time_ms: int) -> int:
    """The least stamp of a span that may reach this time. Negative ones say nothing more."""
    return time_ms if time_ms >= 0 else EARLIEST
