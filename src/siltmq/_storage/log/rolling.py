"""Ends a shard's active segment when it is full, and has the next one ready by then."""

import asyncio
from typing import TYPE_CHECKING

from siltmq._errors import RefusedError
from siltmq._storage.log.frames import FrameKind
from siltmq._storage.log.mishaps import changing_files, persistent
from siltmq._storage.positions import offset_of, segment_of

if TYPE_CHECKING:
    from siltmq._storage.shard import Shard

FRAME_BYTES = 1 << 20
"""A frame this large is written at once, while it is still in the processor's cache."""
_PREPARE_AHEAD_BYTES = 128 << 20


class Rolling:
    def __init__(self, shard: "Shard") -> None:
        self.segment_bytes = self.frame_bytes = 0
        self._shard = shard
        self._log = shard.log
        self._prepare_from_bytes = 0
        self._next_segment = persistent(shard.log, self.prepare_segment)
        self._preparing = asyncio.Lock()
        self.limit_size()

    def is_full(self) -> bool:
        """The leader alone decides that."""
        return self._shard.standing.is_leader and offset_of(self._log.end) >= self.segment_bytes

    def has_next_segment(self) -> bool:
        return self._shard.files.manifest.segments[-1] > segment_of(self._log.end)

    def limit_size(self) -> None:
        """By the shard's options and the room on its disk, as they are now."""
        was = self.segment_bytes
        limit = self.segment_bytes = self._log.space.limit_file(self._shard.options.segment_bytes)
        self.frame_bytes = min(FRAME_BYTES, limit)
        self._prepare_from_bytes = max(limit // 2, limit - _PREPARE_AHEAD_BYTES)
        if limit <= offset_of(self._log.end) < was:
            self._next_segment.start()

    def note_growth(self) -> None:
        if offset_of(self._log.end) >= self._prepare_from_bytes:
            if not self.has_next_segment():
                self._next_segment.start()
            elif self.is_full():
                self._shard.change(FrameKind.SEAL)

    async def roll(self) -> None:
        """Seal the active segment now."""
        number = segment_of(self._log.end)
        await self.prepare_segment()
        if number == segment_of(self._log.end):
            self._shard.change(FrameKind.SEAL)

    async def prepare_segment(self) -> None:
        """The manifest lists a segment before it is written to, or a crash would discard it."""
        try:
            async with self._preparing, changing_files(self._log):
                if not self.has_next_segment():
                    await self._shard.files.add_segment(segment_of(self._log.end) + 1)
        except RefusedError as refusal:
            if self.is_full():
                self._log.obstruct(str(refusal))
            raise
        self._log.obstruct(None)
        self._shard.flush()
        if self.is_full():
            self._shard.change(FrameKind.SEAL)

    async def close(self) -> None:
        await self._next_segment.cancel()
