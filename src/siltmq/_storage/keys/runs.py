"""The key index's runs. Memory tables are numbered as they are stored, and a run covers a range."""

import asyncio
import struct
from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from typing import TYPE_CHECKING

from siltmq._kernels import Bytes
from siltmq._kernels.key_coverage import Sieve
from siltmq._kernels.key_table import KEY_ENTRY_BYTES, KeyTable
from siltmq._kernels.shortlist import Shortlist
from siltmq._loop.turns import Turns
from siltmq._storage.disk.interface import in_steps
from siltmq._storage.index.run import LOWEST, Run
from siltmq._storage.index.run_set import INDEX_DIRECTORY, RunSet, RunSource

if TYPE_CHECKING:
    from siltmq._storage.shard import Shard

_CHUNKS_PER_WRITE = 8
_AGE = struct.Struct("<8xq16x")
# Hashes scatter the entries of each queue evenly, so a few blocks stand for the whole run.
_SAMPLE_BLOCKS = 8
_SAMPLE_BYTES = 128 * KEY_ENTRY_BYTES
_MAX_DEAD_SHARE = 0.25
_MAX_DEAD_MET = 1 << 14
# Producers pay for each merge that an entry goes through, so large runs wait for more neighbours.
_LARGE_ENTRIES = 1 << 19
_LARGE_FAN_IN = 8


class KeyRuns(RunSource):
    def __init__(self, shard: "Shard", sieve: Sieve, on_damage: Callable[[str], None]) -> None:
        directory = shard.files.directory / INDEX_DIRECTORY / "keys"
        super().__init__(shard.files, directory, KEY_ENTRY_BYTES)
        self.set = RunSet(self)
        self.table_count = 0
        self._shard = shard
        self._sieve = sieve
        self._on_damage = on_damage
        self._wasteful: dict[int, float] = {}
        """By their first tables, the runs to rewrite, and how much of each is live."""
        self._is_thinning = False

    async def load(self, least_tables: int) -> bool:
        """False if a table is missing."""
        await self.set.load(1 << 63)
        self.table_count = max([least_tables, *(run.coverage.end for run in self.set.runs)])
        return not self.set.holes(self.table_count)

    async def discard(self) -> None:
        await self.set.close()
        self.table_count, self._wasteful = 0, {}
        await self.set.load(0)

    async def append(self, table: KeyTable) -> None:
        entries = await asyncio.to_thread(table.sorted)
        run = await super().write(self.table_count, self.table_count + 1, in_steps(entries))
        self.table_count = run.coverage.end
        self.set.add(run)
        self.set.tidy()

    async def review(self) -> None:
        """Have the runs that are largely dead rewritten. Raises RunDamageError."""
        for run in self.set.runs:
            size = live = 0
            for number in range(0, run.block_count, 1 + run.block_count // _SAMPLE_BLOCKS):
                block = await run.read_blocks(number, 1)
                size, live = size + len(block), live + len(self._sieve.keep(block))
            if size - live > _MAX_DEAD_SHARE * size:
                self._condemn(run, live / size)
        if self.set.runs:
            self.set.tidy()

    async def search(self, key_hash: int, latest_ms: int, shortlist: Shortlist) -> None:
        """Raises RunDamageError."""
        turns = Turns(8)

        async def search_in(run: Run) -> None:
            dead = 0
            async for block in run.scan(key_hash, ~latest_ms, LOWEST):
                dead += shortlist.offer_keys(block, self._sieve)
                if ~_AGE.unpack(block[-KEY_ENTRY_BYTES:])[0] < shortlist.floor_ms:
                    break
                await turns.step()
            if dead > _MAX_DEAD_MET:
                self._condemn(run, 1 - dead / run.count)
                self.set.tidy()

        # All at once, since each run is likely to cost a read from the disk.
        searches = map(search_in, reversed(self.set.runs))
        for error in await asyncio.gather(*searches, return_exceptions=True):
            if error:
                raise error

    def count_files(self, start: int, end: int) -> int:
        """No file stands behind a table, so its run never goes by itself."""
        return 1

    def is_wasteful(self, run: Run) -> bool:
        return run.coverage.start in self._wasteful

    def keep(self, entries: Bytes) -> Bytes:
        """Where a sample is all live, the few dead ones aren't worth a look-up for each entry."""
        sample = memoryview(entries)[:_SAMPLE_BYTES]
        if self._is_thinning or len(self._sieve.keep(sample)) < len(sample):
            return self._sieve.keep(entries)
        return entries

    def may_merge(self, start: int, end: int) -> bool:
        runs = [run for run in self.set.runs if start <= run.coverage.start < end]
        if sum(run.coverage.end - run.coverage.start for run in runs) < end - start:
            return False  # a merge would hide the loss of a damaged run
        space = self._shard.log.space
        # Thinning gives space back, so it may use the reserve.
        held_back = space.reserve_bytes if len(runs) > 1 else 0
        return self._live_entries(runs) * KEY_ENTRY_BYTES <= space.free_bytes() - held_back

    def is_worth_merging(self, runs: Sequence[Run]) -> bool:
        return len(runs) >= _LARGE_FAN_IN or self._live_entries(runs) < _LARGE_ENTRIES

    async def rebuild(self, start: int, end: int) -> list[Run]:
        self._on_damage("one of its runs is damaged")
        return []

    async def write(self, start: int, end: int, chunks: AsyncIterable[Bytes]) -> Run:
        """For a merge."""

        async def pieces() -> AsyncIterator[Bytes]:
            gathered: list[Bytes] = []
            async for chunk in chunks:
                gathered.append(chunk)
                if len(gathered) == _CHUNKS_PER_WRITE:
                    yield b"".join(gathered)
                    gathered = []
            yield b"".join(gathered)
            # Or a crash could undo a trim whose entries are gone.
            await self._shard.sync()

        self._is_thinning = any(start <= first < end for first in self._wasteful)
        self._wasteful = {
            first: live for first, live in self._wasteful.items() if not start <= first < end
        }
        run = await super().write(start, end, pieces())
        # Entries may have died since they were copied.
        self._shard.keys.review_due = True
        return run

    def _live_entries(self, runs: Sequence[Run]) -> float:
        return sum(run.count * self._wasteful.get(run.coverage.start, 1) for run in runs)

    def _condemn(self, run: Run, live_share: float) -> None:
        if run in self.set.runs:
            self._wasteful[run.coverage.start] = live_share
