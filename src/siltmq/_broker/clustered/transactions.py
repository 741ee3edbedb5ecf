"""What the coordinator of transactions and the leaders of their partitions ask of each other.

They go through `Leaders`, so a queue that the other node can't find is deleted, and not merely new.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from siltmq._broker.catalog.state import Catalog
from siltmq._broker.leaders import Leaders
from siltmq._broker.transactions import Producer, TransactionCoordinator
from siltmq._broker.transactions.markers import QUEUES_PER_TURN, MarkerWriter, by_shard
from siltmq._cluster.local_shards import COORDINATOR_SHARD
from siltmq._cluster.node import ClusterNode
from siltmq._errors import ErrorCode, RefusedError
from siltmq._records.batch import Marker

_PATIENCE_S = 1.0
_TIMEOUT_S = 10.0


class TransactionCalls:
    def __init__(
        self, cluster: ClusterNode, catalog: Catalog, leaders: Leaders, markers: MarkerWriter
    ) -> None:
        self._cluster = cluster
        self._catalog = catalog
        self._leaders = leaders
        self._markers = markers

    def answer_peers(self, coordinator: TransactionCoordinator) -> None:
        async def enrol(
            name: str, producer: tuple[int, int], queues: Sequence[int], adds: bool
        ) -> tuple[int, list[int]]:
            return await coordinator.enrol(name, Producer(*producer), queues, adds)

        async def write_markers(marker: Sequence[Any], queues: list[int], epoch: int) -> list[int]:
            # Serials don't do for one that was away so long that the queue forgot its producer.
            if epoch < self._cluster.registry.shards[COORDINATOR_SHARD].epoch:
                raise RefusedError(ErrorCode.NOT_COORDINATOR)
            return await self._markers.write(Marker(*marker), queues)

        self._leaders.serve("enrol in transaction", enrol)
        self._leaders.serve("abort transaction", coordinator.abort_if_known)
        self._leaders.serve("write markers", write_markers)

    async def enrol(
        self, name: str, producer: Producer, queues: Collection[int], adds: bool
    ) -> tuple[int, list[int]]:
        arguments = name, tuple(producer), sorted(queues), adds
        serial, strangers = await self._ask_coordinator("enrol in transaction", *arguments)
        return serial, list(strangers)

    async def abort_if_known(self, producer_id: int, queue: int) -> bool:
        return bool(await self._ask_coordinator("abort transaction", producer_id, queue))

    async def send_markers(self, marker: Marker, queues: Collection[int]) -> list[int]:
        by_leader: dict[int, list[int]] = defaultdict(list)
        every = list(queues)
        for start in range(0, len(every), QUEUES_PER_TURN):
            if start:
                await asyncio.sleep(0)
            some = every[start : start + QUEUES_PER_TURN]
            for shard_id, its_queues in by_shard(self._catalog, some).items():
                by_leader[self._cluster.leader_of(shard_id)] += its_queues
        answers = await asyncio.gather(*(self._send(marker, *each) for each in by_leader.items()))
        return [queue for lacking in answers for queue in lacking]

    async def _send(self, marker: Marker, node: int, queues: list[int]) -> list[int]:
        if (leading := self._cluster.replicas.leading(COORDINATOR_SHARD)) is None:
            return queues
        arguments = tuple(marker), queues, leading.epoch
        try:
            return list(
                await self._leaders.call(node, "write markers", *arguments, timeout_s=_TIMEOUT_S)
            )
        except RefusedError:
            return queues

    async def _ask_coordinator(self, method: str, *arguments: object) -> Any:
        return await self._leaders.ask(
            COORDINATOR_SHARD, method, *arguments, patience_s=_PATIENCE_S, timeout_s=_TIMEOUT_S
        )
