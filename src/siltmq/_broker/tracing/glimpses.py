"""Reads what a trace needs of the message at an offset, on its partition's leader."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from siltmq._broker.leaders import Leaders, led_here
from siltmq._broker.topics.service import Topics
from siltmq._broker.tracing.archive import Spot
from siltmq._cluster.local_shards import LocalShards
from siltmq._storage.keys.verifying import MAX_FIELD_BYTES, MAX_HEADERS
from siltmq._storage.reading.batches import batches_between, is_delivered, records_of, walk


class Glimpse(NamedTuple):
    """Of a record, all but its value."""

    is_given_out: bool = False
    """The partition has reached this offset."""
    timestamp: int | None = None
    """None if no record is there."""
    key: bytes | None = None
    headers: Sequence[tuple[bytes, bytes | None]] = ()
    is_withheld: bool = False
    """Its transaction is open or aborted."""
    is_held: bool = False
    """It is a delayed or half message, and has only its key here."""


class Glimpses:
    def __init__(self, topics: Topics, shards: LocalShards, leaders: Leaders) -> None:
        self._topics = topics
        self._shards = shards
        self._leaders = leaders
        leaders.serve("glimpse", self._read)

    async def at(self, spot: Spot) -> Glimpse:
        if (found := self._topics.locate(spot.queue)) is None:
            return Glimpse()
        shard_id = found[0].shard_id(found[1])
        return Glimpse(*await self._leaders.ask(shard_id, "glimpse", shard_id, *spot))

    async def _read(self, shard_id: int, queue: int, offset: int) -> Glimpse:
        shard = led_here(self._shards, shard_id)
        batches = [each async for each in batches_between(shard, queue, offset, offset + 1, 1)]
        for batch in batches:
            records = await records_of(batch)
            cut = partial(records.record, offset, None, MAX_FIELD_BYTES, MAX_HEADERS)
            if found := await walk(records.size, cut):
                timestamp, key, _, headers, _, _ = found
                return Glimpse(True, timestamp, key, headers, not is_delivered(shard, queue, batch))
        return Glimpse(offset < shard.ledger.bounds(queue)[1])
