"""Writes messages in the layout of RocketMQ's commit log, in which its classic clients get them."""

import re
import struct
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Self

from siltmq._broker.topics.topic import Topic
from siltmq._kernels import Bytes
from siltmq._kernels.pull_records import PullEncoder
from siltmq._records.batch import NewRecord
from siltmq._rocketmq import ids, names, system_properties
from siltmq._rocketmq.message import (
    LATEST_MS,
    MAX_HEADERS,
    Header,
    Message,
    RecordLike,
    from_record,
)
from siltmq._rocketmq.properties import MAX_BYTES, pack_properties, properties_of

# Java's client drops its connection at a frame of 16 MiB, and would ask for it again for ever.
MAX_BODY_BYTES = (16 << 20) - (128 << 10)
MAX_TOPIC_BYTES = 127
FULL_TOPIC = "silt-topic"
OMITTED_BODY = "silt-omitted-body"
PREPARED = 0x04
"""The system flag of a half message."""

_MAGIC = 0xDAA320A7
_COMPRESSED, _BORN_ON_IPV6, _STORED_ON_IPV6 = 0x01, 0x10, 0x20
# Java's client reads a body of no bytes as null, at which its 4.x consumers stop for ever.
_EMPTY_BODY = zlib.compress(b"")
# Java's 5.x consumers send no trace of a message that has no region.
_DEFAULT_REGION = b"MSG_REGION\x01DefaultRegion\x02"
_HOST_AND_PORT = re.compile(rb"(?:([0-9.]+)|\[([0-9a-fA-F:.]+)\]):([0-9]{1,5})")
_MAX_HOST_BYTES = 64
_IPV4_HOST_BYTES = 8
# The size, the magic, the body's CRC, queue, flag, offset, physical offset, system flag, born time.
_HEAD = struct.Struct(">IIIiiqqiq")
_TIME = struct.Struct(">q")
# The reconsume times, the physical offset of the half message, and the body's size.
_BEFORE_BODY = struct.Struct(">iqI")


class Source(NamedTuple):
    """What the messages of one partition have in common, for one client."""

    wire_topic: str
    queue_id: int
    """The client's number for the partition."""
    store_host: bytes
    """Of `ids.pack_host`."""
    queue: int
    id_prefix: str

    @classmethod
    def of(cls, topic: Topic, partition: int, queue_id: int, store_host: bytes) -> Self:
        prefix, queue = ids.derived_id_prefix(topic, partition), topic.queue_id(partition)
        assert queue is not None
        return cls(names.wire_topic(topic.name), queue_id, store_host, queue, prefix)

    def message(self, offset: int, record: RecordLike, *, is_held: bool = False) -> Message:
        derived_id = f"{self.id_prefix}{offset:016X}"
        return from_record(record, derived_id, is_classic=True, is_held=is_held)

    def encode(
        self, offset: int, fields: tuple[int, bytes | None, bytes | None, Sequence[Header]]
    ) -> bytes:
        return encode_message(self, offset, self.message(offset, NewRecord._make(fields)))


class Encoded(NamedTuple):
    data: memoryview
    message_count: int
    next_offset: int
    """Where to go on. It is past the last batch unless a limit was reached."""


def encode_message(source: Source, offset: int, message: Message, system_flag: int = 0) -> bytes:
    properties, topic = properties_of(message), source.wire_topic.encode()
    if len(topic) > MAX_TOPIC_BYTES:
        properties[FULL_TOPIC], topic = source.wire_topic, topic[:MAX_TOPIC_BYTES]
    born_host = _pack_born_host(message.born_host.encode())
    if born_host is None and message.born_host:
        properties.setdefault(system_properties.BORN_HOST, message.born_host)
    born_host = born_host or ids.NO_HOST
    system_flag |= _BORN_ON_IPV6 * (len(born_host) > _IPV4_HOST_BYTES)
    system_flag |= _STORED_ON_IPV6 * (len(source.store_host) > _IPV4_HOST_BYTES)
    if len(body := message.body) > MAX_BODY_BYTES:
        properties[OMITTED_BODY], body = str(len(body)), b""
    if not body:
        system_flag, body = system_flag | _COMPRESSED, _EMPTY_BODY
    packed = pack_properties(properties)
    if "MSG_REGION" not in properties and len(packed) + len(_DEFAULT_REGION) <= MAX_BYTES:
        packed += _DEFAULT_REGION
    rest = [born_host, _TIME.pack(message.stored_ms), source.store_host]
    rest += _BEFORE_BODY.pack(message.reconsume_times, 0, len(body)), body
    rest += len(topic).to_bytes(1), topic, len(packed).to_bytes(2), packed
    size, crc = _HEAD.size + sum(map(len, rest)), zlib.crc32(body) & 0x7FFFFFFF
    place = offset, ids.physical_offset(source.queue, offset)
    head = size, _MAGIC, crc, source.queue_id, message.flag, *place, system_flag, message.born_ms
    return b"".join([_HEAD.pack(*head), *rest])


def encode_batches(
    source: Source, batches: Bytes, offset: int, max_count: int, max_bytes: int
) -> Encoded:
    """The records from `offset` on, of uncompressed batches. The first always fits."""
    base, period = ids.queue_base(source.queue)
    limits = offset, max_count, max_bytes
    return Encoded._make(_ENCODER.encode(source, base, period, batches, *limits))


def _pack_born_host(text: bytes) -> bytes | None:
    """None unless it is an IP address and a port."""
    return _pack_short_born_host(text) if len(text) <= _MAX_HOST_BYTES else None


@lru_cache(4096)
def _pack_short_born_host(text: bytes) -> bytes | None:
    if not (found := _HOST_AND_PORT.fullmatch(text)) or int(found[3]) >= 1 << 16:
        return None
    packed = ids.pack_host((found[1] or found[2]).decode(), int(found[3]))
    return packed if any(packed[:-4]) else None


_ENCODER = PullEncoder(
    reserved=frozenset(name.encode() for name in system_properties.RESERVED),
    reserved_prefix=system_properties.TRANSIENT_PREFIX.encode(),
    stored=frozenset(name.encode() for name in system_properties.STORED),
    pack_born_host=_pack_born_host,
    empty_body=_EMPTY_BODY,
    max_body_bytes=MAX_BODY_BYTES,
    max_headers=MAX_HEADERS,
    latest_ms=LATEST_MS,
)
