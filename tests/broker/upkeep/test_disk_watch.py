import asyncio
import errno
import json
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from siltmq._errors import ErrorCode, RefusedError
from tests.support.direct import commit_offset, committed_offset, fetch, produce, send, values_of
from tests.support.simulation import SimulatedDisk, open_broker, simulated

ONE, TWO = Path("/one"), Path("/two")
SETTINGS = {"log.dirs": "/one,/two"}
LAYOUTS = "shared", "dedicated"
NOTICED_S = 3


@contextmanager
def unwritable(disk, directory, code=errno.EIO):
    def refuse(operation, path):
        if path.is_relative_to(directory):
            raise OSError(code, os.strerror(code))

    disk.before_step = refuse
    yield
    disk.before_step = lambda *_: None


@contextmanager
def unreadable(disk, directory):
    def refuse(path):
        if path.is_relative_to(directory):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return SimulatedDisk.open(disk, path)

    disk.open = refuse
    yield
    del disk.open


@contextmanager
def unmounted(disk, directory):
    """Its mount point is left, and nothing may be put there."""
    mounted = disk._root.visible[directory.name]
    disk.tamper(directory, None)
    disk.make_directory(directory)
    yield
    assert disk.names(directory) == []
    disk._root.change((directory.name, mounted))
    disk._root.sync_up_to(disk._root.mark())


async def two_disks(**overrides):
    """A topic of each layout, with partition 0 on the first disk and 1 on the second."""
    disk = SimulatedDisk()
    broker = await open_broker(disk, SETTINGS)
    for layout in LAYOUTS:
        await broker.topics.create(layout, 2, None, {"storage.layout": layout, **overrides})
        assert homes(broker, layout) == [ONE, TWO]
        for partition in range(2):
            await produce(broker, layout, [b"before"], partition)
    await asyncio.sleep(1)
    return disk, broker


def homes(broker, name):
    topic = broker.topics.require(name)
    return [broker.partitions.placement(topic, n)[0] for n in range(topic.partition_count)]


async def assert_offline(broker, directory):
    bad = [ONE, TWO].index(directory)
    assert f"the data directory {directory} is offline" in broker.problems()[0]
    assert [each.online for each in broker.partitions.directories()] == [bad != 0, bad != 1]
    for name in LAYOUTS:
        assert broker.nodes.replicas_of(broker.topics.require(name).shard_id(bad)).leader == -1
        assert (await send(broker, name, [b"refused"], bad))[0] == ErrorCode.KAFKA_STORAGE_ERROR
        assert (await fetch(broker, name, 0, bad))[0] == ErrorCode.KAFKA_STORAGE_ERROR
        await produce(broker, name, [b"meanwhile"], 1 - bad)


async def assert_back(broker, directory):
    await asyncio.sleep(NOTICED_S)
    bad = [ONE, TWO].index(directory)
    assert broker.problems() == []
    for name in LAYOUTS:
        await produce(broker, name, [b"after"], bad)
        assert await values_of(broker, name, bad) == [b"before", b"after"]
        assert await values_of(broker, name, 1 - bad) == [b"before", b"meanwhile"]
        await broker.topics.create(f"later-{name}", 2, None, {"storage.layout": name})
        assert set(homes(broker, f"later-{name}")) == {ONE, TWO}


async def assert_new_topics_avoid_the_second_disk(broker):
    for layout in LAYOUTS:
        await broker.topics.create(f"new-{layout}", 3, None, {"storage.layout": layout})
        assert homes(broker, f"new-{layout}") == [ONE] * 3


@pytest.mark.parametrize("fault", [unwritable, unreadable, unmounted])
@simulated
async def test_a_disk_that_fails_takes_only_its_own_shards_offline_until_it_is_back(fault, caplog):
    disk, broker = await two_disks()
    with fault(disk, TWO):
        if fault is unwritable:
            await send(broker, "shared", [b"refused"], 1)
        await asyncio.sleep(NOTICED_S)
        await assert_offline(broker, TWO)
        await assert_new_topics_avoid_the_second_disk(broker)
        await asyncio.sleep(60)
    assert 1 <= caplog.text.count("the data directory /two is offline") <= 2
    await assert_back(broker, TWO)


@pytest.mark.parametrize("fault", [unwritable, unreadable, unmounted])
@simulated
async def test_a_broker_starts_without_a_bad_disk_and_takes_it_when_it_is_back(fault):
    disk = (await two_disks())[0].after_kill()
    with fault(disk, TWO):
        broker = await open_broker(disk, SETTINGS)
        await assert_offline(broker, TWO)
        await assert_new_topics_avoid_the_second_disk(broker)
        await asyncio.sleep(NOTICED_S)
    await assert_back(broker, TWO)


