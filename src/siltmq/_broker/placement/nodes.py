"""What clients are told of the nodes, and of who holds which shard."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from siltmq._broker.groups import GroupCoordinator
from siltmq._cluster.local_shards import LocalShards
from siltmq._config import Address, Settings
from siltmq._errors import ErrorCode, RefusedError

NO_LEADER = NO_EPOCH = -1


class Node(NamedTuple):
    id: int
    address: tuple[str, int] | None
    """None for a single node, whose listener knows best how a client has reached it."""
    rack: str | None
    rocketmq: Address | None = None
    """As advertised, or None if it is off. Only a single node's host may be a wildcard."""
    rocketmq_lanes: int = 0
    rocketmq_grpc: Address | None = None


class Replicas(NamedTuple):
    leader: int
    epoch: int
    assigned: list[int]
    in_sync: list[int]
    offline: list[int]


class Nodes(Protocol):
    def alive(self) -> list[Node]: ...

    def down(self) -> list[Node]: ...

    def controller(self) -> int:
        """One of those that are alive. Any would do, since they pass requests on."""

    def coordinator(self) -> Node:
        """Raises RefusedError."""

    def replicas_of(self, shard_id: int) -> Replicas: ...

    def factor_of(self, shard_id: int) -> int: ...

    def default_factor(self) -> int: ...

    def check_factor(self, factor: int) -> None:
        """Raises RefusedError, as does the next."""

    def check_assignment(self, nodes: Sequence[int]) -> None: ...


class SingleNode:
    def __init__(self, settings: Settings, shards: LocalShards, groups: GroupCoordinator) -> None:
        self._groups = groups
        self._me = Node(
            settings.node_id,
            None,
            settings.broker_rack,
            rocketmq=settings.advertised_rocketmq,
            rocketmq_grpc=settings.advertised_rocketmq_grpc,
        )
        self._shards = shards

    def alive(self) -> list[Node]:
        return [self._me]

    def down(self) -> list[Node]:
        return []

    def controller(self) -> int:
        return self._me.id

    def coordinator(self) -> Node:
        self._groups.check_available()
        return self._me

    def replicas_of(self, shard_id: int) -> Replicas:
        me = self._me.id
        if shard := self._shards.get(shard_id):
            return Replicas(me, shard.ledger.epoch, [me], [me], [])
        return Replicas(NO_LEADER, NO_EPOCH, [me], [], [me])

    def factor_of(self, shard_id: int) -> int:
        return 1

    def default_factor(self) -> int:
        return 1

    def check_factor(self, factor: int) -> None:
        if factor != 1:
            raise RefusedError(
                ErrorCode.INVALID_REPLICATION_FACTOR,
                f"a replication factor of {factor} is not possible on one broker",
            )

    def check_assignment(self, nodes: Sequence[int]) -> None:
        if list(nodes) != [self._me.id]:
            raise RefusedError(
                ErrorCode.INVALID_REPLICA_ASSIGNMENT,
                f"every partition must be assigned to broker {self._me.id}: there is no other",
            )
