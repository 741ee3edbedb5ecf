"""Translates between queue ids and the partitions that clients name by their topic's id."""

from collections.abc import Collection, Iterable, Sequence
from uuid import UUID

from siltmq._broker.topics.service import Topics
from siltmq._broker.topics.topic import Topic
from siltmq._loop.steps import Steps, chunks


def find_queues(topics: Topics, named: Iterable[tuple[UUID, Sequence[int]]]) -> Steps[set[int]]:
    """Partitions that don't exist are left out."""
    queues = set()
    for topic_id, partitions in named:
        if topic := topics.get_by_id(topic_id):
            for some in chunks(partitions):
                queues.update([place[1] for place in map(topic.route.place, some) if place])
                yield len(some) // 4
        yield 3
    return queues


def sort_by_topic(topics: Topics, queues: Collection[int]) -> Steps[list[tuple[Topic, list[int]]]]:
    """Queues that have been deleted are left out."""
    found: dict[int, tuple[Topic, list[int]]] = {}
    ordered = sorted(queues)
    yield len(ordered) // 4
    for queue in ordered:
        if place := topics.locate(queue):
            topic, partition = place
            found.setdefault(topic.route.first_queue, (topic, []))[1].append(partition)
        yield 2
    return list(found.values())
