"""The assignor `range`: each topic is cut into one run of partitions for each of its readers.

Topics of one size and with the same readers are cut alike, which is what a join needs.
"""

from collections.abc import Collection, Sequence

from siltmq._broker.groups.assigned.pools import Pool
from siltmq._loop.steps import Steps


def assign(pools: Sequence[Pool], previous: Sequence[Collection[int]]) -> Steps[list[list[int]]]:
    shares: list[list[int]] = [[] for _ in previous]
    for pool in pools:
        readers, start = pool.readers(), 0
        yield len(readers) // 8
        for size in pool.topic_sizes:
            least, extra = divmod(size, len(readers))
            for place, member in enumerate(readers[:size]):
                end = start + least + (place < extra)
                shares[member] += pool.queues[start:end]
                start = end
                yield 1 + least // 64
            yield 1
    return shares
