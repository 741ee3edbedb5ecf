"""Makes and removes the shards of dedicated partitions, over all nodes.

As on a single node, new queues count as deleted until their topic is committed with them.
"""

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
from siltmq._broker.clustered.placement import ANY_DISK, ClusterPlacement
from siltmq._broker.journal import JournalWriter
from siltmq._broker.topics.topic import Extent, Growth, Topic
from siltmq._cluster.local_shards import ShardEntry
from siltmq._cluster.node import ClusterNode
from siltmq._errors import RefusedError
from siltmq._storage.disk.directory import dedicated_shard_names


class ClusterDedicated:
    def __init__(
        self,
        cluster: ClusterNode,
        catalog: Catalog,
        journal: JournalWriter,
        placement: ClusterPlacement,
    ) -> None:
        self.under_way: set[int] = set()
        self._steward = cluster.steward
        self._catalog = catalog
        self._journal = journal
        self._placement = placement

    async def add(self, growth: Growth, queues: range) -> Topic:
        """What a failure leaves is purged like a deleted topic."""
        self._steward.check_factor(growth.factor)
        extent = Extent(queues.start, len(queues), list(await self._steward.new_ids(len(queues))))
        layout, entries, targets = self._steward.layout(), {}, {}
        for index, (queue, shard_id) in enumerate(zip(queues, extent.shards, strict=True)):
            names = dedicated_shard_names(growth.name, growth.present + index, queue)
            name = next(
                (n for n in names if n.lower() not in self._catalog.directory_names), names[-1]
            )
            entries[shard_id] = ShardEntry(
                ANY_DISK, growth.profile.settings.flush_mode, name, queue
            )
            given = growth.assignments
            targets[shard_id] = given[index] if given else layout.place(shard_id, growth.factor)
        self.under_way.add(queues.start)
        try:
            reserved = counter_record(NEXT_QUEUE, queues.stop), doomed_record([extent])
            await self._journal.append(reserved)
            await self._placement.create(entries, targets, is_assigned=bool(growth.assignments))
            routes = growth.routes_with(queues, extent.shards)
            await self._journal.append(
                [purged_record(queues.start), *map(self._catalog.topic_record, routes)]
            )
        finally:
            self.under_way.remove(queues.start)
        return self._catalog.topics[growth.name]

    async def configure(self, topic: Topic) -> None:
        """Each node looks at its own shards when the catalog changes."""

    async def remove(self, shard_id: int) -> None:
        queue = self._catalog.shards[shard_id].queue
        with suppress(RefusedError):  # the catalog lists it until this has worked
            await self._placement.drop(shard_id, [range(queue, queue + 1)])
            await self._steward.mark_dropped(shard_id)
            await self._journal.append([shard_record(shard_id, None)])
