"""Gets the queue tables of all data shards for the coordinator's node, which holds only some."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from siltmq._cluster.local_shards import FIRST_DATA_SHARD
from siltmq._cluster.node import ClusterNode
from siltmq._errors import RefusedError
from siltmq._kernels.ledger import Ledger
from siltmq._loop.turns import Turns

_ASK_S = 2.0
_SHARDS_PER_CALL = 1000
# An answer shares its link with replication, so it ends after the table that passes this size.
_ANSWER_BYTES = 1 << 20


class QueueEnds:
    def __init__(self, cluster: ClusterNode) -> None:
        self._cluster = cluster

    def answer_peers(self) -> None:
        self._cluster.peers.methods["queue tables"] = self._dump

    async def ledgers(self) -> dict[int, Ledger]:
        """By shard. One whose leader is out of reach is left out."""
        cluster, found, turns = self._cluster, dict[int, Ledger](), Turns()
        by_leader: dict[int, list[int]] = defaultdict(list)
        for shard_id in [each for each in cluster.registry.shards if each >= FIRST_DATA_SHARD]:
            if (ledger := self._current(shard_id)) is None:
                by_leader[cluster.leader_of(shard_id)].append(shard_id)
            else:
                found[shard_id] = ledger
            await turns.step()

        async def ask(node: int, shard_ids: list[int]) -> None:
            with suppress(RefusedError):
                while wanted := shard_ids[:_SHARDS_PER_CALL]:
                    dumps = await cluster.peers.call(node, "queue tables", wanted, timeout_s=_ASK_S)
                    for shard_id, rows in zip(wanted, dumps, strict=False):
                        if rows is not None:
                            found[shard_id] = Ledger()
                            found[shard_id].load(rows)
                    del shard_ids[: len(dumps)]

        await asyncio.gather(*(ask(*each) for each in by_leader.items()))
        return found

    def _current(self, shard_id: int) -> Ledger | None:
        """Not that of a replica which is catching up."""
        replica = self._cluster.replicas.get(shard_id)
        if not (replica and (shard := replica.custody.shard)):
            return None
        is_current = replica.leading or (replica.following and replica.following.is_served)
        return shard.ledger if is_current else None

    async def _dump(self, shard_ids: Sequence[int]) -> list[bytes | None]:
        """Of the first few."""
        dumps: list[bytes | None] = []
        size = 0
        for ledger in map(self._current, shard_ids):
            dumps.append(None if ledger is None else ledger.dump())
            if (size := size + len(dumps[-1] or b"")) >= _ANSWER_BYTES:
                break
        return dumps
