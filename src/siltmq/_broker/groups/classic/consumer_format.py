"""What the broker reads in the otherwise opaque metadata and assignments of Kafka's consumers."""

import struct
import sys
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from siltmq._broker.access.names import beside
from siltmq._broker.groups.subscribed import Subscribed
from siltmq._broker.topics.service import Topics
from siltmq._loop.turns import Turns

_HEAD = struct.Struct(">hi")
_NAME_SIZE = struct.Struct(">H")
_COUNT = struct.Struct(">I")


async def find_subscribed(offered: Iterable[bytes], topics: Topics, group_id: str) -> Subscribed:
    """In steps, since a pattern may have matched very many topics."""
    found, is_complete, turns = set(), True, Turns()
    for metadata in offered:
        try:
            for name in topic_names(metadata):
                if topic := topics.get(beside(group_id, name)):
                    found.add(topic.route.first_queue)
                await turns.step()
        except (struct.error, ValueError):
            is_complete = False
    return Subscribed(found, is_complete)


def topic_names(metadata: bytes) -> Iterator[str]:
    """Every version starts with a version number and the topic names."""
    _version, count = _HEAD.unpack_from(metadata)
    if count < 0:
        raise ValueError("the list of topics is null")
    end = _HEAD.size
    for _ in range(count):
        start = end + _NAME_SIZE.size
        end = start + _NAME_SIZE.unpack_from(metadata, end)[0]
        if end > len(metadata):
            raise ValueError("a topic's name is cut short")
        yield metadata[start:end].decode()


def assigned_partitions(assignment: bytes) -> Iterator[tuple[str, Sequence[int]]]:
    """By topic. Every version starts with a version number and these. A flaw ends the list."""
    with suppress(struct.error, UnicodeDecodeError):
        end = _HEAD.size
        for _ in range(_HEAD.unpack_from(assignment)[1]):
            start = end + _NAME_SIZE.size
            end = start + _NAME_SIZE.unpack_from(assignment, end)[0]
            name, partitions = assignment[start:end].decode(), array("i")
            start = end + _COUNT.size
            end = start + partitions.itemsize * _COUNT.unpack_from(assignment, end)[0]
            if end > len(assignment):
                return
            partitions.frombytes(assignment[start:end])
            if sys.byteorder == "little":
                partitions.byteswap()
            yield name, partitions
