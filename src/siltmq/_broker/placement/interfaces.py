"""What changing topics needs of the shards, whether they are on this node or on many."""

from collections.abc import Sequence
from typing import Protocol

from siltmq._broker.topics.topic import Growth, Topic


class Placing(Protocol):
    """For shared shards. Both raise RefusedError."""

    async def shards_for(self, growth: Growth, partitions: int) -> list[int]:
        """Those to deal so many new partitions of this one's class over, made on demand."""

    def is_led_elsewhere(self, shard_id: int) -> bool: ...

    async def drop(self, shard_id: int, queues: Sequence[range]) -> None: ...


class Dedicating(Protocol):
    under_way: set[int]
    """The first queues of the extents that are being made, and are not to be purged."""

    async def add(self, growth: Growth, queues: range) -> Topic:
        """Commit the topic with these further queues, or raise RefusedError."""

    async def configure(self, topic: Topic) -> None: ...

    async def remove(self, shard_id: int) -> None:
        """Try to remove the shard of a deleted queue. The catalog lists it until that is done."""
