"""Replaces segments or settled files by settled files that hold what is live in them."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager

from siltmq._kernels.cleaning import Cleaner
from siltmq._kernels.spans import SPAN_BYTES
from siltmq._records.compression import scratch_buffer
from siltmq._storage.disk.interface import UncertainError, discard, in_steps
from siltmq._storage.files.manifest import Settled
from siltmq._storage.files.settled import blaming
from siltmq._storage.index.horizon import Horizon
from siltmq._storage.index.spans import renumbered
from siltmq._storage.settling.census import usage_in
from siltmq._storage.settling.cover import Cover
from siltmq._storage.settling.inputs import Inputs
from siltmq._storage.settling.output import Output
from siltmq._storage.settling.slabs import Spend, sorted_slabs
from siltmq._storage.settling.throttle import Throttle
from siltmq._storage.shard import Shard
from siltmq._storage.tiers.places import name_of

# A file's index stays in memory until the file is finished.
MAX_FILE_ENTRIES = 3 << 17
# Stretches of one queue that are this long are read where they lie, without slabs.
COARSE_BYTES = 8 << 10
_PREFETCH_BYTES = 2 << 20
_LEAST_LIVE_TO_PREFETCH = 1 / 8
_LEAST_FILE_BYTES = 128 << 20
_SYNC_BYTES = 32 << 20
_OUTRANKED_SYNC_BYTES = 512 << 10


def file_bytes(shard: Shard) -> int:
    """The size that the shard's settled files aim at."""
    return shard.log.space.limit_file(max(shard.rolling.segment_bytes, _LEAST_FILE_BYTES))


async def settle(shard: Shard, segments: Sequence[int], throttle: Throttle) -> None:
    """For claimed, sealed segments. After any error, FileDamageError too, nothing has changed."""
    seals = [shard.state.seals[number] for number in segments]
    times = min(seal.oldest_ms for seal in seals), max(seal.newest_ms for seal in seals)
    origin = Settled(0, 0, 0, 0, 0, segments[0], segments[-1] + 1, *times)

    async def copy_by_index(horizon: Horizon) -> bool:
        # The index is not trusted: it must account for every byte, and each batch is verified.
        usages = await usage_in(shard, horizon)
        if [usage.size for usage in usages] != batch_bytes:
            return False
        work = _Rewrite(shard, origin, throttle.settled)
        async with work.replacing(segments):
            for number, usage in zip(segments, usages, strict=True):
                if usage.live >= usage.size * _LEAST_LIVE_TO_PREFETCH:
                    await _prefetch(shard, number, throttle.settled)
            await work.copy(Inputs.of_segments(shard, horizon), None)
        return True

    await shard.sync()
    batch_bytes = [seal.batch_bytes for seal in seals]
    is_coarse = sum(batch_bytes) >= COARSE_BYTES * sum(seal.switches for seal in seals)
    if not (is_coarse and await shard.index.survey(copy_by_index, segments)):
        work = _Rewrite(shard, origin, throttle.settled)
        async with (
            work.replacing(segments),
            sorted_slabs(shard, segments, throttle.settled) as slabs,
        ):
            await work.copy(slabs, None)


async def rewrite(
    shard: Shard, numbers: Collection[int], throttle: Throttle, cleaner: Cleaner | None = None
) -> list[int]:
    """For claimed settled files on any tier. Returns the new ones, which are on the hot tier."""
    work = _Rewrite(shard, _origin_of(shard, numbers), throttle.rewrote)
    async with work.replacing(numbers):
        await work.copy(await Inputs.open(shard, numbers), cleaner)
    return work.numbers


async def make_way(
    shard: Shard, record: Settled, cover: Cover, rests: Mapping[int, int], throttle: Throttle
) -> None:
    """List an announced object in place of the claimed files that it overlaps.

    `rests` has those files, and whether each has live messages that the object lacks.
    """
    work = _Rewrite(shard, record, throttle.rewrote)
    with shard.adopted.adopting(name_of(record.name)):
        async with work.replacing(rests):
            for number in filter(rests.get, rests):
                work.origin = _origin_of(shard, [number])
                inputs = await Inputs.open(shard, [number])
                inputs.leave_out(cover)
                await work.copy(inputs, None)
            await work.add_object(record, cover)


