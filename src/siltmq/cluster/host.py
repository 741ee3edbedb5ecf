"""What all the replicas on one node share."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from siltmq.cluster.copies import Copies
from siltmq.cluster.local_shards import LocalShards
from siltmq.cluster.peers import Peers
from siltmq.cluster.records import ShardRecord
from siltmq.cluster.registry import Registry
from siltmq.config import Settings

_BURST_S = 0.1


class MoveThrottle:
    """Limits what a node sends to replicas that are being added."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._free_at_s = 0.0

    async def spend(self, size_bytes: int) -> None:
        cluster, now_s = self._registry.cluster, asyncio.get_running_loop().time()
        assert cluster
        start_s = max(self._free_at_s, now_s - _BURST_S)
        self._free_at_s = start_s + size_bytes / cluster.move_bytes_per_s
        await asyncio.sleep(max(0, start_s - now_s))

    def step_bytes(self, most: int) -> int:
        """So that even a low rate keeps nobody waiting for long."""
        assert self._registry.cluster
        return min(most, max(1, int(self._registry.cluster.move_bytes_per_s * _BURST_S)))


@dataclass
class Host:
    node: int
    run: int
    settings: Settings
    registry: Registry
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

    def written_off(self, record: ShardRecord) -> list[int]:
        """The members that are down, and that the operator has drained."""
        nodes, present = self.registry.nodes, self.registry.present
        absent = [node for node in record.in_sync if node not in present]
        return [node for node in absent if node not in nodes or nodes[node].is_draining]
