"""Chooses the shards of new partitions."""

import asyncio
import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, islice

from siltmq._broker.catalog.records import shard_record
from siltmq._broker.catalog.state import Catalog
from siltmq._broker.journal import Journal
from siltmq._broker.topics.topic import Growth
from siltmq._cluster.local_shards import FIRST_DATA_SHARD, LocalShards, ShardEntry
from siltmq._errors import DamageError, ErrorCode, RefusedError

log = logging.getLogger(__name__)


class Placement:
    def __init__(self, catalog: Catalog, journal: Journal, shards: LocalShards) -> None:
        self._catalog = catalog
        self._journal = journal
        self._shards = shards
        self._creating = asyncio.Lock()
        self._claimed: set[int] = set()
        # A failed attempt keeps its id, or each would leave another directory behind.
        self._tried: dict[ShardEntry, int] = {}

    async def shards_for(self, growth: Growth, partitions: int) -> list[int]:
        """One on each disk."""
        flush_mode = growth.profile.settings.flush_mode
        async with self._creating:
            chosen, failure = [], "every data directory is offline"
            for directory in self._shards.places_for_new():
                entry = ShardEntry(directory.identity.disk_id, flush_mode)
                try:
                    chosen.append(self._find(entry) or await self._create(entry))
                except (OSError, DamageError) as error:
                    failure = f"cannot create a shard in {directory.path}: {error}"
                    log.error("%s", failure)
        if not chosen:
            raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, failure)
        return chosen

    def is_led_elsewhere(self, shard_id: int) -> bool:
        return False

    async def drop(self, shard_id: int, queues: Sequence[range]) -> None:
        if (shard := self._shards.get(shard_id)) is None:
            raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, "the shard is offline")
        await shard.drop(queues)

    @contextmanager
    def claim_ids(self, number: int) -> Iterator[list[int]]:
        """The lowest free shard ids, which nobody else is given for the length of the block."""
        ids = list(islice(self._free_ids(()), number))
        self._claimed.update(ids)
        try:
            yield ids
        finally:
            self._claimed.difference_update(ids)

    def _free_ids(self, also_taken: Collection[int]) -> Iterator[int]:
        taken = {*self._catalog.shards, *self._claimed, *self._tried.values(), *also_taken}
        return (n for n in count(FIRST_DATA_SHARD) if n not in taken)

    def _find(self, entry: ShardEntry) -> int | None:
        # A damaged shard is passed over, so that its topics can be copied to new ones.
        for shard_id in self._catalog.shared_shards.get(entry, ()):
            if (shard := self._shards.get(shard_id)) and shard.writable:
                return shard_id
        return None

    async def _create(self, entry: ShardEntry) -> int:
        if not self._journal.writable:
            raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, "the catalog takes no writes")
        if entry not in self._tried or self._tried[entry] in self._catalog.shards:
            # A directory that the catalog doesn't list is left alone: the catalog may be behind.
            self._tried[entry] = next(self._free_ids(self._shards.stored_shard_ids()))
        shard_id = self._tried[entry]
        if not self._shards.get(shard_id):
            await self._shards.create(shard_id, entry)
        await self._journal.append([shard_record(shard_id, entry)])
        del self._tried[entry]
        return shard_id
