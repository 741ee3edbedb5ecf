"""Applies a filter to stored batches, leaving the loop for any that takes long."""

from collections.abc import Sequence
from typing import NamedTuple

from siltmq.records.batch import Batch
from siltmq.records.filters import Filter
from siltmq.storage.keys.batches import body_of, is_delivered, record_turns, walk
from siltmq.storage.reading import read_batches
from siltmq.storage.shard import Shard

# What is left of a compressed batch may be compressed again, which is slower than any walk.
_DEFLATE_WEIGHT = 16


class Matches(NamedTuple):
    batches: list[Batch]
    next_offset: int
    """Every match before it is among them."""


async def matching_offsets(batch: Batch, wanted: Filter, from_offset: int = 0) -> Sequence[int]:
    body = await body_of(batch)
    return await walk(
        len(body) * wanted.weight, lambda: wanted.offsets_in(batch, body, from_offset)
    )


async def narrow(batch: Batch, wanted: Filter, from_offset: int = 0) -> Batch | None:
    """A batch of only the matching records, at their own offsets. None if there are none."""
    return (await _narrow(batch, wanted, from_offset))[0]


async def _narrow(batch: Batch, wanted: Filter, from_offset: int) -> tuple[Batch | None, int]:
    """Also returns the work that it took, in bytes."""
    body = await body_of(batch)
    cost = len(body) * (wanted.weight + (_DEFLATE_WEIGHT if batch.header.codec else 0))
    return await walk(cost, lambda: wanted.narrow(batch, body, from_offset)), cost


async def read_matching(
    shard: Shard, queue: int, offset: int, wanted: Filter, max_bytes: int, *, only_committed: bool
) -> Matches:
    """The matching records from `offset` on, among about `max_bytes` of stored batches.

    There may be none though the queue goes on: it has ended only when `next_offset` stays put.
    """
    end = shard.ledger.stable_offset(queue) if only_committed else shard.ledger.bounds(queue)[1]
    batches, turns = [], record_turns()
    for batch in await read_batches(shard, queue, offset, max_bytes):
        if batch.header.base_offset >= end:
            break
        if not only_committed or is_delivered(shard, queue, batch):
            narrowed, cost = await _narrow(batch, wanted, offset)
            batches += [narrowed] if narrowed else []
            await turns.step(cost)
        offset = max(offset, batch.header.end_offset)
    return Matches(batches, offset)
