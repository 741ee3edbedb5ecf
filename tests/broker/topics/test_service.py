import asyncio
import errno
import gc

import pytest

from siltmq._errors import ErrorCode, RefusedError
from tests.support.direct import commit_offset, committed_offset, produce, send, values_of
from tests.support.simulation import SimulatedDisk, open_broker, simulated


@simulated
async def test_a_recreated_topic_is_new_in_every_way_whenever_its_deletion_was_cut_short():
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    for name in ("doomed", "neighbour"):
        await broker.topics.create(name, 1, None, {})
        await produce(broker, name, [name.encode()], producer_id=1, base_sequence=0)
        await commit_offset(broker, "g", name, 1)
    old = broker.topics.require("doomed")
    crashes = []
    disk.before_step = lambda *_: crashes.extend((disk.after_kill(), disk.after_power_cut()))
    await broker.topics.delete("doomed")
    disk.before_step = lambda *_: None

    deleted = 0
    for crashed in crashes:
        broker = await open_broker(crashed)
        if broker.topics.get("doomed"):
            assert await values_of(broker, "doomed") == [b"doomed"]
        else:
            deleted += 1
            assert (broker.catalog.deleted, len(broker.shards.by_id[2].ledger)) == ({}, 1)
            new = await broker.topics.create("doomed", 1, None, {})
            assert new.id != old.id
            assert new.queue_id(0) != old.queue_id(0)
            assert committed_offset(broker, "g", "doomed") == -1
            await produce(broker, "doomed", [b"new"], producer_id=1, base_sequence=0)
            assert await values_of(broker, "doomed") == [b"new"]
        assert await values_of(broker, "neighbour") == [b"neighbour"]
        assert committed_offset(broker, "g", "neighbour") == 1
    assert 0 < deleted < len(crashes)


@simulated
async def test_of_clients_that_create_the_same_topic_at_once_one_succeeds():
    broker = await open_broker(SimulatedDisk())
    attempts = [broker.topics.create("t", n, None, {}) for n in (1, 2, 3)]
    first, *others = await asyncio.gather(*attempts, return_exceptions=True)
    assert first.partition_count == 1
    assert [error.code for error in others] == [ErrorCode.TOPIC_ALREADY_EXISTS] * 2
    made = await asyncio.gather(*(broker.topics.auto_create("u") for _ in range(3)))
    assert len({topic.id for topic in made}) == 1


@simulated
async def test_a_deletion_by_id_that_has_to_wait_spares_the_successor():
    broker = await open_broker(SimulatedDisk())
    old = await broker.topics.create("t", 1, None, {})
    changes = broker.topics.delete("t"), broker.topics.create("t", 1, None, {})
    late = broker.topics.delete("t", old.id)
    _, new, refusal = await asyncio.gather(*changes, late, return_exceptions=True)
    assert (refusal.code, broker.topics.get("t")) == (ErrorCode.UNKNOWN_TOPIC_ID, new)


@simulated
async def test_topics_that_are_created_at_once_cannot_pass_the_limit_together():
    broker = await open_broker(SimulatedDisk(), {"max.partitions": 10})
    attempts = [broker.topics.create(name, 4, None, {}) for name in "abc"]
    outcomes = await asyncio.gather(*attempts, return_exceptions=True)
    assert outcomes[2].code == ErrorCode.POLICY_VIOLATION
    assert [topic.name for topic in broker.topics] == ["a", "b"]


@pytest.mark.parametrize("name", ["", ".", "..", "../x", "a/b", "a\n", "a\0", "é", "x" * 250])
@simulated
async def test_an_illegal_name_is_refused_and_touches_no_file(name):
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    before = disk.files()
    with pytest.raises(RefusedError) as refusal:
        await broker.topics.auto_create(name)
    assert (refusal.value.code, disk.files()) == (ErrorCode.INVALID_TOPIC_EXCEPTION, before)


@simulated
async def test_a_topic_keeps_its_flush_mode_when_the_default_changes():
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    await broker.topics.create("t", 1, None, {})
    await broker.close()

    broker = await open_broker(disk, {"flush.mode": "async"})
    await broker.topics.configure("t", lambda overrides: {"retention.ms": "5"})
    await broker.topics.grow("t", 2)
    topic = broker.topics.require("t")
    assert topic.overrides == {"retention.ms": "5", "flush.mode": "sync"}
    assert topic.shard_id(0) == topic.shard_id(1)
    with pytest.raises(RefusedError, match="fixed when a topic is created"):
        await broker.topics.configure("t", lambda overrides: {"flush.mode": "async"})


@simulated
async def test_queues_cost_no_file_and_no_python_object():
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    await broker.topics.create("warm", 1, None, {})
    await produce(broker, "warm", [b"x"])
    gc.collect()
    objects, files = len(gc.get_objects()), len(disk.files())

    await broker.topics.create("wide", 20_000, None, {})
    await asyncio.gather(*(send(broker, "wide", [b"x"], n) for n in range(0, 20_000, 2)))
    await asyncio.sleep(1)
    gc.collect()
    assert len(gc.get_objects()) - objects < 500
    assert len(disk.files()) == files
    assert await values_of(broker, "wide", 19_998) == [b"x"]


@simulated
async def test_a_change_whose_caller_gives_up_still_runs_alone_to_its_end():
    broker = await open_broker(SimulatedDisk())
    await broker.topics.create("warm", 1, None, {})

    async def give_up_on(change):
        task = asyncio.create_task(change)
        await asyncio.sleep(0.00001)
        task.cancel()

    await give_up_on(broker.topics.create("t", 1, None, {}))
    with pytest.raises(RefusedError, match="already exists"):
        await broker.topics.create("t", 2, None, {})
    await give_up_on(broker.topics.delete("t"))
    with pytest.raises(RefusedError, match="does not exist"):
        await broker.topics.configure("t", lambda overrides: {"retention.ms": "5"})


@simulated
async def test_no_topic_is_put_on_a_shard_that_failed_as_it_was_made():
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    for _ in range(3):
        disk.fail("write", errno.EIO, path_part="0000000000.log")
        with pytest.raises(RefusedError, match="Input/output error"):
            await broker.topics.create("t", 1, None, {})
    await broker.topics.create("t", 1, None, {})
    assert await produce(broker, "t", [b"x"]) == 0
    assert (broker.shards.stored_shard_ids(), broker.problems()) == ({2}, [])


@simulated
async def test_a_disk_that_takes_no_shard_leaves_new_topics_to_the_others():
    disk = SimulatedDisk()
    broker = await open_broker(disk, {"log.dirs": "/one,/two"})
    disk.fail("mkdir", path_part="/two")
    topic = await broker.topics.create("t", 2, None, {})
    assert {broker.partitions.placement(topic, n)[0].name for n in range(2)} == {"one"}
