"""Moves of replicas, by partition. Shards move whole, so only a dedicated one can move alone."""

from collections.abc import Sequence
from typing import NamedTuple

from siltmq._broker.core import BrokerCore
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.turns import Turns

_SHARED = (
    "the partition shares its shard with others, and shards move whole:"
    " use `siltmq cluster rebalance`, `drain` or `replicate`"
)


class Move(NamedTuple):
    replicas: list[int]
    """Those of before and after, together."""
    adding: list[int]
    removing: list[int]


def move_of(broker: BrokerCore, shard_id: int) -> Move | None:
    record = broker.member and broker.member.cluster.registry.shards.get(shard_id)
    if not record or record.is_dropped or set(record.replicas) == set(record.target):
        return None
    return Move(
        list(record.hosts),
        adding=[node for node in record.target if node not in record.replicas],
        removing=[node for node in record.replicas if node not in record.target],
    )


async def moves(broker: BrokerCore) -> dict[int, Move]:
    """By shard."""
    found, turns = {}, Turns()
    for shard_id in list(broker.member.cluster.registry.shards) if broker.member else ():
        if move := move_of(broker, shard_id):
            found[shard_id] = move
        await turns.step()
    return found


async def reassign(
    broker: BrokerCore, name: str, partition: int, nodes: Sequence[int] | None, *, may_resize: bool
) -> None:
    """None calls a move off, and keeps the replicas that have caught up. Raises RefusedError."""
    topic = broker.topics.require(name)
    topic.refuse_if_view(ErrorCode.INVALID_REPLICA_ASSIGNMENT)
    shard_id = topic.shard_id(partition)
    move = move_of(broker, shard_id)
    if nodes is None:
        if move is None:
            raise RefusedError(ErrorCode.NO_REASSIGNMENT_IN_PROGRESS, "the partition is not moving")
        nodes = [node for node in move.replicas if node not in move.adding]
    else:
        factor = broker.nodes.factor_of(shard_id)
        if list(nodes) == broker.nodes.replicas_of(shard_id).assigned[:factor]:
            return
        broker.nodes.check_assignment(nodes)
        if len(nodes) != factor and not may_resize:
            why = f"that would change the replication factor from {factor} to {len(nodes)}"
            raise RefusedError(ErrorCode.INVALID_REPLICATION_FACTOR, why)
    if not (broker.member and topic.profile.is_dedicated):
        raise RefusedError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, _SHARED)
    await broker.member.cluster.steward.retarget(shard_id, tuple(nodes))
