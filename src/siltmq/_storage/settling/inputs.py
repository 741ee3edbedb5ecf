"""The files that a rewrite reads, and how it loads their batches in queue order."""

from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import NamedTuple, Self

from siltmq._errors import DamageError
from siltmq._kernels import Bytes
from siltmq._kernels.pieces import Pieces, UnsoundError, select
from siltmq._kernels.spans import SPAN_BYTES, verify_span
from siltmq._loop.turns import Turns
from siltmq._storage.disk.interface import Readable, read_bytes
from siltmq._storage.files.settled import blaming, open_spans
from siltmq._storage.index.horizon import Horizon
from siltmq._storage.index.merging import blocks_per_read, merged
from siltmq._storage.index.run import Run
from siltmq._storage.index.spans import Span
from siltmq._storage.positions import offset_of, segment_of
from siltmq._storage.settling.cover import Cover, cut
from siltmq._storage.shard import Shard
from siltmq._storage.tiers.windows import Windowed

STEP_BYTES = 2 << 20
_OUTRANKED_STEP_BYTES = 256 << 10
_MAX_GAP_BYTES = 8 << 10

Lanes = Callable[[int, int], int | None]
Blame = Callable[[int], AbstractContextManager[object]]


def step_bytes(shard: Shard) -> int:
    return _OUTRANKED_STEP_BYTES if shard.environment.scheduler.is_upkeep_outranked else STEP_BYTES


class Input(NamedTuple):
    name: str
    file: Readable


class Inputs:
    """Claimed files, or slabs, which have numbers of their own; and their spans in queue order."""

    def __init__(
        self, shard: Shard, inputs: Mapping[int, Input], spans: AsyncIterator[Bytes], blame: Blame
    ) -> None:
        self._shard = shard
        self._inputs = inputs
        self._spans = spans
        self._blame = blame

    @classmethod
    async def open(cls, shard: Shard, numbers: Collection[int]) -> Self:
        """Settled files."""
        runs = {number: await open_spans(shard.files, number) for number in numbers}
        return cls.of_runs(shard, runs, partial(blaming, shard.files))

    @classmethod
    def of_runs(cls, shard: Shard, runs: Mapping[int, Run], blame: Blame) -> Self:
        async def spans(number: int) -> AsyncIterator[Bytes]:
            with blame(number):
                async for chunk in runs[number].chunks(blocks, inputs[number].file):
                    yield chunk

        inputs, blocks = {}, blocks_per_read(len(runs))
        for number, run in runs.items():
            with blame(number):
                file = run.pin()
                if shard.files.is_remote(number):
                    file = Windowed(file, shard.files.manifest.settled[number].size)
                inputs[number] = Input(run.name, file)
        return cls(shard, inputs, merged([spans(number) for number in runs], SPAN_BYTES), blame)

    @classmethod
    def of_segments(cls, shard: Shard, horizon: Horizon) -> Self:
        files, inputs = shard.files, {}
        for number in horizon.numbers:
            with blaming(files, number):
                inputs[number] = Input(files.locate(number), files.segment(number))
        return cls(shard, inputs, horizon.chunks(), partial(blaming, files))

    def leave_out(self, cover: Cover) -> None:
        """For settled files. Their steps may then raise CompactedError."""
        self._spans = self._outside(cover, self._spans)

    async def steps(self, lanes: Lanes | None) -> AsyncIterator[tuple[tuple[int, int], Pieces]]:
        """Their live batches, loaded, after the retention group and lane that they belong to."""
        ledger, policies = self._shard.ledger, self._shard.environment.policies
        async for chunk in self._spans:
            steps = select(chunk, ledger, policies, step_bytes(self._shard), True, lanes)
            steps.reverse()
            while steps:  # each is let go as soon as it is done
                key, pieces = steps.pop()
                await self._load(pieces)
                yield key, pieces

    @contextmanager
    def verifying(self) -> Iterator[None]:
        """Names the file of a batch that turns out to be damaged."""
        try:
            yield
        except UnsoundError as error:
            (position,) = error.args
            name = self._inputs[segment_of(position)].name
            with self._blame(segment_of(position)):
                raise DamageError(f"{name} at byte {offset_of(position)} is damaged") from None

    async def _outside(self, cover: Cover, chunks: AsyncIterator[Bytes]) -> AsyncIterator[Bytes]:
        turns = Turns(512)
        async for chunk in chunks:
            kept = list[Span]()
            for index in range(len(chunk) // SPAN_BYTES):
                span = Span.at(chunk, index)
                first, end = self._shard.ledger.bounds(span.queue)
                parts = [part for part in cover.outside(span) if first < min(part.stop, end)]
                if parts == [range(span.base_offset, span.last_offset + 1)]:
                    kept.append(span)
                elif parts:
                    kept += cut(span, await self._read(span), parts)
                    await turns.step(span.size >> 7)
                await turns.step()
            yield b"".join(span.pack() for span in kept)

    async def _read(self, span: Span) -> bytes:
        with self._blame(number := segment_of(span.position)):
            data = await read_bytes(self._inputs[number].file, offset_of(span.position), span.size)
        with self.verifying():
            if not verify_span(span.pack(), data):
                raise UnsoundError(span.position)
        return bytes(data)

    async def _load(self, pieces: Pieces) -> None:
        def is_cached(position: int, buffer: memoryview) -> bool:
            return self._inputs[segment_of(position)].file.read_cached(buffer, offset_of(position))

        # A miss starts the read, so all of them are under way before the first is waited for.
        missed = [read for read in pieces.lay_out(_MAX_GAP_BYTES) if not is_cached(*read)]
        for position, buffer in missed:
            if not is_cached(position, buffer):
                with self._blame(number := segment_of(position)):
                    filled = await self._inputs[number].file.read_into(buffer, offset_of(position))
                buffer[filled:] = bytes(len(buffer) - filled)
