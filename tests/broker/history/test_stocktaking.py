"""Forecasts of a real broker on a small disk, held to what then happens."""

import asyncio

import pytest

from siltmq._broker.topics.topic import Draft, only
from siltmq._errors import RefusedError
from tests.support import direct
from tests.support.access import admin_of
from tests.support.simulation import SimulatedDisk, open_broker, simulated

QUICK = {
    "history.interval.ms": 500,
    "log.retention.check.interval.ms": 1000,
    "log.cleaner.backoff.ms": 1000,
}


async def small_broker(capacity_bytes=8_000_000, **topics):
    disk = SimulatedDisk()
    disk.capacity = capacity_bytes
    broker = await open_broker(disk, QUICK)
    broker.history.start()
    for name, overrides in topics.items():
        only(await broker.topics.create_many([Draft(name, overrides=overrides)]))
    return broker


async def write(broker, seconds, **bytes_per_s):
    for _ in range(seconds):
        sends = [direct.produce(broker, name, [bytes(size)]) for name, size in bytes_per_s.items()]
        await asyncio.gather(asyncio.sleep(1), *sends)


async def outlook(broker):
    return (await broker.history.forecasts(admin_of(broker))).disks[0]


@simulated
async def test_a_disk_fills_when_it_was_foreseen_to():
    broker = await small_broker(t={})
    assert (await outlook(broker)).outlook == "unknown"
    await write(broker, 20, t=100_000)
    left_s = (await outlook(broker)).days_until_full * 86_400
    await write(broker, round(0.8 * left_s), t=100_000)
    with pytest.raises(RefusedError):
        await write(broker, round(0.3 * left_s), t=100_000)
    assert (await outlook(broker)).outlook == "full"


@pytest.mark.parametrize("retention", [{"retention.ms": "40s"}, {"retention.bytes": "4MB"}])
@simulated
async def test_growth_levels_off_where_it_was_foreseen_to(retention):
    broker = await small_broker(t=retention)
    await write(broker, 20, t=100_000)
    foreseen = await outlook(broker)
    assert foreseen.outlook == "levels off"
    for _ in range(7):
        await write(broker, 10, t=100_000)
        disk = await outlook(broker)
        assert disk.days_until_full is None
    used_bytes = disk.total_bytes - disk.free_bytes
    assert used_bytes == pytest.approx(foreseen.levels_off_at_bytes, rel=0.2)


@simulated
async def test_a_busy_topic_that_expires_does_not_hide_a_quiet_one_that_does_not():
    broker = await small_broker(busy={"retention.ms": "5s"}, quiet={"retention.ms": "-1"})
    await write(broker, 40, busy=100_000, quiet=10_000)
    disk = await outlook(broker)
    assert disk.days_until_full * 86_400 == pytest.approx(disk.free_bytes / 10_000, rel=0.25)


@simulated
async def test_a_shorter_retention_ends_the_alarm_and_a_longer_one_raises_it():
    broker = await small_broker(20_000_000, t={})
    for retention, expected in [("7d", "fills"), ("60s", "levels off"), ("1h", "fills")]:
        await broker.topics.configure("t", lambda _, ms=retention: {"retention.ms": ms})
        await write(broker, 15, t=100_000)
        assert (await outlook(broker)).outlook == expected
