"""Builds and reads batches in Python, for internal queues and tools. Clients' go by kernels."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from siltmq._kernels.crc import crc32c
from siltmq._records.compression import Codec, inflate_any_size

_PREFIX = struct.Struct(">qiibI")  # the fields that the CRC doesn't cover, and the CRC
_COVERED = struct.Struct(">hiqqqhii")
HEADER_BYTES = _PREFIX.size + _COVERED.size
_LENGTH_END = 12
_MAGIC = 2
_CODEC_MASK = 0x07
_LOG_APPEND_TIME = 0x08
_TRANSACTIONAL = 0x10
_CONTROL = 0x20
_MARKER_KEY = struct.Struct(">hh")  # a version, and whether it commits
_MARKER_VALUE = struct.Struct(">hi")  # a version, and the serial
# The most that the lengths and deltas of a record, and of one of its headers, can take.
_RECORD_FRAMING_BYTES, _HEADER_FRAMING_BYTES = 36, 10
_SHORT_VARINTS = [bytes([value << 1]) for value in range(64)]


class BatchHeader(NamedTuple):
    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    base_timestamp: int
    max_timestamp: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    record_count: int

    @property
    def codec(self) -> Codec:
        return Codec(self.attributes & _CODEC_MASK)

    @property
    def is_transactional(self) -> bool:
        return bool(self.attributes & _TRANSACTIONAL)

    @property
    def is_marker(self) -> bool:
        return bool(self.attributes & _CONTROL)

    @property
    def end_offset(self) -> int:
        return self.base_offset + self.last_offset_delta + 1


class Marker(NamedTuple):
    """Ends a producer's transaction in one queue."""

    producer_id: int
    producer_epoch: int
    commits: bool
    serial: int
    """Counts the producer's transactions, so that a late copy can't end the next one."""


@dataclass(frozen=True, slots=True)
class Record:
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


class NewRecord(NamedTuple):
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[bytes, bytes | None]] = ()


class HasContent(Protocol):
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[tuple[bytes, bytes | None]]: ...


def most_bytes_of(record: HasContent) -> int:
    """No less than it takes in a batch."""
    headers = sum([_HEADER_FRAMING_BYTES + len(k) + len(v or b"") for k, v in record.headers])
    return _RECORD_FRAMING_BYTES + len(record.key or b"") + len(record.value or b"") + headers


class Batch:
    """A batch that has passed validation and its CRC."""

    def __init__(self, data: memoryview) -> None:
        self.header = BatchHeader(
            *_PREFIX.unpack_from(data), *_COVERED.unpack_from(data, _PREFIX.size)
        )
        if _LENGTH_END + self.header.length < HEADER_BYTES:  # a walk over batches would stand still
            raise ValueError("a batch is shorter than its header")
        self.data = data[: _LENGTH_END + self.header.length]

    def body(self) -> memoryview:
        """The encoded records, inflated."""
        body = self.data[HEADER_BYTES:]
        return inflate_any_size(self.header.codec, body) if self.header.codec else body

    def marker(self) -> Marker | None:
        if not self.header.is_marker:
            return None
        [record] = self.records()
        commits = _MARKER_KEY.unpack(record.key or b"")[1]
        serial = _MARKER_VALUE.unpack(record.value or b"")[1]
        return Marker(self.header.producer_id, self.header.producer_epoch, bool(commits), serial)

    def records(self) -> Iterator[Record]:
        header, cursor = self.header, _Cursor(self.body())
        for _ in range(header.record_count):
            cursor.varint()  # the record's length
            cursor.at += 1  # its unused attributes
            # It wraps, as in Java and in the kernels.
            timestamp = (header.base_timestamp + cursor.varint() + 2**63) % 2**64 - 2**63
            if header.attributes & _LOG_APPEND_TIME:
                timestamp = header.max_timestamp
            offset = header.base_offset + cursor.varint()
            key, value = cursor.sized(), cursor.sized()
            headers = [
                ((cursor.sized() or b"").decode(errors="replace"), cursor.sized())
                for _ in range(cursor.varint())
            ]
            yield Record(offset, timestamp, key, value, headers)


