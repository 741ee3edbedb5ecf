"""Where the messages of a partition lie."""

from typing import NamedTuple

from siltmq._broker.topics.service import Topics
from siltmq._broker.topics.topic import Topic, unknown_topic


class WorkPlace(NamedTuple):
    topic: Topic
    partition: int
    queue: int
    """What groups' offsets and receipts name."""
    shard_id: int
    source: int
    """The queue that has the messages. Only a view's is not its own."""


def place_of(topic: Topic, partition: int) -> WorkPlace:
    """Raises RefusedError, as does the next."""
    found = topic.route.place(partition) if 0 <= partition < topic.partition_count else None
    if found is None:
        raise unknown_topic()
    return WorkPlace(topic, partition, found[1], *topic.source_place(partition))


def locate(topics: Topics, queue: int) -> WorkPlace:
    if found := topics.locate(queue):
        return place_of(*found)
    raise unknown_topic()


def places_of(topic: Topic) -> list[WorkPlace]:
    return [place_of(topic, each) for each in range(topic.partition_count)]
