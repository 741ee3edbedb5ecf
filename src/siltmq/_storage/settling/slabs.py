"""Settling's first half for small batches: segments are cut into slabs, sorted in memory.

Each slab becomes a scratch file, which is never synced. So all reading and writing is sequential,
however small the batches are, and memory is bounded, however large the segment.
"""

from array import array
from bisect import bisect_right
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext

from siltmq._errors import DamageError
from siltmq._kernels.frame import HEADER_BYTES
from siltmq._kernels.memtable import MemTable
from siltmq._kernels.pieces import UnsoundError, select
from siltmq._kernels.spans import SPAN_BYTES, index_frame
from siltmq._loop.turns import Turns
from siltmq._records.compression import scratch_buffer
from siltmq._storage.disk.interface import TEMPORARY_SUFFIX, File, discard
from siltmq._storage.files.damage import damage_at
from siltmq._storage.files.settled import FileDamageError, blaming
from siltmq._storage.index.merging import sorted_chunks
from siltmq._storage.index.run import Run
from siltmq._storage.log.frames import Frame, FrameKind
from siltmq._storage.log.scanner import Gap, Scanner
from siltmq._storage.positions import offset_of, position_in
from siltmq._storage.settling.inputs import Inputs, step_bytes
from siltmq._storage.settling.output import Output
from siltmq._storage.shard import Shard

SLAB_BYTES = 32 << 20
SLAB_ENTRIES = 1 << 18
_READ_BYTES = 1 << 20

Spend = Callable[[int], Awaitable[None]]


@asynccontextmanager
async def sorted_slabs(
    shard: Shard, segments: Sequence[int], spend: Spend
) -> AsyncIterator[Inputs]:
    """Raises FileDamageError unless every frame and live batch is sound. It trusts no index."""
    slabs = _Slabs(shard, segments[0])
    try:
        for number in segments:
            async for frame in _frames(shard, number, spend):
                await slabs.add(frame)
        await slabs.finish()
        yield Inputs.of_runs(shard, slabs.runs, nullcontext)
    finally:
        slabs.runs.clear()
        while slabs.files:
            # The descriptor goes first, so that freeing the pages is left to the thread.
            await discard(shard.files.disk, slabs.files.pop().path)


async def _frames(shard: Shard, number: int, spend: Spend) -> AsyncIterator[Frame]:
    files, turns, done = shard.files, Turns(), 0
    with blaming(files, number):
        file, position = files.segment(number), position_in(number)
        async for found in Scanner(file, files.manifest.tag, _READ_BYTES).scan(position):
            if isinstance(found, Gap):
                raise DamageError(f"{files.describe(found.start)} is damaged")
            position = found.end
            if found.header.batch_count:
                yield found
            is_last = found.header.kind == FrameKind.SEAL
            if is_last or offset_of(position) - done >= _READ_BYTES:
                await spend(offset_of(position) - done)
                done = offset_of(position)
                if position <= shard.log.hot.start and (is_last or done % SLAB_BYTES < _READ_BYTES):
                    file.drop_cache(0, done)
            if is_last:
                return
            await turns.step()
        raise DamageError(f"{files.locate(number)} ends early, at byte {offset_of(position)}")


class _Slabs:
    def __init__(self, shard: Shard, first_segment: int) -> None:
        self.runs: dict[int, Run] = {}
        self.files: list[File] = []
        self._shard = shard
        self._first_segment = first_segment
        self._arena = scratch_buffer(SLAB_BYTES)
        self._size = 0
        # Of each payload, in the arena and in the log.
        self._starts, self._positions = array("Q"), array("Q")
        self._table = MemTable(SPAN_BYTES)

    async def add(self, frame: Frame) -> None:
        header, payload = frame
        if self._size + len(payload) > SLAB_BYTES or len(self._table) >= SLAB_ENTRIES:
            await self._write()
        if len(payload) > len(self._arena):
            self._arena = scratch_buffer(len(payload))
        self._arena[self._size : self._size + len(payload)] = payload
        policies = self._shard.environment.policies
        index_frame(self._table, payload, header.batch_count, self._size, header.time_ms, policies)
        self._starts.append(self._size)
        self._positions.append(header.position + HEADER_BYTES)
        self._size += len(payload)

    async def finish(self) -> None:
        await self._write()
        self._arena = memoryview(b"")

    async def _write(self) -> None:
        if not self._size:
            return
        files, environment, number = self._shard.files, self._shard.environment, len(self.files)
        path = files.directory / f"slab-{self._first_segment}-{number}{TEMPORARY_SUFFIX}"
        file = files.disk.create(path)
        self.files.append(file)
        output = Output(file, files.manifest.tag, number)
        async for chunk in sorted_chunks(self._table, len(self._table)):
            for _, pieces in select(
                chunk, self._shard.ledger, environment.policies, step_bytes(self._shard), False
            ):
                pieces.find_in(self._arena)
                try:
                    await output.add(pieces)
                except UnsoundError as error:
                    raise self._damage_at(error.args[0]) from None
        await output.finish(with_shares=False)
        environment.counters.scratch_bytes += output.size
        self.runs[number] = await Run.open(str(path), lambda: file, output.size)
        self._size, self._table = 0, MemTable(SPAN_BYTES)
        del self._starts[:], self._positions[:]

    def _damage_at(self, start: int) -> FileDamageError:
        frame = bisect_right(self._starts, start) - 1
        return damage_at(self._shard.files, self._positions[frame] + start - self._starts[frame])
