"""Finds messages by their ids and keys, on any node. All calls raise RefusedError.

None shows what a consumer must never get: a half message, or a record of an open or aborted
transaction.
"""

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import NamedTuple, Self

from siltmq._broker.access.caller import Caller, Operation
from siltmq._broker.core import BrokerCore
from siltmq._broker.holding import Held, Kind, origin_key
from siltmq._broker.messages.lookup import Query
from siltmq._broker.messages.reading import Want
from siltmq._broker.topics.topic import Topic
from siltmq._errors import DamageError, ErrorCode, RefusedError
from siltmq._kernels.stored_records import StoredRecords
from siltmq._records.batch import NewRecord, split_batches
from siltmq._rocketmq import ids, rights
from siltmq._rocketmq.message import MAX_HEADERS

_ANY_SIZE = 1 << 40
_MAX_PAGES = 16


class Found(NamedTuple):
    topic: Topic
    partition: int
    offset: int
    record: NewRecord
    is_held: bool = False

    @classmethod
    def of_held(cls, topic: Topic, held: Held) -> Self:
        record = NewRecord(held.sent_ms, held.key, held.value, held.headers)
        return cls(topic, held.partition, held.offset, record, is_held=True)


def own_queue(core: BrokerCore, caller: Caller, queue: int) -> tuple[Topic, int] | None:
    """The topic and the partition. Another tenant's queue is one that doesn't exist."""
    located = core.topics.locate(queue)
    return located if located and caller.owns(located[0].name) else None


async def message_at(core: BrokerCore, caller: Caller, physical: int) -> Found | None:
    """The one that a consumer is given with this physical offset."""
    place = await _place_of(core, caller, physical)
    return place and await _read(core, *place)


async def message_sent_to(core: BrokerCore, caller: Caller, physical: int) -> Found | None:
    """The same, or the delayed or committed message whose producer was told this offset."""
    if (place := await _place_of(core, caller, physical)) is None:
        return None
    # One that is delivered meanwhile has left the second place only once it is in the third.
    return await _read(core, *place) or await _held(core, *place) or await _delivered(core, *place)


async def message_with_derived_id(core: BrokerCore, topic: Topic, message_id: str) -> Found | None:
    """The record at the place that the id names. It may have an id of its own."""
    place = ids.place_of_derived_id(topic, message_id)
    return place and await _read(core, topic, *place)


async def messages_matching(core: BrokerCore, topic: Topic, query: Query) -> AsyncIterator[Found]:
    """The newest first, `query.limit` at a time, up to a bound."""
    for _ in range(_MAX_PAGES):
        try:
            page = await core.lookup.find(topic.name, query)
        except DamageError as damage:
            raise RefusedError(ErrorCode.CORRUPT_MESSAGE, str(damage)) from damage
        for (_, partition, offset), content in page.messages:
            if content.is_whole:
                yield Found(topic, partition, offset, NewRecord(*content[:4]))
            elif found := await _read(core, topic, partition, offset):
                yield found
        if not (page.has_more and page.messages):
            return
        query = replace(query, before=page.messages[-1].place)


async def _place_of(
    core: BrokerCore, caller: Caller, physical: int
) -> tuple[Topic, int, int] | None:
    """Its offset may be empty, or before the queue's start."""
    address = ids.address_of(physical)
    if address is None or (located := own_queue(core, caller, address.queue)) is None:
        return None
    rights.require_topic(caller, Operation.READ, located[0].name)
    first, end = await core.reader.bounds(*located)
    offset = address.offset if end <= address.period else address.offset_within(first, end)
    return None if offset is None else (*located, offset)


async def _read(core: BrokerCore, topic: Topic, partition: int, offset: int) -> Found | None:
    excerpt = await core.reader.read(topic, partition, Want(offset, 1, 0))
    for batch in split_batches(excerpt.batches):
        records = StoredRecords(batch.data, batch.body())
        if found := records.record(offset, None, _ANY_SIZE, MAX_HEADERS + 1):
            return Found(topic, partition, offset, NewRecord(*found[:4]))
    return None


async def _held(core: BrokerCore, topic: Topic, partition: int, offset: int) -> Found | None:
    try:
        held = None if topic.is_view else await core.holding.find(topic, partition, offset)
    except DamageError as damage:
        raise RefusedError(ErrorCode.CORRUPT_MESSAGE, str(damage)) from damage
    return Found.of_held(topic, held) if held and held.kind == Kind.DELAYED else None


async def _delivered(core: BrokerCore, topic: Topic, partition: int, origin: int) -> Found | None:
    if not topic.source.settings.index_keys:
        return None
    query, header = Query(key=origin_key(origin), partition=partition), b"%d" % origin
    async for found in messages_matching(core, topic, query):
        # A dead letter has this header too, from another topic, but not at the end.
        if found.offset > origin and found.record.headers[-2:-1] == [
            (b"silt-origin-offset", header)
        ]:
            return found
    return None
