import asyncio
import errno
import os
from pathlib import Path

import pytest

from siltmq._broker.access.rules import Operation, Resource, allow
from siltmq._broker.holding import Kind
from siltmq._broker.upkeep.check import check_directory
from siltmq._errors import DamageError, StartupError
from tests.support import access, backups, holding
from tests.support.backups import fill, restored, settled_broker, take, unpacked, value
from tests.support.direct import partition_of, produce, shard_of, values_of
from tests.support.simulated_store import SimulatedStore
from tests.support.simulation import SimulatedDisk, open_broker, simulated

TWENTY = [value(number) for number in range(20)]
TWO = "/one", "/two"
TIERS = {
    "tier.warm.dir": "/warm",
    "tier.warm.after.ms": "4s",
    "tier.cold.url": "s3://simulated/cold",
    "tier.cold.after.ms": "20s",
}


def tiers_of(broker):
    return {each.tier for each in shard_of(broker, "t").files.manifest.settled.values()}


async def tiered_broker(store):
    broker = await settled_broker(TIERS, store)
    await asyncio.sleep(30)
    await fill(broker, range(20, 30))
    await asyncio.sleep(8)
    assert tiers_of(broker) == {"warm", "cold"}
    return broker


@simulated
async def test_a_restored_broker_is_whole_without_the_tiers_of_its_original():
    content = await take(await tiered_broker(SimulatedStore()))
    disk = await unpacked(content)
    report = await check_directory(disk, Path("/data"))
    assert (report.damage, report.unchecked, report.notices) == ([], [], [])
    broker = await open_broker(disk)
    assert await values_of(broker, "t") == [value(number) for number in range(30)]
    assert not broker.problems()


@simulated
async def test_with_the_same_tiers_it_never_touches_a_file_or_object_of_its_original():
    store = SimulatedStore()
    original = await tiered_broker(store)
    disk = original.shards.environment.disk
    store.on_request = lambda request: request.verb == "delete" and _refuse()
    await shard_of(original, "t").trim(original.topics.require("t").queue_id(0), 20)
    await shard_of(original, "t").trim(original.topics.require("t").queue_id(1), 20)
    await asyncio.sleep(32)
    await fill(original, range(30, 40))
    await asyncio.sleep(8)
    objects = shard_of(original, "t").state.objects
    assert objects.retired
    assert tiers_of(original) == {"warm", "cold"}
    content = await take(original)
    await original.close()
    store.on_request, store.requests = lambda request: None, []
    theirs = dict(store.objects), disk.files("/warm")

    broker = await restored(content, backups.QUICK | TIERS, ["/copy"], store, disk)
    await asyncio.sleep(40)
    assert tiers_of(broker) == {"cold"}
    assert await values_of(broker, "t") == [value(number) for number in range(20, 40)]
    await broker.topics.delete("t")
    await asyncio.sleep(20)
    assert store.count("delete")
    assert not {request.name for request in store.requests} & theirs[0].keys()
    assert (store.objects, disk.files("/warm")) == theirs


def _refuse():
    raise OSError(errno.EACCES, "the bucket is locked")


@simulated
async def test_tenants_users_rules_and_held_messages_come_back(tmp_path):
    settings = access.LOCKED | access.key_file(tmp_path)
    original = await holding.delaying_broker(settings)
    rule = allow("ann", Operation.READ, Resource.TOPIC, "orders")
    await access.make_user(original, "ann", "acme", [rule])
    await access.make_key(original, "ann")
    await original.topics.create("@acme:orders", 1, None, {"storage.layout": "dedicated"})
    await produce(original, "@acme:orders", [b"order"])
    await produce(original, "t", [holding.delayed(b"later", 5000)])
    await produce(original, "t", [holding.half(b"undecided")])
    content = await take(original)
    assert (tmp_path / "secrets.key").read_bytes().strip() not in content
    assert access.password_of("ann").encode() not in content

    broker = await restored(content, settings)
    ann = await broker.access.logins.with_password("ann", access.password_of("ann"), access.HOST)
    assert ann.tenant == "acme"
    assert ann.may(Operation.READ, Resource.TOPIC, "orders")
    assert not ann.may(Operation.WRITE, Resource.TOPIC, "orders")
    assert await values_of(broker, "@acme:orders") == [b"order"]
    assert await holding.held_values(broker, Kind.HALF) == [b"undecided"]
    assert await holding.delivered(broker) == []
    await asyncio.sleep(6)
    assert await holding.delivered(broker) == [b"later"]
    assert not broker.problems()
    [problem] = (await restored(content, access.LOCKED)).problems()
    assert "auth.secrets.key.file" in problem


