import asyncio
import errno
import random

import pytest

from siltmq._broker.messages.reading import Want
from siltmq._errors import ErrorCode
from siltmq._kernels.chunk import Chunk
from siltmq._kernels.reads import Reads
from siltmq._storage.cache import hot_window, sweep_memory
from siltmq._storage.reading import sweeping
from tests.storage.cache.backlogs import KIB, MIB, backlog, fetch_many, pool_of, replay
from tests.storage.stories import SHARD, flip, locate
from tests.storage.tiers.stories import Site, mark
from tests.support.batches import parse_records
from tests.support.direct import shard_of
from tests.support.simulated_disk import SimulatedFile
from tests.support.simulation import simulated

POOL = {"cache.bytes": 2 * MIB}
KEY = "a", 0


@pytest.fixture(autouse=True)
def _small_sweeps(monkeypatch):
    monkeypatch.setattr(sweep_memory, "_CHUNK_BYTES", 256 * KIB)
    monkeypatch.setattr(sweeping, "_LONG_BYTES", 32 * KIB)
    monkeypatch.setattr(sweeping, "_SWEEP_BYTES", 128 * KIB)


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
        assert 0 < pool.sweeps.size_bytes <= MIB
    assert pool.pages.data_bytes < 2 * MIB
    assert pool.counters.cold_reads["hot"].size_bytes < 6.5 * MIB
    await asyncio.sleep(15)
    assert pool.sweeps.size_bytes == 0


@simulated
async def test_a_steady_scan_finds_its_next_fetch_read_and_takes_no_page():
    site = await backlog("settled", 8 * MIB, POOL)
    pool, offset = pool_of(site), 0
    for _ in range(20):
        offset += len((await fetch_many(site, {KEY: offset}, 100_000))[KEY])
        await asyncio.sleep(0.2)
    assert (pool.counters.pool.misses, pool.pages.data_bytes) == (1, 0)


@pytest.mark.parametrize("has_producer", [False, True])
@simulated
async def test_a_scan_takes_no_huge_pages_beside_a_producer(has_producer, monkeypatch):
    site, asked = await backlog("settled", 8 * MIB, POOL), set()

    def map_chunk(size, *, in_huge_pages):
        asked.add(in_huge_pages)
        return Chunk(size)

    monkeypatch.setattr(sweep_memory, "Chunk", map_chunk)
    if has_producer:
        await site.write(["a"], rounds=1)
    assert (await fetch_many(site, {KEY: 0}, 100_000))[KEY]
    assert asked == {not has_producer}


@simulated
async def test_a_long_read_outside_a_scan_is_sent_from_its_sweep_and_then_kept(monkeypatch):
    site = await backlog("settled", 2 * MIB, topics={"a": (8, {})})
    pool = pool_of(site)
    with monkeypatch.context() as patch:
        patch.setattr(pool.arenas, "take", lambda size: pytest.fail("the reply was copied"))
        assert (await fetch_many(site, {KEY: 0}))[KEY] == site.sent[KEY]
    await asyncio.sleep(15)
    reads = pool.counters.cold_reads["hot"].count
    await replay(site, [KEY])
    assert (pool.counters.cold_reads["hot"].count, pool.sweeps.size_bytes) == (reads, 0)


@simulated
async def test_many_short_backlogs_that_are_pulled_one_by_one_are_a_scan_together():
    site = await backlog("settled", 8 * MIB, POOL, topics={"a": (16, {})})
    pool, topic, held_bytes = pool_of(site), site.broker.topics.require("a"), []
    for partition in range(16):
        excerpt = await site.broker.reader.read(topic, partition, Want(0, 2, MIB))
        values = [record.value for record in parse_records(excerpt.batches)]
        assert values == site.sent["a", partition][:2]
        await asyncio.sleep(2)
        held_bytes.append(pool.pages.data_bytes)
    assert 0 < held_bytes[0] <= held_bytes[2] == held_bytes[-1] < MIB * 3 // 2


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


@simulated
async def test_a_scan_stays_out_of_the_pool_to_its_end_and_plans_its_spans_once():
    site = await backlog("settled", 8 * MIB, POOL)
    await replay(site, [KEY], 70_000, pause_s=0.2)
    counters, fetches = pool_of(site).counters, len(site.sent[KEY]) // 2
    assert pool_of(site).pages.data_bytes == 0
    assert counters.index.hits < fetches


