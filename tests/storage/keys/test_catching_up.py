"""The key index while messages settle, move between tiers, expire and are compacted."""

import asyncio

import pytest

from siltmq._errors import ErrorCode, RefusedError
from siltmq._storage.keys import verifying
from tests.storage.keys.test_index import KEYS, assert_all_found, fill, rest, stored_entries
from tests.storage.stories import SHARD, flip
from tests.support.batches import Record
from tests.support.direct import bounds, produce, shard_of
from tests.support.lookups import all_pages, consumed, expected, found
from tests.support.simulated_store import SimulatedStore
from tests.support.simulation import SimulatedDisk, open_broker, simulated, virtual_clock

pytestmark = pytest.mark.usefixtures("small_tables")
SETTINGS = {
    "log.segment.bytes": 4096,
    "log.roll.ms": "5s",
    "log.cleaner.backoff.ms": "1s",
    "log.retention.check.interval.ms": "1s",
    "log.retention.ms": -1,
}
TIERS = {
    "hot": {},
    "warm": {"tier.warm.dir": "/warm", "tier.warm.after.ms": "10s"},
    "cold": {"tier.cold.url": "s3://simulated/cold", "tier.cold.after.ms": "10s"},
}


async def broker_on(tier, disk, store):
    broker = await open_broker(disk, SETTINGS | TIERS[tier], store)
    for topic in ("t", "other"):
        await broker.topics.create(topic, 1, None, {})
    await asyncio.gather(fill(broker), fill(broker, "other"))
    await asyncio.sleep(60)
    assert {each.tier for each in shard_of(broker, "t").files.manifest.settled.values()} == {tier}
    return broker


async def restart_without_index(broker, tier, disk, store):
    await broker.close()
    for path in disk.files(KEYS.parent):
        disk.tamper(path, None)
    return await open_broker(disk, SETTINGS | TIERS[tier], store)


@pytest.mark.parametrize("tier", TIERS)
@simulated
async def test_messages_are_found_on_every_tier_and_the_index_is_rebuilt_from_it(tier):
    disk, store = SimulatedDisk(), SimulatedStore()
    broker = await broker_on(tier, disk, store)
    await assert_all_found(broker)
    assert await all_pages(broker, "t") == expected(await consumed(broker, "t"))
    broker = await restart_without_index(broker, tier, disk, store)
    await assert_all_found(broker)
    await assert_all_found(broker, "other")


@pytest.mark.parametrize("fault", ["down", "short_reads", "wrong_reads"])
@pytest.mark.parametrize("has_index", [True, False])
@simulated
async def test_a_faulty_cold_tier_gives_a_retriable_error_until_it_heals(has_index, fault):
    disk, store = SimulatedDisk(), SimulatedStore()
    broker = await broker_on("cold", disk, store)
    setattr(store, fault, True)
    if not has_index:
        broker = await restart_without_index(broker, "cold", disk, store)
    await produce(broker, "t", [Record(b"hot", b"fresh", virtual_clock())])
    for key in (b"k7", None):
        with pytest.raises(RefusedError) as raised:
            await found(broker, "t", key, limit=1000)
        assert raised.value.code == ErrorCode.KAFKA_STORAGE_ERROR
    if has_index:
        assert await found(broker, "t", b"fresh") == [b"hot"]
    store.heal()
    await assert_all_found(broker)


@simulated
async def test_the_index_shrinks_as_messages_expire():
    disk = SimulatedDisk()
    broker = await open_broker(disk, SETTINGS)
    await broker.topics.create("t", 1, None, {"retention.ms": "60s"})
    for start in range(0, 600, 20):
        records = [Record(b"v", b"k%d" % n, virtual_clock()) for n in range(start, start + 20)]
        await produce(broker, "t", records)
    await rest(broker)
    assert stored_entries(disk) >= 600
    await asyncio.sleep(90)
    assert bounds(broker, "t") == (600, 600)
    assert stored_entries(disk) < 20
    assert await found(broker, "t", b"k1") == []


async def compacted_broker(disk):
    broker = await open_broker(disk, SETTINGS)
    overrides = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.01"}
    await broker.topics.create("t", 2, None, overrides)
    return broker


