"""Finishes the deletion of topics. The catalog remembers their queues until then."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress

from siltmq._broker.catalog.records import purged_record
from siltmq._broker.catalog.state import Catalog
from siltmq._broker.journal import JournalWriter
from siltmq._broker.placement.interfaces import Dedicating, Placing
from siltmq._broker.topics.topic import Extent
from siltmq._cluster.local_shards import SHARDS_AT_ONCE
from siltmq._errors import RefusedError
from siltmq._loop.bounded import run_bounded

ForgetQueues = Callable[[Sequence[range]], Awaitable[None]]
"""Has the groups drop their offsets in these."""

_STEP_TOPICS = 500


class Purger:
    def __init__(
        self,
        catalog: Catalog,
        journal: JournalWriter,
        placement: Placing,
        dedicated: Dedicating,
        forget_queues: ForgetQueues,
    ) -> None:
        self._catalog = catalog
        self._journal = journal
        self._placement = placement
        self._dedicated = dedicated
        self._forget_queues = forget_queues
        self._purging = asyncio.Lock()

    async def purge_all(self) -> None:
        """Take up what a crash or a failed disk has left."""
        first_queues = list(self._catalog.deleted)
        for start in range(0, len(first_queues), _STEP_TOPICS):
            await self.purge(first_queues[start : start + _STEP_TOPICS])
            await asyncio.sleep(0)

    async def purge(self, first_queues: Sequence[int]) -> None:
        """Each stands for a deleted topic. What cannot be finished now is left to `purge_all`."""
        async with self._purging:
            if self._journal.has_ended:  # its last commit may yet have made a topic of these
                return
            deleted = {
                queue: self._catalog.deleted[queue].extents
                for queue in first_queues
                if queue in self._catalog.deleted and queue not in self._dedicated.under_way
            }
            extents = [extent for each in deleted.values() for extent in each]
            unfinished = await self._drop_shared(extents)
            shards_of = self._catalog.dedicated_shards_of
            if not self._catalog.is_in_backup:
                await run_bounded(self._dedicated.remove, shards_of(extents), SHARDS_AT_ONCE)
            purged = [
                purged_record(queue)
                for queue, each in deleted.items()
                if all(unfinished.isdisjoint(extent.shards) for extent in each)
                and not shards_of(each)
            ]
            if extents:
                with suppress(RefusedError):
                    await self._forget_queues([extent.queues for extent in extents])
                    await self._journal.append(purged)

    async def still_served(self, names: Collection[str]) -> set[str]:
        """Of deleted topics, those for which a leader may yet take messages, unaware of that."""
        served = set[str]()
        # Queues without a name may be those of a topic that is being made, and must not be dropped.
        deleted = self._catalog.deleted.values()
        for name, extents in [each for each in deleted if each.name and each.name in names]:
            try:
                for extent in extents:
                    for shard_id in filter(self._placement.is_led_elsewhere, set(extent.shards)):
                        await self._placement.drop(shard_id, [extent.queues])
            except RefusedError:
                served.add(name)
        return served

    async def _drop_shared(self, extents: list[Extent]) -> set[int]:
        """Returns the shards that have yet to drop their queues."""
        ranges: dict[int, list[range]] = defaultdict(list)
        for extent in extents:
            for shard_id in extent.shards:
                entry = self._catalog.shards.get(shard_id)
                # A view may have notes in the dedicated shards of its source.
                if entry and not (entry.directory and entry.queue in extent.queues):
                    ranges[shard_id].append(extent.queues)
        unfinished = set(ranges)

        async def drop(shard_id: int) -> None:
            with suppress(RefusedError):
                await self._placement.drop(shard_id, ranges[shard_id])
                unfinished.remove(shard_id)

        await run_bounded(drop, ranges, SHARDS_AT_ONCE)
        return unfinished
