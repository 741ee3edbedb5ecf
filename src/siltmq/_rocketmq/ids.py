"""A message's place, as RocketMQ's physical offset and its two kinds of id.

They name a queue and an offset and no file, so they outlast settling, tiers and failovers. A
queue's id is never reused, so those of a deleted topic find nothing.
"""

import ipaddress
import re
import struct
from functools import lru_cache
from typing import NamedTuple

from siltmq._broker.topics.topic import Topic

# A physical offset has 3 bits that choose one of these widths for the queue's id, and the offset
# has what is left of the other 60.
_QUEUE_BITS = (10, 13, 16, 19, 22, 25, 28, 31)
_PLACE_BITS = 60
_PORT = struct.Struct(">I")
_DERIVED_ID = re.compile(r"[0-9A-F]{32}")
_OFFSET_ID = re.compile(r"[0-9A-F]{32}|[0-9A-F]{56}", re.IGNORECASE)
NO_HOST = bytes(8)


class Address(NamedTuple):
    """What a physical offset says. Nothing vouches for it: a client may have made it up."""

    queue: int
    offset: int
    """Modulo the period, which is at least 2**29."""
    period: int

    def offset_within(self, first: int, end: int) -> int | None:
        """Given the queue's bounds. None if no offset there fits, or several do."""
        offset = first + (self.offset - first) % self.period
        return offset if offset < end <= offset + self.period else None


def queue_base(queue: int) -> tuple[int, int]:
    """The physical offset of the queue's offset 0, and the period after which that comes again."""
    choice = max(0, (queue.bit_length() - _QUEUE_BITS[0] + 2) // 3)
    offset_bits = _PLACE_BITS - _QUEUE_BITS[choice]
    return choice << _PLACE_BITS | queue << offset_bits, 1 << offset_bits


def physical_offset(queue: int, offset: int) -> int:
    """`queue` is `Topic.queue_id`, so a view's messages are told from its source's."""
    base, period = queue_base(queue)
    return base + offset % period


def address_of(physical: int) -> Address | None:
    """None if no message can have it."""
    if not 0 <= physical < 1 << 63:
        return None
    period = 1 << _PLACE_BITS - _QUEUE_BITS[physical >> _PLACE_BITS]
    queue, offset = divmod(physical % (1 << _PLACE_BITS), period)
    return Address(queue, offset, period) if physical_offset(queue, offset) == physical else None


@lru_cache(1024)
def pack_host(host: str, port: int) -> bytes:
    """8 bytes, or 20 for IPv6. Zeros stand for a host that is no IP address."""
    try:
        return ipaddress.ip_address(host).packed + _PORT.pack(port)
    except ValueError:
        return bytes(4) + _PORT.pack(port)


def offset_message_id(store_host: bytes, physical: int) -> str:
    """A client asks the packed host in it for the message."""
    return f"{store_host.hex().upper()}{physical:016X}"


def physical_offset_in(message_id: str) -> int | None:
    return int(message_id[-16:], 16) if _OFFSET_ID.fullmatch(message_id) else None


def derived_id_prefix(topic: Topic, partition: int) -> str:
    """With an offset in 16 hex digits, it is the id of a record without one. A view has the same.

    Tools try any id as an offset id first. This one has a negative port, so they dial nobody.
    """
    return f"{topic.source_place(partition)[1]:08X}{_mark_of(topic):08X}"


def derived_id(topic: Topic, partition: int, offset: int) -> str:
    return f"{derived_id_prefix(topic, partition)}{offset:016X}"


def place_of_derived_id(topic: Topic, message_id: str) -> tuple[int, int] | None:
    """The partition and the offset, if it is a derived id of this topic."""
    if not _DERIVED_ID.fullmatch(message_id) or int(message_id[8:16], 16) != _mark_of(topic):
        return None
    partition, offset = topic.source.partition_of(int(message_id[:8], 16)), int(message_id[16:], 16)
    return None if partition is None or offset >> 63 else (partition, offset)


def _mark_of(topic: Topic) -> int:
    """Tells the queues of different clusters apart."""
    return int.from_bytes(topic.source.route.id[-4:]) | 1 << 31
