"""Writes messages in the layout of RocketMQ's commit log, in which its classic clients get them."""

import struct
import zlib
from typing import NamedTuple, Self

from siltmq.broker.topic import Topic
from siltmq.kernels.stored_records import StoredRecords
from siltmq.records.batch import NewRecord, split_batches
from siltmq.rocketmq import ids, names, system_properties
from siltmq.rocketmq.message import Message, RecordLike, from_record
from siltmq.rocketmq.remoting.properties import pack_properties, properties_of

# Java's client drops its connection at a frame of 16 MiB, and would ask for it again for ever.
MAX_BODY_BYTES = (16 << 20) - (128 << 10)
MAX_TOPIC_BYTES = 127
FULL_TOPIC = "silt-topic"
PREPARED = 0x04
"""The system flag of a half message."""

_MAGIC = 0xDAA320A7
_BORN_ON_IPV6, _STORED_ON_IPV6 = 0x10, 0x20
_IPV4_HOST_BYTES = 8
# The size, the magic, the body's CRC, queue, flag, offset, physical offset, system flag, born time.
_HEAD = struct.Struct(">IIIiiqqiq")
_TIME = struct.Struct(">q")
# The reconsume times, the physical offset of the half message, and the body's size.
_BEFORE_BODY = struct.Struct(">iqI")
_ALL = 1 << 40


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


class Encoded(NamedTuple):
    data: bytes
    message_count: int
    next_offset: int
    """Where to go on. It is past the last batch unless a limit was reached."""


def encode_message(source: Source, offset: int, message: Message, system_flag: int = 0) -> bytes:
    properties, topic = properties_of(message), source.wire_topic.encode()
    if len(topic) > MAX_TOPIC_BYTES:
        properties[FULL_TOPIC], topic = source.wire_topic, topic[:MAX_TOPIC_BYTES]
    born_host = _packed_born_host(message.born_host)
    if born_host is None and message.born_host:
        properties.setdefault(system_properties.BORN_HOST, message.born_host)
    born_host = born_host or ids.NO_HOST
    system_flag |= _BORN_ON_IPV6 * (len(born_host) > _IPV4_HOST_BYTES)
    system_flag |= _STORED_ON_IPV6 * (len(source.store_host) > _IPV4_HOST_BYTES)
    lacks_body = len(message.body) > MAX_BODY_BYTES
    body = b"" if lacks_body else message.body
    packed = pack_properties(properties, lacks_body=lacks_body)
    rest = [born_host, _TIME.pack(message.stored_ms), source.store_host]
    rest += _BEFORE_BODY.pack(message.reconsume_times, 0, len(body)), body
    rest += len(topic).to_bytes(1), topic, len(packed).to_bytes(2), packed
    size, crc = _HEAD.size + sum(map(len, rest)), zlib.crc32(body) & 0x7FFFFFFF
    place = offset, ids.physical_offset(source.queue, offset)
    head = size, _MAGIC, crc, source.queue_id, message.flag, *place, system_flag, message.born_ms
    return b"".join([_HEAD.pack(*head), *rest])


def encode_batches(
    source: Source, batches: bytes, offset: int, max_count: int, max_bytes: int
) -> Encoded:
    """The records from `offset` on, of batches that a consumer may see. The first always fits."""
    parts, size = list[bytes](), 0
    for batch in split_batches(batches):
        header = batch.header
        if header.end_offset <= offset:
            continue
        if header.record_count and not header.is_marker:
            records = StoredRecords(batch.data, batch.body())
            for each in range(max(offset, header.base_offset), header.end_offset):
                if found := records.record(each, None, _ALL, _ALL):
                    data = encode_message(source, each, source.message(each, NewRecord(*found[:4])))
                    if len(parts) == max_count or (parts and size + len(data) > max_bytes):
                        return Encoded(b"".join(parts), len(parts), each)
                    parts.append(data)
                    size += len(data)
        offset = header.end_offset
    return Encoded(b"".join(parts), len(parts), offset)


def _packed_born_host(text: str) -> bytes | None:
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 1 << 16):
        return None
    is_bracketed = host[:1] + host[-1:] == "[]"
    packed = len(host) < 64 and ids.pack_host(host[1:-1] if is_bracketed else host, int(port))
    return packed if packed and any(packed[:-4]) else None
