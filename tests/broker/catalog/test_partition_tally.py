import random
from collections import Counter

from siltmq._broker.catalog.partition_tally import PartitionTally
from siltmq._kernels.route import Route

SHARDS = range(2, 12)


def some_route(rng):
    route = Route()
    for extent in range(rng.randint(1, 2)):
        route.extend(1 + 100 * extent, rng.randint(1, 9), rng.sample(SHARDS, rng.randint(1, 3)))
    return route


def test_the_tally_matches_a_count_of_every_partition():
    rng, tally, live = random.Random(0), PartitionTally(), []
    for _ in range(5):
        for _ in range(1000):
            if live and rng.random() < 0.4:
                tally.note(live.pop(rng.randrange(len(live))), -1)
            else:
                live.append(rng.choice(live) if live and rng.random() < 0.5 else some_route(rng))
                tally.note(live[-1], 1)
        counted = Counter(route.place(n)[0] for route in live for n in range(len(route)))
        assert {shard: tally.count_in([shard]) for shard in SHARDS} == counted
    assert tally.count_in([*SHARDS, 99]) == counted.total()
