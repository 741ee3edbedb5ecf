"""The bytes of a capture, as docs/disk-format.md describes them."""

import json
import struct
import zlib
from dataclasses import asdict, dataclass
from enum import IntEnum
from typing import NamedTuple, Self

MAGIC = b"SILTCAP\n"
VERSION = 1
NULL = -1

PREAMBLE = struct.Struct("<8sI")
FRAME = struct.Struct("<BII")
"""Its kind, and the size and CRC-32 of its payload."""
CHECKSUM = struct.Struct("<I")
FRAME_HEAD_BYTES = FRAME.size + CHECKSUM.size
BLOCK = struct.Struct("<qqIQI")
"""The first and last due time, the messages, their bytes, and those of the largest."""
ENTRY = struct.Struct("<qIqIIiiI")
"""Due time, body size, timestamp, topic, partition, key size, value size, number of headers."""
HEADER_SIZES = struct.Struct("<ii")

Headers = list[tuple[str, str | bytes | None]]


class Kind(IntEnum):
    SOURCE = 1
    BLOCK = 2
    END = 3


class Message(NamedTuple):
    due_ms: int
    """When it was sent, as well as that is known. It never falls within a partition."""
    timestamp_ms: int
    topic: int
    """An index into the source's topics."""
    partition: int
    key: bytes | None
    value: bytes | None
    headers: Headers

    @property
    def size_bytes(self) -> int:
        size = len(self.key or b"") + len(self.value or b"")
        for name, value in self.headers:
            size += len(name.encode()) + len(value or b"")
        return size


@dataclass(frozen=True, kw_only=True)
class Source:
    is_shape: bool
    cluster_id: str | None
    brokers: list[str]
    recorded_at_ms: int
    topics: dict[str, int]
    """Each with its number of partitions."""

    def encode(self) -> bytes:
        return json.dumps(asdict(self) | {"topics": list(self.topics.items())}).encode()

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        fields = json.loads(payload)
        return cls(
            is_shape=bool(fields["is_shape"]),
            cluster_id=fields["cluster_id"],
            brokers=list(map(str, fields["brokers"])),
            recorded_at_ms=int(fields["recorded_at_ms"]),
            topics={str(name): int(partitions) for name, partitions in fields["topics"]},
        )


def frame_head(kind: Kind, payload: bytes, position: int) -> bytes:
    fields = FRAME.pack(kind, len(payload), zlib.crc32(payload))
    return fields + head_checksum(fields, position)


def head_checksum(fields: bytes, position: int) -> bytes:
    """It tells a garbled size from a file that was cut, and finds a frame that has moved."""
    return CHECKSUM.pack(zlib.crc32(position.to_bytes(8, "little") + fields))


def entry(message: Message, body: bytes) -> bytes:
    due_ms, timestamp_ms, topic, partition, key, value, headers = message
    sizes = size_of(key), size_of(value), len(headers)
    return ENTRY.pack(due_ms, len(body), timestamp_ms, topic, partition, *sizes) + body


def size_of(field: str | bytes | None) -> int:
    return NULL if field is None else len(field)


def whole_body(message: Message) -> bytes:
    parts = [message.key or b"", message.value or b""]
    for name, value in message.headers:
        spelled = name.encode()
        held = value.encode() if isinstance(value, str) else value
        parts += HEADER_SIZES.pack(len(spelled), size_of(held)), spelled, held or b""
    return b"".join(parts)


def whole_contents(
    body: bytes, key_size: int, value_size: int, header_count: int
) -> tuple[bytes | None, bytes | None, Headers]:
    start = max(key_size, 0)
    at = start + max(value_size, 0)
    key = None if key_size == NULL else body[:start]
    value = None if value_size == NULL else body[start:at]
    headers: Headers = []
    for _ in range(header_count):
        name_size, size = HEADER_SIZES.unpack_from(body, at)
        if name_size < 0:  # it would read the same header again, billions of times
            raise ValueError(name_size)
        start = at + HEADER_SIZES.size + name_size
        at = start + max(size, 0)
        name = body[start - name_size : start].decode()
        headers.append((name, None if size == NULL else body[start:at]))
    if at != len(body):
        raise ValueError(at)
    return key, value, headers
