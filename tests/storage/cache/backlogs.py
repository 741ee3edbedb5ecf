"""A simulated broker with a backlog behind its hot window, and readers for it."""

import asyncio

from siltmq._errors import ErrorCode
from siltmq._kernels.reads import Reads
from tests.storage.tiers.stories import COLD_ONLY, UNTIL_COLD_S, Site
from tests.support.batches import parse_records
from tests.support.direct import shard_of

KIB, MIB = 1 << 10, 1 << 20
LAYOUTS = {
    "unsettled": {"settle.after.ms": "1w"},
    "settled": {},
    "cold": COLD_ONLY,
}


async def backlog(layout, size_bytes, settings=None, *, topics=None, message_bytes=30_000):
    """`topics` gives each one's partitions and settings. Nothing is cached yet."""
    site, topics = await Site(LAYOUTS[layout] | (settings or {})).start(), topics or {"a": (2, {})}
    for topic, (partitions, configs) in topics.items():
        await site.create(topic, partitions, configs)
    await site.write(topics, size_bytes // message_bytes // len(site.sent), message_bytes)
    await shard_of(site.broker, next(iter(topics))).rolling.roll()
    await asyncio.sleep(UNTIL_COLD_S if layout == "cold" else 30)
    tiers = {record.tier for record in site.manifest().settled.values()}
    assert tiers == {"unsettled": set(), "settled": {"hot"}, "cold": {"cold"}}[layout]
    await site.restart()
    site.disk.reads.clear()
    site.store.requests.clear()
    return site


def pool_of(site):
    return site.broker.shards.environment.pool


def now_s():
    return asyncio.get_running_loop().time()


async def fetch_many(site, offsets, partition_bytes=MIB, wait_ms=500):
    """By topic and partition: the error, or else the values from its offset on."""
    reads = Reads()
    for (topic, partition), offset in offsets.items():
        reads.want(topic, partition, offset, partition_bytes)
    plan = await site.broker.messages.fetcher.fetch(
        reads, min_bytes=1, max_bytes=8 * MIB, max_wait_ms=wait_ms, max_copied_bytes=lambda: 8 * MIB
    )
    answers = {}
    for index, (key, offset) in enumerate(offsets.items()):
        error, data = plan.outcome(index)
        values = [record.value for record in parse_records(data) if record.offset >= offset]
        answers[key] = ErrorCode(error) if error else values
    return answers


async def replay(site, keys, partition_bytes=100_000, pause_s=0.0):
    """Read and check these partitions whole, as one consumer."""
    offsets = dict.fromkeys(keys, 0)
    for _ in range(2000):
        for key, values in (await fetch_many(site, offsets, partition_bytes)).items():
            assert not isinstance(values, ErrorCode), values
            assert values == site.sent[key][offsets[key] :][: len(values)]
            offsets[key] += len(values)
        if all(offset == len(site.sent[key]) for key, offset in offsets.items()):
            return
        await asyncio.sleep(pause_s)
    raise AssertionError(f"the reader is stuck at {offsets}")
