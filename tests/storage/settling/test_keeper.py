import asyncio

import pytest

from siltmq._storage.positions import segment_of
from siltmq._storage.settling import keeper
from siltmq._storage.settling.compaction import MAX_INPUTS
from tests.storage.stories import broker_of, flip, locate
from tests.support.batches import Record
from tests.support.direct import bounds, partition_of, produce, send, shard_of, values_of
from tests.support.simulation import simulated, virtual_clock

SETTINGS = {"log.cleaner.backoff.ms": 1000, "log.retention.check.interval.ms": 1000}
VALUE = bytes(10_000)


def broker_with(settings=None, **topics):
    return broker_of(SETTINGS | (settings or {}), topics)


@simulated
async def test_a_file_that_is_trimmed_inside_a_large_batch_is_not_rewritten_for_ever():
    _, broker = await broker_with(t={}, other={})
    await produce(broker, "t", [b"x"] * 1000)
    for _ in range(50):
        await produce(broker, "t", [VALUE])
        await produce(broker, "other", [b"x"])
    await shard_of(broker, "t").rolling.roll()
    await asyncio.sleep(5)
    await partition_of(broker, "t").delete_before(900)
    await asyncio.sleep(30)
    assert broker.statistics().settle_write_bytes < 3 * 50 * len(VALUE)


@simulated
async def test_frequent_retention_does_not_starve_compaction(monkeypatch):
    monkeypatch.setattr(keeper, "_REST_S_PER_ENTRY", 0.005)
    compacted = {"cleanup.policy": "compact", "max.compaction.lag.ms": "1000"}
    _, broker = await broker_with(table=compacted)
    await broker.topics.create("wide", 300, None, {})
    await asyncio.gather(*(send(broker, "wide", [b"x"], n) for n in range(300)))
    await asyncio.sleep(3)
    for value in (b"old", b"new"):
        await produce(broker, "table", [Record(value, key=b"k", timestamp=virtual_clock())])
    await asyncio.sleep(20)
    assert await values_of(broker, "table") == [b"new"]


@pytest.mark.parametrize("way", ["trim", "deletion"])
@simulated
async def test_a_damaged_segment_is_settled_once_its_damage_is_dead(way):
    disk, broker = await broker_with({"settle.after.ms": 5000}, t={}, other={})
    for number in range(50):
        await produce(broker, "t", [b"<%d>" % number + bytes(2000)])
        await produce(broker, "other", [b"x"])
    shard = shard_of(broker, "t")
    await shard.rolling.roll()
    await shard.sync()
    path, at = locate(disk, b"<3>")
    flip(disk, path, at)
    await asyncio.sleep(10)
    [report] = broker.problems()
    assert 0 < at - int(report.removeprefix(f"{path} at byte ").split()[0]) < 100

    await (
        partition_of(broker, "t").delete_before(50) if way == "trim" else broker.topics.delete("t")
    )
    await asyncio.sleep(10)
    assert (broker.problems(), shard.size_bytes() < 10_000) == ([], True)
    assert await values_of(broker, "other") == [b"x"] * 50


@simulated
async def test_a_segment_that_should_have_expired_and_is_held_up_is_settled_after_all():
    _, broker = await broker_with(
        {"log.segment.bytes": 4096}, t={"retention.ms": "5s"}, other={"retention.ms": "5s"}
    )
    await produce(broker, "t", [Record(b"early", timestamp=virtual_clock() + 3_600_000)])
    for _ in range(100):
        await asyncio.gather(send(broker, "t", [bytes(500)]), send(broker, "other", [b""]))
    await asyncio.sleep(30)
    assert (bounds(broker, "t"), shard_of(broker, "t").state.seals) == ((0, 101), {})


@simulated
async def test_one_rewrite_takes_only_so_many_segments():
    _, broker = await broker_with(
        {"log.segment.bytes": 1024, "settle.after.ms": 5000, "log.cleaner.backoff.ms": 60_000},
        t={},
        other={},
    )
    for _ in range(300):
        await asyncio.gather(send(broker, "t", [bytes(500)]), send(broker, "other", [b""]))
    files = shard_of(broker, "t").files
    most = 0
    while shard_of(broker, "t").state.seals:
        most = max(most, len(files.claimed))
        await asyncio.sleep(0.05)
    assert most == MAX_INPUTS


@simulated
async def test_a_roll_that_is_cancelled_lists_its_segment_once():
    disk, broker = await broker_with(t={})
    disk.sync_latency_s = 0.01
    await produce(broker, "t", [b"x"])
    shard = shard_of(broker, "t")
    first, second = (
        asyncio.create_task(shard.rolling.roll()),
        asyncio.create_task(shard.rolling.roll()),
    )
    await asyncio.sleep(0.012)
    first.cancel()
    await second
    assert shard.files.manifest.segments == (0, 1)


@pytest.mark.parametrize("layout", ["shared", "dedicated"])
@pytest.mark.parametrize("start_s", [1, 7, 14])
@simulated
async def test_an_overdue_message_waits_for_only_one_round_of_cleaning(layout, start_s):
    topic = {"cleanup.policy": "compact", "max.compaction.lag.ms": "100", "storage.layout": layout}
    _, broker = await broker_of({"log.cleaner.backoff.ms": "15s"}, {"table": topic})
    await asyncio.sleep(start_s)
    for value in (b"old", b"new"):
        await produce(broker, "table", [Record(value, key=b"k", timestamp=virtual_clock())])
    await asyncio.sleep(19 - start_s)
    assert await values_of(broker, "table") == [b"new"]


@simulated
async def test_a_steady_stream_of_overdue_messages_seals_one_segment_in_each_round():
    topic = {"cleanup.policy": "compact", "max.compaction.lag.ms": "1"}
    _, broker = await broker_of({"log.cleaner.backoff.ms": "15s"}, {"table": topic})
    first = segment_of(shard_of(broker, "table").log.end)
    for _ in range(280):
        await produce(broker, "table", [Record(b"v", key=b"k", timestamp=virtual_clock())])
        await asyncio.sleep(0.2)
    assert segment_of(shard_of(broker, "table").log.end) - first == 3
