"""The offsets that an object holds, and what is left of another file without them."""

from collections.abc import Iterator

from siltmq._kernels import Bytes
from siltmq._kernels.crc import crc32c
from siltmq._kernels.entries import lower_bound
from siltmq._kernels.spans import SPAN_BYTES
from siltmq._records.batch import split_batches
from siltmq._storage.index.spans import GAPS, Share, Span

_BASE_OFFSET_BYTES = 8


class CompactedError(Exception):
    """Compaction has made this replica's batches differ from those of the object."""


class Cover:
    def __init__(self, shares: Bytes) -> None:
        self.shares = shares

    def outside(self, entry: Span) -> list[range]:
        """The offsets of an entry that the object doesn't hold."""
        queue, start, end = entry.queue, entry.base_offset, entry.last_offset + 1
        first, parts = lower_bound(self.shares, SPAN_BYTES, queue, start), []
        for index in range(first, len(self.shares) // SPAN_BYTES):
            share = Share.at(self.shares, index)
            if share.queue != queue or share.base_offset >= end:
                break
            if start < share.base_offset:
                parts.append(range(start, share.base_offset))
            start = share.last_offset + 1
        return [*parts, range(start, end)] if start < end else parts


def cut(span: Span, data: bytes, parts: list[range]) -> Iterator[Span]:
    """A span for each of these parts of a settled file's span, whose batches are verified."""
    for part in parts:
        position, size, crc, end = span.position, 0, 0, part.start
        for batch in split_batches(data):
            header = batch.header
            if header.end_offset <= part.start:
                position += len(batch.data)
            elif part.start <= header.base_offset < part.stop:
                size, end = size + len(batch.data), header.end_offset
                crc = crc32c(batch.data[:_BASE_OFFSET_BYTES], crc) | GAPS
        if end != part.stop:
            raise CompactedError
        yield span._replace(
            last_offset=end - 1,
            position=position,
            base_offset=part.start,
            size=size,
            layout=crc if span.has_gaps else 0,
        )