def _origin_of(shard: Shard, numbers: Collection[int]) -> Settled:
    records = [shard.files.manifest.settled[number] for number in numbers]
    return records[0]._replace(
        first_segment=min(record.first_segment for record in records),
        end_segment=max(record.end_segment for record in records),
        oldest_ms=min(record.oldest_ms for record in records),
        newest_ms=max(record.newest_ms for record in records),
        tier="hot",
        name="",
        stored_as=0,
    )


def _sync_bytes(shard: Shard) -> int:
    return _OUTRANKED_SYNC_BYTES if shard.environment.scheduler.is_upkeep_outranked else _SYNC_BYTES


async def _prefetch(shard: Shard, segment: int, spend: Spend) -> None:
    """Bring a segment into the page cache in order, which any disk is good at."""
    size = shard.state.seals[segment].segment_bytes
    with blaming(shard.files, segment):
        file, buffer = shard.files.segment(segment), scratch_buffer(min(size, _PREFETCH_BYTES))
        for offset in range(0, size, len(buffer)):
            await spend(await file.read_into(buffer, offset))


class _Rewrite:
    def __init__(self, shard: Shard, origin: Settled, spend: Spend) -> None:
        self._shard = shard
        self._files = shard.files
        self.origin = origin
        self._spend = spend
        self.numbers: list[int] = []
        self._finished: list[Settled] = []

    @asynccontextmanager
    async def replacing(self, old: Collection[int]) -> AsyncIterator[None]:
        files = self._files
        try:
            yield
            if self._finished:
                await files.disk.sync_directory(files.directory)
            await self._shard.swap(old, self._finished)
        except Exception as error:
            if not isinstance(error.__cause__, UncertainError):
                for number in set(self.numbers) - files.live:
                    await discard(files.disk, files.segment_path(number))
            raise
        finally:
            files.unlisted.difference_update(self.numbers)
        self._shard.index.tidy()

    async def copy(self, inputs: Inputs, cleaner: Cleaner | None) -> None:
        # The queues that are being compacted get files of their own, since they soon will be again.
        lanes = cleaner.output_lane if cleaner else None
        outputs: dict[tuple[int, int], Output] = {}
        limit = file_bytes(self._shard)
        async for key, pieces in inputs.steps(lanes):
            output = outputs.get(key) or outputs.setdefault(key, self._begin())
            before = output.size
            with inputs.verifying():
                await output.add(pieces, cleaner if key[1] else None)
            if sum(each.entries for each in outputs.values()) >= MAX_FILE_ENTRIES:
                fullest = max(outputs, key=lambda each: outputs[each].entries)
                await self._finish(outputs.pop(fullest), fullest[0])
            elif output.size >= limit:
                await self._finish(outputs.pop(key), key[0])
            elif before // (part := _sync_bytes(self._shard)) != output.size // part:
                await self._sync(output)
            await self._spend(pieces.size)
        while outputs:
            (group, _), output = outputs.popitem()
            await self._finish(output, group)

    async def add_object(self, record: Settled, cover: Cover) -> None:
        """Under a number of this replica's, since its uploader's may be taken here."""
        self.numbers.append(number := self._files.new_settled_number())
        await self._shard.index.shares.add(number, in_steps(renumbered(cover.shares, number)))
        stored_as = record.stored_as or record.number
        self._finished.append(record._replace(number=number, stored_as=stored_as))

    def _begin(self) -> Output:
        files, number = self._files, self._files.new_settled_number()
        self.numbers.append(number)
        return Output(files.disk.create(files.segment_path(number)), files.manifest.tag, number)

    async def _sync(self, output: Output) -> None:
        """In parts, so that the log's syncs never queue behind much, and the cache is spared."""
        await output.file.sync()
        output.file.drop_cache(0, 0)

    async def _finish(self, output: Output, group: int) -> None:
        shares = await output.finish()
        await self._sync(output)
        await self._shard.index.shares.add(output.number, in_steps(shares))
        self._shard.environment.counters.settled_bytes += output.size
        self._finished.append(
            self.origin._replace(
                number=output.number,
                size=output.size,
                crc=output.crc,
                shares=len(shares) // SPAN_BYTES,
                group=group,
            )
        )
