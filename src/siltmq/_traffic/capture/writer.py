"""Writes a capture a block at a time, so that a kill loses only the block that was open."""

import json
import os
from collections.abc import Sequence
from operator import attrgetter
from typing import BinaryIO

from siltmq._config.units import MIB
from siltmq._traffic.capture import layout
from siltmq._traffic.capture.layout import Kind, Message, Source
from siltmq._traffic.capture.shapes import Redactor

_BLOCK_BYTES = MIB


class CaptureWriter:
    def __init__(self, file: BinaryIO, source: Source) -> None:
        self.messages = 0
        self.size_bytes = 0
        """Of keys, values and headers on the source."""
        self._file = file
        self._redactor = Redactor() if source.is_shape else None
        self._block: list[Message] = []
        self._block_bytes = self._largest_bytes = 0
        self._position = file.write(layout.PREAMBLE.pack(layout.MAGIC, layout.VERSION))
        self._write(Kind.SOURCE, source.encode())

    def add(self, message: Message) -> None:
        size_bytes = message.size_bytes
        self._block.append(message)
        self.messages += 1
        self.size_bytes += size_bytes
        self._block_bytes += size_bytes
        self._largest_bytes = max(self._largest_bytes, size_bytes)
        if self._block_bytes + len(self._block) * layout.ENTRY.size >= _BLOCK_BYTES:
            self.flush()

    def flush(self) -> None:
        if not self._block:
            return
        # The sort is stable, so each partition keeps its order.
        block = sorted(self._block, key=attrgetter("due_ms"))
        bodies = self._redactor.bodies(block) if self._redactor else map(layout.whole_body, block)
        span = block[0].due_ms, block[-1].due_ms
        totals = layout.BLOCK.pack(*span, len(block), self._block_bytes, self._largest_bytes)
        self._write(Kind.BLOCK, b"".join([totals, *map(layout.entry, block, bodies)]))
        self._block.clear()
        self._block_bytes = self._largest_bytes = 0

    def finish(self, warnings: Sequence[str]) -> None:
        self.flush()
        self._write(Kind.END, json.dumps({"warnings": list(warnings)}).encode())
        os.fsync(self._file.fileno())

    def _write(self, kind: Kind, payload: bytes) -> None:
        self._position += self._file.write(
            layout.frame_head(kind, payload, self._position) + payload
        )
        self._file.flush()
