import asyncio

import pytest

from siltmq._kernels.pages import PAGE_BYTES, Pages
from siltmq._storage.cache.lane import DISK, STORE
from siltmq._storage.cache.read_ahead import ReadAhead
from tests.storage.cache.backlogs import KIB, MIB, backlog, fetch_many, now_s, pool_of, replay
from tests.support.simulation import simulated


@pytest.mark.parametrize("layout", ["unsettled", "settled"])
@pytest.mark.parametrize("partitions", [[1], [0, 1, 2]])
@simulated
async def test_after_its_first_fetch_a_backlog_reader_finds_all_in_the_pool(layout, partitions):
    site = await backlog(layout, 9 * MIB, topics={"a": (3, {})})
    counters, keys = pool_of(site).counters, [("a", n) for n in partitions]
    await fetch_many(site, dict.fromkeys(keys, 0), 100_000)
    misses = counters.pool.misses
    await asyncio.sleep(0.2)
    assert counters.cold_reads["hot"].size_bytes < 8 * MIB
    await replay(site, keys, pause_s=0.2)
    assert counters.pool.misses == misses


@simulated
async def test_scattered_batches_are_read_side_by_side_and_little_else_is():
    site = await backlog("unsettled", 4 * MIB, topics={"a": (8, {})})
    site.disk.latency_s, began_s = lambda: 1, now_s()
    await replay(site, [("a", 3)], MIB)
    reads = pool_of(site).counters.cold_reads["hot"]
    assert reads.count == len(site.sent["a", 3]) > DISK.reads
    assert now_s() - began_s < 3.1  # the index, and then two rounds
    assert reads.size_bytes <= reads.count * 3 * PAGE_BYTES


@pytest.mark.parametrize("layout", ["unsettled", "settled", "cold"])
@simulated
async def test_readers_of_many_queues_share_blocks(layout):
    site = await backlog(layout, 600 * KIB, topics={"a": (20, {})}, message_bytes=2000)
    await asyncio.gather(*(replay(site, [key], 5000) for key in [*site.sent] * 2))
    read_bytes = sum(reads.size_bytes for reads in pool_of(site).counters.cold_reads.values())
    assert 550 * KIB < read_bytes < 700 * KIB


@pytest.mark.parametrize("cache_bytes", [0, 128 * MIB])
@simulated
async def test_small_fetches_of_a_cold_object_make_few_and_large_requests(cache_bytes):
    site = await backlog("cold", 6 * MIB, {"cache.bytes": cache_bytes})
    site.store.delay_s = 0.05
    await asyncio.gather(*(replay(site, [("a", 0)], 1) for _ in range(3)))
    sizes = [request.size for request in site.store.requests]
    assert len(sizes) <= (3 if cache_bytes else 5)
    assert sum(sizes) <= 5 * MIB


@simulated
async def test_no_more_requests_are_in_flight_than_the_limit(monkeypatch):
    site = await backlog("cold", 2 * MIB, topics={"a": (30, {})})
    monkeypatch.setattr(pool_of(site).lanes["cold"], "limits", STORE._replace(block_bytes=32 * KIB))
    await replay(site, [("a", 0)])
    site.store.requests.clear()
    site.store.delay_s = 5
    await fetch_many(site, {("a", n): 0 for n in range(1, 29)}, wait_ms=4000)
    assert len(site.store.requests) == STORE.reads
    await replay(site, site.sent)


def test_windows_shrink_while_guessed_pages_go_unread_and_then_grow_again():
    pages = Pages(PAGE_BYTES, (1, 0, 0, 0), 1000)
    ahead = ReadAhead(pages)

    def window_after(guesses, unread_of_ten):
        for number in range(guesses):
            pages.put(1, number * PAGE_BYTES, b"guess", 1, MIB)
            pages.mark(1, number * PAGE_BYTES)
            if number % 10 >= unread_of_ten:
                pages.copy(1, number * PAGE_BYTES, memoryview(bytearray(1)), 0)
            window = ahead.window_bytes(MIB, 128 * MIB, remote=False, sure=True)
        return window

    assert window_after(300, 2) == 8 * MIB
    assert window_after(300, 5) == MIB // 2
    assert window_after(300, 2) == 8 * MIB


@simulated
async def test_small_fetches_of_many_cold_queues_use_a_block_before_it_has_to_go(monkeypatch):
    monkeypatch.setattr("siltmq._storage.cache.lane.MAX_RESERVED_BYTES", 2 * MIB)
    monkeypatch.setattr("siltmq._storage.cache.cached_file.MAX_RESERVED_BYTES", 2 * MIB)
    site = await backlog("cold", 16 * MIB, {"cache.bytes": 4 * MIB}, topics={"a": (16, {})})
    site.store.delay_s = 0.02
    await replay(site, site.sent, 30_100)
    assert sum(request.size for request in site.store.requests) < 24 * MIB
