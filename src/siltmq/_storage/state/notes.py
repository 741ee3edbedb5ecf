"""Small keyed values that the layer above keeps beside a queue, and that go when it is dropped.

They are a part of the shard's state, so they are replicated and rolled back with its messages.
"""

import asyncio
import struct
from collections.abc import Iterable, Iterator, Mapping

from siltmq._kernels import Bytes

Note = tuple[int, bytes, bytes | None]
"""A queue, a key and its new value; None removes the key."""

_HEAD = struct.Struct("<IHi")
_STEP_BYTES = 64 << 10


def encode_notes(notes: Iterable[Note]) -> bytes:
    return b"".join(
        _HEAD.pack(queue, len(key), -1 if value is None else len(value)) + key + (value or b"")
        for queue, key, value in notes
    )


def decode_notes(data: Bytes) -> Iterator[Note]:
    rows, at = bytes(data), 0
    while at < len(rows):
        queue, key_size, size = _HEAD.unpack_from(rows, at)
        start = at + _HEAD.size + key_size
        at = start + max(size, 0)
        yield queue, rows[start - key_size : start], None if size < 0 else rows[start:at]


class Notes:
    def __init__(self) -> None:
        self._by_queue: dict[int, dict[bytes, bytes]] = {}

    def queues(self) -> list[int]:
        return list(self._by_queue)

    def of(self, queue: int) -> Mapping[bytes, bytes]:
        return self._by_queue.get(queue, {})

    def apply(self, data: Bytes) -> None:
        for queue, key, value in decode_notes(data):
            if value is not None:
                self._by_queue.setdefault(queue, {})[key] = value
            elif notes := self._by_queue.get(queue):
                notes.pop(key, None)
                if not notes:
                    del self._by_queue[queue]

    def drop(self, queues: range) -> None:
        if self._by_queue:
            for queue in queues:
                self._by_queue.pop(queue, None)

    def copy(self) -> dict[int, dict[bytes, bytes]]:
        return {queue: notes.copy() for queue, notes in self._by_queue.items()}


async def encode_copy(copy: Mapping[int, Mapping[bytes, bytes]]) -> list[bytes]:
    pieces, piece = [], bytearray()
    for queue, notes in copy.items():
        for key, value in notes.items():
            piece += _HEAD.pack(queue, len(key), len(value)) + key + value
            if len(piece) >= _STEP_BYTES:
                pieces.append(bytes(piece))
                piece.clear()
                await asyncio.sleep(0)
    return [*pieces, bytes(piece)]
