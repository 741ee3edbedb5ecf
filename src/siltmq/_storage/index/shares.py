"""The share index: which settled file holds each part of a queue.

It is made of the shares that every settled file lists itself, and its runs cover file numbers.
"""

import asyncio
from collections.abc import AsyncIterable, Callable
from contextlib import suppress

from siltmq._errors import DamageError
from siltmq._kernels import Bytes
from siltmq._kernels.entries import find_stamp
from siltmq._kernels.spans import SPAN_BYTES, keep_files
from siltmq._storage.files.settled import ReplacedError, blaming, open_shares
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.index.run import Run
from siltmq._storage.index.run_set import INDEX_DIRECTORY, RunSet, RunSource
from siltmq._storage.index.spans import Share
from siltmq._storage.positions import position_in, segment_of

_STEP_BLOCKS = 64


class ShareIndex(RunSource):
    def __init__(self, files: ShardFiles, on_damage: Callable[[DamageError], None]) -> None:
        super().__init__(files, files.directory / INDEX_DIRECTORY / "shares", SPAN_BYTES)
        self.set = RunSet(self)
        self.unindexed: set[int] = set()
        """Files whose runs are lost. A start doesn't wait for them, as their tier may be down."""
        self._on_damage = on_damage
        self._completing = asyncio.Lock()

    async def load(self) -> None:
        end = position_in(self.files.manifest.next_settled)
        await self.set.load(end)
        self.unindexed = {n for hole in self.set.holes(end) for n in self._numbers(*hole)}

    @property
    def lacks_files(self) -> bool:
        return not self.files.live.isdisjoint(self.unindexed)

    async def complete(self) -> None:
        """Raises OSError if a tier is down, after doing what it can."""
        if not self.unindexed:
            return
        async with self._completing:
            settled = self.files.manifest.settled
            self.unindexed &= settled.keys() | self.files.unlisted
            listed = self.unindexed & settled.keys()
            for number in sorted(listed, key=lambda n: (settled[n].tier != "hot", n)):
                self.set.add(*await self._index(number))
                self.unindexed.remove(number)
        self.set.tidy()

    async def add(self, number: int, shares: AsyncIterable[Bytes]) -> None:
        """For a file that is yet to be listed. Its shares count from the moment that it is."""
        self.set.add(await self.write(position_in(number), position_in(number + 1), shares))

    async def first(self, queue: int, offset: int, time_ms: int) -> Share | None:
        """The first share that reaches to `offset` and `time_ms`."""
        best = None
        for run in self.set.runs:
            share = await self._first_in(run, queue, offset, time_ms)
            if share and share.base_offset <= offset:
                return share
            if share and not (best and best.last_offset < share.last_offset):
                best = share
        return best

    def count_files(self, start: int, end: int) -> int:
        numbers = range(segment_of(start), segment_of(end))
        if len(numbers) == 1:
            return numbers[0] in self.files.live or numbers[0] in self.files.unlisted
        return len(self._numbers(start, end))

    def may_merge(self, start: int, end: int) -> bool:
        numbers = range(segment_of(start), segment_of(end))
        return not any(number in numbers for number in (*self.files.unlisted, *self.unindexed))

    def keep(self, entries: Bytes) -> Bytes:
        return keep_files(entries, self.files.live)

    async def rebuild(self, start: int, end: int) -> list[Run]:
        unlisted = [n for n in self.files.unlisted if start <= position_in(n) < end]
        self.unindexed.update(self._numbers(start, end), unlisted)
        return []

    def _numbers(self, start: int, end: int) -> list[int]:
        first, stop = segment_of(start), segment_of(end)
        return [number for number in self.files.manifest.settled if first <= number < stop]

    async def _index(self, number: int) -> list[Run]:
        async def chunks(run: Run) -> AsyncIterable[Bytes]:
            for first in range(0, run.block_count, _STEP_BLOCKS):
                with blaming(self.files, number):
                    chunk = await run.read_blocks(first, _STEP_BLOCKS)
                yield chunk

        while number in self.files.live:
            try:
                with suppress(ReplacedError):
                    shares = chunks(await open_shares(self.files, number))
                    return [await self.write(position_in(number), position_in(number + 1), shares)]
            except DamageError as damage:
                self._on_damage(damage)
                break
        return []

    async def _first_in(self, run: Run, queue: int, offset: int, time_ms: int) -> Share | None:
        async for block in run.scan(queue, offset, time_ms):
            live = keep_files(block, self.files.live)
            count = len(live) // SPAN_BYTES
            if (index := find_stamp(live, SPAN_BYTES, 0, count, time_ms)) < count:
                return Share.at(live, index)
        return None
