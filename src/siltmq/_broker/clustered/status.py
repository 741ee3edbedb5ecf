"""What an operator is told of a cluster. A single node imports it too, to describe its API."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class NodeStatus:
    id: int
    address: str
    """For Kafka clients and the other nodes."""
    rack: str | None
    state: Literal["up", "unreachable", "down"]
    """An unreachable node holds its lease, but gave no answer to the node that was asked."""
    is_draining: bool
    replicas: int
    """Those that it holds or is being given."""
    leaders: int
    lag_bytes: int
    """What its replicas lack, together."""
    problems: list[str]
    """Those of its /healthz."""


@dataclass(frozen=True, kw_only=True)
class ShardStatus:
    id: int
    name: str
    flush_mode: Literal["sync", "async"]
    partitions: int
    leader: int | None
    epoch: int
    replicas: list[int]
    """A new one is listed once it has caught up."""
    in_sync: list[int]
    target: list[int]
    """Where it is to lie, the preferred leader first."""
    is_offline: bool
    """It has no leader."""
    is_under_replicated: bool
    """It has a leader, and a replica that is not in sync."""
    is_moving: bool
    """Its replicas are not those of its target."""
    size_bytes: int | None
    """On its leader's disk."""
    lag_bytes: dict[int, int]
    """By node, what each follower lacks as far as the leader knows."""
    move_bytes_left: int
    """What is yet to be copied to new replicas."""
    obstacle: str | None
    """Why its move cannot go on."""


@dataclass(frozen=True, kw_only=True)
class Totals:
    shards: int
    offline_shards: int
    offline_partitions: int
    under_replicated_shards: int
    under_replicated_partitions: int
    moving_shards: int
    move_bytes_left: int


@dataclass(frozen=True, kw_only=True)
class ClusterStatus:
    cluster_id: str
    node: int
    """The one that was asked."""
    etcd_error: str | None
    """While it is set, leaders and replicas may be out of date."""
    throttle_bytes_per_s: int
    """The most that each node sends to new replicas."""
    totals: Totals
    nodes: list[NodeStatus]
    shards: list[ShardStatus]
