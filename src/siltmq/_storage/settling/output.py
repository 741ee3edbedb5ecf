"""Writes one settled file: its batches, its shares, then its spans."""

import asyncio
from collections.abc import AsyncIterable

from siltmq._kernels import Bytes
from siltmq._kernels.cleaning import Cleaner
from siltmq._kernels.crc import crc32c
from siltmq._kernels.filling import Filler
from siltmq._kernels.pieces import Pieces
from siltmq._kernels.spans import SPAN_BYTES
from siltmq._storage.disk.interface import File, in_steps
from siltmq._storage.index.run import Coverage, encode_run
from siltmq._storage.positions import position_in

# A file is finished before it has this many.
_EXPECTED_ENTRIES = 1 << 19


class Output:
    def __init__(self, file: File, tag: int, number: int) -> None:
        self.file = file
        self.number = number
        self.size = 0
        self.crc = 0
        self._coverage = Coverage(tag, position_in(number), position_in(number + 1))
        self._filler = Filler(position_in(number), _EXPECTED_ENTRIES)

    @property
    def entries(self) -> int:
        return self._filler.entries

    async def add(self, pieces: Pieces, cleaner: Cleaner | None = None) -> None:
        """Raises UnsoundError."""
        if cleaner:  # it inflates batches, which can take long
            await self._write(await asyncio.to_thread(self._filler.copy, pieces, cleaner))
        else:
            await self._write(self._filler.copy(pieces, None))

    async def finish(self, *, with_shares: bool = True) -> Bytes:
        """Write the index, and return the shares."""
        data, shares, spans = self._filler.finish()
        await self._write(data)
        for entries in (shares, spans) if with_shares else (spans,):
            await self._write_all(encode_run(self._coverage, SPAN_BYTES, in_steps(entries)))
        return shares

    async def _write_all(self, chunks: AsyncIterable[Bytes]) -> None:
        async for chunk in chunks:
            await self._write(chunk)

    async def _write(self, data: Bytes) -> None:
        if data:
            self.crc = crc32c(data, self.crc)
            await self.file.write_behind(data, self.size)
            self.size += len(data)
