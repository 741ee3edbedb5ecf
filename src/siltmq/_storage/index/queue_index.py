"""Finds a queue's batches by offset or by time, in the log and in settled files alike.

For the log, each run covers a range, and the memory tables cover the rest. A range whose run is
missing, damaged or ahead of the log is indexed again from the segments.
"""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection
from contextlib import aclosing
from typing import NoReturn, Self, TypeVar

from siltmq._errors import DamageError, ErrorCode, RefusedError
from siltmq._kernels import Bytes
from siltmq._kernels.entries import lower_bound
from siltmq._kernels.memtable import MemTable
from siltmq._kernels.policies import Policies
from siltmq._kernels.spans import SPAN_BYTES, keep_files
from siltmq._loop.tasks import Chore
from siltmq._storage.cache.cached_file import RemoteIndex
from siltmq._storage.cache.visit import NotReadyError, Visit
from siltmq._storage.files.settled import FileDamageError, ReplacedError, blaming, open_spans
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.index.building import LogSource
from siltmq._storage.index.horizon import Horizon
from siltmq._storage.index.run import BLOCK_ENTRIES, LOWEST, RunDamageError
from siltmq._storage.index.run_set import RunSet
from siltmq._storage.index.shares import ShareIndex
from siltmq._storage.index.spans import Share, Span
from siltmq._storage.log.frames import Frame
from siltmq._storage.log.milestone import shard_closed
from siltmq._storage.positions import is_settled, position_in, segment_of

log = logging.getLogger(__name__)

T = TypeVar("T")

_NO_END = 2**63 - 1
_MAX_PINNED_RUNS = 48


