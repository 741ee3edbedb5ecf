import asyncio
import errno
from pathlib import Path

import pytest

from siltmq._broker.topics import growth
from siltmq._broker.topics.service import Draft
from siltmq._broker.upkeep.check import check_directory
from siltmq._errors import ErrorCode, RefusedError
from tests.support.direct import commit_offset, committed_offset, produce, shard_of, values_of
from tests.support.simulation import SimulatedDisk, open_broker, simulated

DATA = Path("/data")
DEDICATED = {"storage.layout": "dedicated"}
UNSETTLED = {"settle.after.ms": "1000d"}


def shard_names(disk, directory=DATA):
    others = {"siltmq.json", "catalog", "coordinator", "reserve"}
    return [name for name in disk.names(directory) if name not in others]


def segment_count(broker, topic="t"):
    return len(shard_of(broker, topic).state.seals) + 1


async def filled(broker, name, partitions, overrides=DEDICATED):
    topic = await broker.topics.create(name, partitions, None, overrides)
    for partition in range(partitions):
        await produce(broker, name, [f"{name}/{partition}".encode()], partition)
    return topic


async def assert_filled(broker, name, partitions):
    found = [await values_of(broker, name, partition) for partition in range(partitions)]
    assert found == [[f"{name}/{partition}".encode()] for partition in range(partitions)]


async def crashes_during(disk, change):
    crashes = []
    disk.before_step = lambda *_: crashes.extend((disk.after_kill(), disk.after_power_cut()))
    await change
    disk.before_step = lambda *_: None
    return [*crashes, disk.after_power_cut()]


@simulated
async def test_each_partition_has_a_directory_with_only_its_own_messages():
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    await filled(broker, "t", 2)
    await broker.topics.grow("t", 3)
    await produce(broker, "t", [b"t/2"], 2)
    assert shard_names(disk) == ["t-0", "t-1", "t-2"]
    for partition in range(3):
        log = disk.files()[DATA / f"t-{partition}" / "0000000000.log"]
        assert [b"t/%d" % n in log for n in range(3)] == [n == partition for n in range(3)]
    await assert_filled(await open_broker(disk.after_power_cut()), "t", 3)


@simulated
async def test_segments_follow_the_topics_size_as_it_is_altered_and_across_a_restart():
    disk = SimulatedDisk()
    broker = await open_broker(disk, UNSETTLED)
    await broker.topics.create("t", 1, None, DEDICATED)

    async def segments_from_writing():
        before = segment_count(broker)
        for _ in range(12):
            await produce(broker, "t", [bytes(200)])
        return segment_count(broker) - before

    assert await segments_from_writing() == 0
    await broker.topics.configure("t", lambda _: {"segment.bytes": "14"})
    assert 3 <= await segments_from_writing() <= 4
    broker = await open_broker(disk.after_kill(), UNSETTLED)
    assert 3 <= await segments_from_writing() <= 4
    assert len(await values_of(broker, "t")) == 36


@simulated
async def test_a_segment_is_sealed_at_the_topics_age_less_its_jitter():
    broker = await open_broker(SimulatedDisk(), UNSETTLED)
    await filled(broker, "t", 20, DEDICATED | {"segment.ms": "20s", "segment.jitter.ms": "10s"})
    await filled(broker, "shared", 1, {"segment.ms": "1"})
    counts = []
    for wait_s in (9, 6, 7):
        await asyncio.sleep(wait_s)
        counts.append(sum(len(shard_of(broker, "t", n).state.seals) for n in range(20)))
    assert counts[0] == 0 < counts[1] < counts[2] == 20
    assert segment_count(broker, "shared") == 1


@pytest.mark.parametrize(("layout", "other"), [("shared", "dedicated"), ("dedicated", "shared")])
@simulated
async def test_the_layout_is_fixed_at_creation(layout, other):
    broker = await open_broker(SimulatedDisk())
    await broker.topics.create("t", 1, None, {"storage.layout": layout})
    with pytest.raises(RefusedError, match=r"storage\.layout is fixed"):
        await broker.topics.configure("t", lambda _: {"storage.layout": other})
    await broker.topics.configure("t", lambda _: {})
    assert broker.topics.require("t").settings.storage_layout == layout


@simulated
async def test_a_crash_while_partitions_are_made_leaves_all_of_them_or_no_trace():
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    await filled(broker, "t", 1)
    counts = set()
    for crashed in await crashes_during(disk, broker.topics.grow("t", 3)):
        broker = await open_broker(crashed)
        count = broker.topics.require("t").partition_count
        counts.add(count)
        assert shard_names(crashed) == [f"t-{n}" for n in range(count)]
        assert (len(broker.catalog.shards), broker.catalog.deleted) == (count, {})
        assert broker.problems() == []
        await assert_filled(broker, "t", 1)
    assert counts == {1, 3}


@simulated
async def test_a_crash_while_a_topic_is_deleted_leaves_it_whole_or_makes_way_for_a_new_one():
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    await filled(broker, "t", 2)
    await filled(broker, "neighbour", 1)
    await commit_offset(broker, "g", "t", 1)
    await shard_of(broker, "t").checkpoint()
    survived = set()
    for crashed in await crashes_during(disk, broker.topics.delete("t")):
        assert (await check_directory(crashed, DATA)).damage == []
        broker = await open_broker(crashed)
        survived.add(bool(broker.topics.get("t")))
        if not broker.topics.get("t"):
            assert (shard_names(crashed), broker.catalog.deleted) == (["neighbour-0"], {})
            await filled(broker, "t", 2)
            assert committed_offset(broker, "g", "t") == -1
        assert (shard_names(crashed), broker.problems()) == (["neighbour-0", "t-0", "t-1"], [])
        await assert_filled(broker, "t", 2)
        await assert_filled(broker, "neighbour", 1)
    assert survived == {True, False}


