"""For requests that name partitions, and are answered with a code for each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from siltmq._broker.topics.service import Topics
from siltmq._errors import ErrorCode
from siltmq._kafka.codec import Int32, Name
from siltmq._loop.turns import Turns

_PARTITIONS_PER_TURN = 1024

TopicPartition = tuple[str, int]


@dataclass(slots=True)
class PartitionError:
    partition_index: Int32
    error_code: ErrorCode


@dataclass(slots=True)
class TopicErrors:
    name: Name
    partitions: list[PartitionError]


async def find_queues(
    topics: Topics, partitions: Iterable[TopicPartition]
) -> dict[TopicPartition, int | None]:
    found, turns = dict[TopicPartition, int | None](), Turns(_PARTITIONS_PER_TURN)
    for name, index in partitions:
        topic = topics.get(name)
        found[name, index] = None if topic is None else topic.queue_id(index)
        await turns.step()
    return found


def refused_topic(name: str, indexes: Iterable[int], code: ErrorCode) -> TopicErrors:
    return TopicErrors(name, [PartitionError(index, code) for index in indexes])


async def by_topic(codes: Mapping[TopicPartition, ErrorCode]) -> list[TopicErrors]:
    topics, turns = dict[str, list[PartitionError]](), Turns(_PARTITIONS_PER_TURN)
    for (name, index), code in codes.items():
        topics.setdefault(name, []).append(PartitionError(index, code))
        await turns.step()
    return [TopicErrors(*each) for each in topics.items()]
