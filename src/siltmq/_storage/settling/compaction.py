"""One round of compaction for the queues that a census found due.

It notes the keys of their dirty messages until its table is full, and then rewrites their files
without the records that those supersede. More keys than fit take more rounds. Each file is swapped
by itself, so a round needs little room; a crash in between only has it done again.

A reader may see a deleted value until the round ends, and must then have `delete.retention.ms` to
reach the tombstone. So that time counts from a deadline, and a round that misses it is done again.
"""

import asyncio
import mmap
from collections.abc import Iterator
from contextlib import suppress

from siltmq._kernels.cleaning import SLOT_BYTES, Cleaner
from siltmq._loop.turns import Turns
from siltmq._records.compression import Inflater, deflate
from siltmq._storage.settling.census import Findings
from siltmq._storage.settling.inputs import Inputs
from siltmq._storage.settling.rewriting import file_bytes, rewrite
from siltmq._storage.settling.throttle import Throttle
from siltmq._storage.shard import Shard

MAX_INPUTS = 64
_STEP_QUEUES = 16_384
_LEAST_ALLOWANCE_MS = 500
_SLOW_BYTES_PER_MS = 10_000


def due_files(findings: Findings) -> list[int]:
    return [number for number, usage in findings.files.items() if usage.first_due_queue >= 0]


async def compact(shard: Shard, findings: Findings, throttle: Throttle) -> bool:
    """The due files must be claimed. Returns whether it leaves work for another round."""
    environment, census = shard.environment, findings.census
    table_bytes = environment.settings.log_cleaner_dedupe_buffer_size
    cleaner = Cleaner(
        census.take_jobs(),
        _key_table(min(table_bytes, 2 * (census.dirty_offsets + 1) * SLOT_BYTES)),
        environment.rng.getrandbits(64),
        environment.clock(),
        Inflater(),
        deflate,
    )
    cleaner.note_aborted(shard.ledger.transactions)
    # The markers of forgotten aborts go. A reader that was told of one would skip what follows.
    await shard.checkpoints.cover_prunings()
    await _note_keys(shard, findings, cleaner)
    end = await asyncio.to_thread(cleaner.drop_idle_jobs)
    if end is None:
        return False
    numbers = [number for number in due_files(findings) if census.first_due(number) < end]

    began_ms = environment.clock()
    deadline_ms = began_ms + _allowance_ms(shard, sum(findings.files[n].live for n in numbers))
    cleaner.finish_by(deadline_ms)
    for bundle in _bundles(shard, numbers):
        await rewrite(shard, bundle, throttle, cleaner)
    finished_ms = environment.clock()
    shard.last_compaction_ms = max(0, finished_ms - began_ms)

    # Another replica, which may not have compacted as far, could yet upload the files that we use.
    forgets = not (shard.standing.is_replicated and environment.settings.tier_cold_url)
    turns = Turns(1)
    while not cleaner.record_progress(shard.ledger, finished_ms, _STEP_QUEUES, forgets):
        await turns.step()
    shard.compactions += 1
    return cleaner.is_full or finished_ms > deadline_ms


def _key_table(size_bytes: int) -> memoryview:
    table = mmap.mmap(-1, size_bytes, flags=mmap.MAP_PRIVATE)
    # It is read at random, and freed on the loop. Not every system has huge pages.
    with suppress(AttributeError, OSError):
        table.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(table)


async def _note_keys(shard: Shard, findings: Findings, cleaner: Cleaner) -> None:
    dirty = await Inputs.open(shard, [n for n, usage in findings.files.items() if usage.is_dirty])
    async for _, pieces in dirty.steps(cleaner.dirty_lane):
        with dirty.verifying():
            await asyncio.to_thread(cleaner.note, pieces)
        if cleaner.is_full:
            return


def _allowance_ms(shard: Shard, size_bytes: int) -> int:
    """A generous guess at how long the rewriting takes. It more than doubles after a bad one."""
    return _LEAST_ALLOWANCE_MS + size_bytes // _SLOW_BYTES_PER_MS + 2 * shard.last_compaction_ms


def _bundles(shard: Shard, numbers: list[int]) -> Iterator[list[int]]:
    records = sorted(
        (shard.files.manifest.settled[number] for number in numbers),
        key=lambda record: (record.first_segment, record.number),
    )
    bundle: list[int] = []
    size = 0
    for record in records:
        if bundle and (size + record.size > file_bytes(shard) or len(bundle) == MAX_INPUTS):
            yield bundle
            bundle, size = [], 0
        bundle.append(record.number)
        size += record.size
    if bundle:
        yield bundle
