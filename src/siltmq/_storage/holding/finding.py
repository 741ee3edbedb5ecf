"""Finds held messages by their id or key, through the shard's key index."""

import asyncio
from typing import NamedTuple

from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.key_hash import key_hash
from siltmq._kernels.parcels import Parcels
from siltmq._kernels.shortlist import Shortlist
from siltmq._records.batch import Batch
from siltmq._storage.holding.buckets import Bucket
from siltmq._storage.holding.loading import bucket_route, load, read_bucket
from siltmq._storage.keys.catching_up import catch_up
from siltmq._storage.keys.scope import EARLIEST, LATEST, Rank
from siltmq._storage.policy import FIRST_BUCKET_QUEUE
from siltmq._storage.shard import Shard

_MAX_MESSAGES = 1000
_MAX_BYTES = 16 << 20
_PAGE_ENTRIES = 1024
# An id names at most a message and its receipts, and they are read whatever their size.
_LEAST_MESSAGES = 3
_TOP = Rank.above(LATEST)

Place = tuple[int, int]
"""A bucket's queue, and an offset in it."""


class Candidates(NamedTuple):
    """True until the next await. A colliding hash may have added others."""

    parcels: Parcels
    buckets: list[Bucket]
    """Of each parcel."""
    has_more: bool


class Search:
    def __init__(self, shard: Shard, key: bytes) -> None:
        self._shard = shard
        self._hash = key_hash(FIRST_BUCKET_QUEUE, key)
        self._left: set[Place] = set()
        self._reached = _TOP

    def pass_over(self, queue: int, offset: int) -> None:
        """In later searches."""
        self._left.add((queue, offset))

    async def find(self) -> Candidates:
        """All, unless there are too many. It searches until none has moved meanwhile."""
        while True:
            found, is_steady, _ = await self._look(_TOP)
            if is_steady:
                return found

    async def find_some(self) -> Candidates:
        """For a key, whose messages may be many, and may never all stand still.

        Each call goes on from the last. Only one that has seen them all says that none is left.
        """
        start = self._reached
        found, is_steady, self._reached = await self._look(start)
        return found._replace(has_more=found.has_more or not is_steady or start != _TOP)

    async def _look(self, start: Rank) -> tuple[Candidates, bool, Rank]:
        """And whether none has left its place meanwhile, and where to go on."""
        shard, holding = self._shard, self._shard.state.buckets.holding
        before = self._signs_of_change()
        await shard.await_commit()
        places = await self._live_places(start)
        is_steady = self._signs_of_change() == before
        read = await self._read_places(places[:_MAX_MESSAGES])
        found = Candidates(Parcels(), [], len(read) < len(places))
        for queue, offset, batch in read:
            if bucket := holding(queue, offset):
                load(found.parcels, bucket, batch, offset, offset + 1)
                found.buckets.extend([bucket] * (len(found.parcels) - len(found.buckets)))
        reached = places[len(read) - 1] if found.has_more else _TOP
        return found, is_steady and len(found.parcels) == len(read), reached

    async def _read_places(self, places: list[Rank]) -> list[tuple[int, int, bytes]]:
        """As many as fit, each with its batch. Neighbours share one, which is read once."""
        read, size, batch = list[tuple[int, int, bytes]](), 0, b""
        for _, queue, offset in places:
            if not (batch and read[-1][0] == queue and offset in _offsets_of(batch)):
                if size >= _MAX_BYTES and len(read) >= _LEAST_MESSAGES:
                    break
                size += len(batch := await self._read(queue, offset))
            read.append((queue, offset, batch))
        return read

    async def _read(self, queue: int, offset: int) -> bytes:
        """Nothing if it has moved and is trimmed, or is not committed yet."""
        try:
            return await read_bucket(self._shard, queue, offset, 1)
        except RefusedError as refusal:
            if refusal.code != ErrorCode.OFFSET_OUT_OF_RANGE:
                raise
            return b""

    def _signs_of_change(self) -> tuple[int, int, int]:
        """A trim may hide a place that was left just now."""
        return len(self._left), self._shard.ledger.cuts, self._shard.keys.revision

    async def _live_places(self, before: Rank) -> list[Rank]:
        shard, holding = self._shard, self._shard.state.buckets.holding
        places = list[Rank]()
        await catch_up(shard, bucket_route(shard, shard.id))
        while len(places) <= _MAX_MESSAGES:
            shortlist = Shortlist(_PAGE_ENTRIES, EARLIEST, before)
            await shard.keys.search(self._hash, before.timestamp, shortlist)
            for at_ms, queue, offset, _ in shortlist.ranked():
                before = Rank(at_ms, queue, offset)
                if holding(queue, offset) and (queue, offset) not in self._left:
                    places.append(before)
                else:
                    self._left.add((queue, offset))
            if not shortlist.full:
                break
            await asyncio.sleep(0)
        return places


def _offsets_of(batch: bytes) -> range:
    header = Batch(memoryview(batch)).header
    return range(header.base_offset, header.end_offset)
