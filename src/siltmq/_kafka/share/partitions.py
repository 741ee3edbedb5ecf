"""Finds the partitions that share requests name by their topic's id, and where they are led."""

from collections.abc import Iterable
from dataclasses import dataclass

from siltmq._broker.access.caller import Operation, Resource, refusal
from siltmq._broker.groups.offsets.position import TopicPartition
from siltmq._broker.placement.nodes import NO_EPOCH, NO_LEADER
from siltmq._broker.topics.scoped import own_topic_with_id
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Context
from siltmq._kafka.codec import Int32
from siltmq._kafka.share.sessions import PartitionId
from siltmq._kernels.route import FORBIDDEN
from siltmq._loop.turns import Turns

_PARTITIONS_PER_TURN = 1024
_DENIED = refusal(Resource.TOPIC, Operation.READ)
_UNKNOWN_TOPIC = RefusedError(ErrorCode.UNKNOWN_TOPIC_ID, "no topic has this id")
_UNKNOWN_PARTITION = RefusedError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "no such partition exists")


@dataclass(slots=True, frozen=True)
class Leader:
    leader_id: Int32 = NO_LEADER
    leader_epoch: Int32 = NO_EPOCH


@dataclass(slots=True)
class NodeEndpoint:
    node_id: Int32
    host: str
    port: Int32
    rack: str | None


async def find_partitions(
    context: Context, named: Iterable[PartitionId]
) -> tuple[dict[TopicPartition, PartitionId], dict[PartitionId, RefusedError]]:
    """Those that may be read, by their topic's name, and what is wrong with the others."""
    found, missing, turns = {}, {}, Turns(_PARTITIONS_PER_TURN)
    routes = context.routes_to(Operation.READ)
    for partition in named:
        topic_id, index = partition
        if (route := routes.with_id(topic_id.bytes)) is None:
            missing[partition] = _UNKNOWN_TOPIC
        elif route is FORBIDDEN:
            missing[partition] = _DENIED
        elif route.place(index) is None:
            missing[partition] = _UNKNOWN_PARTITION
        else:
            found[route.name, index] = partition
        await turns.step()
    return found, missing


class Hints:
    """For one reply: which nodes have the partitions that this one doesn't lead."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._named: set[int] = set()

    def leader_of(self, partition: PartitionId, *codes: ErrorCode) -> Leader:
        broker, (topic_id, index) = self._context.broker, partition
        if ErrorCode.NOT_LEADER_OR_FOLLOWER not in codes:
            return Leader()
        if (topic := own_topic_with_id(broker, self._context.caller, topic_id)) is None:
            return Leader()
        replicas = broker.nodes.replicas_of(topic.shard_id(index))
        if replicas.leader in (NO_LEADER, broker.node_id):
            return Leader()
        self._named.add(replicas.leader)
        return Leader(replicas.leader, replicas.epoch)

    def endpoints(self) -> list[NodeEndpoint]:
        nodes = self._context.broker.nodes.alive() if self._named else []
        return [
            NodeEndpoint(node.id, *self._context.address_of(node), node.rack)
            for node in nodes
            if node.id in self._named
        ]
