"""The catalog's small records. A key is `kind/name`, and a value is JSON."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from siltmq._broker.journal import Record
from siltmq._broker.record_format import to_json
from siltmq._broker.topics.topic import Extent, Topic
from siltmq._cluster.local_shards import ShardEntry

NEXT_QUEUE = "queue"
NEXT_PRODUCER = "producer"


class Deleted(NamedTuple):
    """Queues that are not yet known to be dropped from their shards."""

    name: str
    """Of their topic, or empty if none has had them yet."""
    extents: Sequence[Extent]


def deletion_records(topic: Topic) -> list[Record]:
    """The topic goes, and its queues wait to be dropped from their shards."""
    return [(f"topic/{topic.name}".encode(), None), doomed_record(topic.extents, topic.name)]


def doomed_record(extents: Sequence[Extent], name: str = "") -> Record:
    return _record(f"deleted/{extents[0].first_queue}", Deleted(name, extents))


def purged_record(first_queue: int) -> Record:
    return f"deleted/{first_queue}".encode(), None


def shard_record(shard_id: int, entry: ShardEntry | None) -> Record:
    return f"shard/{shard_id}".encode(), entry and to_json(entry._asdict())


def group_record(group_id: str, overrides: Mapping[str, str]) -> Record:
    return f"group/{group_id}".encode(), to_json(overrides) if overrides else None


def counter_record(name: str, value: int) -> Record:
    return _record(f"next/{name}", value)


def _record(key: str, value: object) -> Record:
    return key.encode(), to_json(value)
