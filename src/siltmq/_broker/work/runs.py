"""Outstanding offsets, and the notes that keep them beside their queue."""

import struct
from collections import defaultdict
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

_HEAD_KIND, _RUN_KIND = b"W", b"w"
_HEAD_KEY = struct.Struct("<cI")
_HEAD = struct.Struct("<Qq")
_RUN_KEY = struct.Struct("<cQq")
_RUN = struct.Struct("<qBIqQQ")


class RunState(IntEnum):
    LEASED = 1
    WAITING = 2
    """For its time, for the message before it with the same key, or for a consumer."""
    DYING = 3
    """On its way to the dead-letter topic."""


class Run(NamedTuple):
    """Neighbouring offsets with the same fate."""

    start: int
    end: int
    state: RunState = RunState.WAITING
    deliveries: int = 0
    until_ms: int = 0
    token: int = 0
    """The secret of a lease that has receipts. A share consumer's has none."""
    key: int = 0
    """The hash of the key of one message that keeps its order."""
    text: str = ""
    """Who holds it, or why it is dying."""


class Head(NamedTuple):
    group: str
    queue: int
    """That of the group's offset. A view has its own."""
    generation: int
    next_offset: int


def head_key(group: str, queue: int) -> bytes:
    return _HEAD_KEY.pack(_HEAD_KIND, queue) + group.encode()


def head_value(head: Head) -> bytes:
    return _HEAD.pack(head.generation, head.next_offset)


def run_key(generation: int, start: int) -> bytes:
    return _RUN_KEY.pack(_RUN_KIND, generation, start)


def run_value(run: Run) -> bytes:
    return _RUN.pack(*run[1:-1]) + run.text.encode(errors="replace")


def decode(notes: Mapping[bytes, bytes]) -> list[tuple[Head, list[Run]]]:
    """Of all the groups of one queue."""
    heads, runs = list[Head](), defaultdict[int, list[Run]](list)
    for key, value in notes.items():
        if key.startswith(_HEAD_KIND):
            group, queue = key[_HEAD_KEY.size :].decode(), _HEAD_KEY.unpack_from(key)[1]
            heads.append(Head(group, queue, *_HEAD.unpack(value)))
        elif key.startswith(_RUN_KIND):
            _, generation, start = _RUN_KEY.unpack(key)
            end, state, *fields = _RUN.unpack_from(value)
            text = value[_RUN.size :].decode()
            runs[generation].append(Run._make([start, end, RunState(state), *fields, text]))
        else:
            raise ValueError(f"unknown kind {key[:1]!r}")
    return [(head, runs[head.generation]) for head in heads]
