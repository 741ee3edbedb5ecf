"""The partition entries of a Produce request, which are built once and then patched in place."""

import random
import re
import struct

import numpy as np
from crc32c import crc32c

from bench.raw.connection import NO_TAGS, length
from tests.support.batches import Record, build_batch

# A key is, and a value begins with, these many digits: of the queue, the number of the batch's
# first message, and the place in the batch. Stamp.java has the same.
_QUEUE_DIGITS, _NUMBER_DIGITS, _PLACE_DIGITS = 7, 9, 3
_STAMP_BYTES = _QUEUE_DIGITS + _NUMBER_DIGITS
_BLANK_STAMP = b"#" * _STAMP_BYTES
_DIGIT_VALUES = 10 ** np.arange(_STAMP_BYTES)[::-1]

# In a batch.
CHECKED_FROM = 21
_CRC_AT, _FIRST_TIME_AT, _LAST_TIME_AT, _SEQUENCE_AT = 17, 27, 35, 53

NO_PRODUCER = -1
_PARTITION = struct.Struct(">i")


def stamp(queue: int, first_number: int, place: int) -> str:
    return f"{queue:0{_QUEUE_DIGITS}}{first_number:0{_NUMBER_DIGITS}}{place:0{_PLACE_DIGITS}}"


def blank_batch(messages: int, message_bytes: int, keyed: bool, producer_id: int) -> bytes:
    filler = random.Random(0).randbytes(message_bytes)
    names = (_BLANK_STAMP + b"%0*d" % (_PLACE_DIGITS, place) for place in range(messages))
    records = [Record(name + filler[len(name) :], key=name if keyed else None) for name in names]
    epoch = -1 if producer_id == NO_PRODUCER else 0
    return build_batch(records, producer_id=producer_id, producer_epoch=epoch)


class Entries:
    """Up to `capacity` of them, each with a batch like `blank`."""

    def __init__(self, blank: bytes, capacity: int) -> None:
        before = _PARTITION.pack(0) + length(len(blank))
        entry = before + blank + NO_TAGS
        self._entry_bytes = size_bytes = len(entry)
        self._buffer = buffer = memoryview(bytearray(entry * capacity))

        def column(at: int, kind: str) -> np.ndarray:
            return np.ndarray(capacity, kind, buffer, at, (size_bytes,))

        self._partitions = column(0, ">i4")
        self._checksums = column(len(before) + _CRC_AT, ">u4")
        self._times = [column(len(before) + at, ">i8") for at in (_FIRST_TIME_AT, _LAST_TIME_AT)]
        self._sequences = column(len(before) + _SEQUENCE_AT, ">i4")
        # For each entry, a stamp at every byte; only those at `_stamp_places` are real.
        self._stamps = np.ndarray(
            (capacity, size_bytes - _STAMP_BYTES), f"V{_STAMP_BYTES}", buffer, 0, (size_bytes, 1)
        )
        self._stamp_places = np.array(
            [found.start() for found in re.finditer(_BLANK_STAMP + rb"\d", entry)]
        )
        self._checked = [
            buffer[start + len(before) + CHECKED_FROM : start + size_bytes - len(NO_TAGS)]
            for start in range(0, len(buffer), size_bytes)
        ]

    def fill(
        self, queues: np.ndarray, partitions: np.ndarray, number: int, sequence: int, time_ms: int
    ) -> list[int]:
        """Make the first entries those of `queues`, from message `number`; return their CRCs."""
        count = len(queues)
        self._partitions[:count] = partitions
        self._sequences[:count] = sequence
        for times in self._times:
            times[:count] = time_ms
        digits = (queues[:, None] * 10**_NUMBER_DIGITS + number) // _DIGIT_VALUES % 10
        stamps = (digits + ord("0")).astype(np.uint8).view(self._stamps.dtype)
        self._stamps[:count, self._stamp_places] = stamps
        self._checksums[:count] = checksums = list(map(crc32c, self._checked[:count]))
        return checksums

    def view(self, start: int, stop: int) -> memoryview:
        return self._buffer[start * self._entry_bytes : stop * self._entry_bytes]
