import asyncio
import random

import pytest

from siltmq._broker.messages.lookup import Query
from tests.support.batches import Record
from tests.support.direct import produce, send, shard_of
from tests.support.lookups import all_pages, consumed, expected, found
from tests.support.simulation import SimulatedDisk, open_broker, simulated


@pytest.fixture
def small_allowance(monkeypatch):
    monkeypatch.setattr("siltmq._storage.keys.by_time.LATE_RECORD_BYTES", 1000)


async def broker_with(batches, disk=None, partitions=1):
    """`batches` are lists of timestamps, dealt over the partitions. A value spells its time."""
    broker = await open_broker(disk or SimulatedDisk(), {"flush.mode": "async"})
    await broker.topics.create("t", partitions, None, {"index.keys": "false"})
    for number, times in enumerate(batches):
        records = [Record(b"%d" % time_ms, timestamp=time_ms) for time_ms in times]
        await produce(broker, "t", records, number % partitions)
    await shard_of(broker, "t").checkpoint()
    return broker


def in_order(count):
    return [[n, n + 1] for n in range(10_000, 10_000 + count, 2)]


@pytest.mark.usefixtures("small_allowance")
@pytest.mark.parametrize(("query", "newest"), [({}, 19_999), ({"to_ms": 15_000}, 15_000)])
@simulated
async def test_a_long_queue_is_searched_in_few_reads(query, newest):
    disk = SimulatedDisk()
    broker = await broker_with(in_order(10_000), disk)
    log_bytes = shard_of(broker, "t").size_bytes()
    disk.reads.clear()
    assert await found(broker, "t", limit=3, **query) == [b"%d" % (newest - n) for n in range(3)]
    assert sum(size for path, _, size in disk.reads if path.suffix == ".log") < log_bytes / 10


@pytest.mark.usefixtures("small_allowance")
@simulated
async def test_a_batch_that_is_seconds_older_than_its_neighbours_is_found_wherever_it_lies():
    broker = await broker_with([[99_999], *in_order(2000), [5, 6], *in_order(2000)])
    assert await found(broker, "t", to_ms=10) == [b"6", b"5"]
    assert await found(broker, "t", limit=1) == [b"99999"]


@pytest.mark.usefixtures("small_allowance")
@simulated
async def test_a_late_record_far_past_the_range_is_flagged_and_found_on_request():
    broker = await broker_with([[4], [7, 9000], *in_order(2000), [5, 19_000], [19_001]])
    quick = await broker.lookup.find("t", Query(to_ms=10))
    assert ([each.content.value for each in quick.messages], quick.exhaustive) == (
        [b"7", b"4"],
        False,
    )
    thorough = await broker.lookup.find("t", Query(to_ms=10, exhaustive=True))
    assert ([each.content.value for each in thorough.messages], thorough.exhaustive) == (
        [b"7", b"5", b"4"],
        True,
    )


@pytest.mark.usefixtures("small_allowance")
@simulated
async def test_reading_goes_on_past_the_allowance_while_late_records_keep_coming():
    broker = await broker_with([[n, 5000 + n] for n in range(500)])
    assert await found(broker, "t", to_ms=1000, limit=1) == [b"499"]


@pytest.mark.parametrize("spread_ms", [1, 50, 100_000])
@pytest.mark.parametrize("partitions", [1, 300])
@simulated
async def test_pages_give_every_record_once_in_any_disorder(partitions, spread_ms):
    rng = random.Random(spread_ms)
    batches = [[rng.randrange(spread_ms) for _ in range(rng.randint(1, 3))] for _ in range(500)]
    broker = await broker_with(batches, partitions=partitions)
    records = await consumed(broker, "t")
    for query in ({}, {"from_ms": spread_ms // 4, "to_ms": spread_ms // 2}):
        assert await all_pages(broker, "t", limit=400, **query) == expected(records, **query)


@simulated
async def test_queues_that_grow_during_a_search_keep_their_older_records():
    broker = await broker_with([[n] for n in range(600)], partitions=600)
    search = asyncio.create_task(found(broker, "t", limit=10_000))
    for partition in range(600):
        send(broker, "t", [Record(b"new", timestamp=9000)], partition)
        await asyncio.sleep(0)
    assert [value for value in await search if value != b"new"] == [
        b"%d" % n for n in reversed(range(600))
    ]
