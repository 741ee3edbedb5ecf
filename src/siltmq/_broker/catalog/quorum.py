"""The catalog's log, seen as what Kafka calls its metadata quorum."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from siltmq._broker.placement.nodes import NO_LEADER
from siltmq._cluster.local_shards import CATALOG_SHARD, LocalShards
from siltmq._errors import ErrorCode, RefusedError
from siltmq._storage.policy import INTERNAL_QUEUE

if TYPE_CHECKING:
    from siltmq._broker.core import BrokerCore

UNKNOWN_OFFSET = -1


class Quorum(NamedTuple):
    leader: int
    epoch: int
    end_offset: int
    voters: dict[int, int]
    """By node, how far each replica has the log."""
    observers: dict[int, int]
    """The same for the other nodes, which follow it too."""


def catalog_end(shards: LocalShards) -> int:
    shard = shards.get(CATALOG_SHARD)
    return shard.ledger.bounds(INTERNAL_QUEUE)[1] if shard else UNKNOWN_OFFSET


async def describe_quorum(broker: BrokerCore) -> Quorum:
    """Raises RefusedError."""
    if broker.member:
        ends = await broker.member.catalog_ends.by_node()
    else:
        ends = {broker.node_id: catalog_end(broker.shards)}
    replicas = broker.nodes.replicas_of(CATALOG_SHARD)
    if replicas.leader == NO_LEADER or ends.get(replicas.leader, UNKNOWN_OFFSET) == UNKNOWN_OFFSET:
        raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "the catalog has no leader in reach")
    # A follower may have answered a moment after the leader.
    end = max(ends.values())
    ends[replicas.leader] = end
    voters = {node: ends.pop(node, UNKNOWN_OFFSET) for node in replicas.assigned}
    return Quorum(replicas.leader, replicas.epoch, end, voters, ends)
