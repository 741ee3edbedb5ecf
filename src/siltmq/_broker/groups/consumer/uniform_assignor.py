"""The assignor `uniform`: as even as the subscriptions allow, and with as few moves as that takes.

It ends when no partition could go to a reader that has at least two fewer than its owner. A pool's
partitions are interchangeable, so it first settles how many each member gets, and then which.
"""

from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Sequence
from heapq import heapify, heappop, heappush, heapreplace
from itertools import chain, count, repeat

from siltmq._broker.groups.assigned.pools import Pool
from siltmq._loop.steps import Steps, chunks


class _Division:
    """Of one pool. `loads` counts each member's partitions in all pools."""

    def __init__(self, pool: Pool, loads: list[int]) -> None:
        self.reader_count = sum(map(len, pool.cohorts))
        self._pool = pool
        self._loads = loads
        self._kept: defaultdict[int, list[int]] = defaultdict(list)
        self._kept_topics: defaultdict[int, list[int]] = defaultdict(list)
        self._free: list[int] = []
        self._quotas: Counter[int] = Counter()

    def keep(self, owners: dict[int, int]) -> Steps[None]:
        readers = set(self._pool.readers())
        yield 5 + len(readers) // 4
        topics = chain.from_iterable(map(repeat, count(), self._pool.topic_sizes))
        for some in chunks(self._pool.queues):
            for queue, topic in zip(some, topics, strict=False):
                # Emptied as it goes, since freeing a large table at once would take long.
                if (owner := owners.pop(queue, -1)) in readers:
                    self._kept[owner].append(queue)
                    self._kept_topics[owner].append(topic)
                else:
                    self._free.append(queue)
            yield len(some) // 2
        for member, kept in self._kept.items():
            self._change_quota(member, len(kept))
            yield 1

    def share_out_free(self) -> Steps[None]:
        takers = self._takers()
        yield 2 + len(takers) // 2
        for _ in self._free:
            load, member = takers[0]
            heapreplace(takers, (load + 1, member))
            self._change_quota(member, 1)
            yield 1

    def level(self) -> Steps[bool]:
        """Say whether anything moved."""
        loads, takers, has_moved = self._loads, self._takers(), False
        givers = [(-loads[member], member) for member, quota in self._quotas.items() if quota]
        heapify(givers)
        yield 2 + len(takers)
        # The lowest load only rises and the highest only falls, so nobody both gives and takes.
        while givers and loads[givers[0][1]] - takers[0][0] > 1:
            giver, taker, has_moved = heappop(givers)[1], takers[0][1], True
            self._change_quota(giver, -1)
            self._change_quota(taker, 1)
            heapreplace(takers, (loads[taker], taker))
            if self._quotas[giver]:
                heappush(givers, (-loads[giver], giver))
            yield 2
        return has_moved

    def deal(self, shares: list[list[int]]) -> Steps[None]:
        """A member gives up a like part of each topic: its last partitions, as in Kafka."""
        short: deque[tuple[int, int]] = deque()
        for member, quota in self._quotas.items():
            kept = self._kept.get(member, [])
            if quota > len(kept):
                short.append((member, quota - len(kept)))
            topics, credit, start = self._kept_topics.get(member, []), 0, 0
            while start < len(kept):
                end = bisect_right(topics, topics[start], start)
                staying, credit = divmod(credit + quota * (end - start), len(kept))
                cut = min(start + staying, end)
                shares[member] += kept[start:cut]
                self._free += kept[cut:end]
                yield 1 + (end - start) // 64
                start = end
            yield 2
        for queue in self._free:
            member, lacking = short.popleft()
            shares[member].append(queue)
            if lacking > 1:
                short.append((member, lacking - 1))
            yield 1

    def _takers(self) -> list[tuple[int, int]]:
        takers = [(self._loads[member], member) for member in self._pool.readers()]
        heapify(takers)
        return takers

    def _change_quota(self, member: int, change: int) -> None:
        self._quotas[member] += change
        self._loads[member] += change


def assign(pools: Sequence[Pool], previous: Sequence[Collection[int]]) -> Steps[list[list[int]]]:
    owners: dict[int, int] = {}
    for member, share in enumerate(previous):
        for some in chunks(list(share)):
            owners.update(dict.fromkeys(some, member))
            yield 1 + len(some) // 4
    loads, divisions = [0] * len(previous), []
    for pool in pools:
        divisions.append(_Division(pool, loads))
        yield from divisions[-1].keep(owners)

    # Those with the least choice go first.
    divisions.sort(key=lambda division: division.reader_count)
    for division in divisions:
        yield from division.share_out_free()
    has_moved = True
    while has_moved:
        has_moved = False
        for division in divisions:
            has_moved |= yield from division.level()

    shares: list[list[int]] = [[] for _ in previous]
    for division in divisions:
        yield from division.deal(shares)
    return shares
