"""Reads the record that a candidate names."""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from siltmq._kernels.stored_records import StoredRecords
from siltmq._records.filters import Filter
from siltmq._storage.keys.scope import Rank, Scope
from siltmq._storage.reading.batches import (
    batches_between,
    is_delivered,
    record_turns,
    records_of,
    walk,
)
from siltmq._storage.reading.filtering import matching_offsets

MAX_FIELD_BYTES = 1 << 20
MAX_HEADERS = 1000
_MAX_KEPT_BYTES = 16 << 20
_BATCH_COST_BYTES = 4096


class Content(NamedTuple):
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[bytes, bytes | None]]
    value_bytes: int
    """Before any cut."""
    is_whole: bool


class _Kept(NamedTuple):
    offsets: range
    records: StoredRecords
    matches: Sequence[int]

    def holding(self, offset: int) -> StoredRecords | None:
        at = bisect_left(self.matches, offset)
        return self.records if at < len(self.matches) and self.matches[at] == offset else None


class Verifier:
    """It keeps each queue's last batch, since neighbours in time tend to share one."""

    def __init__(self, scope: Scope, key: bytes | None, wanted: Filter | None = None) -> None:
        self._wanted = wanted
        self._scope = scope
        self._key = key
        self._kept: OrderedDict[int, _Kept] = OrderedDict()
        self._kept_bytes = 0
        self._turns = record_turns()

    async def read(self, rank: Rank) -> Content | None:
        """None unless the record is there, delivered and wanted, with that time and the key."""
        timestamp, queue, offset = rank
        records, found = await self._batch_at(queue, offset), None
        if records is not None:
            cut = partial(records.record, offset, self._key, MAX_FIELD_BYTES, MAX_HEADERS)
            found = await walk(records.size, cut)
        await self._turns.step(found[4] if found else 0)
        is_trimmed = offset < self._scope.shard_of(queue).ledger.bounds(queue)[0]
        return Content(*found) if found and found[0] == timestamp and not is_trimmed else None

    async def _batch_at(self, queue: int, offset: int) -> StoredRecords | None:
        if (kept := self._kept.get(queue)) and offset in kept.offsets:
            return kept.holding(offset)
        shard = self._scope.shard_of(queue)
        transactions, prunings = shard.ledger.transactions, -1
        while prunings != transactions.prunings:  # or what was read could be a forgotten abort's
            prunings = transactions.prunings
            batches = [each async for each in batches_between(shard, queue, offset, offset + 1, 1)]
        if not (batches and is_delivered(shard, queue, batches[0])):
            return None
        header, records = batches[0].header, await records_of(batches[0])
        offsets, wanted = range(header.base_offset, header.end_offset), self._wanted
        matches = await matching_offsets(batches[0], wanted) if wanted else offsets
        await self._turns.step(records.size * (wanted.weight if wanted else 1))
        if kept:
            self._forget(queue)
        self._kept_bytes += records.size + _BATCH_COST_BYTES
        while self._kept and self._kept_bytes > _MAX_KEPT_BYTES:
            self._forget(next(iter(self._kept)))
        self._kept[queue] = _Kept(offsets, records, matches)
        return self._kept[queue].holding(offset)

    def _forget(self, queue: int) -> None:
        self._kept_bytes -= self._kept.pop(queue).records.size + _BATCH_COST_BYTES
