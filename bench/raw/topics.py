"""Creates, finds and deletes the topics of a shape."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from bench.errors import BenchError
from bench.raw.connection import Connection, check
from bench.raw.stream import Shape
from tests.support import wire

EARLIEST, LATEST = -2, -1

_QUEUES_PER_REQUEST = 1000
_PARTITIONS_PER_CALL = 5000  # Kafka refuses 10,000 at once
_TIMEOUT_MS = 300_000
_PATIENCE_SECONDS = 180

T = TypeVar("T")


def create(connection: Connection, shape: Shape, replicas: int = 1) -> None:
    first_count = min(shape.partitions, _PARTITIONS_PER_CALL)
    model = {
        "num_partitions": first_count,
        "replication_factor": replicas,
        "configs": [{"name": name, "value": value} for name, value in shape.topic_settings.items()],
    }
    creation = wire.request("create_topics", 2, topics=[model], timeout=_TIMEOUT_MS)
    for numbers in slices(shape.topics, max(1, _QUEUES_PER_REQUEST // shape.partitions)):
        names = [shape.topic(number) for number in numbers]
        topics = tuple(replace(creation.topics[0], name=name) for name in names)
        check(f"create {shape.name}", *connection.call(replace(creation, topics=topics)).topics)
        for more in slices(shape.partitions - first_count, _PARTITIONS_PER_CALL):
            grown = [{"name": name, "count": first_count + more.stop} for name in names]
            reply = connection.ask("create_partitions", 0, topics=grown, timeout=_TIMEOUT_MS)
            check(f"grow {shape.name}", *reply.results)


def delete(connection: Connection, shape: Shape) -> None:
    names = [shape.topic(number) for number in range(shape.topics)]
    reply = connection.ask("delete_topics", 1, topic_names=names, timeout=_TIMEOUT_MS)
    check(f"delete {shape.name}", *reply.responses)


def leaders(connection: Connection, shape: Shape) -> dict[str, list[int]]:
    """The partitions of its one topic, by the address that leads them."""
    reply = connection.ask(
        "metadata", 9, topics=[{"name": shape.name}], allow_auto_topic_creation=False
    )
    (topic,) = reply.topics
    check(f"find {shape.name}", topic, *topic.partitions)
    if len(topic.partitions) != shape.partitions:
        raise BenchError(f"{shape.name} has {len(topic.partitions)} partitions")
    addresses = {broker.node_id: f"{broker.host}:{broker.port}" for broker in reply.brokers}
    led = defaultdict(list)
    for partition in topic.partitions:
        led[addresses[partition.leader_id]].append(partition.partition_index)
    return {address: sorted(partitions) for address, partitions in led.items()}


def offset_at(connection: Connection, shape: Shape, queue: int, timestamp: int) -> int:
    number, partition = divmod(queue, shape.partitions)
    wanted = [{"partition_index": partition, "timestamp": timestamp}]
    topics = [{"name": shape.topic(number), "partitions": wanted}]
    (found,) = connection.ask("list_offsets", 1, replica_id=-1, topics=topics).topics[0].partitions
    check(f"seek in {shape.describe(queue)}", found)
    return int(found.offset)


def patiently(attempt: Callable[[], T]) -> T:
    """Kafka confirms a topic before it serves its partitions, and listens before it has ids."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return attempt()
        except BenchError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.5)


def slices(count: int, size: int) -> Iterator[range]:
    return (range(start, min(count, start + size)) for start in range(0, count, size))
