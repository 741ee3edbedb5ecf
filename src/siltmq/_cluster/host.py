"""What all the replicas on one node share."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from siltmq._cluster.copying.copies import Copies
from siltmq._cluster.links.peers import Peers
from siltmq._cluster.local_shards import LocalShards
from siltmq._cluster.membership.records import ShardRecord
from siltmq._cluster.membership.registry import ClusterRegistry
from siltmq._config import Settings

_BURST_S = 0.1


class MoveThrottle:
    """Limits what a node sends to replicas that are being added."""

    def __init__(self, registry: ClusterRegistry) -> None:
        self._registry = registry
        self._asked_bytes = 0
        self._allowed_bytes = self._allowed_at_s = 0.0

    async def spend(self, size_bytes: int) -> None:
        """What is owed is kept in bytes, so that a new rate holds at once."""
        earlier_bytes = self._asked_bytes
        self._wait_for(earlier_bytes)  # so that idle time pays for no more than a burst
        self._asked_bytes += size_bytes
        while (wait_s := self._wait_for(earlier_bytes)) > 0:  # noqa: ASYNC110
            await asyncio.sleep(min(_BURST_S, wait_s + 0.001))

    def _wait_for(self, total_bytes: int) -> float:
        """The seconds until so much is allowed, at the present rate."""
        cluster, now_s = self._registry.cluster, asyncio.get_running_loop().time()
        assert cluster
        rate = cluster.move_bytes_per_s
        earned = self._allowed_bytes + rate * (now_s - self._allowed_at_s)
        self._allowed_bytes = min(earned, self._asked_bytes + rate * _BURST_S)
        self._allowed_at_s = now_s
        return (total_bytes - self._allowed_bytes) / rate

    def step_bytes(self, most: int) -> int:
        """So that even a low rate keeps nobody waiting for long."""
        assert self._registry.cluster
        return min(most, max(1, int(self._registry.cluster.move_bytes_per_s * _BURST_S)))


@dataclass
class Host:
    node: int
    run: int
    settings: Settings
    registry: ClusterRegistry
    peers: Peers
    shards: LocalShards
    copies: Copies
    throttle: MoveThrottle
    on_change: Callable[[int], None]
    """A shard has come or gone, or this node's role in it has changed."""
    on_commit: dict[int, Callable[[], None]] = field(default_factory=dict)
    """By shard. It may run in the middle of a write."""
    is_listening: bool = False
    is_stopping: bool = False
    has_left: bool = False
    lacks_catalog: bool = False
    """The catalog has a leader, and this node has been unable to follow it for a while."""
    elections: int = 0
    """How often this node has begun to lead a shard."""
    rebuilds: int = 0
    rebuilding: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(2))
    opening: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(32))
    swapping: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(32))

    @property
    def is_present(self) -> bool:
        me = self.registry.present.get(self.node)
        return me is not None and me.run == self.run

    @property
    def wants_to_lead(self) -> bool:
        return not (self.is_stopping or self.lacks_catalog)

    def written_off(self, record: ShardRecord) -> list[int]:
        """The members that are down, and that the operator has drained."""
        nodes, present = self.registry.nodes, self.registry.present
        absent = [node for node in record.in_sync if node not in present]
        return [node for node in absent if node not in nodes or nodes[node].is_draining]
