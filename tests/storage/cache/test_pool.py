import asyncio

import pytest

from siltmq._storage.index import run
from siltmq._storage.reading.seeking import epoch_at
from tests.storage.cache.backlogs import KIB, LAYOUTS, MIB, backlog, fetch_many, pool_of, replay
from tests.storage.stories import SHARD, flip, locate
from tests.storage.tiers.stories import mark
from tests.support.direct import fetch, produce, shard_of
from tests.support.simulated_disk import SimulatedFile
from tests.support.simulation import simulated


def first_queue(site, topic):
    return site.broker.topics.require(topic).extents[0].first_queue


async def find_first_batch(site, topic):
    await epoch_at(shard_of(site.broker, topic), first_queue(site, topic), 0)


def held_by(site, topic):
    queue = first_queue(site, topic)
    return pool_of(site).pages.held_by(pool_of(site).account_of(queue).owner)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("limit", [0, 20_000, 300 * KIB])
@simulated
async def test_a_backlog_is_served_whole_by_a_pool_that_stays_within_any_limit(layout, limit):
    site = await backlog(layout, 1500 * KIB, {"cache.bytes": limit})
    site.store.delay_s, pages = 0.7, pool_of(site).pages
    assert pages.data_bytes == 0
    await asyncio.gather(*(replay(site, [key]) for key in site.sent), replay(site, site.sent))
    assert limit // 2 <= pages.data_bytes + pages.index_bytes <= limit


@pytest.mark.parametrize("layout", LAYOUTS)
@simulated
async def test_a_second_reader_needs_neither_the_disk_nor_the_store(layout):
    site = await backlog(layout, MIB)
    await replay(site, site.sent)
    counters = pool_of(site).counters
    before = repr(counters.cold_reads), counters.pool.misses, counters.index.misses
    hits = counters.pool.hits, counters.index.hits
    await replay(site, site.sent)
    assert (repr(counters.cold_reads), counters.pool.misses, counters.index.misses) == before
    assert counters.pool.hits > hits[0]
    assert counters.index.hits > hits[1]


@pytest.mark.parametrize("layout", LAYOUTS)
@simulated
async def test_a_topic_holds_no_more_than_its_limit_and_evicts_no_other(layout):
    topics = {"loud": (8, {"cache.max.bytes": "128KiB"}), "quiet": (1, {})}
    site = await backlog(layout, 5 * MIB, {"cache.bytes": 3 * MIB}, topics=topics)
    await replay(site, [("quiet", 0)])
    quiet_bytes = held_by(site, "quiet")
    for partition in range(8):
        await replay(site, [("loud", partition)])
        assert held_by(site, "loud") <= 128 * KIB
    assert held_by(site, "loud") == 128 * KIB
    assert held_by(site, "quiet") >= quiet_bytes - 128 * KIB > 0
    assert pool_of(site).pages.data_bytes == held_by(site, "quiet") + 128 * KIB


@simulated
async def test_a_lowered_limit_takes_effect_without_a_read_of_that_topic():
    site = await backlog("settled", MIB)
    await replay(site, site.sent)
    assert held_by(site, "a") > 900 * KIB
    await site.broker.topics.configure("a", lambda old: {"cache.max.bytes": "64KiB"})
    assert site.broker.statistics().cache_bytes_by_kind["data"] == 64 * KIB


@pytest.mark.parametrize("layout", ["unsettled", "settled"])
@simulated
async def test_tail_readers_and_busy_indexes_hit_while_a_far_larger_backlog_is_replayed(
    layout, monkeypatch
):
    monkeypatch.setattr(run, "BLOCK_ENTRIES", 4)
    topics = {"old": (15, {}), "busy": (1, {})}
    site = await backlog(layout, 8 * MIB, {"cache.bytes": 512 * KIB}, topics=topics)
    counters = pool_of(site).counters
    await produce(site.broker, "busy", [bytes(20_000)])
    for _ in range(2):
        await find_first_batch(site, "busy")
        await asyncio.sleep(2)

    def read_cached(file, buffer, offset):
        return file._read(buffer, offset) == len(buffer)

    monkeypatch.setattr(SimulatedFile, "read_cached", read_cached)
    site.disk.dropped_from_cache.clear()
    scan = asyncio.create_task(replay(site, [("old", n) for n in range(15)], 40_000))
    hits, rounds = counters.page_cache.hits, 0
    while not scan.done():
        offset = await produce(site.broker, "busy", [b"new"])
        began_s, rounds = asyncio.get_running_loop().time(), rounds + 1
        assert await fetch_many(site, {("busy", 0): offset}) == {("busy", 0): [b"new"]}
        assert asyncio.get_running_loop().time() == began_s
    await scan
    assert counters.page_cache.hits - hits >= rounds > 10
    assert not site.disk.dropped_from_cache
    assert counters.cold_reads["hot"].size_bytes > 7 * MIB
    assert counters.index.misses > 32

    await asyncio.sleep(1)
    misses = counters.index.misses
    await find_first_batch(site, "busy")
    assert counters.index.misses == misses
    await find_first_batch(site, "old")
    assert counters.index.misses > misses


@simulated
async def test_a_files_pages_go_with_it():
    site = await backlog("settled", MIB)
    await replay(site, site.sent)
    assert pool_of(site).pages.data_bytes
    await site.delete("a")
    await asyncio.sleep(60)
    assert pool_of(site).pages.data_bytes == 0


@simulated
async def test_the_end_of_the_active_segment_is_not_kept_as_it_once_was():
    site = await backlog("unsettled", 100 * KIB, {"log.hot.window.bytes": 0})
    await site.write("a", 2, 5000)
    await site.restart()  # the window now starts in the middle of a page
    for rounds, size in ((1, 100), (2, 5000), (75, 60_000), (1, 100)):
        await site.write("a", rounds, size)
        await replay(site, site.sent, MIB)
    assert pool_of(site).pages.data_bytes > 7 * MIB
    assert site.broker.problems() == []


@simulated
async def test_bytes_that_a_disk_once_gave_wrong_are_read_again():
    site = await backlog("unsettled", 200 * KIB)
    place = locate(site.disk, mark("a", 0, 0), SHARD)
    flip(site.disk, *place)
    assert (await fetch(site.broker, "a", 0))[0].name == "CORRUPT_MESSAGE"
    flip(site.disk, *place)
    await replay(site, site.sent)
