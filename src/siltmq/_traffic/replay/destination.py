"""The topics that a replay writes to: their names, what may be wrong with them, and making them."""

import re
import time
from collections import Counter
from collections.abc import Mapping

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.cimpl import NewTopic

from siltmq._traffic.capture.layout import Source
from siltmq._traffic.client.connection import Connection, Place
from siltmq._traffic.errors import TrafficError

_LEGAL_NAME = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")
_USUAL_MESSAGE_BYTES = 1_000_000
# For the batch around a message, and the sizes of its headers.
_FRAMING_BYTES = 64 * 1024
_TOPICS_PER_REQUEST = 500


def check_topic_name(name: str) -> None:
    if not _LEGAL_NAME.fullmatch(name):
        raise TrafficError(f"{name!r} can't name a topic: use 1 to 249 of A-Z a-z 0-9 . _ -")


def target_topics(source: Source, prefix: str, renames: Mapping[str, str]) -> dict[str, int]:
    """With their partition counts, in the order of the source's."""
    if unknown := [name for name in renames if name not in source.topics]:
        raise TrafficError(f"--rename: the capture has no topic {unknown[0]}")
    names = [prefix + renames.get(name, name) for name in source.topics]
    for name, uses in Counter(names).items():
        check_topic_name(name)
        if uses > 1:
            raise TrafficError(f"--rename: {uses} topics would be named {name}")
    return dict(zip(names, source.topics.values(), strict=True))


def message_limit_bytes(largest_bytes: int) -> int | None:
    """What topics and the producer must allow, if that is more than they usually do."""
    needed = largest_bytes + _FRAMING_BYTES
    return needed if needed > _USUAL_MESSAGE_BYTES else None


def is_source(connection: Connection, source: Source) -> bool:
    if connection.cluster_id and source.cluster_id:
        return connection.cluster_id == source.cluster_id
    return not set(connection.brokers).isdisjoint(source.brokers)


class Destination:
    """Making one changes nothing."""

    def __init__(self, connection: Connection, topics: dict[str, int]) -> None:
        self._connection, self._topics = connection, topics
        self._existing = connection.partition_counts(topics)
        for name, count in self._existing.items():
            if count < topics[name]:
                raise TrafficError(
                    f"topic {name} exists with {count:,} of the capture's {topics[name]:,}"
                    " partitions; give it more, or use --prefix or --rename"
                )

    @property
    def existing(self) -> list[str]:
        return list(self._existing)

    @property
    def places(self) -> list[Place]:
        return [(name, index) for name, count in self._topics.items() for index in range(count)]

    def create(self, replicas: int | None, settings: dict[str, str]) -> None:
        connection = self._connection
        missing = [name for name in self._topics if name not in self._existing]
        for start in range(0, len(missing), _TOPICS_PER_REQUEST):
            wanted = [
                NewTopic(name, self._topics[name], replicas or -1, config=settings)
                for name in missing[start : start + _TOPICS_PER_REQUEST]
            ]
            asked = connection.admin.create_topics(wanted, request_timeout=connection.timeout_s)
            for name, answer in asked.items():
                try:
                    connection.wait(answer)
                except KafkaException as error:
                    if error.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS:
                        raise TrafficError(f"somebody else has just created {name}") from None
                    raise connection.refusal(f"create topic {name}", error) from None
        deadline_s = time.monotonic() + connection.timeout_s
        while missing and len(connection.partition_counts(missing)) < len(missing):
            if time.monotonic() > deadline_s:
                raise TrafficError(f"the new topics did not appear on {connection.address}")
            time.sleep(0.05)