@pytest.mark.parametrize("message_bytes", [1500, 30_000])
@pytest.mark.parametrize("partitions", [1, 2])
@simulated
async def test_a_scan_of_the_log_gives_scattered_and_small_batches_whole(partitions, message_bytes):
    settings, size = {"cache.bytes": 512 * KIB}, partitions * 330 * KIB
    topics = {"a": (partitions, {})}
    site = await backlog("unsettled", size, settings, topics=topics, message_bytes=message_bytes)
    await asyncio.gather(replay(site, [KEY]), replay(site, [KEY]))
    assert pool_of(site).sweeps.size_bytes


@pytest.mark.parametrize("fault", ["a bad sector", "a short file"])
@simulated
async def test_a_sweep_that_fails_costs_only_the_queue_at_fault(fault, monkeypatch):
    site = await backlog("unsettled", 4 * MIB, POOL)
    path, at = locate(site.disk, mark("a", 1, 0), SHARD)
    read_into = SimulatedFile.read_into

    async def fail(file, buffer, offset):
        if file.path != path or not offset <= at + 15_000 < offset + len(buffer):
            return await read_into(file, buffer, offset)
        if fault == "a bad sector":
            raise OSError(errno.EIO, "Input/output error")
        return await read_into(file, buffer[: at + 15_000 - offset], offset)

    monkeypatch.setattr(SimulatedFile, "read_into", fail)
    answers = await fetch_many(site, {("a", 0): 2, ("a", 1): 0}, 40_000)
    assert answers == {KEY: site.sent[KEY][2:3], ("a", 1): ErrorCode.CORRUPT_MESSAGE}


@simulated
async def test_memory_goes_back_after_a_scan_that_wanted_the_same_spans_twice(monkeypatch):
    monkeypatch.setattr(sweeping, "_SWEEP_RANGES", 1)
    site = await backlog("settled", 8 * MIB, POOL)
    route, reads = site.broker.topics.require("a").route, Reads()
    for name in ("a", "alias"):
        reads.want(name, 0, 0, 40_000)
    plan = await site.broker.messages.fetcher.fetch(
        reads,
        routes={"a": route, "alias": route},
        min_bytes=1,
        max_bytes=MIB,
        max_wait_ms=0,
        max_copied_bytes=lambda: MIB,
    )
    assert plan.outcome(0) == plan.outcome(1) != (0, b"")
    del plan
    await asyncio.sleep(15)
    assert pool_of(site).sweeps.size_bytes == 0


@simulated
async def test_scans_that_do_not_all_fit_take_smaller_portions_until_they_end(monkeypatch):
    monkeypatch.setattr(sweep_memory, "_LEAST_PORTION_BYTES", 64 * KIB)
    site = await backlog("settled", 8 * MIB, POOL)
    sweeps = pool_of(site).sweeps
    await asyncio.gather(*(fetch_many(site, {key: 0}) for key in site.sent))
    assert sweeps.portion_bytes == MIB // 6
    assert len((await fetch_many(site, {KEY: 70}))[KEY]) == 6
    await replay(site, site.sent, MIB, pause_s=0.1)
    await asyncio.sleep(15)
    assert len((await fetch_many(site, {KEY: 0}))[KEY]) == MIB // 30_100


@simulated
async def test_a_scan_gets_each_batch_once_while_the_index_is_stored(monkeypatch):
    monkeypatch.setattr(hot_window, "_STEP_BYTES", 0)
    monkeypatch.setattr(sweeping, "_LONG_BYTES", 8 * KIB)
    settings = {"cache.bytes": 512 * KIB, "log.hot.window.bytes": 0, "settle.after.ms": "1w"}
    site, rng = await Site(settings).start(), random.Random(0)
    await site.create("a")
    for _ in range(3):
        start = len(site.sent[KEY])
        await site.write(["a"], 300, 1100)
        offsets = [rng.randrange(start, start + 40) for _ in range(2)]
        for offset in offsets:
            await fetch_many(site, {KEY: offset}, 20_000)
        for _ in range(2):  # a table stays until the next one is stored
            await site.write(["a"], 1)
            await shard_of(site.broker, "a").checkpoint()
        for offset in offsets:
            values = (await fetch_many(site, {KEY: offset}, 400_000))[KEY]
            assert [] != values == site.sent[KEY][offset:][: len(values)]
