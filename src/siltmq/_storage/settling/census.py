"""How much of each of a shard's files is live. All decisions to rewrite or delete rest on it."""

from dataclasses import dataclass
from typing import NamedTuple

from siltmq._kernels.census import Census
from siltmq._loop.turns import Turns
from siltmq._storage.files.manifest import Manifest
from siltmq._storage.index.horizon import Horizon
from siltmq._storage.policy import COMPACTED_GROUP
from siltmq._storage.positions import segment_of
from siltmq._storage.shard import Shard


class FileUsage(NamedTuple):
    entries: int
    size: int
    """Of its batches."""
    live: int
    finished: int
    """Dead bytes of queues that have nothing live in this file, which will not grow by degrees."""
    compacted: int
    """Live bytes of queues that are compacted."""
    expiry_ms: int
    """When the last of it expires."""
    overdue_ms: int
    """When the first of it passes `max.compaction.lag.ms`."""
    is_dirty: bool
    """It has messages that a due queue has not compacted yet."""
    first_due_queue: int
    """The first of its queues that is due for compaction, or -1."""


@dataclass(frozen=True)
class Findings:
    manifest: Manifest
    active_segment: int
    files: dict[int, FileUsage]
    is_whole: bool
    """The index accounts for every live offset, so a file that it doesn't point into is dead."""
    census: Census


async def take_census(shard: Shard) -> Findings:
    ledger, environment = shard.ledger, shard.environment

    async def count(horizon: Horizon) -> Findings:
        manifest, active = shard.files.manifest, segment_of(shard.log.end)
        cuts, offsets = ledger.cuts, ledger.count_offsets() - shard.unflushed_records
        cleanable = {
            number
            for number, record in manifest.settled.items()
            if record.group == COMPACTED_GROUP and number not in shard.files.unsound
        }
        census = Census(
            ledger,
            environment.policies,
            shard.index.tables,
            horizon.numbers,
            cleanable,
            environment.clock(),
        )
        await _fill(census, horizon)
        is_whole = cuts == ledger.cuts and census.live_offsets == offsets
        files, turns = {}, Turns(1024)
        for number in sorted(horizon.numbers):
            files[number] = FileUsage(*census.usage(number))
            await turns.step()
        return Findings(manifest, active, files, is_whole, census)

    return await shard.index.survey(count)


async def usage_in(shard: Shard, horizon: Horizon) -> list[FileUsage]:
    """Of a horizon's segments, which costs only as much as they have entries."""
    policies, now_ms = shard.environment.policies, shard.environment.clock()
    census = Census(shard.ledger, policies, None, horizon.numbers, (), now_ms)
    await _fill(census, horizon)
    return [FileUsage(*census.usage(number)) for number in sorted(horizon.numbers)]


async def _fill(census: Census, horizon: Horizon) -> None:
    async for chunk in horizon.chunks():
        census.add(chunk)
    census.finish()
