"""Reads through a filter: the index rules spans out, and a kernel sifts the batches of the rest."""

from collections.abc import Sequence
from typing import NamedTuple

from siltmq._kernels import Bytes
from siltmq._kernels.plan import Plan
from siltmq._kernels.reads import Reads
from siltmq._kernels.replacing import recordless, replace, unfiltered
from siltmq._kernels.route import Lens, Route
from siltmq._kernels.sieve import count_plain, last_of
from siltmq._records.batch import Batch, build_stand_in, split_batches
from siltmq._records.filters import Filter
from siltmq._storage.reading.batches import body_of, is_delivered, record_turns, walk
from siltmq._storage.reading.queues import read_one
from siltmq._storage.reading.shards import Shards, require_shard
from siltmq._storage.shard import Shard

# Work is counted in bytes that a simple filter walks over. One call stops after about this much.
MAX_WORK = 128 << 20
_STEP_WORK = 1 << 20
# What is left of a compressed batch may be compressed again, which is slower than any walk.
_DEFLATE_WEIGHT = 16
# One call stops inflating after about this much.
_MAX_INFLATED_BYTES = 4 << 20
_MAX_SPANNED = 2**31 - 1  # offsets, by one batch


class Matches(NamedTuple):
    batches: list[Batch]
    next_offset: int
    """Every match before it is among them."""


class _Unfiltered(NamedTuple):
    """An answer of a plan, as `unfiltered` explains."""

    number: int
    shard_id: int
    queue: int
    offset: int
    next_offset: int
    epoch: int
    wanted: Filter


class _Filtered(NamedTuple):
    batches: bytes
    records: int
    next_offset: int
    epoch: int


async def matching_offsets(batch: Batch, wanted: Filter, from_offset: int = 0) -> Sequence[int]:
    body = await body_of(batch)
    return await walk(
        len(body) * wanted.weight, lambda: wanted.offsets_in(batch, body, from_offset)
    )


async def narrow(batch: Batch, wanted: Filter, from_offset: int = 0) -> Batch | None:
    """A batch of only the matching records, at their own offsets. None if there are none."""
    return (await _narrow(batch, wanted, from_offset))[0]


async def read_matching(
    shard: Shard, queue: int, offset: int, wanted: Filter, max_bytes: int, *, only_committed: bool
) -> Matches:
    """The matching records from `offset` on, among about `max_bytes` of batches that may have any.

    There may be none though the queue goes on: it has ended only when `next_offset` stays put.
    """
    found = await _Sifter(only_committed, MAX_WORK).read(shard, queue, offset, wanted, max_bytes)
    return Matches(list(split_batches(found.batches)), found.next_offset)


async def read_inflated(
    shard: Shard, queue: int, offset: int, wanted: Filter, max_bytes: int, *, backlogs: int
) -> tuple[bytes, int, int]:
    """As `read_matching`, of what is committed, for a reader that is likely to go on from there.

    Returns uncompressed batches, the number of their records, and the next offset.
    `backlogs` is for `read_queues`.
    """
    sifter = _Sifter(True, _MAX_INFLATED_BYTES * wanted.weight, inflates=True)
    return (await sifter.read(shard, queue, offset, wanted, max_bytes, backlogs))[:3]


