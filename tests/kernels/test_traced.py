import asyncio
import random

import pytest

from siltmq._kernels.commits import Commits
from siltmq._kernels.reads import Reads
from siltmq._kernels.traced import committed_offsets, sent_ranges, stored_ranges
from siltmq._kernels.writes import Writes
from tests.support.batches import build_batch, parse_records
from tests.support.simulation import simulated
from tests.support.traces import queue_of, traced_broker


async def write_at_random(broker, rng):
    """Gives the writes, and each offset of "orders" that they stored as its queue and offset."""
    counts = [rng.randint(1, 5) for _ in range(40)]
    places = [(rng.choice(("orders", "orders", "plain")), rng.randrange(4)) for _ in counts]
    batches = [build_batch([b"v" * 40] * count) for count in counts]
    writes, start, done = Writes(b"".join(batches)), 0, asyncio.Event()
    for place, batch in zip(places, batches, strict=True):
        writes.add(*place, start, len(batch))
        start += len(batch)
    assert broker.messages.append(writes, True, done.set)
    await done.wait()
    return writes, [
        (queue_of(broker, *place), writes.outcome(index)[1] + delta)
        for index, (place, count) in enumerate(zip(places, counts, strict=True))
        if place[0] == "orders" and place[1] < 3
        for delta in range(count)
    ]


@pytest.mark.parametrize("seed", range(4))
@simulated
async def test_the_ranges_are_exactly_the_offsets_of_the_named_topics(seed):
    broker, rng = await traced_broker(partitions=3), random.Random(seed)
    await broker.topics.create("plain", 3, None, {})
    for _ in range(2):
        writes, stored = await write_at_random(broker, rng)
        ranges = stored_ranges(writes, {"orders"})
        assert [is_new for *_, is_new in ranges] == [True] * 3
        assert sorted((q, n) for q, a, b, _ in ranges for n in range(a, b)) == sorted(stored)

    reads, offsets = Reads(), [rng.randrange(10) for _ in range(3)]
    for topic in ("orders", "plain"):
        for partition, offset in enumerate(offsets):
            reads.want(topic, partition, offset, rng.randrange(1500))
    limits = {"min_bytes": 1, "max_bytes": 1 << 20, "max_wait_ms": 0}
    plan = await broker.messages.fetcher.fetch(reads, **limits, max_copied_bytes=lambda: 1 << 20)
    assert [each[1:] for each in sent_ranges(plan, {"orders"})] == [
        (n, queue_of(broker, "orders", n), first, records[-1].offset + 1)
        for n, first in enumerate(offsets)
        if (records := parse_records(plan.outcome(n)[1]))
    ]


@simulated
async def test_of_commits_only_the_last_accepted_one_of_each_named_queue_counts():
    broker, commits = await traced_broker(), Commits()
    await broker.topics.create("plain", 1, None, {})
    for fields in (("orders", 0, 1), ("plain", 0, 2), ("orders", 0, 3), ("orders", 9, 4)):
        commits.add(*fields, -1, "")
    commits.route(broker.topics.route_of, 10)
    assert committed_offsets(commits, {"orders"}) == {queue_of(broker): 3}