@simulated
async def test_a_directory_that_the_catalog_lacks_is_neither_deleted_nor_reused():
    disk = SimulatedDisk()
    await (await open_broker(disk)).close()
    old_catalog = disk.files(DATA / "catalog")
    broker = await open_broker(disk)
    await filled(broker, "t", 1)
    await broker.close()
    for path in disk.files(DATA / "catalog") | old_catalog:
        disk.tamper(path, old_catalog.get(path))

    stray = disk.files(DATA / "t-0")
    broker = await open_broker(disk)
    await filled(broker, "t", 1)
    await assert_filled(broker, "t", 1)
    await broker.topics.delete("t")
    assert (shard_names(disk), disk.files(DATA / "t-0")) == (["t-0"], stray)


@simulated
async def test_a_shard_that_cannot_drop_its_queue_stays_until_the_operator_removes_it():
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    await filled(broker, "t", 2)
    await broker.close()
    disk.tamper(DATA / "t-0/manifest", b"rubbish")
    broker = await open_broker(disk)
    await broker.topics.delete("t")
    assert shard_names(disk) == ["t-0"]
    assert "t-0 is offline" in broker.problems()[0]

    await filled(broker, "t", 2)
    disk.tamper(DATA / "t-0", None)
    await asyncio.sleep(60)
    assert (broker.problems(), broker.catalog.deleted) == ([], {})
    await assert_filled(broker, "t", 2)


@simulated
async def test_no_topics_name_collides_with_another_directory():
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    names = "shard", "Shard", "catalog", "a", "A", "a-0", "x" * 249, "x" * 248 + "y"
    await broker.topics.create_many([Draft(name, 4, None, DEDICATED) for name in names])
    await filled(broker, "shared", 1, {})
    for name in names:
        for partition in range(4):
            await produce(broker, name, [f"{name}/{partition}".encode()], partition)
    assert len({name.lower() for name in shard_names(disk)}) == 4 * len(names) + 1
    broker = await open_broker(disk.after_kill())
    for name in names:
        await assert_filled(broker, name, 4)
    await broker.topics.delete_many([(name, None) for name in names])
    await assert_filled(broker, "shared", 1)


@simulated
async def test_shard_ids_are_used_again():
    broker = await open_broker(SimulatedDisk())
    for _ in range(5):
        await filled(broker, "t", 3)
        await assert_filled(broker, "t", 3)
        await broker.topics.delete("t")
    assert (len(broker.shards.by_id), broker.catalog.shards) == (5, {})


@simulated
async def test_dedicated_partitions_are_limited_even_when_they_are_asked_for_at_once(monkeypatch):
    monkeypatch.setattr(growth, "MAX_DEDICATED_PARTITIONS", 5)
    broker = await open_broker(SimulatedDisk())
    attempts = [broker.topics.create(name, 2, None, DEDICATED) for name in "abc"]
    *_, refusal = await asyncio.gather(*attempts, return_exceptions=True)
    assert (refusal.code, len(broker.topics)) == (ErrorCode.POLICY_VIOLATION, 2)
    await broker.topics.create("shared", 10, None, {})
    await broker.topics.delete("a")
    await broker.topics.grow("b", 5)


@pytest.mark.parametrize(
    ("operation", "path_part"), [("mkdir", ".tmp"), ("write", "t-1/0000000000.log")]
)
@simulated
async def test_a_topic_whose_directories_cannot_all_be_made_is_refused_and_leaves_none(
    operation, path_part
):
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    disk.fail(operation, errno.EIO, path_part=path_part)
    with pytest.raises(RefusedError, match="Input/output error"):
        await broker.topics.create("t", 3, None, DEDICATED)
    assert (shard_names(disk), broker.catalog.shards, broker.catalog.deleted) == ([], {}, {})
    await filled(broker, "t", 3)
    assert (shard_names(disk), broker.problems()) == (["t-0", "t-1", "t-2"], [])


@simulated
async def test_a_check_finds_a_damaged_or_missing_partition():
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    await filled(broker, "t", 3)
    await broker.close()
    disk.tamper(DATA / "t-0", None)
    disk.tamper(DATA / "t-2/0000000000.log", None)
    assert (await check_directory(disk, DATA)).damage == [
        "/data/t-0/manifest is missing",
        "/data/t-2/0000000000.log is missing",
    ]


@simulated
async def test_a_deleted_topic_leaves_nothing_in_another_tier_whenever_the_broker_crashes():
    disk, warm = SimulatedDisk(), Path("/warm")
    settings = {"tier.warm.dir": warm, "tier.warm.after.ms": 0}
    broker = await open_broker(disk, settings)
    await filled(broker, "t", 1, DEDICATED | {"segment.ms": "1s"})
    await asyncio.sleep(60)

    def holds_the_message(disk):
        return any(b"t/0" in content for content in disk.files(warm).values())

    assert holds_the_message(disk)
    for crashed in await crashes_during(disk, broker.topics.delete("t")):
        broker = await open_broker(crashed, settings)
        assert holds_the_message(crashed) == bool(broker.topics.get("t"))
