"""Makes the runs that index the log, from a memory table or from the segments."""

import logging
from bisect import bisect_left
from collections.abc import AsyncIterator

from siltmq._kernels import Bytes
from siltmq._kernels.frame import HEADER_BYTES
from siltmq._kernels.memtable import MemTable
from siltmq._kernels.policies import Policies
from siltmq._kernels.spans import SPAN_BYTES, index_frame, join_frames, keep_files
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.index.merging import sorted_chunks
from siltmq._storage.index.run import Run
from siltmq._storage.index.run_set import INDEX_DIRECTORY, RunSource
from siltmq._storage.log.frames import Frame
from siltmq._storage.log.scanner import Gap, Scanner
from siltmq._storage.positions import position_in, segment_of

log = logging.getLogger(__name__)


class LogSource(RunSource):
    # Settling reads the runs of one segment, and then they are dead.
    max_merged_entries = 1 << 22

    def __init__(self, files: ShardFiles, policies: Policies, table_entries: int) -> None:
        super().__init__(files, files.directory / INDEX_DIRECTORY, SPAN_BYTES)
        self.table_entries = table_entries
        self._policies = policies

    def add(self, table: MemTable, frame: Frame) -> None:
        header = frame.header
        position = header.position + HEADER_BYTES
        index_frame(
            table, frame.payload, header.batch_count, position, header.time_ms, self._policies
        )

    def count_files(self, start: int, end: int) -> int:
        return len(self._segments(start, end))

    def keep(self, entries: Bytes) -> Bytes:
        return keep_files(entries, self.files.live)

    async def rebuild(self, start: int, end: int) -> list[Run]:
        runs, start, table = await self.scan(start, end)
        if self.count_files(start, end):
            runs.append(await self.from_table(start, end, table))
        return runs

    async def scan(self, start: int, end: int) -> tuple[list[Run], int, MemTable]:
        """Index a range of the log: some runs, and a table of the rest with its start.

        Lost frames leave holes, which readers find as damage.
        """
        runs, table = [], MemTable(SPAN_BYTES)
        async for frame in self._frames(start, end):
            if len(table) >= self.table_entries:
                runs.append(await self.from_table(start, frame.header.position, table))
                start, table = frame.header.position, MemTable(SPAN_BYTES)
            self.add(table, frame)
        return runs, start, table

    async def from_table(self, start: int, end: int, table: MemTable) -> Run:
        chunks = sorted_chunks(table, len(table))
        return await self.write(start, end, (join_frames(c, self._policies) async for c in chunks))

    def _segments(self, start: int, end: int) -> tuple[int, ...]:
        segments = self.files.manifest.segments if start < end else ()
        first, last = segment_of(start), segment_of(end - 1)
        return segments[bisect_left(segments, first) : bisect_left(segments, last + 1)]

    async def _frames(self, start: int, end: int) -> AsyncIterator[Frame]:
        for number in self._segments(start, end):
            try:
                scanner = Scanner(self.files.segment(number), self.files.manifest.tag)
            except FileNotFoundError:
                continue  # recovery has reported it, or it has just been settled
            async for found in scanner.scan(max(start, position_in(number)), end):
                if isinstance(found, Gap):
                    log.error("%s is damaged", self.files.describe(found.start))
                else:
                    yield found
