"""Which of this node's shards a consumer may read, and whether it has a nearer node (KIP-392)."""

from siltmq._cluster.host import Host
from siltmq._cluster.replication.replicas import LocalReplicas
from siltmq._errors import ErrorCode
from siltmq._kernels.plan import Source

_ELSEWHERE = Source.refusing(ErrorCode.NOT_LEADER_OR_FOLLOWER)


class Readers:
    def __init__(self, host: Host, replicas: LocalReplicas) -> None:
        self._host = host
        self._replicas = replicas
        self._by_rack: dict[str, list[Source | None]] = {}
        self._racks: set[str | None] | None = None

    def forget(self) -> None:
        self._by_rack.clear()
        self._racks = None

    def sources_for(self, rack: str) -> list[Source | None]:
        if self._racks is None:
            self._racks = {node.rack for node in self._host.registry.nodes.values()}
        rack = rack if rack in self._racks else ""
        if rack not in self._by_rack:
            count = len(self._host.shards.by_id)
            self._by_rack[rack] = [self._source_of(shard_id, rack) for shard_id in range(count)]
        return self._by_rack[rack]

    def _source_of(self, shard_id: int, rack: str) -> Source:
        host, replica = self._host, self._replicas.get(shard_id)
        shard, is_near = host.shards.by_id[shard_id], rack == host.settings.broker_rack
        if not (shard and replica):
            return _ELSEWHERE
        if not replica.leading:
            is_served = is_near and replica.following and replica.following.is_served
            return shard.source if is_served else _ELSEWHERE
        record, nodes = host.registry.shards.get(shard_id), host.registry.nodes
        if rack and record and not is_near:
            members = record.live_members(host.registry.present)
            if near := [node for node in members if node in nodes and nodes[node].rack == rack]:
                return shard.source.redirecting(near[shard_id % len(near)])
        return shard.source
