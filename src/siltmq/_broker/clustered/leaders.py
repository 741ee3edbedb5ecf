"""`Leaders` on a cluster: calls between nodes that carry the asker's offset in the catalog."""

from typing import Any

from siltmq._broker.clustered.office import Office
from siltmq._broker.leaders import PATIENCE_S, TIMEOUT_S, Method
from siltmq._cluster.node import ClusterNode

_CATALOG_S = 2.0


class ClusterLeaders:
    def __init__(self, cluster: ClusterNode, catalog: Office) -> None:
        self._cluster = cluster
        self._catalog = catalog

    def serve(self, name: str, method: Method) -> None:
        async def answer(offset: int, *arguments: object) -> Any:
            await self._catalog.reach(offset, _CATALOG_S)
            return await method(*arguments)

        self._cluster.peers.methods[name] = answer

    def node_of(self, shard_id: int) -> int:
        return self._cluster.leader_of(shard_id)

    async def ask(
        self,
        shard_id: int,
        name: str,
        *arguments: object,
        patience_s: float = PATIENCE_S,
        timeout_s: float = TIMEOUT_S,
    ) -> Any:
        offset = self._catalog.journal.next_offset
        return await self._cluster.ask_leader(
            shard_id, name, offset, *arguments, patience_s=patience_s, timeout_s=timeout_s
        )

    async def call(
        self, node: int, name: str, *arguments: object, timeout_s: float = TIMEOUT_S
    ) -> Any:
        offset = self._catalog.journal.next_offset
        return await self._cluster.peers.call(node, name, offset, *arguments, timeout_s=timeout_s)
