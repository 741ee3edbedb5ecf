"""The entries of the queue index and the share index. kernels/spans.pxd explains their fields."""

import struct
from typing import NamedTuple

from siltmq._kernels import Bytes
from siltmq._kernels.spans import SPAN_BYTES

_SPAN = struct.Struct("<QqqQqIiII")
_SHARE = struct.Struct("<QqqQqIIq")
_NUMBER = struct.Struct("<I")
# The high half of an entry's position.
_NUMBER_AT = 28
GAPS = 1 << 31
"""This bit makes a span's layout the checksum of its batches' base offsets."""


class Span(NamedTuple):
    """Batches of one queue that lie side by side."""

    queue: int
    last_offset: int
    newest_ms: int
    position: int
    base_offset: int
    size: int
    epoch: int
    layout: int
    tags: int

    @property
    def has_gaps(self) -> bool:
        return self.layout >= GAPS

    @property
    def padding(self) -> int:
        return 0 if self.has_gaps else self.layout

    @classmethod
    def at(cls, entries: Bytes, index: int) -> "Span":
        return cls(*_SPAN.unpack_from(entries, index * SPAN_BYTES))

    def pack(self) -> bytes:
        return _SPAN.pack(*self)


class Share(NamedTuple):
    """Consecutive spans of one queue in a settled file."""

    queue: int
    last_offset: int
    newest_ms: int
    position: int
    base_offset: int
    size: int
    duration_s: int
    purge_ms: int

    @classmethod
    def at(cls, entries: Bytes, index: int) -> "Share":
        return cls(*_SHARE.unpack_from(entries, index * SPAN_BYTES))


def renumbered(entries: Bytes, number: int) -> bytearray:
    """Spans or shares of one file, with positions in the file of this number."""
    result, count = bytearray(entries), len(entries) // SPAN_BYTES
    for at, byte in enumerate(_NUMBER.pack(number), _NUMBER_AT):
        result[at::SPAN_BYTES] = bytes([byte]) * count
    return result
