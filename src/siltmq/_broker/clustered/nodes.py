"""The nodes and replicas of a cluster, by this node's copy of its records."""

from collections.abc import Sequence

from siltmq._broker.placement.nodes import NO_EPOCH, NO_LEADER, Node, Replicas
from siltmq._cluster.local_shards import CATALOG_SHARD, COORDINATOR_SHARD
from siltmq._cluster.membership.records import NOBODY
from siltmq._cluster.membership.steward import INTERNAL_FACTOR
from siltmq._cluster.node import ClusterNode
from siltmq._config import Address, Settings
from siltmq._errors import ErrorCode, RefusedError


class ClusterNodes:
    def __init__(self, settings: Settings, cluster: ClusterNode) -> None:
        self._settings = settings
        self._cluster = cluster
        self._registry = cluster.registry

    def alive(self) -> list[Node]:
        return [self._node(node) for node in sorted(self._registry.nodes) if self._is_alive(node)]

    def down(self) -> list[Node]:
        return [self._node(n) for n in sorted(self._registry.nodes) if not self._is_alive(n)]

    def controller(self) -> int:
        leader = self._cluster.leader_of(CATALOG_SHARD)
        return leader if self._is_alive(leader) else self._settings.node_id

    def coordinator(self) -> Node:
        leader = self._cluster.leader_of(COORDINATOR_SHARD)
        if not self._is_alive(leader):
            raise RefusedError(ErrorCode.COORDINATOR_NOT_AVAILABLE)
        return self._node(leader)

    def replicas_of(self, shard_id: int) -> Replicas:
        record, leader = self._registry.shards.get(shard_id), self._cluster.leader_of(shard_id)
        if record is None:
            return Replicas(NO_LEADER, NO_EPOCH, [], [], [])
        hosts = list(record.hosts)
        alive = [node for node in hosts if self._is_alive(node)]
        offline = [node for node in hosts if node not in alive]
        if leader == NOBODY or leader not in alive:
            return Replicas(NO_LEADER, record.epoch, hosts, [], offline)
        return Replicas(leader, record.epoch, hosts, record.live_members(alive), offline)

    def factor_of(self, shard_id: int) -> int:
        record = self._registry.shards.get(shard_id)
        return len(record.target) if record else self.default_factor()

    def default_factor(self) -> int:
        if "default.replication.factor" in self._settings.given:
            return self._settings.default_replication_factor
        return max(1, min(INTERNAL_FACTOR, len(self._cluster.steward.sites())))

    def check_factor(self, factor: int) -> None:
        self._cluster.steward.check_factor(factor)

    def check_assignment(self, nodes: Sequence[int]) -> None:
        self._cluster.steward.check_target(nodes)

    def _is_alive(self, node: int) -> bool:
        is_heard = node in self._registry.present or node in self._cluster.peers.links
        return node in self._registry.nodes and (is_heard or node == self._settings.node_id)

    def _node(self, node: int) -> Node:
        record = self._registry.nodes[node]
        return Node(
            node,
            (record.host, record.port),
            record.rack,
            rocketmq=record.rocketmq and Address(*record.rocketmq),
            rocketmq_lanes=record.rocketmq_lanes,
            rocketmq_grpc=record.rocketmq_grpc and Address(*record.rocketmq_grpc),
        )
