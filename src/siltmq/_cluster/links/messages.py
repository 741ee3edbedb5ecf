"""What nodes say to each other: a MessagePack list that starts with its kind, then any bytes.

A later version may add fields at the end, and kinds. Both are passed over.
"""

import struct
from enum import IntEnum
from typing import Any, NamedTuple

import msgpack

from siltmq._errors import MalformedError

_HEAD_SIZE = struct.Struct(">I")


class Ping(NamedTuple):
    pass


class Challenge(NamedTuple):
    nonce: bytes


class Proof(NamedTuple):
    node: int
    run: int
    nonce: bytes
    signature: bytes


class Call(NamedTuple):
    number: int
    method: str
    arguments: tuple[Any, ...]


class Answer(NamedTuple):
    number: int
    error: int
    result: Any
    """Or the error's message."""


class Follow(NamedTuple):
    shard: int
    ticket: int
    """On all that belongs to this request, so that what is left of an earlier one is ignored."""
    epoch: int
    copy: int
    end: int
    epochs: tuple[tuple[int, int], ...]
    """The follower's last ones, each with the position at which it began."""
    snapshot: int
    """It can't be cut back further than this."""
    is_damaged: bool


class Decision(IntEnum):
    FOLLOW = 0
    TRUNCATE = 1
    REBUILD = 2
    LATER = 3


class Verdict(NamedTuple):
    """Any but FOLLOW ends the request, at whatever time."""

    shard: int
    ticket: int
    decision: int
    position: int = 0
    """The leader's end, or where to truncate."""


class Frames(NamedTuple):
    """Its bytes are the next frames of the log, which may be none."""

    shard: int
    ticket: int
    commit: int
    held_from: int


class Ack(NamedTuple):
    shard: int
    ticket: int
    durable: int
    synced: int
    condition: int


class Unfollow(NamedTuple):
    shard: int
    ticket: int
    is_leaving: bool
    """It won't be back in a moment."""


Message = Ping | Challenge | Proof | Call | Answer | Follow | Verdict | Frames | Ack | Unfollow
_KINDS: tuple[Any, ...] = (
    Ping,
    Challenge,
    Proof,
    Call,
    Answer,
    Follow,
    Verdict,
    Frames,
    Ack,
    Unfollow,
)
_NUMBERS = {kind: number for number, kind in enumerate(_KINDS)}


def encode(message: Message) -> bytes:
    head: bytes = msgpack.packb((_NUMBERS[type(message)], *message))
    return _HEAD_SIZE.pack(len(head)) + head


def decode(data: memoryview) -> tuple[Message, memoryview]:
    try:
        end = _HEAD_SIZE.size + _HEAD_SIZE.unpack_from(data)[0]
        head = data[_HEAD_SIZE.size : end]
        number, *fields = msgpack.unpackb(head, use_list=False, strict_map_key=False)
        kind = _KINDS[number] if 0 <= number < len(_KINDS) else Ping
        return kind(*fields[: len(kind._fields)]), data[end:]
    except (struct.error, ValueError, TypeError, msgpack.UnpackException):
        raise MalformedError("a node's message is malformed") from None
