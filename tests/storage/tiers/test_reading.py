"""What reading the cold tier costs, and that it holds up no reader of another."""

import asyncio

import pytest

from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.reads import Reads
from tests.storage.tiers.stories import (
    COLD_ONLY,
    QUICK,
    READ_FAULTS,
    UNTIL_COLD_S,
    UNTIL_WARM_S,
    Site,
    mark,
    now_s,
    site_with_data,
)
from tests.support.batches import Record, parse_records
from tests.support.direct import partition_of, produce
from tests.support.lookups import found
from tests.support.simulation import simulated, virtual_clock

MIB = 1 << 20


async def cold_backlog(partitions, rounds, size):
    site = await Site(COLD_ONLY).start()
    await site.create("a", partitions)
    await site.write("a", rounds, size)
    await asyncio.sleep(UNTIL_COLD_S)
    await site.restart()
    assert site.tiers_holding("a") == {"cold"}
    assert len(site.store.objects) == 1
    site.store.requests.clear()
    return site


async def fetch_together(site, *partitions):
    """The error and the values of each partition, from one fetch."""
    reads = Reads()
    for topic, partition in partitions:
        reads.want(topic, partition, 0, MIB)
    plan = await site.broker.messages.fetcher.fetch(
        reads, min_bytes=1, max_bytes=MIB, max_wait_ms=500, max_copied_bytes=lambda: MIB
    )
    outcomes = map(plan.outcome, range(len(partitions)))
    return [(error, [record.value for record in parse_records(data)]) for error, data in outcomes]


@simulated
async def test_small_fetches_share_large_ranges():
    site = await cold_backlog(partitions=2, rounds=300, size=10_000)
    site.store.delay_s = 0.03
    assert await site.read("a", max_bytes=1) == site.sent["a", 0]
    assert len(site.store.requests) <= 12


@simulated
async def test_a_fetch_of_many_small_partitions_costs_no_request_for_each():
    site = await cold_backlog(partitions=200, rounds=2, size=100)
    assert await fetch_together(site, *site.sent) == [(0, sent) for sent in site.sent.values()]
    assert len(site.store.requests) <= 5


@simulated
async def test_a_rewrite_of_an_object_costs_no_request_for_each_queue():
    site = await Site(COLD_ONLY).start()
    topics = [f"t{number}" for number in range(60)]
    for topic in topics:
        await site.create(topic)
    await site.write(topics, rounds=1, size=20_000)
    await asyncio.sleep(UNTIL_COLD_S)
    site.store.requests.clear()
    for topic in topics[::3] + topics[1::3]:
        await site.delete(topic)
    await asyncio.sleep(60)
    assert (site.tiers_holding("t0"), site.tiers_holding("t2")) == (set(), {"cold"})
    assert site.store.count("read") <= 5
    await site.assert_all_is_served()


@simulated
async def test_a_seek_reads_only_a_part_of_an_object():
    site = await cold_backlog(partitions=2, rounds=30, size=200_000)
    first = await partition_of(site.broker, "a", 1).first_at_or_after(virtual_clock() - 10**7)
    assert first.offset == 0
    assert sum(request.size for request in site.store.requests) <= 4 * MIB


@pytest.mark.parametrize(("switch", "value"), [*READ_FAULTS, ("delay_s", 10)])
@pytest.mark.parametrize("order", [1, -1], ids=["cold first", "hot first"])
@simulated
async def test_a_hot_partition_is_served_in_the_same_fetch_as_a_cold_one(switch, value, order):
    site = await site_with_data("cold", COLD_ONLY)
    await site.create("hot")
    await site.write(["hot"])
    await site.restart()
    setattr(site.store, switch, value)
    for _ in range(3):
        began_s = now_s()
        cold, hot = (await fetch_together(site, *[("a", 0), ("hot", 0)][::order]))[::order]
        assert now_s() - began_s < 1
        assert hot == (0, site.sent["hot", 0])
        assert cold in ((0, []), (ErrorCode.KAFKA_STORAGE_ERROR, []))


@simulated
async def test_a_very_slow_store_still_serves_a_patient_reader():
    site = await site_with_data("cold", COLD_ONLY)
    await site.restart()
    site.store.delay_s = 10
    for _ in range(200):
        [(error, values)] = await fetch_together(site, ("a", 0))
        if values or error:
            break
    assert (error, values) == (0, site.sent["a", 0])


@simulated
async def test_a_reader_misses_nothing_while_its_data_moves_under_it():
    site = await site_with_data(settings=QUICK)
    site.store.delay_s = 0.05

    async def read_until(end_s):
        while now_s() < end_s:
            await site.assert_all_is_served()
            await asyncio.sleep(0.1)

    reading = asyncio.create_task(read_until(now_s() + 20))
    await asyncio.sleep(12)
    del site.sent["a", 0], site.sent["a", 1]
    await asyncio.sleep(2)
    await site.delete("a")
    await reading
    assert (site.tiers_holding("a"), site.tiers_holding("b")) == (set(), {"cold"})


async def keyed_site():
    """The key `k` has one message on each tier."""
    site = await Site().start()
    await site.create("a", 2)
    for number, wait_s in enumerate((UNTIL_COLD_S - UNTIL_WARM_S, UNTIL_WARM_S, 1)):
        record = Record(mark("a", 0, number), b"k", virtual_clock())
        await produce(site.broker, "a", [record])
        await produce(site.broker, "a", [Record(b"other", b"j", virtual_clock())], 1)
        await asyncio.sleep(wait_s)
    assert [site.tiers_holding("a", n) for n in range(3)] == [{"cold"}, {"warm"}, {"hot"}]
    return site


@pytest.mark.parametrize("loses_index", [False, True])
@simulated
async def test_keys_and_times_are_looked_up_on_every_tier(loses_index):
    site = await keyed_site()
    await site.restart(loses_index=loses_index)
    newest_first = [mark("a", 0, number) for number in (2, 1, 0)]
    assert await found(site.broker, "a", b"k") == newest_first
    assert await found(site.broker, "a", partition=0) == newest_first


@pytest.mark.parametrize(("switch", "value"), READ_FAULTS)
@pytest.mark.parametrize("loses_index", [False, True])
@simulated
async def test_a_look_up_in_a_faulty_store_fails_and_leaves_nothing_out(switch, value, loses_index):
    site = await keyed_site()
    setattr(site.store, switch, value)
    await site.restart(loses_index=loses_index)
    with pytest.raises(RefusedError):
        await found(site.broker, "a", b"k")
    if not loses_index:
        assert await found(site.broker, "a", b"k", limit=1) == [mark("a", 0, 2)]
    site.store.heal()
    await asyncio.sleep(60)
    assert len(await found(site.broker, "a", b"k")) == 3
