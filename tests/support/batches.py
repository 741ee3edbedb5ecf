"""Builds and parses Kafka v2 record batches in plain Python, sharing no code with siltmq.

data = build_batch([b"one", Record(b"two", key=b"k")], codec="lz4")
assert [record.offset for record in parse_records(data)] == [0, 1]
"""

import gzip
import io
import struct
from dataclasses import dataclass

import cramjam
import lz4.frame
from crc32c import crc32c

CODECS = ("none", "gzip", "snappy", "xerial", "lz4", "zstd")
"""`xerial` is snappy in the framing that Java clients use."""

DEFAULT_TIMESTAMP = 4_000_000_000_000
"""Far enough ahead that retention never removes a test's records unasked."""

LOG_APPEND_TIME, TRANSACTIONAL, CONTROL, DELETE_HORIZON = 0x08, 0x10, 0x20, 0x40

_UNCHECKED = struct.Struct(">qiibI")  # base offset, length, leader epoch, magic, CRC
_CHECKED = struct.Struct(">hiqqqhii")  # from the attributes to the record count
HEADER_BYTES = _UNCHECKED.size + _CHECKED.size
_BYTES_BEFORE_LENGTH_COUNTS = 12

_CODEC_IDS = {"none": 0, "gzip": 1, "snappy": 2, "xerial": 2, "lz4": 3, "zstd": 4}
_XERIAL_HEADER = b"\x82SNAPPY\x00" + struct.pack(">ii", 1, 1)
_XERIAL_BLOCK_BYTES = 32 * 1024


@dataclass(frozen=True)
class Record:
    value: bytes | None
    key: bytes | None = None
    timestamp: int = DEFAULT_TIMESTAMP
    headers: tuple[tuple[str, bytes | None], ...] = ()
    offset: int | None = None
    """Set by the parser; the builder numbers records itself."""


@dataclass(frozen=True)
class Batch:
    base_offset: int
    last_offset: int
    leader_epoch: int
    codec: str
    flags: int
    base_timestamp: int
    max_timestamp: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    records: list[Record]


def build_batch(
    records,
    *,
    codec="none",
    base_offset=0,
    leader_epoch=-1,
    producer_id=-1,
    producer_epoch=-1,
    base_sequence=-1,
    flags=0,
    count=None,
    last_offset_delta=None,
    max_timestamp=None,
    payload=None,
):
    """Return one batch of `records`, each a `Record` or just a value.

    The last four arguments replace what would be computed, to make a batch that lies under a
    correct CRC. `payload` is everything after the header, already compressed.
    """
    records = [record if isinstance(record, Record) else Record(record) for record in records]
    timestamps = [record.timestamp for record in records] or [-1]
    if payload is None:
        encoded = (
            encode_record(record, delta, timestamps[0]) for delta, record in enumerate(records)
        )
        payload = compress(codec, b"".join(encoded))
    checked = _CHECKED.pack(
        _CODEC_IDS[codec] | flags,
        len(records) - 1 if last_offset_delta is None else last_offset_delta,
        timestamps[0],
        max(timestamps) if max_timestamp is None else max_timestamp,
        producer_id,
        producer_epoch,
        base_sequence,
        len(records) if count is None else count,
    )
    length = HEADER_BYTES + len(payload) - _BYTES_BEFORE_LENGTH_COUNTS
    crc = crc32c(checked + payload)
    return _UNCHECKED.pack(base_offset, length, leader_epoch, 2, crc) + checked + payload


def encode_record(record, offset_delta, base_timestamp=DEFAULT_TIMESTAMP):
    parts = [b"\x00", _varint(_wrapped(record.timestamp - base_timestamp)), _varint(offset_delta)]
    parts += [_sized(record.key), _sized(record.value), _varint(len(record.headers))]
    parts += [_sized(name.encode()) + _sized(value) for name, value in record.headers]
    return _sized(b"".join(parts))


def parse_batches(data):
    """Return the batches in `data`, checking each CRC. A partial last batch is an error."""
    stream = io.BytesIO(data or b"")
    batches = []
    while unchecked := stream.read(_UNCHECKED.size):
        base_offset, length, leader_epoch, magic, crc = _UNCHECKED.unpack(unchecked)
        checked = _read(stream, length + _BYTES_BEFORE_LENGTH_COUNTS - _UNCHECKED.size)
        assert magic == 2
        assert crc == crc32c(checked), f"the batch at offset {base_offset} fails its CRC"
        batches.append(_parse_batch(base_offset, leader_epoch, checked))
    return batches


