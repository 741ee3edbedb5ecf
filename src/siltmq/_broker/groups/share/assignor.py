"""Deals out each topic so that all its partitions are read, and all its subscribers have work."""

from collections.abc import Collection, Sequence

from siltmq._broker.groups.assigned.pools import Pool
from siltmq._loop.steps import Steps

NAME = "simple"
"""As Kafka calls its own."""


def assign(pools: Sequence[Pool], earlier: Sequence[Collection[int]]) -> Steps[list[list[int]]]:
    """All partitions of a topic get the same number of readers, and that is as few as will do.

    `earlier` counts for nothing, since leases stay with a member whatever it is assigned.
    """
    shares: list[list[int]] = [[] for _ in earlier]
    for pool in pools:
        readers, start, turn = pool.readers(), 0, 0
        for size in filter(None, pool.topic_sizes):
            seats = pool.queues[start : start + size] * -(-len(readers) // size)
            each, spare = divmod(len(seats), len(readers))
            taken = 0
            for place in range(len(readers)):
                count = each + (place < spare)
                shares[readers[(turn + place) % len(readers)]] += seats[taken : taken + count]
                taken += count
            # The next topic's spare seats go to those who got none of this one's.
            start, turn = start + size, turn + spare
            yield len(readers) + size // 32
    return shares
