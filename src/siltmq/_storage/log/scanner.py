"""Reads a segment's frames in order, and finds its way back to them after unreadable bytes."""

import asyncio
from collections.abc import AsyncIterator
from typing import NamedTuple

from siltmq._kernels.frame import HEADER_BYTES
from siltmq._storage.disk.interface import File, read_bytes
from siltmq._storage.log.frames import (
    MAX_FRAME_BYTES,
    TAG,
    TAG_OFFSET,
    Frame,
    FrameHeader,
    require_known_kind,
    verified,
)
from siltmq._storage.positions import offset_of, position_in, segment_of

_READ_AHEAD_BYTES = 4 << 20


class Gap(NamedTuple):
    """Positions that hold no sound frame."""

    start: int
    end: int


class Scanner:
    def __init__(self, file: File, tag: int, read_ahead_bytes: int = _READ_AHEAD_BYTES) -> None:
        self._file = file
        self._size = file.size()
        self._tag = tag
        self._read_ahead_bytes = read_ahead_bytes
        self._window = bytearray()
        self._window_offset = 0

    async def scan(self, position: int, end: int | None = None) -> AsyncIterator[Frame | Gap]:
        """From `position` to `end` or to the end of the file, whichever comes first."""
        file_end = position_in(segment_of(position), self._size)
        end = file_end if end is None else min(end, file_end)
        while position < end:
            found = await self.frame_at(position) or Gap(position, await self._skip(position, end))
            yield found
            position = found.end

    async def frame_at(self, position: int) -> Frame | None:
        offset = offset_of(position)
        data = await self._view(offset, HEADER_BYTES)
        if len(data) < HEADER_BYTES:
            return None
        header = FrameHeader.read(data)
        if (header.tag, header.position) != (self._tag, position):
            return None
        if not HEADER_BYTES <= header.size <= min(MAX_FRAME_BYTES, self._size - offset):
            return None
        if frame := verified(await self._view(offset, header.size), header):
            require_known_kind(header, self._file.path)
        return frame

    async def _skip(self, position: int, end: int) -> int:
        """The next sound frame after `position`, or `end`."""
        tag = TAG.pack(self._tag)
        position += 1
        while len(await self._view(offset_of(position), HEADER_BYTES)) == HEADER_BYTES:
            start = offset_of(position) - self._window_offset
            found = self._window.find(tag, start + TAG_OFFSET)
            if found < 0:
                position += len(self._window) - start - TAG_OFFSET - len(tag) + 1
                continue
            position += found - TAG_OFFSET - start
            if position >= end or await self.frame_at(position):
                return min(position, end)
            position += 1
        return end

    async def _view(self, offset: int, size: int) -> memoryview:
        start = offset - self._window_offset
        if start < 0 or start + size > len(self._window):
            # A scan of a cached file would otherwise never let the loop turn.
            await asyncio.sleep(0)
            wanted = min(max(size, self._read_ahead_bytes), max(0, self._size - offset))
            self._window = await read_bytes(self._file, offset, wanted)
            self._window_offset, start = offset, 0
        return memoryview(self._window)[start : start + size]
