"""A real core in virtual time, on a disk whose fsync takes 10 ms."""

import asyncio
from collections import Counter

import pytest

from siltmq._errors import ErrorCode
from siltmq._kernels.writes import Writes
from tests.support.access import make_tenant
from tests.support.batches import Record, build_batch
from tests.support.direct import read_all, shard_of
from tests.support.lookups import found
from tests.support.simulation import EPOCH_MS, SimulatedDisk, open_broker, simulated

KIB = 1 << 10
SYNC_S = 0.01
BATCH = build_batch([Record(bytes(128 * KIB), timestamp=EPOCH_MS)])
SMALL = build_batch([Record(b"order", timestamp=EPOCH_MS)])


class Site:
    async def start(self, settings=None, **priorities):
        self.disk, self.stored, self.tasks = SimulatedDisk(), Counter(), []
        self.core = await open_broker(self.disk, settings)
        self.scheduler = self.core.priorities.scheduler
        self.scheduler.clock = asyncio.get_running_loop().time
        for tenant, priority in priorities.items():
            await make_tenant(self.core, tenant, priority=priority)
            await self.core.topics.create(f"@{tenant}:t", 2, 1, {})
        self.log = shard_of(self.core, f"@{tenant}:t").log
        self.disk.sync_latency_s = SYNC_S
        return self

    @property
    def unsynced_batches(self):
        return (self.log.end - self.log.synced.position) // len(BATCH)

    async def write(self, tenant, batch=SMALL):
        async def store():
            writes, stored = Writes(batch), asyncio.Event()
            writes.add(f"@{tenant}:t", 0, 0, len(batch))
            if not self.core.messages.append(writes, True, stored.set):
                await self.core.messages.append_slowly(writes, True, stored.set)
            await stored.wait()
            assert writes.outcome(0)[0] == 0
            self.stored[tenant] += 1

        await self.scheduler.run(self.scheduler.share_of(tenant), store())

    def flood(self, tenant, writers, batch=BATCH):
        async def write():
            while True:
                await self.write(tenant, batch)

        self.tasks += [asyncio.create_task(write()) for _ in range(writers)]

    async def stored_within(self, seconds):
        self.stored.clear()
        await asyncio.sleep(seconds)
        assert not any(task.done() for task in self.tasks)
        return Counter(self.stored)


@pytest.mark.parametrize(("mode", "most_ahead"), [("sync", 2), ("async", 34)])
@simulated
async def test_little_of_a_low_flood_lies_ahead_of_a_high_write_and_the_flood_goes_on(
    mode, most_ahead
):
    site = await Site().start({"flush.mode": mode}, shop="high", etl="low")
    await site.write("shop")
    site.flood("etl", 50)
    for _ in range(5):
        await asyncio.sleep(SYNC_S / 3)
        assert 0 < site.unsynced_batches <= most_ahead
        await site.write("shop")
    assert (await site.stored_within(3 * SYNC_S))["etl"] >= most_ahead


@simulated
async def test_a_low_tenant_that_writes_alone_has_no_window():
    site = await Site().start(shop="high", etl="low")
    await site.write("shop")
    await asyncio.sleep(1.1)
    site.flood("etl", 100)
    await asyncio.sleep(SYNC_S / 2)
    assert site.unsynced_batches == 100


@simulated
async def test_low_tenants_share_one_window_evenly_whatever_their_connections():
    site = await Site().start(shop="high", etl="low", logs="low")
    await site.write("shop")
    site.flood("etl", 40), site.flood("logs", 4)
    stored = await site.stored_within(40 * SYNC_S)
    assert site.unsynced_batches <= 2
    assert stored["logs"] >= 15
    assert abs(stored["etl"] - stored["logs"]) <= 3


@simulated
async def test_equals_each_have_a_window_whatever_their_connections():
    site = await Site().start(shop="normal", etl="normal")
    await site.write("shop")
    site.flood("etl", 200), site.flood("shop", 70)
    await asyncio.sleep(SYNC_S / 2)
    assert site.unsynced_batches == 2 * 64


@simulated
async def test_a_change_of_priority_changes_who_waits_for_the_disk():
    site = await Site().start(shop="high", etl="low")
    await site.write("shop")
    site.flood("shop", 8), site.flood("etl", 8)
    stored = await site.stored_within(10 * SYNC_S)
    assert stored["shop"] > 2 * stored["etl"] > 0
    await make_tenant(site.core, "shop", priority="low")
    await make_tenant(site.core, "etl", priority="high")
    await asyncio.sleep(10 * SYNC_S)
    stored = await site.stored_within(10 * SYNC_S)
    assert stored["etl"] > 2 * stored["shop"] > 0


@simulated
async def test_a_write_that_hangs_does_not_keep_the_window_shut():
    site = await Site().start(shop="high", etl="low")
    await site.write("shop")
    site.disk.sync_latency_s = 60
    site.flood("etl", 20)
    await asyncio.sleep(0.25)
    assert site.unsynced_batches == 3 * 2


@simulated
async def test_the_brake_of_settling_holds_the_flood_and_not_a_light_tenant():
    site = await Site().start(shop="high", etl="low")
    (brake := site.core.shards.environment.brake).engage()
    site.flood("shop", 1, SMALL), site.flood("etl", 4)
    await asyncio.sleep(0.1)
    stored = await site.stored_within(0.3)
    assert stored["shop"] >= 14
    assert stored["etl"] == 0
    brake.allow(20 * len(BATCH))
    assert (await site.stored_within(0.1))["etl"] >= 4


@simulated
async def test_a_long_request_of_a_low_tenant_is_stored_in_parts_with_each_batchs_own_outcome(
    monkeypatch,
):
    monkeypatch.setattr("siltmq._broker.messages.fetching._SLICE_BYTES", 1 << 30)
    site = await Site().start(shop="high", etl="low")
    await site.write("shop")
    values = [bytes([number]) * 100 * KIB for number in range(10)]
    batches = [build_batch([Record(value, value[:1], EPOCH_MS)]) for value in values]
    batches[4] = batches[4][:-1] + b"!"
    writes, stored, size = Writes(b"".join(batches)), asyncio.Event(), len(batches[0])
    for number in range(10):
        writes.add("@etl:t", 9 if number == 7 else number % 2, number * size, size)

    async def store():
        assert not site.core.messages.append(writes, True, stored.set)
        await site.core.messages.append_slowly(writes, True, stored.set)

    site.tasks.append(
        asyncio.create_task(site.scheduler.run(site.scheduler.share_of("etl"), store()))
    )
    await asyncio.sleep(SYNC_S / 2)
    assert (site.log.end - site.log.synced.position) // size == 4
    await site.write("shop")
    assert not stored.is_set()
    await stored.wait()
    corrupt, unknown = (ErrorCode.CORRUPT_MESSAGE, -1), (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, -1)
    assert [writes.outcome(number) for number in range(0, 10, 2)] == [
        (0, 0), (0, 1), corrupt, (0, 2), (0, 3),
    ]  # fmt: skip
    assert [writes.outcome(number) for number in range(1, 10, 2)] == [
        (0, 0), (0, 1), (0, 2), unknown, (0, 3),
    ]  # fmt: skip
    assert "checksum" in writes.reason(4)
    for partition, numbers in enumerate([(0, 2, 6, 8), (1, 3, 5, 9)]):
        expected = {offset: values[number] for offset, number in enumerate(numbers)}
        assert await read_all(site.core, "@etl:t", partition) == expected
        for value in expected.values():
            assert await found(site.core, "@etl:t", value[:1]) == [value]
