"""The frame, the log's unit of append. docs/disk-format.md has the layout."""

import struct
from collections.abc import Iterator, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from siltmq._errors import StartupError
from siltmq._kernels import Bytes
from siltmq._kernels.crc import crc32c
from siltmq._kernels.frame import HEADER_BYTES, LABEL_BYTES, checksum_batches, list_batches
from siltmq._records.batch import Batch
from siltmq._storage.positions import offset_of, position_in, segment_of

MAX_FRAME_BYTES = 512 << 20
TAG_OFFSET = 4
TAG = struct.Struct("<I")
_QUEUES_PER_DROP = 8192
_CRC = struct.Struct("<I")
_FIELDS = struct.Struct("<IQQqIiII")

TRIM_ROW = struct.Struct("<Qq")
"""A queue and its new first offset."""
DROP_ROW = struct.Struct("<QQ")
"""The first of a range of queue ids, and its end."""
EXPIRY_TIME = struct.Struct("<q")
CHANGES_SIZE = struct.Struct("<I")


class FrameKind(IntEnum):
    BATCHES = 1
    EPOCH = 2
    """A leader begins the epoch in the header."""
    SEAL = 3
    """The last frame of a segment."""
    TRIM = 4
    DROP = 5
    EXPIRE_PRODUCERS = 6
    MARK = 7
    """Says only how far the log was synced, so that damage can be told from a torn tail."""
    OBJECTS = 8
    """A step in the life of some objects of the cold tier."""
    NOTES = 9
    MOVE = 10
    """Batches, and the changes to the buckets of held messages that go with them."""


_KNOWN_KINDS = frozenset(FrameKind)


class UnsoundFrameError(ValueError):
    """The bytes at a position are no frame that belongs there, or fail a checksum."""

    def __init__(self, position: int) -> None:
        super().__init__(position)
        self.position = position


class FrameHeader(NamedTuple):
    tag: int
    position: int
    synced: int
    time_ms: int
    size: int
    epoch: int
    batch_count: int
    kind: int

    @classmethod
    def read(cls, data: memoryview) -> "FrameHeader":
        return cls(*_FIELDS.unpack_from(data, _CRC.size))


class Frame(NamedTuple):
    header: FrameHeader
    payload: memoryview

    @property
    def end(self) -> int:
        return self.header.position + self.header.size

    @property
    def next_position(self) -> int:
        if self.header.kind == FrameKind.SEAL:
            return position_in(segment_of(self.header.position) + 1)
        return self.end

    @property
    def batch_bytes(self) -> int:
        size = len(self.payload) - LABEL_BYTES * self.header.batch_count
        if self.header.kind == FrameKind.MOVE:
            size -= CHANGES_SIZE.size
            size -= CHANGES_SIZE.unpack_from(self.payload, size)[0]
        return size

    @property
    def changes(self) -> memoryview:
        """Of a move. They lie between its batches and their labels, and end with their size."""
        end = len(self.payload) - LABEL_BYTES * self.header.batch_count - CHANGES_SIZE.size
        return self.payload[self.batch_bytes : end]

    def batches(self) -> Iterator[tuple[int, int, Batch]]:
        """Each batch, after its position and its queue."""
        for queue, start, size in list_batches(self.payload, self.header.batch_count):
            position = self.header.position + HEADER_BYTES + start
            yield position, queue, Batch(self.payload[start : start + size])

    def corrupt_batches(self) -> list[int]:
        """The positions of the batches that fail their own CRC, which the frame's relies on."""
        found = list_batches(self.payload, self.header.batch_count, True)
        return [self.header.position + HEADER_BYTES + start for _, start, _ in found]


def drop_payloads(queues: Sequence[range]) -> Iterator[bytes]:
    """Each with so few queues that applying it is a short turn of the loop."""
    rows, room = [], _QUEUES_PER_DROP
    for ids in queues:
        while ids:
            some, ids = ids[:room], ids[room:]
            rows.append(DROP_ROW.pack(some.start, some.stop))
            room -= len(some)
            if not room:
                yield b"".join(rows)
                rows, room = [], _QUEUES_PER_DROP
    if rows:
        yield b"".join(rows)


def dropped_in(payload: Bytes) -> list[range]:
    """Raises ValueError if they are more than `drop_payloads` puts in one."""
    rows = list(DROP_ROW.iter_unpack(payload))
    if sum(abs(end - first) for first, end in rows) > _QUEUES_PER_DROP:
        raise ValueError("a frame drops too many queues")
    return [range(*row) for row in rows]


def with_header_room(payload: bytes) -> memoryview:
    return memoryview(bytearray(HEADER_BYTES) + payload)


def pieces_of(data: memoryview, loans: Sequence[tuple[int, memoryview]]) -> list[Bytes]:
    """A frame's bytes in order, with its holes filled by what they stand for."""
    pieces: list[Bytes] = []
    start = 0
    for hole, records in loans:
        pieces += data[start:hole], records
        start = hole + len(records)
    pieces.append(data[start:])
    return pieces


def stamp(data: memoryview, header: FrameHeader) -> Frame:
    """Write the header, and the checksum, into the room in front of a payload."""
    _FIELDS.pack_into(data, _CRC.size, *header)
    _CRC.pack_into(data, 0, _checksum(data, header))
    return Frame(header, data[HEADER_BYTES:])


def verified(data: memoryview, header: FrameHeader) -> Frame | None:
    if len(data) != header.size or _CRC.unpack_from(data)[0] != _checksum(data, header):
        return None
    return Frame(header, data[HEADER_BYTES:])


def require_known_kind(header: FrameHeader, source: Path | str) -> None:
    """Of a verified frame. To pass over one would leave the shard in a wrong state."""
    if header.kind not in _KNOWN_KINDS:
        raise StartupError(
            f"{source} has a frame of kind {header.kind} at byte {offset_of(header.position)},"
            " which a newer version wrote: upgrade siltmq"
        )


def sound_frames(data: memoryview, tag: int, position: int) -> list[Frame]:
    """The frames in `data`, up to one that is cut short.

    Raises UnsoundFrameError, or StartupError for a frame of a newer version.
    """
    frames = []
    while len(data) >= HEADER_BYTES:
        header = FrameHeader.read(data)
        if (header.tag, header.position) != (tag, position) or not (
            HEADER_BYTES <= header.size <= MAX_FRAME_BYTES
        ):
            raise UnsoundFrameError(position)
        if header.size > len(data):
            break
        frame = verified(data[: header.size], header)
        if frame is None or frame.corrupt_batches():
            raise UnsoundFrameError(position)
        require_known_kind(header, "a segment")
        frames.append(frame)
        data, position = data[header.size :], frame.end
    return frames


def _checksum(data: memoryview, header: FrameHeader) -> int:
    crc = crc32c(data[_CRC.size : HEADER_BYTES])
    return checksum_batches(data[HEADER_BYTES:], header.batch_count, crc)
