"""Verifies a shard's files by their own checksums as they stream by. A flaw is a ValueError."""

from typing import Protocol

from siltmq._kernels.crc import crc32c
from siltmq._kernels.frame import HEADER_BYTES
from siltmq._storage.log.frames import FrameHeader, UnsoundFrameError, sound_frames
from siltmq._storage.positions import offset_of

# What the CRC-32C of anything comes to when its own is appended.
_RESIDUE = 0x48674BC7


class Check(Protocol):
    def add(self, chunk: bytes) -> None: ...

    def finish(self) -> None: ...


class SumCheck:
    """For a settled file, or without `expected` for one that ends with its checksum."""

    def __init__(self, expected: int = _RESIDUE) -> None:
        self._expected = expected
        self._crc = 0

    def add(self, chunk: bytes) -> None:
        self._crc = crc32c(chunk, self._crc)

    def finish(self) -> None:
        if self._crc != self._expected:
            raise ValueError("has a wrong checksum")


class FramesCheck:
    def __init__(self, tag: int, position: int) -> None:
        self._tag = tag
        self._position = position
        self._pending: list[bytes] = []
        self._lacking_bytes = HEADER_BYTES

    def add(self, chunk: bytes) -> None:
        self._pending.append(chunk)
        self._lacking_bytes -= len(chunk)
        if self._lacking_bytes > 0:
            return
        data = memoryview(b"".join(self._pending))
        try:
            whole = sum(each.header.size for each in sound_frames(data, self._tag, self._position))
        except UnsoundFrameError as flaw:
            raise ValueError(f"has a bad frame at byte {offset_of(flaw.position)}") from None
        rest = data[whole:]
        self._position += whole
        self._pending = [bytes(rest)] if rest else []
        needed = FrameHeader.read(rest).size if len(rest) >= HEADER_BYTES else HEADER_BYTES
        self._lacking_bytes = needed - len(rest)

    def finish(self) -> None:
        if self._pending:
            raise ValueError(f"ends inside the frame at byte {offset_of(self._position)}")
