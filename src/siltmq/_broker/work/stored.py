"""Reads the messages at the offsets of a worklist."""

from collections.abc import Awaitable, Sequence
from typing import NamedTuple, TypeVar

from siltmq._broker.work.values import Headers
from siltmq._errors import DamageError, ErrorCode, RefusedError
from siltmq._kernels.stored_records import StoredRecords
from siltmq._records.batch import Batch
from siltmq._storage.reading.batches import is_delivered, records_of
from siltmq._storage.reading.queues import read_batches
from siltmq._storage.shard import Shard

T = TypeVar("T")

MAX_HEADERS = 1 << 16
"""A record may have millions, and other clients wait while they are listed."""
_OMITTED = b"silt-omitted-headers", b"true"
# So that a dead letter's own headers, which come last, are never among those that are left out.
_SPARE_HEADERS = 16

_ALL = 1 << 40
_READ_BYTES = 64 << 10


class Stored(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers


def stored_at(records: StoredRecords, offset: int) -> Stored | None:
    if not (found := records.record(offset, None, _ALL, MAX_HEADERS + _SPARE_HEADERS)):
        return None
    timestamp, key, value, headers, _, is_whole = found
    return Stored(offset, timestamp, key, value, headers if is_whole else first_headers(headers))


def first_headers(headers: Sequence[tuple[bytes, bytes | None]]) -> Headers:
    return list(headers) if len(headers) <= MAX_HEADERS else [*headers[:MAX_HEADERS], _OMITTED]


async def read_at(
    shard: Shard, queue: int, offset: int, max_bytes: int
) -> list[tuple[Batch, bool]] | None:
    """Each with whether it is committed data. None if some of the queue went meanwhile."""
    prunings = shard.ledger.transactions.prunings
    reading = read_batches(shard, queue, offset, max_bytes)
    batches = await unless_trimmed(shard, queue, offset, reading)
    if batches is None or prunings != shard.ledger.transactions.prunings:
        return None
    return [(batch, is_delivered(shard, queue, batch)) for batch in batches]


async def unless_trimmed(shard: Shard, queue: int, offset: int, reading: Awaitable[T]) -> T | None:
    """Raises only RefusedError."""
    try:
        return await reading
    except RefusedError as refusal:
        if refusal.code == ErrorCode.OFFSET_OUT_OF_RANGE and offset < shard.ledger.bounds(queue)[0]:
            return None
        raise
    except DamageError as damage:
        raise RefusedError(ErrorCode.CORRUPT_MESSAGE, str(damage)) from damage


class OffsetReader:
    """For offsets that mostly rise. It keeps the batches that it read last."""

    def __init__(self, shard: Shard, queue: int) -> None:
        self._shard = shard
        self._queue = queue
        self._batches: list[Batch] = []
        """The last one first."""
        self._from_offset = 0
        self._records: StoredRecords | None = None

    async def first(self, offset: int, end: int) -> Stored | None:
        """In this range. Raises RefusedError."""
        while True:
            first, committed = self._shard.ledger.bounds(self._queue)
            if (offset := max(offset, first)) >= min(end, committed):
                return None
            if offset < self._from_offset:
                self._batches, self._records = [], None
            self._from_offset = offset
            while self._batches and self._batches[-1].header.end_offset <= offset:
                self._batches.pop()
                self._records = None
            if not self._batches:
                if (read := await read_at(self._shard, self._queue, offset, _READ_BYTES)) == []:
                    return None
                self._batches = [batch for batch, _ in reversed(read or ())]
                continue
            header = self._batches[-1].header
            self._records = self._records or await records_of(self._batches[-1])
            for each in range(max(offset, header.base_offset), min(end, header.end_offset)):
                if stored := stored_at(self._records, each):
                    return stored
            offset = header.end_offset
