"""What a search ranges over, and how its results are ordered."""

from collections.abc import Callable
from typing import NamedTuple

from siltmq._kernels.route import Route
from siltmq._kernels.shortlist import Shortlist
from siltmq._storage.shard import Shard

EARLIEST = -(2**63)
LATEST = 2**63 - 1


class Rank(NamedTuple):
    """A record's place in a result, which goes from the highest to the lowest."""

    timestamp: int
    queue: int
    offset: int

    @classmethod
    def above(cls, timestamp: int) -> "Rank":
        """Higher than any record of that time."""
        return cls(timestamp, LATEST, LATEST)


class Scope(NamedTuple):
    topic: int
    """Its first queue."""
    route: Route
    shards: dict[int, Shard]
    partition_of: Callable[[int], int | None]
    only_queue: int = 0

    def shard_of(self, queue: int) -> Shard:
        partition = self.partition_of(queue)
        place = None if partition is None else self.route.place(partition)
        assert place is not None, "the queue is one of the topic's"
        return self.shards[place[0]]

    def shortlist(self, limit: int, oldest_ms: int, before: Rank) -> Shortlist:
        return Shortlist(limit, oldest_ms, before, self.only_queue)