async def filter_answers(plan: Plan, shards: Shards, reads: Reads) -> None:
    """Leave only the matches in what a fetch has read for views.

    Aborted records go too, since the marker that would end them may have been skipped. A stand-in
    takes the reader past what follows the last match.
    """
    answers = list(map(_Unfiltered._make, unfiltered(plan)))
    sifter = _Sifter(reads.only_committed, MAX_WORK // max(1, len(answers)))
    for answer in answers:
        stored = plan.outcome(answer.number)[1]
        found = await sifter.run(require_shard(shards, answer.shard_id), answer, stored)
        batches, start = found.batches, answer.offset
        if batches:
            start = Batch(last_of(batches)).header.end_offset
        if rest := range(start, found.next_offset)[-_MAX_SPANNED:]:
            is_alone = reads.hides_markers and not batches
            batches += (_lone_stand_in if is_alone else build_stand_in)(rest, found.epoch)
        replace(plan, answer.number, batches, found.records)


def mark_recordless(plan: Plan) -> None:
    """Send a marker in place of the empty batches that held messages and compaction leave."""
    for number, offsets, epoch in recordless(plan):
        replace(plan, number, _lone_stand_in(offsets[-_MAX_SPANNED:], epoch), 0)


def _lone_stand_in(offsets: range, epoch: int) -> bytes:
    """For an answer without records. It has a marker, if there is an offset before it for one.

    librdkafka takes an answer with neither a record nor a marker for one that was cut short. It
    doubles its limit each time, and after ten gives the application an error for each.
    The marker lies before the offset that was asked for. A consumer that closes would commit past
    any other, and so past the messages that it has fetched and not yet handed out.
    """
    if offsets.start == 0 or len(offsets) == _MAX_SPANNED:
        return build_stand_in(offsets, epoch)
    return build_stand_in(range(offsets.start - 1, offsets.stop), epoch, has_marker=True)


def _as_view(queue: int, offset: int, wanted: Filter, max_bytes: int) -> tuple[Route, Reads]:
    source, route, reads = Route(), Route(), Reads()
    source.extend(queue, 1, [0])
    route.lens = Lens(source, wanted)
    reads.want("", 0, offset, max_bytes)
    return route, reads


class _Sifter:
    def __init__(self, only_committed: bool, max_work: int, *, inflates: bool = False) -> None:
        """`max_work` is for each run, which still gets past one batch."""
        self._only_committed = only_committed
        self._max_work = max_work
        self._narrow = _inflate if inflates else _narrow
        self._turns = record_turns()

    async def read(
        self,
        shard: Shard,
        queue: int,
        offset: int,
        wanted: Filter,
        max_bytes: int,
        backlogs: int = 0,
    ) -> _Filtered:
        route, reads = _as_view(queue, offset, wanted, max_bytes)
        reads.only_committed = self._only_committed
        while True:
            plan, stored = await read_one(shard, route, reads, max_bytes, backlogs)
            if not (answers := unfiltered(plan)):
                return _Filtered(b"", 0, offset, -1)
            found = await self.run(shard, _Unfiltered(*answers[0]), stored)
            if not plan.is_outdated:
                return found

    async def run(self, shard: Shard, answer: _Unfiltered, stored: bytes) -> _Filtered:
        data, parts, records, done, spent = memoryview(stored), list[Bytes](), 0, 0, 0
        if answer.wanted.matches_all and (records := count_plain(stored, answer.offset)):
            parts, done = [stored], len(stored)  # which joins without a copy
        while done < len(data) and spent < self._max_work:
            part, count, size, work = await self._step(shard, answer, data[done:])
            parts.append(part)
            records, done, spent = records + count, done + size, spent + work
            await self._turns.step(work)
        await self._turns.step()
        reached = answer.next_offset, answer.epoch
        if done:
            last = Batch(last_of(data[:done])).header
            if done < len(data) or last.end_offset > answer.next_offset:
                reached = last.end_offset, last.leader_epoch
        return _Filtered(b"".join(parts), records, *reached)

    async def _step(
        self, shard: Shard, answer: _Unfiltered, data: memoryview
    ) -> tuple[Bytes, int, int, int]:
        """For the first few batches: their matches, how many, and their own size and the work."""
        wanted, takes_all = answer.wanted, not self._only_committed
        part, count, size = wanted.narrow_plain(
            data, answer.offset, _STEP_WORK // wanted.weight, takes_all
        )
        if size:
            return part, count, size, size * wanted.weight
        batch, narrowed, work = Batch(data), None, 0
        if takes_all or is_delivered(shard, answer.queue, batch):
            narrowed, work = await self._narrow(batch, wanted, answer.offset)
        if narrowed is None:
            return b"", 0, len(batch.data), work
        return narrowed.data, narrowed.header.record_count, len(batch.data), work


async def _narrow(batch: Batch, wanted: Filter, from_offset: int) -> tuple[Batch | None, int]:
    """Also returns the work that it may have taken."""
    body = await body_of(batch)
    work = len(body) * (wanted.weight + (_DEFLATE_WEIGHT if batch.header.codec else 0))
    return await walk(work, lambda: wanted.narrow(batch, body, from_offset)), work


async def _inflate(batch: Batch, wanted: Filter, from_offset: int) -> tuple[Batch | None, int]:
    body = await body_of(batch)
    work = len(body) * wanted.weight
    return await walk(work, lambda: wanted.narrow_inflated(batch, body, from_offset)), work
