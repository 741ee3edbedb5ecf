"""What is known of one held message."""

import struct
from enum import IntEnum
from typing import NamedTuple

from siltmq._kernels.parcels import Parcels

_ID = struct.Struct(">Iq")
_SPREAD = 0x9E3779B97F4A7C15


class Kind(IntEnum):
    DELAYED = 0
    HALF = 1
    PARKED = 2
    """A half message whose producers were asked as often as allowed."""
    RECEIPT = 3
    """Says for a while what became of a message, so that a request can be repeated."""


STATE_NAMES: dict[int, str] = {
    Kind.DELAYED: "delayed",
    Kind.HALF: "prepared",
    Kind.PARKED: "parked",
}


class Event(IntEnum):
    """The first three are verdicts, and stored."""

    COMMITTED = 0
    ROLLED_BACK = 1
    CANCELLED = 2
    HELD = 3
    DUE = 4
    ASKED = 5
    PARKED = 6


class Facts(NamedTuple):
    """The first three order a listing, and the two after the time are the message's id."""

    at_ms: int
    """When the broker is next to act on it."""
    queue: int
    origin: int
    """The offset that its producer was told."""
    topic: int
    kind: int
    checks: int
    """Or a receipt's verdict."""
    sent_ms: int
    due_ms: int
    """Zero for a half message without a delay."""
    offset: int
    """In its bucket."""


Run = tuple[int, int, int, int, int, int]
"""Parcels that are alike: their first index and end, time, topic, queue and kind."""


def id_key(queue: int, origin: int) -> bytes:
    return _ID.pack(queue, origin)


def origin_key(origin: int) -> bytes:
    """Finds a message after its delivery. It is the header that says so, as a batch has it."""
    digits = b"%d" % origin
    return b"silt-origin-offset%c%b" % (2 * len(digits), digits)


def group_of(parcels: Parcels, index: int) -> bytes:
    return dict(parcels.content(index)[2]).get(b"silt-half-group") or b""


def keys_of(parcels: Parcels, index: int) -> list[bytes]:
    """Its own, each word of its `silt-keys`, and its `silt-id`."""
    key, _, headers = parcels.content(index)
    lists = (value or b"" for name, value in headers if name == b"silt-keys")
    words = [word for each in lists for word in each.split(b" ") if word]
    words += (value for name, value in headers if name == b"silt-id" and value)
    return words if key is None else [key, *words]


def topic_bit(topic: int, kind: int) -> int:
    """One of 64, by which a bucket sums up whose delayed or half messages it has."""
    return 1 << ((2 * topic + (kind != Kind.DELAYED)) * _SPREAD >> 58 & 63)
