"""A shard's spans and shares as of one moment, for the work that looks at every queue."""

from collections.abc import AsyncIterator, Sequence

from siltmq._kernels.memtable import MemTable
from siltmq._kernels.spans import SPAN_BYTES, keep_files
from siltmq._storage.index.merging import blocks_per_read, merged, sorted_chunks
from siltmq._storage.index.run import Run


class Horizon:
    def __init__(
        self, numbers: frozenset[int], runs: Sequence[Run], tables: Sequence[MemTable]
    ) -> None:
        self.numbers = numbers
        """The files that it describes."""
        self._runs = [(run, run.pin()) for run in runs]
        self._tables = [(table, len(table)) for table in tables if len(table)]

    async def chunks(self) -> AsyncIterator[bytes]:
        """In order of queue and offset. Raises RunDamageError."""
        blocks = blocks_per_read(len(self._runs))
        inputs = [run.chunks(blocks, file) for run, file in self._runs]
        inputs += [sorted_chunks(table, count) for table, count in self._tables]
        async for chunk in merged(inputs, SPAN_BYTES):
            yield keep_files(chunk, self.numbers)