def split_batches(data: bytes) -> Iterator[Batch]:
    rest = memoryview(data)
    while rest:
        batch = Batch(rest)
        yield batch
        rest = rest[len(batch.data) :]


def build_batch(records: Iterable[tuple[bytes, bytes | None]], timestamp: int) -> bytes:
    """An uncompressed batch of keys and values."""
    bodies = [
        b"\0\0%b%b%b\0" % (_varint(index), _sized(key), _sized(value))
        for index, (key, value) in enumerate(records)
    ]
    return _build(bodies, (timestamp, timestamp), 0, (-1, -1))


def build_messages(records: Sequence[NewRecord]) -> bytes:
    """An uncompressed batch, as a producer without an id would send it."""
    times = [record.timestamp for record in records]
    oldest_ms, bodies = min(times), []
    for index, (timestamp, key, value, headers) in enumerate(records):
        fields = [b"\0", _varint(timestamp - oldest_ms), _varint(index), _sized(key), _sized(value)]
        fields.append(_varint(len(headers)))
        for name, text in headers:
            if text is not None and len(name) | len(text) < len(_SHORT_VARINTS):
                fields += _SHORT_VARINTS[len(name)], name, _SHORT_VARINTS[len(text)], text
            else:
                fields += _sized(name), _sized(text)
        bodies.append(b"".join(fields))
    return _build(bodies, (oldest_ms, max(times)), 0, (-1, -1))


def build_marker(marker: Marker, timestamp: int) -> bytes:
    key, value = _MARKER_KEY.pack(0, marker.commits), _MARKER_VALUE.pack(0, marker.serial)
    body = b"\0\0\0%b%b\0" % (_sized(key), _sized(value))
    return _build([body], (timestamp, timestamp), _TRANSACTIONAL | _CONTROL, marker[:2])


def build_stand_in(offsets: range, epoch: int, *, has_marker: bool = False) -> bytes:
    """Takes a reader past these offsets. It may have a marker of no producer at the first."""
    attributes, delta, records = 0, len(offsets) - 1, b""
    if has_marker:
        key, value = _sized(_MARKER_KEY.pack(0, True)), _sized(_MARKER_VALUE.pack(0, 0))
        attributes, records = _CONTROL, _sized(b"\0\0\0%b%b\0" % (key, value))
    covered = _COVERED.pack(attributes, delta, -1, -1, -1, -1, -1, bool(records)) + records
    length = _PREFIX.size - _LENGTH_END + len(covered)
    return _PREFIX.pack(offsets.start, length, epoch, _MAGIC, crc32c(covered)) + covered


def _build(
    bodies: Sequence[bytes], times: tuple[int, int], attributes: int, producer: tuple[int, int]
) -> bytes:
    count = len(bodies)
    covered = _COVERED.pack(attributes, count - 1, *times, *producer, -1, count)
    covered += b"".join(map(_sized, bodies))
    length = _PREFIX.size - _LENGTH_END + len(covered)
    return _PREFIX.pack(0, length, -1, _MAGIC, crc32c(covered)) + covered


def _sized(data: bytes | None) -> bytes:
    return b"\x01" if data is None else _varint(len(data)) + data


def _varint(value: int) -> bytes:
    """The zigzag encoding of a value that is not negative."""
    if value < len(_SHORT_VARINTS):
        return _SHORT_VARINTS[value]
    value <<= 1
    if value < 1 << 14:
        return bytes((value & 0x7F | 0x80, value >> 7))
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


class _Cursor:
    def __init__(self, data: memoryview) -> None:
        self._data = data
        self.at = 0

    def varint(self) -> int:
        raw = shift = 0
        while True:
            byte = self._data[self.at]
            self.at += 1
            raw |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (raw % 2**64 >> 1) ^ -(raw & 1)
            shift += 7

    def sized(self) -> bytes | None:
        size = self.varint()
        if size < 0:
            return None
        self.at += size
        return bytes(self._data[self.at - size : self.at])