def parse_records(data):
    """Return the records of every batch in `data`, as a consumer would see them."""
    batches = [each for each in parse_batches(data) if not _is_stand_in(each)]
    return [record for batch in batches for record in batch.records]


def _is_stand_in(batch):
    """A marker of no producer, which only takes a reader past offsets without messages."""
    return batch.flags & CONTROL and batch.producer_id == -1


def _parse_batch(base_offset, leader_epoch, checked):
    attributes, last_delta, base_timestamp, max_timestamp, *producer, count = _CHECKED.unpack_from(
        checked
    )
    payload = checked[_CHECKED.size :]
    codec = next(name for name in CODECS if _CODEC_IDS[name] == attributes & 7)
    if codec == "snappy" and payload.startswith(_XERIAL_HEADER[:8]):
        codec = "xerial"
    stream = io.BytesIO(decompress(codec, payload))
    append_time = max_timestamp if attributes & LOG_APPEND_TIME else None
    records = [
        _parse_record(_read_sized(stream), base_offset, base_timestamp, append_time)
        for _ in range(count)
    ]
    assert not stream.read(), "bytes follow the last record"
    last_offset, flags = base_offset + last_delta, attributes & ~7
    times = base_timestamp, max_timestamp
    return Batch(base_offset, last_offset, leader_epoch, codec, flags, *times, *producer, records)


def _parse_record(data, base_offset, base_timestamp, append_time):
    stream = io.BytesIO(data[1:])
    timestamp = _wrapped(base_timestamp + _read_varint(stream))
    offset = base_offset + _read_varint(stream)
    key, value = _read_sized(stream), _read_sized(stream)
    headers = tuple(
        (_read_sized(stream).decode(), _read_sized(stream)) for _ in range(_read_varint(stream))
    )
    assert not stream.read(), "bytes follow a record's headers"
    return Record(value, key, timestamp if append_time is None else append_time, headers, offset)


def compress(codec, data):
    match codec:
        case "none":
            return data
        case "gzip":
            return gzip.compress(data, mtime=0)
        case "snappy":
            return bytes(cramjam.snappy.compress_raw(data))
        case "xerial":
            starts = range(0, len(data), _XERIAL_BLOCK_BYTES)
            blocks = [compress("snappy", data[at : at + _XERIAL_BLOCK_BYTES]) for at in starts]
            return _XERIAL_HEADER + b"".join(len(block).to_bytes(4) + block for block in blocks)
        case "lz4":
            return lz4.frame.compress(data, block_linked=False, store_size=False)
        case _:
            return bytes(getattr(cramjam, codec).compress(data))


def decompress(codec, data):
    match codec:
        case "none":
            return data
        case "snappy":
            return bytes(cramjam.snappy.decompress_raw(data))
        case "xerial":
            stream, blocks = io.BytesIO(data[len(_XERIAL_HEADER) :]), []
            while size := stream.read(4):
                blocks.append(decompress("snappy", _read(stream, int.from_bytes(size))))
            return b"".join(blocks)
        case _:
            return bytes(getattr(cramjam, codec).decompress(data))


def _wrapped(number):
    """As a 64-bit integer, which is how Java adds timestamps."""
    return (number + 2**63) % 2**64 - 2**63


def _varint(number):
    zigzag = (number << 1) ^ (number >> 63)
    out = bytearray()
    while zigzag >= 0x80:
        out.append(zigzag & 0x7F | 0x80)
        zigzag >>= 7
    return bytes([*out, zigzag])


def _sized(data):
    return _varint(-1) if data is None else _varint(len(data)) + data


def _read(stream, size_bytes):
    data = stream.read(size_bytes)
    assert len(data) == size_bytes, "the batch is cut short"
    return data


def _read_varint(stream):
    zigzag = shift = 0
    while True:
        (byte,) = _read(stream, 1)
        zigzag |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return (zigzag >> 1) ^ -(zigzag & 1)


def _read_sized(stream):
    size_bytes = _read_varint(stream)
    return None if size_bytes < 0 else _read(stream, size_bytes)
