"""Verifies a capture, and gives its messages in the order in which they are due.

A consumer gets one partition's past after another's, so blocks overlap in time. They are merged
here, through buffers that share a fixed budget.
"""

import heapq
import json
import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from siltmq._config.units import KIB, MIB
from siltmq._errors import MISFITS, DamageError
from siltmq._traffic.capture import layout
from siltmq._traffic.capture.layout import ENTRY, Kind, Message, Source
from siltmq._traffic.capture.shapes import Imitator
from siltmq._traffic.errors import TrafficError

_BUFFERS_BYTES = 16 * MIB
_MAX_BUFFER_BYTES = 128 * KIB


class _Block(NamedTuple):
    first_due_ms: int
    start: int
    end: int


class Capture:
    """Making one reads the whole file, so that damage shows before anything is sent."""

    def __init__(
        self, path: Path, on_progress: Callable[[int, int], None] = lambda done, total: None
    ) -> None:
        self.path = path
        self.messages = self.size_bytes = self.largest_bytes = 0
        self.is_cut = True
        self._warnings: list[str] = []
        self._blocks: list[_Block] = []
        self._last_due_ms = 0
        if path.exists() and not path.is_file():
            raise TrafficError(f"{path} is not a plain file")
        with path.open("rb") as file:
            self.file_bytes = os.fstat(file.fileno()).st_size
            self._check_preamble(file.read(layout.PREAMBLE.size))
            frames = self._frames(file)
            try:
                self.source = self._source(next(frames, None))
                for kind, payload in frames:
                    self._take(kind, payload, end=file.tell())
                    on_progress(file.tell(), self.file_bytes)
            except MISFITS:
                raise self._damage(file.tell(), "a frame makes no sense") from None
        self._blocks.sort()

    @property
    def first_due_ms(self) -> int | None:
        return self._blocks[0].first_due_ms if self._blocks else None

    @property
    def span_ms(self) -> int:
        return self._last_due_ms - (self.first_due_ms or 0)

    @property
    def warnings(self) -> list[str]:
        cut = (
            "The capture was cut off, as by a kill or a full disk."
            f" The {self.messages:,} messages before the cut are intact."
        )
        return [cut] if self.is_cut else self._warnings

    def __iter__(self) -> Iterator[Message]:
        """Of a shape, they are made up."""
        imitator = Imitator(self.largest_bytes)
        contents = imitator.contents if self.source.is_shape else layout.whole_contents
        partitions = list(self.source.topics.values())
        waiting = self._blocks[::-1]
        # Among equal times the earlier block goes first, which keeps a partition's order.
        opened: list[tuple[int, int, _Cursor]] = []
        with self.path.open("rb") as file:
            while waiting or opened:
                while waiting and (not opened or waiting[-1].first_due_ms <= opened[0][0]):
                    block = waiting.pop()
                    heapq.heappush(opened, (block.first_due_ms, block.start, _Cursor(file, block)))
                _, start, cursor = opened[0]
                try:
                    head, body = cursor.take(_BUFFERS_BYTES // len(opened))
                    due_ms, _, timestamp_ms, topic, partition, *sizes = head
                    if partition >= partitions[topic]:
                        raise ValueError(partition)
                    message = Message(
                        due_ms, timestamp_ms, topic, partition, *contents(body, *sizes)
                    )
                except MISFITS:
                    raise self._damage(start, "a block makes no sense, or has changed") from None
                if cursor.head is None:
                    heapq.heappop(opened)
                else:
                    heapq.heapreplace(opened, (cursor.head[0], start, cursor))
                yield message

    def _check_preamble(self, preamble: bytes) -> None:
        if len(preamble) < layout.PREAMBLE.size or not preamble.startswith(layout.MAGIC):
            raise TrafficError(f"{self.path} is not a capture of `siltmq traffic record`")
        if (version := layout.PREAMBLE.unpack(preamble)[1]) != layout.VERSION:
            raise TrafficError(
                f"{self.path} has format {version}, and this siltmq reads {layout.VERSION}; upgrade"
            )

    def _frames(self, file: BinaryIO) -> Iterator[tuple[int, bytes]]:
        while self.is_cut:
            position = file.tell()
            head = file.read(layout.FRAME_HEAD_BYTES)
            if len(head) < layout.FRAME_HEAD_BYTES or (not any(head) and _is_rest_zeros(file)):
                return
            fields = head[: layout.FRAME.size]
            if head != fields + layout.head_checksum(fields, position):
                raise self._damage(position, "a frame's head fails its checksum")
            kind, size, checksum = layout.FRAME.unpack(fields)
            if file.tell() + size > self.file_bytes:
                return
            if zlib.crc32(payload := file.read(size)) != checksum:
                raise self._damage(position, "a frame fails its checksum")
            yield kind, payload
        if file.tell() < self.file_bytes:
            raise self._damage(file.tell(), "bytes follow its end")

    def _source(self, frame: tuple[int, bytes] | None) -> Source:
        if frame is None:
            raise TrafficError(f"{self.path} was cut off before its first message")
        return Source.decode(frame[1])

    def _take(self, kind: int, payload: bytes, end: int) -> None:
        if Kind(kind) is Kind.END:
            self._warnings = list(map(str, json.loads(payload)["warnings"]))
            self.is_cut = False
            return
        first_ms, last_ms, messages, size_bytes, largest_bytes = layout.BLOCK.unpack_from(payload)
        self._blocks.append(_Block(first_ms, end - len(payload) + layout.BLOCK.size, end))
        self._last_due_ms = max(self._last_due_ms, last_ms)
        self.messages += messages
        self.size_bytes += size_bytes
        self.largest_bytes = max(self.largest_bytes, largest_bytes)

    def _damage(self, position: int, what: str) -> DamageError:
        return DamageError(f"{self.path} is damaged at byte {position:,}: {what}")


def _is_rest_zeros(file: BinaryIO) -> bool:
    """As a power cut may leave a file's end."""
    return all(not chunk.strip(b"\0") for chunk in iter(lambda: file.read(MIB), b""))


class _Cursor:
    """A place in a block. `head` is that of its next entry."""

    __slots__ = ("_at", "_buffer", "_descriptor", "_end", "_position", "head")

    def __init__(self, file: BinaryIO, block: _Block) -> None:
        self._descriptor = file.fileno()
        self._position, self._end = block.start, block.end
        self._buffer, self._at = b"", 0
        self.head: tuple[int, ...] | None = None

    def take(self, ahead_bytes: int) -> tuple[tuple[int, ...], bytes]:
        head = self.head or ENTRY.unpack(self._read(ENTRY.size, 0))
        body = self._read(head[1], 0)
        is_last = self._position == self._end
        self.head = None if is_last else ENTRY.unpack(self._read(ENTRY.size, ahead_bytes))
        return head, body

    def _read(self, size: int, ahead_bytes: int) -> bytes:
        position, left = self._position, self._end - self._position
        if size > left:
            raise ValueError(size)
        self._position += size
        if self._at + size > len(self._buffer):
            wanted = max(size, min(ahead_bytes, _MAX_BUFFER_BYTES, left))
            read = os.pread(self._descriptor, wanted, position)
            if len(read) < wanted:
                raise ValueError(size)
            self._buffer, self._at = read[size:], 0
            return read[:size]
        self._at += size
        return self._buffer[self._at - size : self._at]
