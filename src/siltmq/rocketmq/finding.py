"""Finds messages by their ids and keys, on any node. All calls raise RefusedError."""

from typing import NamedTuple

from siltmq.broker.core import BrokerCore
from siltmq.broker.reading import Want
from siltmq.broker.topic import Topic
from siltmq.kernels.stored_records import StoredRecords
from siltmq.records.batch import NewRecord, split_batches
from siltmq.rocketmq import ids

_ALL = 1 << 40


class Found(NamedTuple):
    topic: Topic
    partition: int
    offset: int
    record: NewRecord


async def message_at(core: BrokerCore, physical: int) -> Found | None:
    """The one that a consumer is given with this physical offset."""
    place = await _place_of(core, physical)
    return place and await _read(core, *place)


async def _place_of(core: BrokerCore, physical: int) -> tuple[Topic, int, int] | None:
    """Its offset may be empty, or before the queue's start."""
    address = ids.address_of(physical)
    if address is None or (located := core.topics.locate(address.queue)) is None:
        return None
    first, end = await core.reader.bounds(*located)
    offset = address.offset if end <= address.period else address.offset_within(first, end)
    return None if offset is None else (*located, offset)


async def _read(core: BrokerCore, topic: Topic, partition: int, offset: int) -> Found | None:
    excerpt = await core.reader.read(topic, partition, Want(offset, 1, 0))
    for batch in split_batches(excerpt.batches):
        if found := StoredRecords(batch.data, batch.body()).record(offset, None, _ALL, _ALL):
            return Found(topic, partition, offset, NewRecord(*found[:4]))
    return None
