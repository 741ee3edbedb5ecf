"""Hands shards back to their preferred leaders when an operator asks, and not in due course."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

from siltmq._cluster.node import ClusterNode
from siltmq._errors import RefusedError
from siltmq._loop.polling import until

_PATIENCE_S = 10.0
_POLL_S = 0.05


class PreferredLeaders:
    def __init__(self, cluster: ClusterNode) -> None:
        self._cluster = cluster

    def answer_peers(self) -> None:
        self._cluster.peers.methods["yield to preferred"] = self._yield

    async def elect(self, shard_ids: Collection[int]) -> set[int]:
        """Returns those that their preferred node doesn't lead after a while."""
        waiting = set(shard_ids)
        by_leader: dict[int, list[int]] = defaultdict(list)
        for shard_id in sorted(waiting):
            by_leader[self._cluster.leader_of(shard_id)].append(shard_id)

        def are_all_led() -> bool:
            waiting.difference_update([*filter(self._has_preferred_leader, waiting)])
            return not waiting

        async def ask(node: int, led: list[int]) -> None:
            with suppress(RefusedError):
                await self._cluster.peers.call(
                    node, "yield to preferred", led, timeout_s=_PATIENCE_S
                )

        await asyncio.gather(
            until(are_all_led, _PATIENCE_S, _POLL_S), *(ask(*each) for each in by_leader.items())
        )
        return waiting

    def _has_preferred_leader(self, shard_id: int) -> bool:
        record = self._cluster.registry.shards.get(shard_id)
        return record is not None and self._cluster.leader_of(shard_id) == record.target[0]

    async def _yield(self, shard_ids: Sequence[int]) -> None:
        until_s = asyncio.get_running_loop().time() + _PATIENCE_S
        for shard_id in shard_ids:
            if (replica := self._cluster.replicas.get(shard_id)) and replica.leading:
                replica.leading.rules.yields_until_s = until_s
                replica.stir()
