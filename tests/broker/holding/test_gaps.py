"""What the rest of the broker makes of the batches that held messages have left."""

import asyncio
from pathlib import Path

import pytest

from siltmq._broker.upkeep.check import check_directory
from tests.support import direct
from tests.support.batches import Record
from tests.support.holding import DAY_MS, delayed, delaying_broker, delivered, step_clock
from tests.support.simulation import DATA_DIR, SimulatedDisk, simulated, virtual_clock


@pytest.mark.parametrize("stamps", ["CreateTime", "LogAppendTime"])
@simulated
async def test_a_search_by_time_sees_only_the_records_that_stayed(stamps):
    broker = await delaying_broker(topic_settings={"message.timestamp.type": stamps})
    partition = direct.partition_of(broker, "t")
    await direct.produce(broker, "t", [delayed(b"first", DAY_MS)])
    assert await partition.newest() is None
    await asyncio.sleep(1)
    earlier = Record(b"plain", timestamp=virtual_clock() - 5)
    await direct.produce(broker, "t", [earlier, delayed(b"beside it", DAY_MS)])
    await asyncio.sleep(1)
    await direct.produce(broker, "t", [delayed(b"last", DAY_MS)])
    found = await partition.newest()
    assert found.offset == 1
    assert await partition.first_at_or_after(0) == found
    assert await partition.first_at_or_after(found.timestamp + 1) is None


@simulated
async def test_an_emptied_batch_expires_in_its_turn(monkeypatch):
    settings = {"log.retention.check.interval.ms": "1s"}
    broker = await delaying_broker(settings, {"retention.ms": "1h"})
    await direct.produce(broker, "t", [delayed(b"x", 9 * DAY_MS)])
    await asyncio.sleep(5)
    assert direct.bounds(broker, "t") == (0, 1)
    step_clock(monkeypatch)(DAY_MS)
    await asyncio.sleep(5)
    assert direct.bounds(broker, "t") == (1, 1)


@simulated
async def test_compaction_keeps_the_delivered_value_and_leaves_sound_files(monkeypatch):
    disk, settings = SimulatedDisk(seed=1), {"log.cleaner.backoff.ms": "1s"}
    compacts = {"cleanup.policy": "compact", "max.compaction.lag.ms": "1m"}
    broker = await delaying_broker(settings, compacts, disk=disk)
    for codec in ("none", "lz4"):
        await direct.produce(broker, "t", [delayed(b"late", 500, key=b"k")], codec=codec)
        mixed = [Record(b"old", b"k", virtual_clock()), delayed(b"far", 9 * DAY_MS, key=b"k")]
        await direct.produce(broker, "t", mixed, codec=codec)
    await asyncio.sleep(1)
    await direct.produce(broker, "t", [delayed(b"far", 9 * DAY_MS, key=b"k")])
    assert (await check_directory(disk.after_kill(), Path(DATA_DIR))).damage == []
    step_clock(monkeypatch)(DAY_MS)
    await asyncio.sleep(10)
    assert await delivered(broker) == [b"late"]
    assert (await direct.partition_of(broker, "t").newest()).offset == 7
    await broker.close()
    assert (await check_directory(disk, Path(DATA_DIR))).damage == []
