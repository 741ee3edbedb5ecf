"""Messages that are a function of their queue and offset, so that any reader can check them."""

import random
import struct
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from crc32c import crc32c

from tests.support.batches import Record, encode_record

# A key is, and a value begins with: the queue, the batch's first offset, the place in the batch.
# Stamp.java has the same digits.
_STAMP = b"%07d%09d"
_PLACE = b"%03d"
_BLANK_STAMP = b"#" * len(_STAMP % (0, 0))

_UNCHECKED = struct.Struct(">qiibI")  # base offset, length, leader epoch, magic, CRC
_CHECKED = struct.Struct(">hiqqqhii")  # from the attributes to the record count
_LENGTH_COUNTS_FROM = 12
_MAGIC_AT = 16  # a broker fills in what comes before
_HOUR_MS = 3_600_000


@dataclass(frozen=True)
class Shape:
    name: str
    partitions: int
    message_bytes: int
    batch_messages: int
    topics: int = 1
    keyed: bool = False
    topic_settings: Mapping[str, str] = field(default_factory=dict)

    @property
    def queues(self) -> int:
        return self.topics * self.partitions

    def topic(self, number: int) -> str:
        return self.name if self.topics == 1 else f"{self.name}-{number}"

    def laps_for(self, payload_bytes: float) -> int:
        lap_bytes = self.queues * self.batch_messages * self.message_bytes
        return max(1, round(payload_bytes / lap_bytes))


class Stream:
    """Written in laps: a lap gives each queue one batch, and is a millisecond after the last."""

    def __init__(self, shape: Shape, origin_ms: int | None = None) -> None:
        self.shape = shape
        self.laps = 0
        self._origin_ms = origin_ms or int(time.time() * 1000) - _HOUR_MS
        self._between_stamps = _blank_records(shape).split(_BLANK_STAMP)
        self.batch_bytes = len(self.batch(0, 0))

    @property
    def messages_each(self) -> int:
        return self.laps * self.shape.batch_messages

    def timestamp(self, lap: int) -> int:
        return self._origin_ms + lap

    def key(self, queue: int, offset: int) -> str:
        place = offset % self.shape.batch_messages
        return (_STAMP % (queue, offset - place) + _PLACE % place).decode()

    def batch(self, queue: int, lap: int) -> bytes:
        count, time_ms = self.shape.batch_messages, self._origin_ms + lap
        checked = _CHECKED.pack(0, count - 1, time_ms, time_ms, -1, -1, -1, count)
        records = (_STAMP % (queue, lap * count)).join(self._between_stamps)
        length = _UNCHECKED.size + len(checked) + len(records) - _LENGTH_COUNTS_FROM
        crc = crc32c(records, crc32c(checked))
        return _UNCHECKED.pack(0, length, -1, 2, crc) + checked + records

    def is_at(self, data: bytes, start: int, queue: int, lap: int) -> bool:
        """Whether `data` has that batch at `start`, byte for byte and with its right offset."""
        offset = (lap * self.shape.batch_messages).to_bytes(8)
        return data.startswith(offset, start) and data.startswith(
            self.batch(queue, lap)[_MAGIC_AT:], start + _MAGIC_AT
        )


def _blank_records(shape: Shape) -> bytes:
    filler = random.Random(0).randbytes(shape.message_bytes)
    records = []
    for place in range(shape.batch_messages):
        name = _BLANK_STAMP + _PLACE % place
        record = Record(name + filler[len(name) :], key=name if shape.keyed else None)
        records.append(encode_record(record, place))
    return b"".join(records)