async def write_versions(broker, count):
    for _ in range(count // 50):
        now_ms, start = virtual_clock(), bounds(broker, "t")[1]
        records = [Record(b"%d" % n, b"hot", now_ms) for n in range(start, start + 50)]
        await produce(broker, "t", records)


@simulated
async def test_a_compacted_topics_index_stays_the_size_of_what_is_left():
    disk = SimulatedDisk()
    broker = await compacted_broker(disk)
    tagged = Record(b"once", b"cold", virtual_clock(), (("silt-keys", b"tag"),))
    for partition in (0, 1):
        await produce(broker, "t", [tagged], partition)
    for round_number in range(1, 4):
        await write_versions(broker, 500)
        await asyncio.sleep(30)
        assert stored_entries(disk) < 40
        disk = disk.after_power_cut()
        await broker.close()
        broker = await open_broker(disk, SETTINGS)
        assert await found(broker, "t", b"hot") == [b"%d" % (500 * round_number)]
        assert await found(broker, "t", b"tag") == [b"once", b"once"]


@simulated
async def test_a_look_up_does_not_wade_through_the_versions_that_compaction_removed(monkeypatch):
    monkeypatch.setattr("siltmq._storage.keys.upkeep._ROUND_S", 3600)
    broker = await compacted_broker(SimulatedDisk())
    await write_versions(broker, 5000)
    await asyncio.sleep(30)
    reads, read = [], verifying.Verifier.read
    monkeypatch.setattr(verifying.Verifier, "read", lambda *call: reads.append(0) or read(*call))
    assert await found(broker, "t", b"hot") == [b"4999"]
    assert len(reads) < 1000
    reads.clear()
    assert await found(broker, "t", b"hot") == [b"4999"]
    assert len(reads) == 1


@simulated
async def test_a_closed_shard_fails_a_look_up_and_its_directory_is_left_alone():
    disk = SimulatedDisk()
    broker = await open_broker(disk, SETTINGS)
    await broker.topics.create("t", 1, None, {})
    await fill(broker)
    shard = shard_of(broker, "t")
    await shard.close(clean=False)
    shard.keys.lose("a test says so")
    before = disk.files(KEYS)
    with pytest.raises(RefusedError, match="offline"):
        await found(broker, "t", b"k1")
    await asyncio.sleep(5)
    assert disk.files(KEYS) == before


@simulated
async def test_damage_in_a_compacted_queue_neither_grows_the_index_nor_holds_up_others(monkeypatch):
    disk = SimulatedDisk()
    monkeypatch.setattr("siltmq._storage.keys.upkeep._ROUND_S", 40)
    broker = await compacted_broker(disk)
    for value in (*(b"%d" % n for n in range(20)), b"<harmed>"):
        await produce(broker, "t", [Record(value, value, virtual_clock())], 1)
    await write_versions(broker, 1000)
    await asyncio.sleep(30)
    for path, content in disk.files(SHARD).items():
        if b"<harmed>" in content:
            flip(disk, path, content.index(b"<harmed>"))
    await asyncio.sleep(200)
    assert "is damaged" in broker.problems()[0]
    assert stored_entries(disk) < 80
    assert await found(broker, "t", b"hot") == [b"999"]


@simulated
async def test_a_tail_that_settles_before_it_is_read_back_costs_no_rebuild(monkeypatch, caplog):
    monkeypatch.setattr("siltmq._storage.keys.upkeep._ROUND_S", 20)
    disk = SimulatedDisk()
    broker = await open_broker(disk, SETTINGS | {"settle.after.ms": "1h"})
    for topic in ("t", "other"):
        await broker.topics.create(topic, 1, None, {})
    await asyncio.gather(fill(broker), fill(broker, "other"))
    for _ in range(2):
        disk = disk.after_kill()
        broker = await open_broker(disk, SETTINGS)
        await asyncio.sleep(15)
        assert 0 not in shard_of(broker, "t").files.manifest.segments
        await assert_all_found(broker)
    assert "key index" not in caplog.text