@simulated
async def test_it_gives_out_no_cluster_id_epoch_or_producer_id_that_its_original_has_used_since():
    original = await settled_broker()
    content, disk = await take(original), original.shards.environment.disk
    for _ in range(3):
        await original.close()
        original = await open_broker(disk)
        producer_id = await original.producer_ids.allocate()
    broker = await restored(content)
    assert broker.cluster_id != original.cluster_id
    assert await broker.producer_ids.allocate() > producer_id
    assert shard_of(broker, "t").ledger.epoch > shard_of(original, "t").ledger.epoch
    # A consumer that followed the original is told where the two logs part.
    await fill(broker, [20])
    seen = shard_of(original, "t").ledger.epoch
    assert await partition_of(broker, "t").end_of_epoch(seen) == 20
    heir = await open_broker(await unpacked(content, keeps_id=True))
    assert heir.cluster_id == original.cluster_id


@simulated
async def test_shards_are_spread_over_however_many_directories_are_given():
    original = await settled_broker({"log.dirs": "/a,/b,/c"})
    await original.topics.create("own", 2, None, {"storage.layout": "dedicated"})
    await fill(original, range(20), "own")
    content = await take(original)
    for directories in (["/only"], TWO):
        broker = await restored(content, {}, directories)
        homes = {str(shard.files.directory.parent) for shard in broker.shards.data_shards()}
        assert homes == set(directories)
        for topic, partition in (("t", 0), ("t", 1), ("own", 0), ("own", 1)):
            assert await values_of(broker, topic, partition) == TWENTY
        await broker.topics.create("new", 4, None, {})
        assert await produce(broker, "new", [b"first"], 3) == 0


@simulated
async def test_after_a_power_cut_at_any_step_a_broker_has_all_or_does_not_start():
    content = await take(await settled_broker({"log.dirs": "/a,/b"}))
    disk, wrecks, outcomes = SimulatedDisk(), [], set()
    disk.before_step = lambda *_: wrecks.append(disk.after_power_cut())
    await unpacked(content, TWO, disk)
    for wreck in (*wrecks, disk.after_power_cut()):
        if not wreck.files():
            continue
        try:
            broker = await open_broker(wreck, {"log.dirs": ",".join(TWO)})
        except StartupError as error:
            outcomes.add(str(error).partition(" ")[2])
            continue
        assert [await values_of(broker, "t", n) for n in range(2)] == [TWENTY, TWENTY]
        outcomes.add("whole")
    assert outcomes == {"whole", "holds an unfinished restore; empty it, and restore again"}


@simulated
async def test_a_restore_that_fails_at_any_step_leaves_the_directories_empty():
    content = await take(await settled_broker())
    steps, failures = len((await unpacked(content, TWO)).history), 0
    for failing in range(1, steps + 1):
        disk = SimulatedDisk(len(content))

        def fail(*_, disk=disk, failing=failing):
            if len(disk.history) == failing:
                raise OSError(errno.EIO, os.strerror(errno.EIO))

        disk.before_step = fail
        try:
            await unpacked(content, TWO, disk)
        except (OSError, StartupError):
            failures += 1
            assert not disk.files()
        else:
            assert (
                await values_of(await open_broker(disk, {"log.dirs": "/one,/two"}), "t") == TWENTY
            )
    assert failures > steps // 2
    disk = SimulatedDisk()
    with pytest.raises(DamageError, match="cut short"):
        await unpacked(content[:-1], TWO, disk)
    assert not disk.files()


@simulated
async def test_directories_that_are_used_overlap_or_lack_room_are_refused_untouched():
    original = await settled_broker()
    content, disk = await take(original), original.shards.environment.disk
    await original.close()
    before = disk.files()
    for directories, why in (
        (["/new", "/data"], "is not empty"),
        (["/a", "/a/b"], "overlap"),
        (["/new", "/data/shard-9"], "inside the data directory /data"),
    ):
        with pytest.raises(StartupError, match=why):
            await unpacked(content, directories, disk)
    assert disk.files() == before
    small = SimulatedDisk()
    small.capacity = 2000
    with pytest.raises(StartupError, match="/data is too small"):
        await unpacked(content, disk=small)


@simulated
async def test_a_name_in_the_catalog_cannot_lead_out_of_the_directory():
    original = await settled_broker()
    await original.topics.create("own", 1, None, {"storage.layout": "dedicated"})
    journal, route = original.catalog_writer(), original.topics.require("own").route
    record = original.catalog.topic_record(route)[1]
    await journal.append([(b"topic/own", None), (b"topic/../outside", record)])
    disk = SimulatedDisk()
    with pytest.raises(DamageError, match="no name fit for a directory"):
        await unpacked(await take(original), disk=disk)
    assert disk.names(Path("/")) == ["data"]
    assert not disk.files()