@simulated
async def test_without_the_catalogs_disk_the_others_serve_and_changes_resume_with_it():
    disk, broker = await two_disks()
    await commit_offset(broker, "g", "shared", 0)
    with unwritable(disk, ONE):
        await send(broker, "shared", [b"refused"], 0)
        await asyncio.sleep(NOTICED_S)
        await assert_offline(broker, ONE)
        for layout in LAYOUTS:
            with pytest.raises(RefusedError):
                await broker.topics.create("t", 1, None, {"storage.layout": layout})
    await assert_back(broker, ONE)
    await commit_offset(broker, "g", "shared", 1)
    await broker.close()
    broker = await open_broker(disk, SETTINGS)
    assert (committed_offset(broker, "g", "shared"), len(broker.topics)) == (1, 4)


@simulated
async def test_topics_that_were_deleted_meanwhile_are_purged_when_the_disk_is_back():
    disk, broker = await two_disks()
    with unmounted(disk, TWO):
        await asyncio.sleep(NOTICED_S)
        for layout in LAYOUTS:
            await broker.topics.delete(layout)
            await broker.topics.create(layout, 2, None, {"storage.layout": layout})
            await produce(broker, layout, [b"new"], 1)
    assert "dedicated-1" in disk.names(TWO)
    await asyncio.sleep(NOTICED_S)
    assert "dedicated-1" not in disk.names(TWO)
    assert (broker.catalog.deleted, broker.problems()) == ({}, [])
    assert [await values_of(broker, layout, 1) for layout in LAYOUTS] == [[b"new"]] * 2


@simulated
async def test_offsets_past_a_tail_that_the_disk_lost_are_pulled_back_when_it_returns():
    disk, broker = await two_disks(**{"flush.mode": "async"})
    log = TWO / "dedicated-1/0000000000.log"
    synced = disk.files()[log]
    await produce(broker, "dedicated", [b"lost"], 1)
    await commit_offset(broker, "g", "dedicated", 2, 1)
    with unwritable(disk, TWO):
        await asyncio.sleep(NOTICED_S)
        disk.tamper(log, synced)
    await asyncio.sleep(NOTICED_S)
    assert await values_of(broker, "dedicated", 1) == [b"before"]
    assert committed_offset(broker, "g", "dedicated", 1) == 1


@simulated
async def test_one_bad_shard_leaves_its_disk_online():
    disk, broker = await two_disks()
    disk.fail("sync", path_part="dedicated-1")
    await send(broker, "dedicated", [b"refused"], 1)
    await asyncio.sleep(NOTICED_S)
    assert [problem.split()[0] for problem in broker.problems()] == ["/two/dedicated-1"]
    await produce(broker, "shared", [b"after"], 1)


@simulated
async def test_an_empty_disk_replaces_a_lost_one_only_when_the_operator_says_so():
    disk = (await two_disks())[0].after_kill()
    disk.tamper(TWO, None)
    broker = await open_broker(disk, SETTINGS)
    assert "take its line out of /one/siltmq.json" in broker.problems()[0]
    await broker.close()

    identity = json.loads(disk.files()[ONE / "siltmq.json"])
    disk.tamper(ONE / "siltmq.json", json.dumps(identity | {"disks": {}}).encode())
    broker = await open_broker(disk, SETTINGS)
    await broker.topics.create("t", 2, None, {})
    assert (set(homes(broker, "t")), homes(broker, "shared")) == ({ONE, TWO}, [ONE, None])


@simulated
async def test_new_topics_avoid_a_full_disk_which_stays_online():
    disk, broker = await two_disks()
    disk.space = lambda directory: (1 << 40, 0 if directory.is_relative_to(TWO) else 1 << 39)
    await asyncio.sleep(NOTICED_S)
    await assert_new_topics_avoid_the_second_disk(broker)
    assert await values_of(broker, "shared", 1) == [b"before"]


@pytest.mark.parametrize("obstacle", ["full", "write error", "offline"])
@simulated
async def test_lost_offsets_are_not_filled_again_until_groups_are_pulled_back(obstacle):
    disk, broker = await two_disks(**{"flush.mode": "async"})
    log, manifest = TWO / "dedicated-1/0000000000.log", ONE / "coordinator/manifest"
    before = disk.files()
    await produce(broker, "dedicated", [b"lost"], 1)
    await commit_offset(broker, "g", "dedicated", 2, 1)
    disk = disk.after_kill()
    disk.tamper(log, before[log])
    if obstacle == "offline":
        disk.tamper(manifest, None)

    def refuse(operation, path):
        if operation == "write" and path.parent == manifest.parent:
            code = errno.ENOSPC if obstacle == "full" else errno.EIO
            raise OSError(code, os.strerror(code))

    disk.before_step = refuse
    broker = await open_broker(disk, SETTINGS)
    disk.before_step = lambda *_: None
    await asyncio.sleep(NOTICED_S)
    assert (await send(broker, "dedicated", [b"early"], 1))[0] == ErrorCode.KAFKA_STORAGE_ERROR
    assert await values_of(broker, "dedicated", 1) == [b"before"]
    await broker.close()

    if obstacle == "offline":
        disk.tamper(manifest, before[manifest])
    broker = await open_broker(disk, SETTINGS)
    assert committed_offset(broker, "g", "dedicated", 1) == 1
    assert await produce(broker, "dedicated", [b"after"], 1) == 1
