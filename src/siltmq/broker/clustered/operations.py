"""What an operator sees of a cluster, and can ask of it."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from siltmq.cluster.node import ClusterNode
from siltmq.cluster.records import NOBODY, ShardRecord
from siltmq.errors import RefusedError

_ASK_S = 2.0
_NAMED = 3


@dataclass(frozen=True)
class NodeStatus:
    id: int
    address: str
    rack: str | None
    is_up: bool
    is_draining: bool
    replicas: int
    leaders: int


@dataclass(frozen=True)
class ShardStatus:
    id: int
    name: str
    flush_mode: str
    leader: int | None
    epoch: int
    replicas: list[int]
    in_sync: list[int]
    target: list[int]
    """Where it is to lie, the preferred leader first."""
    size_bytes: int | None
    """On its leader's disk."""
    lag_bytes: dict[int, int]
    """What each follower lacks, as far as the leader knows."""

    @property
    def is_offline(self) -> bool:
        return self.leader is None

    @property
    def is_under_replicated(self) -> bool:
        return len(self.in_sync) < min(len(self.replicas), len(self.target))

    @property
    def is_moving(self) -> bool:
        return set(self.replicas) != set(self.target)


@dataclass(frozen=True)
class ClusterStatus:
    cluster_id: str
    etcd_error: str | None
    move_bytes_per_s: int
    nodes: list[NodeStatus]
    shards: list[ShardStatus]


class Operations:
    def __init__(self, cluster: ClusterNode) -> None:
        self.steward = cluster.steward
        self._cluster = cluster
        self._registry = cluster.registry

    @property
    def elections(self) -> int:
        return self._cluster.host.elections

    @property
    def rebuilds(self) -> int:
        return self._cluster.host.rebuilds

    @property
    def has_etcd(self) -> bool:
        return self._registry.outage is None

    def shards(self) -> Iterator[ShardStatus]:
        """By the records alone, so without sizes and lags."""
        for shard_id, record in sorted(self._registry.shards.items()):
            if not record.is_dropped:
                yield self._status_of(shard_id, record, (None, {}))

    def lag_by_follower(self) -> Counter[int]:
        """In bytes, over the shards that this node leads."""
        lags: Counter[int] = Counter()
        for replica in self._cluster.replicas:
            lags.update(replica.leading.lags() if replica.leading else {})
        return lags

    async def status(self) -> ClusterStatus:
        registry, lags = self._registry, dict[int, tuple[int | None, dict[int, int]]]()

        async def ask(node: int) -> None:
            with suppress(RefusedError):
                lags.update(await self._cluster.peers.call(node, "lags", timeout_s=_ASK_S))

        await asyncio.gather(*map(ask, list(registry.nodes)))
        shards = [
            self._status_of(shard_id, record, lags.get(shard_id, (None, {})))
            for shard_id, record in sorted(registry.shards.items())
            if not record.is_dropped
        ]
        held = Counter(node for each in shards for node in {*each.replicas, *each.target})
        led = Counter(each.leader for each in shards)
        nodes = [
            NodeStatus(
                n,
                f"{r.host}:{r.port}",
                r.rack,
                n in registry.present,
                r.is_draining,
                held[n],
                led[n],
            )
            for n, r in sorted(registry.nodes.items())
        ]
        assert registry.cluster
        rate = registry.cluster.move_bytes_per_s
        return ClusterStatus(registry.cluster.cluster_id, registry.outage, rate, nodes, shards)

    def problems(self) -> list[str]:
        """With none, this node is a full member, and the next one may be restarted."""
        me, behind, stuck = self._cluster.host.node, [], []
        for replica in self._cluster.replicas:
            record, shard = self._registry.shards.get(replica.id), replica.custody.shard
            if record and me in record.replicas and not record.is_dropped:
                if replica.leading and replica.leading.rules.is_stranded:
                    stuck.append(record.name)
                elif not (
                    replica.leading or (shard and replica.following and replica.following.is_served)
                ):
                    behind.append(record.name)
        return [
            *([f"etcd doesn't answer: {self._registry.outage}"] if self._registry.outage else []),
            *_about(behind, "this node's replica is not in sync"),
            *_about(stuck, "too few replicas are in sync to commit"),
        ]

    def _status_of(
        self, shard_id: int, record: ShardRecord, lags: tuple[int | None, dict[int, int]]
    ) -> ShardStatus:
        leader = self._cluster.leader_of(shard_id)
        return ShardStatus(
            shard_id,
            record.name,
            "sync" if record.sync else "async",
            None if leader == NOBODY else leader,
            record.epoch,
            list(record.replicas),
            record.live_members({*self._registry.present, leader}),
            list(record.target),
            *lags,
        )


def _about(names: list[str], trouble: str) -> list[str]:
    others = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return [f"{trouble}: {', '.join(names[:_NAMED])}{others}"] if names else []
