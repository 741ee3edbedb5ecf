"""Writes a transaction's marker to the queues that this node leads."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable

from siltmq._broker.catalog.state import Catalog
from siltmq._cluster.local_shards import LocalShards
from siltmq._kernels.writes import Writes
from siltmq._records.batch import Marker, build_marker
from siltmq._storage import admission

QUEUES_PER_TURN = 1024


def by_shard(catalog: Catalog, queues: Iterable[int]) -> dict[int, list[int]]:
    """Without those whose topics are deleted."""
    found: dict[int, list[int]] = defaultdict(list)
    for queue in queues:
        if (place := catalog.locate(queue)) and not place[0].is_view:
            found[place[0].shard_id(place[1])].append(queue)
    return found


class MarkerWriter:
    def __init__(self, catalog: Catalog, shards: LocalShards) -> None:
        self._catalog = catalog
        self._shards = shards

    async def write(
        self, marker: Marker, queues: Collection[int], is_forced: bool = False
    ) -> list[int]:
        """Returns the queues that may still lack it. The others have it synced and committed."""
        batch, rest = build_marker(marker, self._shards.environment.clock()), list(queues)
        appends = []
        for start in range(0, len(rest), QUEUES_PER_TURN):
            if start:
                await asyncio.sleep(0)
            # Looked up and appended in one turn, or a marker could bring back a dropped queue.
            for shard_id, some in by_shard(
                self._catalog, rest[start : start + QUEUES_PER_TURN]
            ).items():
                writes = Writes.of_marker(batch, shard_id, some, is_forced)
                appends.append((some, self._append(shard_id, writes)))
        return [queue for some, is_stored in appends if not await is_stored for queue in some]

    def _append(self, shard_id: int, writes: Writes) -> asyncio.Future[bool]:
        is_stored: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

        def settle(committed: bool) -> None:
            if not is_stored.done():
                is_stored.set_result(committed and not writes.refused)

        if shard := self._shards.get(shard_id):
            admission.append(shard, writes, settle)
        else:
            settle(False)
        return is_stored
