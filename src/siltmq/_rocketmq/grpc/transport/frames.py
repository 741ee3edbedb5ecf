"""Looks at the heads of HTTP/2's frames before h2 does, for what h2 leaves undone.

h2 checks a size only once it has all the bytes, parses any amount in one go, answers nothing
after a GOAWAY, and is silent about the reset of a stream that has ended.
"""

import struct
from typing import NamedTuple

from h2.exceptions import FrameTooLargeError

_PREFACE_BYTES = 24
_HEAD = struct.Struct(">IBI")
_DATA, _RST_STREAM, _GOAWAY, _CONTINUATION = 0, 3, 7, 9
_CANCEL = (8).to_bytes(4)
_STREAM_ID_MASK = (1 << 31) - 1
_MAX_FRAME_BYTES = 16 << 10
_MAX_BLOCK_BYTES = 32 << 10
# Work is counted in bytes of headers. Those of data are only copied.
_WORK_PER_FRAME, _WORK_PER_TURN = 64, 16 << 10


class Portion(NamedTuple):
    data: bytes
    cancelled: list[int]
    """The streams that the client has given up on."""
    is_last: bool
    """For now."""


class Frames:
    def __init__(self) -> None:
        self._buffer = bytearray()
        self._preface_bytes = _PREFACE_BYTES
        self._block_bytes = 0

    def add(self, data: bytes) -> None:
        self._buffer += data

    def take(self) -> Portion:
        """Whole frames, for one turn of the loop. Raises FrameTooLargeError."""
        buffer, cancelled, work = self._buffer, [], 0
        at = min(self._preface_bytes, len(buffer))
        self._preface_bytes -= at
        while work < _WORK_PER_TURN and at + _HEAD.size <= len(buffer):
            size_and_kind, _, stream_id = _HEAD.unpack_from(buffer, at)
            size_bytes, kind = divmod(size_and_kind, 256)
            block_bytes = size_bytes + (self._block_bytes if kind == _CONTINUATION else 0)
            if size_bytes > _MAX_FRAME_BYTES or block_bytes > _MAX_BLOCK_BYTES:
                raise FrameTooLargeError("a frame or its headers are too large")
            if (end := at + _HEAD.size + size_bytes) > len(buffer):
                break
            self._block_bytes = block_bytes
            work += _WORK_PER_FRAME + (0 if kind == _DATA else size_bytes)
            if kind == _GOAWAY:  # Java's client says this and still waits for its calls
                del buffer[at:end]
                continue
            if kind == _RST_STREAM and buffer[at + _HEAD.size : end] == _CANCEL:
                cancelled.append(stream_id & _STREAM_ID_MASK)
            at = end
        data = bytes(memoryview(buffer)[:at])
        del buffer[:at]
        return Portion(data, cancelled, work < _WORK_PER_TURN)