class QueueIndex:
    def __init__(self, source: LogSource) -> None:
        self.tables = [MemTable(SPAN_BYTES)]
        """Oldest first. The last one fills; the one before stays, for readers a little behind."""
        self.on_damage: Callable[[DamageError], None] = log.error
        self.log_runs = RunSet(source)
        self.shares = ShareIndex(source.files, lambda damage: self.on_damage(damage))
        self._source = source
        self._files = source.files
        self._table_start = self._kept_start = 0
        self._frozen: deque[tuple[int, int, MemTable]] = deque()
        self._storing = asyncio.Lock()
        self.is_closed = False
        self._completion_errors: deque[Exception] = deque(maxlen=1)
        self._completion = Chore(self.shares.complete, self._completion_errors.append)

    @classmethod
    async def open(
        cls, files: ShardFiles, end: int, policies: Policies, table_entries: int
    ) -> Self:
        """Cover the log up to `end`, all of which must be synced."""
        source = LogSource(files, policies, table_entries)
        index = cls(source)
        await index.log_runs.load(end)
        await index.shares.load()
        index._table_start = end
        for start, stop in index.log_runs.holes(end):
            if source.count_files(start, min(stop, files.manifest.snapshot)):
                log.warning("Rebuilding the index in %s from the log", source.directory)
            if stop < end:
                index.log_runs.add(*await source.rebuild(start, stop))
            else:
                # The tail stays in memory, so that a start needs no room on the disk.
                runs, index._table_start, index.tables[0] = await source.scan(start, stop)
                index.log_runs.add(*runs)
        index.tidy()
        return index

    async def close(self) -> None:
        self.is_closed = True
        await self._completion.cancel()
        await self.log_runs.close()
        await self.shares.set.close()

    def add(self, frame: Frame) -> None:
        self._source.add(self.tables[-1], frame)

    @property
    def is_full(self) -> bool:
        return len(self.tables[-1]) >= self._source.table_entries

    @property
    def stored_end(self) -> int:
        return self._frozen[0][0] if self._frozen else self._table_start

    def freeze(self, position: int) -> None:
        """Start a new memory table. The log before `position` is in the old one."""
        if position > self._table_start:
            self._frozen.append((self._table_start, position, self.tables[-1]))
            self._kept_start, self._table_start = self._frozen[0][0], position
            self.tables[:] = [*(table for _, _, table in self._frozen), MemTable(SPAN_BYTES)]

    async def store_frozen(self, synced: int) -> None:
        async with self._storing:
            while self._frozen and self._frozen[0][1] <= synced:
                self.log_runs.add(await self._source.from_table(*self._frozen[0]))
                self._frozen.popleft()
        self.log_runs.tidy()

    def forget_segments(self, numbers: Collection[int]) -> None:
        """Call it before segments go, so that no memory table points into them."""
        if numbers and self._kept_start < position_in(max(numbers) + 1):
            self.tables[:] = self._unstored_tables()

    def tidy(self) -> None:
        self.log_runs.tidy()
        self.shares.set.tidy()

    async def survey(
        self, work: Callable[[Horizon], Awaitable[T]], numbers: Collection[int] = ()
    ) -> T:
        """Call `work` with all entries, and again if the index needs mending.

        Or with those of some `numbers`: either segments or settled files.
        """
        while True:
            try:
                if not numbers or is_settled(min(numbers)):
                    await self.shares.complete()
                    if len(self.shares.set.runs) > _MAX_PINNED_RUNS:
                        await self.shares.set.finish_tidying()
                    if self.shares.lacks_files:
                        continue
                return await work(self._horizon(numbers))
            except RunDamageError as damage:
                await self._repair(damage)

    async def entries(
        self, queue: int, offset: int, time_ms: int = LOWEST, visit: Visit | None = None
    ) -> AsyncGenerator[Bytes, None]:
        """A queue's spans from the one that holds `offset`. Some below `time_ms` are skipped.

        Raises DamageError for a settled file's own index, and RefusedError if a tier is down.
        With a `visit`, it raises NotReadyError in place of waiting for the object store.
        """
        while not self.is_closed:
            version = self._files.version
            try:
                try:
                    async with aclosing(self._walk(queue, offset, time_ms, visit)) as chunks:
                        async for chunk in chunks:
                            if not self._is_as_of(version):
                                break
                            yield chunk
                            offset = Span.at(chunk, -1).last_offset + 1
                    if self._is_as_of(version):
                        return
                except RunDamageError as damage:
                    await self._repair(damage)
            except ReplacedError:
                continue
            except FileDamageError as damage:
                if not self.is_closed:
                    self.on_damage(damage)
                    raise
            except OSError as error:
                raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, str(error)) from error
        raise shard_closed()

    def _is_as_of(self, version: int) -> bool:
        """A closed index has no runs, and a reader would take what it lacks for compacted."""
        return version == self._files.version and not self.is_closed

    async def _walk(
        self, queue: int, offset: int, time_ms: int, visit: Visit | None
    ) -> AsyncGenerator[Bytes, None]:
        while True:
            # As of the look-up, since somebody else may complete the index meanwhile.
            lacks_files = self.shares.lacks_files
            share = await self.shares.first(queue, offset, time_ms)
            end = share.base_offset if share else _NO_END
            if offset < end:
                async with aclosing(self._log_spans(queue, offset, time_ms)) as chunks:
                    async for chunk in chunks:
                        if not (before := _before(chunk, queue, end)):
                            break
                        if lacks_files and offset < Span.at(before, 0).base_offset:
                            await self._complete_shares(visit)
                        yield before
                        offset = Span.at(before, -1).last_offset + 1
                if lacks_files and offset < end:
                    await self._complete_shares(visit)
            if share is None:
                return
            async with aclosing(self._settled_spans(share, offset, time_ms, visit)) as chunks:
                async for chunk in chunks:
                    yield chunk
            offset = share.last_offset + 1

    async def _complete_shares(self, visit: Visit | None) -> NoReturn:
        """A gap is no damage while a file that may fill it is not indexed."""
        if visit and any(map(self._files.is_remote, self.shares.unindexed)):
            if self._completion_errors:
                visit.failures[self] = self._completion_errors.pop()
            if self not in visit.failures:
                self._completion.start()
            raise visit.failures.get(self, NotReadyError)
        await self.shares.complete()
        raise ReplacedError

    async def _log_spans(
        self, queue: int, offset: int, time_ms: int
    ) -> AsyncGenerator[Bytes, None]:
        runs, tables = self.log_runs.runs, self._unstored_tables()
        for run in runs:
            async for block in run.scan(queue, offset, time_ms):
                if live := keep_files(block, self._files.live):
                    yield live
        for table in tables:
            while chunk := table.read(queue, offset, BLOCK_ENTRIES):
                yield chunk
                offset = Span.at(chunk, -1).last_offset + 1

    async def _settled_spans(
        self, share: Share, offset: int, time_ms: int, visit: Visit | None
    ) -> AsyncGenerator[Bytes, None]:
        number = segment_of(share.position)
        file = None
        if self._files.is_remote(number):
            file = RemoteIndex(self._files.cached(number), share.queue, visit)
        run = await open_spans(self._files, number, file)
        with blaming(self._files, number):
            async for block in run.scan(share.queue, max(offset, share.base_offset), time_ms, file):
                if not (spans := _before(block, share.queue, share.last_offset + 1)):
                    return
                yield spans

    def _unstored_tables(self) -> list[MemTable]:
        return [*(table for _, _, table in self._frozen), self.tables[-1]]

    def _horizon(self, numbers: Collection[int]) -> Horizon:
        runs, tables = [*self.log_runs.runs, *self.shares.set.runs], self._unstored_tables()
        if not numbers:
            return Horizon(self._files.live, runs, tables)
        start, end = position_in(min(numbers)), position_in(max(numbers) + 1)
        runs = [run for run in runs if start < run.coverage.end and run.coverage.start < end]
        return Horizon(frozenset(numbers), runs, [] if is_settled(min(numbers)) else tables)

    async def _repair(self, damage: RunDamageError) -> None:
        await (self.log_runs if self.log_runs.owns(damage) else self.shares.set).repair(damage)


def _before(spans: Bytes, queue: int, end_offset: int) -> Bytes:
    return spans[: lower_bound(spans, SPAN_BYTES, queue, end_offset) * SPAN_BYTES]
