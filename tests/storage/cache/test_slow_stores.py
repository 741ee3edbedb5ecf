"""One fetch for partitions on the hot and on the cold tier, while the store misbehaves."""

import asyncio
import logging

import pytest

from siltmq._errors import ErrorCode
from tests.storage.cache.backlogs import KIB, MIB, backlog, fetch_many, now_s, pool_of, replay
from tests.storage.stories import SHARD
from tests.storage.tiers.stories import mark
from tests.support.direct import produce
from tests.support.simulation import simulated

COLD, OTHER_COLD, HOT = ("a", 0), ("a", 1), ("hot", 0)
ALL = dict.fromkeys((COLD, OTHER_COLD, HOT), 0)


async def mixed_site(known):
    """`known` is how much of the way to the cold messages is in memory."""
    site = await backlog("cold", 3 * MIB if known == "spans" else 200 * KIB)
    if known == "nothing":
        await site.broker.close()
        for path in site.disk.files(SHARD / "index" / "shares"):
            site.disk.tamper(path, None)
        site.store.delay_s = 1000
        await site.start()
    if known == "spans":
        await fetch_many(site, {OTHER_COLD: len(site.sent[OTHER_COLD]) - 1})
    await site.create("hot")
    await site.write(["hot"], 1)
    return site


each_start = pytest.mark.parametrize("known", ["nothing", "shares", "spans"])


@each_start
@simulated
async def test_a_store_that_hangs_holds_up_no_other_partition(known):
    site = await mixed_site(known)
    site.store.delay_s, site.disk.latency_s, answers = 1000, lambda: 0, {}
    for attempt in range(100):
        began_s, answers = now_s(), await fetch_many(site, ALL)
        assert now_s() - began_s <= (0.011 if attempt == 0 or answers[COLD] else 0)
        assert answers[HOT] == site.sent[HOT]
        if answers[COLD]:
            break
        await asyncio.sleep(1)
    assert answers[COLD] == answers[OTHER_COLD] == ErrorCode.KAFKA_STORAGE_ERROR
    assert len(site.store.requests) <= 5
    site.store.heal()
    await asyncio.sleep(60)  # a store that has hung is left alone for a while
    await replay(site, ALL)


@each_start
@simulated
async def test_a_long_poll_is_woken_by_the_store_and_by_new_messages(known):
    site = await mixed_site(known)
    site.store.delay_s, began_s = 5, now_s()
    poll = asyncio.create_task(fetch_many(site, {COLD: 0, HOT: 1}, wait_ms=600_000))
    await asyncio.sleep(1)
    await produce(site.broker, "hot", [b"new"])
    assert await poll == {COLD: [], HOT: [b"new"]}
    assert now_s() - began_s < 1.1
    values = (await fetch_many(site, {COLD: 0}, wait_ms=600_000))[COLD]
    assert values[0] == site.sent[COLD][0]
    assert now_s() - began_s < (60 if known == "nothing" else 5.1)


@simulated
async def test_a_quick_store_answers_in_the_same_fetch_as_the_hot_partitions():
    site = await mixed_site("shares")
    site.store.delay_s, site.disk.latency_s = 0.005, lambda: 0
    assert await fetch_many(site, ALL) == site.sent


@simulated
async def test_a_read_goes_on_into_the_pool_after_its_fetch_has_gone():
    site = await mixed_site("shares")
    site.store.delay_s = 3
    poll = asyncio.create_task(fetch_many(site, {COLD: 0}, wait_ms=60_000))
    await asyncio.sleep(1)
    poll.cancel()
    await asyncio.sleep(30)
    site.store.down = True
    assert await fetch_many(site, ALL) == site.sent


@pytest.mark.parametrize("known", ["shares", "spans"])
@pytest.mark.parametrize("fault", ["down", "short_reads", "wrong_reads"])
@simulated
async def test_a_fault_is_a_retriable_error_for_that_partition_and_is_not_kept(
    known, fault, caplog
):
    site = await mixed_site(known)
    setattr(site.store, fault, True)
    site.disk.latency_s = lambda: 0
    for _ in range(20):
        answers = await fetch_many(site, {COLD: 0, HOT: 0})
        assert answers == {COLD: ErrorCode.KAFKA_STORAGE_ERROR, HOT: site.sent[HOT]}
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    assert bool(pool_of(site).counters.cold_reads["cold"].errors) == (fault == "down")
    await asyncio.sleep(0.1)
    site.store.heal()
    await replay(site, ALL)
    assert site.broker.problems() == []


@simulated
async def test_a_batch_that_stays_damaged_does_not_spoil_the_reads_of_other_queues():
    site = await backlog("cold", 8 * MIB)
    [(name, content)] = site.store.objects.items()
    site.store.objects[name] = content.replace(mark(*COLD, 0), mark(*COLD, 1))
    site.store.delay_s = 0.05
    reader = asyncio.create_task(replay(site, [OTHER_COLD], pause_s=0.1))
    while not reader.done():
        assert await fetch_many(site, {COLD: 0}) == {COLD: ErrorCode.KAFKA_STORAGE_ERROR}
        await asyncio.sleep(0.2)
    await reader
    assert sum(request.offset >= 2 * MIB for request in site.store.requests) <= 10


@simulated
async def test_a_queue_that_waits_for_the_store_is_not_looked_up_again_and_again():
    site = await mixed_site("spans")
    site.store.delay_s, counters = 5, pool_of(site).counters
    await fetch_many(site, {COLD: 0})
    before = repr(counters.index)
    assert await fetch_many(site, {COLD: 0}) == {COLD: []}
    assert repr(counters.index) == before
    await replay(site, ALL)
    assert not pool_of(site).awaited
