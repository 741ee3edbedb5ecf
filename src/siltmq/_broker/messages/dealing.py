"""Deals a client's messages over partitions and batches, and says what became of each."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from siltmq._broker.messages.sending import Sender
from siltmq._broker.topics.topic import Topic
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.turns import Turns
from siltmq._records.batch import HEADER_BYTES, NewRecord, build_messages, most_bytes_of

_IN_DOUBT = frozenset(
    {
        ErrorCode.REQUEST_TIMED_OUT,
        ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
        ErrorCode.KAFKA_STORAGE_ERROR,
        ErrorCode.UNKNOWN_SERVER_ERROR,
    }
)
_PARTITIONS_PER_TURN = 32


class Outgoing(NamedTuple):
    record: NewRecord
    partition: int | None = None


class Fate(NamedTuple):
    partition: int
    offset: int | None
    refusal: RefusedError | None = None

    @property
    def is_in_doubt(self) -> bool:
        """It was refused, and may be stored all the same."""
        return self.refusal is not None and self.refusal.code in _IN_DOUBT


async def send_all(sender: Sender, topic: Topic, messages: Sequence[Outgoing]) -> list[Fate]:
    """If it raises RefusedError, nothing was sent. Messages may be delayed or half ones.

    Those of one partition keep their order, so none is tried after one that failed.
    """
    topic.refuse_if_view(ErrorCode.INVALID_TOPIC_EXCEPTION)
    places = _deal(sender, topic, messages)
    fates: dict[int, Fate] = {}

    async def send_to(partition: int, indexes: list[int]) -> None:
        skipped = None
        for batch in _batches(messages, indexes, topic.settings.max_message_bytes):
            if skipped:
                fates.update(dict.fromkeys(batch, skipped))
                continue
            records = [messages[index].record for index in batch]
            try:
                first = await sender.send(topic, partition, records, may_hold=True)
            except RefusedError as refusal:
                fates.update(dict.fromkeys(batch, Fate(partition, None, refusal)))
                why = "it was not tried, since an earlier message of its partition failed"
                skipped = Fate(
                    partition, None, RefusedError(ErrorCode.OPERATION_NOT_ATTEMPTED, why)
                )
            else:
                fates.update((index, Fate(partition, first + n)) for n, index in enumerate(batch))

    turns = Turns(_PARTITIONS_PER_TURN)
    async with asyncio.TaskGroup() as tasks:
        for partition, indexes in places.items():
            tasks.create_task(send_to(partition, indexes))
            await turns.step()
    return [fates[index] for index in range(len(messages))]


def _deal(sender: Sender, topic: Topic, messages: Sequence[Outgoing]) -> dict[int, list[int]]:
    """The messages' indexes by partition. Those without a key stay together, and so in order."""
    places: dict[int, list[int]] = defaultdict(list)
    limit_bytes, count = topic.settings.max_message_bytes, topic.partition_count
    keyless = None
    for index, (record, partition) in enumerate(messages):
        if partition is None and record.key is not None:
            partition = sender.partition_for(topic, record.key)
        elif partition is None:
            partition = keyless = sender.partition_for(topic, None) if keyless is None else keyless
        elif not 0 <= partition < count:
            why = f"message {index}: there is no partition {partition}; the topic has {count}"
            raise RefusedError(ErrorCode.INVALID_REQUEST, why)
        may_be_too_large = HEADER_BYTES + most_bytes_of(record) > limit_bytes
        if may_be_too_large and (size := len(build_messages([record]))) > limit_bytes:
            why = f"message {index} takes {size:,} bytes, and max.message.bytes is {limit_bytes:,}"
            raise RefusedError(ErrorCode.MESSAGE_TOO_LARGE, why)
        places[partition].append(index)
    return places


def _batches(
    messages: Sequence[Outgoing], indexes: list[int], limit_bytes: int
) -> Iterator[list[int]]:
    batch: list[int] = []
    size_bytes = HEADER_BYTES
    for index in indexes:
        more_bytes = most_bytes_of(messages[index].record)
        if batch and size_bytes + more_bytes > limit_bytes:
            yield batch
            batch, size_bytes = [], HEADER_BYTES
        batch.append(index)
        size_bytes += more_bytes
    yield batch
