"""Makes and removes the shards of `storage.layout=dedicated`, one for each partition.

The catalog lists a shard before its directory is made, and until that has gone. New queues count as
deleted until their topic is committed with them, so a crash leaves nothing that isn't purged.
"""

import asyncio
import logging
from contextlib import suppress

from siltmq._broker.catalog.records import (
    NEXT_QUEUE,
    counter_record,
    doomed_record,
    purged_record,
    shard_record,
)
from siltmq._broker.catalog.state import (
    Catalog,
)
from siltmq._broker.journal import Journal
from siltmq._broker.placement.shared import Placement
from siltmq._broker.topics.topic import Extent, Growth, Topic
from siltmq._cluster.local_shards import SHARDS_AT_ONCE, LocalShards, ShardEntry
from siltmq._errors import DamageError, ErrorCode, RefusedError
from siltmq._loop.bounded import run_bounded
from siltmq._loop.turns import Turns
from siltmq._storage.disk.directory import Directory, dedicated_shard_names

log = logging.getLogger(__name__)

_FAULTS = OSError, DamageError, RefusedError


class DedicatedShards:
    def __init__(
        self, catalog: Catalog, journal: Journal, shards: LocalShards, placement: Placement
    ) -> None:
        self.under_way: set[int] = set()
        self._catalog = catalog
        self._journal = journal
        self._shards = shards
        self._placement = placement
        self._claimed_names: set[str] = set()
        self._slots = asyncio.Semaphore(SHARDS_AT_ONCE)
        self._turn = 0

    async def add(self, growth: Growth, queues: range) -> Topic:
        """Commit the topic with these further queues, or raise RefusedError and undo it all."""
        with self._placement.claim_ids(len(queues)) as shard_ids:
            extent = Extent(queues.start, len(queues), shard_ids)
            self.under_way.add(queues.start)
            try:
                return await self._add(growth, extent)
            finally:
                self.under_way.remove(queues.start)

    async def configure(self, topic: Topic) -> None:
        turns = Turns()
        for extent in topic.extents:
            for shard_id in extent.shards:
                self._shards.configure(shard_id, topic.settings)
                await turns.step()

    async def remove(self, shard_id: int) -> None:
        entry = self._catalog.shards[shard_id]
        if all(each.identity.disk_id != entry.disk_id for each in self._shards.disks.ready()):
            return
        try:
            async with self._slots:
                if entry.dropped or await self._drop(shard_id, entry):
                    await self._destroy(shard_id)
        except _FAULTS as error:
            log.warning("Cannot remove %s yet: %s", entry.directory, error)

    async def _add(self, growth: Growth, extent: Extent) -> Topic:
        reserved = counter_record(NEXT_QUEUE, extent.queues.stop), doomed_record([extent])
        await self._journal.append(reserved)
        refusals: list[RefusedError] = []
        first_turn, present, self._turn = self._turn, growth.present, self._turn + extent.size

        async def make(index: int) -> None:
            try:
                async with self._slots:
                    if not refusals:
                        shard_id, queue = extent.shards[index], extent.first_queue + index
                        await self._make(
                            growth, present + index, queue, shard_id, first_turn + index
                        )
            except RefusedError as refusal:
                refusals.append(refusal)

        await run_bounded(make, range(extent.size), SHARDS_AT_ONCE)
        if not refusals and not all(map(self._shards.get, extent.shards)):
            refusals.append(RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, "a disk has just failed"))
        if refusals:
            await run_bounded(
                self._abandon, self._catalog.dedicated_shards_of([extent]), SHARDS_AT_ONCE
            )
            if not self._catalog.dedicated_shards_of([extent]):
                await self._journal.append([purged_record(extent.first_queue)])
            raise refusals[0]
        routes = growth.routes_with(extent.queues, extent.shards)
        records = purged_record(extent.first_queue), *map(self._catalog.topic_record, routes)
        await self._journal.append(records)
        return self._catalog.topics[growth.name]

    async def _make(
        self, growth: Growth, partition: int, queue: int, shard_id: int, turn: int
    ) -> None:
        """On the disk whose turn it is, or else on the next that works."""
        settings, failure = growth.profile.settings, "every data directory is offline"
        directories = self._shards.places_for_new()
        for step in range(len(directories)):
            directory = directories[(turn + step) % len(directories)]
            try:
                name = self._free_name(directory, growth.name, partition, queue)
                entry = ShardEntry(directory.identity.disk_id, settings.flush_mode, name, queue)
                await self._list(shard_id, entry)
                return await self._shards.create(shard_id, entry, settings)
            except (OSError, DamageError) as error:
                failure = f"cannot create a shard in {directory.path}: {error}"
                log.error("%s", failure)
            if shard_id in self._catalog.shards:
                await self._abandon(shard_id)
            if shard_id in self._catalog.shards:
                break
        raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, failure)

    def _free_name(self, directory: Directory, topic: str, partition: int, queue: int) -> str:
        # Some file systems ignore case. A directory that the catalog doesn't list is left alone.
        for name in dedicated_shard_names(topic, partition, queue):
            key = name.lower()
            taken = key in self._catalog.directory_names or key in self._claimed_names
            if not taken and not self._shards.environment.disk.names(directory.path / name):
                return name
        raise DamageError(f"{name} is there already")

    async def _list(self, shard_id: int, entry: ShardEntry) -> None:
        key = entry.name(shard_id).lower()
        self._claimed_names.add(key)
        try:
            await self._journal.append([shard_record(shard_id, entry)])
        finally:
            self._claimed_names.discard(key)

    async def _drop(self, shard_id: int, entry: ShardEntry) -> bool:
        """Messages go only by a frame in their own shard. False if that is offline."""
        if await self._shards.is_stored(shard_id, entry):
            if not self._shards.get(shard_id):
                await self._shards.open(shard_id, entry)
            shard = self._shards.get(shard_id)
            if shard is None:
                return False
            await shard.drop([range(entry.queue, entry.queue + 1)])
        return True

    async def _abandon(self, shard_id: int) -> None:
        """No topic ever had this shard, so it holds no message to drop."""
        with suppress(*_FAULTS):  # a purge tries again
            await self._destroy(shard_id)

    async def _destroy(self, shard_id: int) -> None:
        entry = self._catalog.shards[shard_id]
        if not entry.dropped:
            # Half a shard could not show that it has dropped its queue, so the catalog says it.
            entry = entry._replace(dropped=True)
            await self._journal.append([shard_record(shard_id, entry)])
        await self._shards.destroy(shard_id, entry)
        await self._journal.append([shard_record(shard_id, None)])
