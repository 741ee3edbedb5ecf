"""Asks every node how much of the catalog it has."""

import asyncio
from contextlib import suppress

from siltmq._broker.catalog.quorum import UNKNOWN_OFFSET, catalog_end
from siltmq._cluster.node import ClusterNode
from siltmq._errors import RefusedError

_ASK_S = 2.0


class CatalogEnds:
    def __init__(self, cluster: ClusterNode) -> None:
        self._cluster = cluster

    def answer_peers(self) -> None:
        async def tell() -> int:
            return catalog_end(self._cluster.host.shards)

        self._cluster.peers.methods["catalog end"] = tell

    async def by_node(self) -> dict[int, int]:
        nodes = sorted(self._cluster.registry.nodes)
        return dict(zip(nodes, await asyncio.gather(*map(self._ask, nodes)), strict=True))

    async def _ask(self, node: int) -> int:
        with suppress(RefusedError):
            return int(await self._cluster.peers.call(node, "catalog end", timeout_s=_ASK_S))
        return UNKNOWN_OFFSET
