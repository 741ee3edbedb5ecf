"""What an assignor is given. A member is a number here, and a partition is its queue id."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

from siltmq._loop.steps import Steps, chunks


@dataclass(slots=True)
class Pool:
    """The topics that exactly the same members read. Most groups have one pool."""

    cohorts: list[Sequence[int]]
    queues: list[int] = field(default_factory=list)
    """Topic by topic, in the order of the partitions."""
    topic_sizes: list[int] = field(default_factory=list)

    def readers(self) -> list[int]:
        return sorted(chain.from_iterable(self.cohorts))


Assignor = Callable[[Sequence[Pool], Sequence[Collection[int]]], Steps[list[list[int]]]]
"""From the pools and each member's last share, each member's next."""


def gather_pools(
    cohorts: Sequence[tuple[Sequence[int], Sequence[str]]],
    queues_of: Callable[[str], Iterable[int]],
) -> Steps[list[Pool]]:
    """A cohort is the members that have one subscription, and its topics, which may repeat."""
    # A topic's cohorts are a chain of links, so that topics with the same ones share it.
    links: list[tuple[int, int]] = [(0, -1)]
    last_link: dict[str, int] = {}
    for cohort, (_, names) in enumerate(cohorts):
        first_own, successors = len(links), dict[int, int]()
        for some in chunks(names):
            for name in some:
                if (link := last_link.get(name, 0)) < first_own:
                    if link not in successors:
                        successors[link] = len(links)
                        links.append((link, cohort))
                    last_link[name] = successors[link]
            yield len(some)

    pools: dict[int, Pool] = {}
    for name, link in last_link.items():
        if (pool := pools.get(link)) is None:
            pool = pools[link] = Pool([])
            while link:
                link, cohort = links[link]
                pool.cohorts.append(cohorts[cohort][0])
            yield len(pool.cohorts)
        size_before = len(pool.queues)
        pool.queues += queues_of(name)
        pool.topic_sizes.append(len(pool.queues) - size_before)
        yield 3 + pool.topic_sizes[-1] // 32
    return list(pools.values())
