import asyncio

import pytest

from siltmq._errors import ErrorCode
from siltmq._kernels.reads import Reads
from siltmq._storage.cache import scans
from siltmq._storage.reading import routes
from tests.storage.cache.backlogs import KIB, MIB, backlog, fetch_many, pool_of, replay
from tests.storage.stories import SHARD, flip, locate
from tests.storage.tiers.stories import mark
from tests.support.batches import parse_records
from tests.support.simulation import simulated

POOL = {"cache.bytes": 2 * MIB}
KEY = "a", 0


@pytest.fixture(autouse=True)
def _small_stretches(monkeypatch):
    monkeypatch.setattr(scans, "_CHUNK_BYTES", 256 * KIB)
    monkeypatch.setattr(scans, "_LEAST_BYTES", 32 * KIB)
    monkeypatch.setattr(routes, "STRETCH_BYTES", 100 * KIB)


@pytest.mark.parametrize("layout", ["settled", "unsettled"])
@pytest.mark.parametrize("partition_bytes", [40_000, 130_000, 400_000])
@simulated
async def test_a_backlog_larger_than_the_pool_is_read_once_and_past_it(layout, partition_bytes):
    site = await backlog(layout, 8 * MIB, POOL, topics={"a": (2 if layout == "settled" else 1, {})})
    pool, offsets = pool_of(site), dict.fromkeys(site.sent, 0)
    while offsets[KEY] < len(site.sent[KEY]) // 2:
        for key, values in (await fetch_many(site, offsets, partition_bytes)).items():
            assert values == site.sent[key][offsets[key] :][: len(values)]
            offsets[key] += len(values)
        assert 0 < pool.scans.size_bytes <= MIB
    assert pool.pages.data_bytes < 2 * MIB
    assert pool.counters.cold_reads["hot"].size_bytes < 6.5 * MIB
    await asyncio.sleep(15)
    assert pool.scans.size_bytes == 0


@simulated
async def test_a_steady_scan_finds_its_next_fetch_read_and_takes_no_page():
    site = await backlog("settled", 8 * MIB, POOL)
    pool, offset = pool_of(site), 0
    for _ in range(20):
        offset += len((await fetch_many(site, {KEY: offset}, 100_000))[KEY])
        await asyncio.sleep(0.2)
    assert (pool.counters.pool.misses, pool.pages.data_bytes) == (1, 0)


@simulated
async def test_a_reply_that_is_still_held_keeps_its_bytes_while_others_scan():
    site = await backlog("settled", 8 * MIB, POOL)
    reads = Reads()
    reads.want(*KEY, 0, 200_000)
    held = await site.broker.messages.fetcher.fetch(
        reads, min_bytes=1, max_bytes=MIB, max_wait_ms=0, max_copied_bytes=lambda: MIB
    )
    await asyncio.gather(*(replay(site, [key], pause_s=0.4) for key in [*site.sent] * 3))
    assert [record.value for record in parse_records(held.outcome(0)[1])] == site.sent[KEY][:6]


@simulated
async def test_a_scan_serves_no_wrong_byte_and_reads_it_again_later():
    site = await backlog("settled", 8 * MIB, POOL)
    place = locate(site.disk, mark("a", 0, 2), SHARD, ".silt")
    flip(site.disk, *place)
    assert await fetch_many(site, {KEY: 0}) == {KEY: site.sent[KEY][:2]}
    assert await fetch_many(site, {KEY: 2}) == {KEY: ErrorCode.CORRUPT_MESSAGE}
    flip(site.disk, *place)
    await replay(site, site.sent)


@simulated
async def test_a_scan_goes_on_when_its_file_is_replaced():
    site = await backlog("settled", 8 * MIB, POOL)
    site.disk.latency_s = lambda: 0.05
    scan = asyncio.create_task(replay(site, [KEY], pause_s=0.5))
    await asyncio.sleep(0.3)
    files = set(site.manifest().settled)
    await site.broker.partitions.require(site.broker.topics.require("a"), 1).delete_before(-1)
    await scan
    assert files.isdisjoint(site.manifest().settled)
