import asyncio
from pathlib import Path
from types import SimpleNamespace

import pytest

from siltmq._errors import ErrorCode, RefusedError
from tests.cluster.stories import assert_whole, fill, filled_cluster, rebuilds, value
from tests.storage.stories import flip
from tests.support import direct
from tests.support.cluster.world import simulated, until

UNSETTLED = {"settle.after.ms": "1w"}


def corrupt(world, node, number):
    disk = world.disks[node]
    [(path, content)] = [
        (path, content)
        for path, content in disk.files().items()
        if path.suffix in (".log", ".silt") and value(number) in content
    ]
    flip(disk, path, content.index(value(number)) + 10)


@pytest.mark.parametrize("settings", [{}, UNSETTLED], ids=["settled", "unsettled"])
@pytest.mark.parametrize("layout", ["shared", "dedicated"])
@simulated
async def test_each_node_in_turn_is_wiped_and_nothing_is_lost(settings, layout):
    world = await filled_cluster(60, settings, {"storage.layout": layout})
    await world.on_coordinator(lambda broker: direct.commit_offset(broker, "g", "t", 7))
    for node in (1, 2, 3):
        await asyncio.sleep(5)
        world.wipe(node)
        await world.start(node)
    await assert_whole(world, range(60))
    assert await world.on_coordinator(lambda b: direct.committed_offset(b, "g", "t")) == 7
    found = await world.on(1, lambda broker: broker.topics.require("t").overrides)
    assert found["storage.layout"] == layout


@simulated
async def test_a_wiped_node_never_leads_though_it_is_the_only_one_up():
    world = await filled_cluster(5)
    before, wiped = world.records(), world.leader_of("t")
    for node in (1, 2, 3):
        world.cut_power(node)
    world.wipe(wiped)
    world.launch(wiped)
    await asyncio.sleep(60)
    assert world.records() == before
    await asyncio.gather(*(world.launch(node) for node in {1, 2, 3} - {wiped}))
    await assert_whole(world, range(5))


@simulated
async def test_a_wiped_node_outwaits_its_old_lease_though_etcd_renews_that():
    world = await filled_cluster(5)
    world.wipe(1)
    launch = world.launch(1)
    for _ in range(3):
        await asyncio.sleep(2)
        world.etcd.set_down(True)
        world.etcd.set_down(False)
    await launch
    await assert_whole(world, range(5))


@pytest.mark.parametrize("settings", [{}, UNSETTLED], ids=["settled", "unsettled"])
@simulated
async def test_a_leader_that_reads_damage_hands_over_and_is_rebuilt(settings):
    world = await filled_cluster(60, settings | {"log.hot.window.bytes": 0, "cache.bytes": 0})
    await asyncio.sleep(10)
    old = world.leader_of("t")
    corrupt(world, old, 3)
    with pytest.raises(RefusedError) as refusal:
        await world.on(old, lambda broker: direct.values_of(broker, "t"))
    assert refusal.value.code == ErrorCode.KAFKA_STORAGE_ERROR
    await until(lambda: world.leader_of("t") != old)
    assert await world.values_of("t") == list(map(value, range(60)))
    await until(lambda: rebuilds(world)[old])
    await assert_whole(world, range(60))
    await until(lambda: not world.brokers[old].problems())


@pytest.mark.parametrize("harm", ["manifest", "snapshot", "segment", "last frames"])
@simulated
async def test_a_replica_that_is_found_damaged_at_its_start_never_leads_and_is_rebuilt(harm):
    world = await filled_cluster(60, UNSETTLED)
    victim, directory = world.leader_of("t"), Path("/data", world.record_of("t").name)
    await world.on(victim, lambda broker: direct.shard_of(broker, "t").checkpoint())
    await fill(world, range(60, 63))
    await asyncio.sleep(2)
    epoch = world.record_of("t").epoch
    for node in (1, 2, 3):
        world.kill(node)
    disk = world.disks[victim]
    files = disk.files(directory)
    if harm == "last frames":
        corrupt(world, victim, 61)
    elif harm == "segment":
        disk.tamper(next(path for path in files if path.suffix == ".log"), None)
    else:
        flip(disk, next(path for path in files if harm in path.name.lower()), 20)
    world.launch(victim)
    await asyncio.sleep(30)
    assert world.record_of("t").epoch == epoch
    await asyncio.gather(*(world.launch(node) for node in {1, 2, 3} - {victim}))
    await until(lambda: rebuilds(world).get(victim))
    await assert_whole(world, range(63))


@simulated
async def test_damage_in_a_leader_is_not_copied_to_a_new_replica():
    world = await filled_cluster(60)
    await asyncio.sleep(10)
    leader, wiped = world.leader_of("t"), world.followers_of("t")[0]
    corrupt(world, leader, 3)
    world.wipe(wiped)
    await world.launch(wiped)
    await until(lambda: rebuilds(world)[leader])
    await assert_whole(world, range(60))


@pytest.mark.parametrize(
    ("settings", "is_rebuilt"),
    [({}, False), ({"replica.hold.bytes": 1024}, True), ({"replica.hold.ms": "5s"}, True)],
)
@simulated
async def test_the_log_waits_for_an_absent_replica_up_to_a_limit(settings, is_rebuilt):
    world = await filled_cluster(5, settings)
    await world.stop(absent := world.followers_of("t")[0])
    for number in range(5, 100):
        await fill(world, [number])
        await world.produce("t", [b"between"], 1)
    await asyncio.sleep(30)
    shard = world.shard_on(world.leader_of("t"), "t")
    assert bool(shard.files.manifest.settled) == is_rebuilt
    await world.start(absent)
    assert bool(rebuilds(world)[absent]) == is_rebuilt
    await assert_whole(world, range(100))
    await until(lambda: all(world.shard_on(n, "t").files.manifest.settled for n in (1, 2, 3)))


@pytest.mark.parametrize("role", ["leader", "follower"])
@simulated
async def test_a_replica_whose_fsync_fails_is_left_out_and_writes_go_on(role):
    world = await filled_cluster(5)
    victim = world.leader_of("t") if role == "leader" else world.followers_of("t")[0]
    world.disks[victim].fail("sync", path_part=world.record_of("t").name)
    sequence = {"producer_id": 7, "producer_epoch": 0, "base_sequence": 0}
    assert await world.produce("t", [value(5)], patience_s=3, **sequence) == 5
    assert victim not in world.record_of("t").in_sync
    world.cut_power(victim)
    await world.start(victim)
    await assert_whole(world, range(6))


@simulated
async def test_a_follower_with_a_full_disk_holds_producers_back_until_it_has_room():
    world = await filled_cluster(5)
    leader, disk = world.leader_of("t"), world.disks[world.followers_of("t")[0]]
    disk.capacity = disk.taken_by_others = 1 << 30
    await asyncio.sleep(5)
    error, _ = await world.on(leader, lambda broker: direct.send(broker, "t", [b"no"]))
    assert error == ErrorCode.KAFKA_STORAGE_ERROR
    disk.taken_by_others = 0
    await fill(world, [5])
    await assert_whole(world, range(6))


@simulated
async def test_a_leader_whose_disk_hangs_hands_over():
    world = await filled_cluster(5)
    world.disks[old := world.leader_of("t")].sync_latency_s = 1e6
    sequence = {"producer_id": 7, "producer_epoch": 0, "base_sequence": 0}
    assert await world.produce("t", [value(5)], patience_s=30, **sequence) == 5
    assert world.leader_of("t") != old


@simulated
async def test_a_follower_rejoins_though_every_disk_is_slow_and_the_log_never_rests():
    world = await filled_cluster(1)
    world.kill(3)

    async def load():
        while True:
            direct.send(world.brokers[1], "t", [b"more"])
            await asyncio.sleep(0.1)

    world.processes[1].spawn(load())
    await until(lambda: 3 not in world.record_of("t").in_sync)
    for disk in world.disks.values():
        disk.sync_latency_s = 0.6
    await world.launch(3)
    await until(lambda: 3 in world.record_of("t").in_sync, 20)


async def cluster_with_a_small_disk(capacity, settings=None):
    large = {"log.segment.bytes": 256 << 10, "log.retention.check.interval.ms": 2000}
    world = await filled_cluster(0, large | (settings or {}))
    await world.stop(3)
    world.disks[3].capacity = capacity
    return await world.start(3)


async def add_bytes(world, size):
    for number in range(size // 50_000):
        await world.produce("t", [bytes(50_000)], number % 2, patience_s=2)


@simulated
async def test_a_full_replica_outside_the_set_gets_room_when_its_leader_deletes():
    world = await cluster_with_a_small_disk(4 << 20)
    with pytest.raises(RefusedError):
        await add_bytes(world, 4 << 20)
    [space] = world.brokers[3].shards.environment.spaces.values()
    assert space.free_bytes() > (4 << 20) // 16, "it must tell before its least reserve goes"
    await world.stop(3)
    await world.launch(3)
    await asyncio.sleep(10)
    assert 3 not in world.record_of("t").in_sync
    await world.on(1, lambda broker: broker.topics.delete("t"), 60)
    await world.settled(120)
    await until(lambda: not world.brokers[3].problems())


@pytest.mark.parametrize(("added_bytes", "fits"), [(500_000, True), (4_000_000, False)])
@simulated
async def test_a_rebuild_removes_the_old_copy_for_room_and_sends_nothing_in_vain(added_bytes, fits):
    world = await cluster_with_a_small_disk(6 << 20, {"replica.hold.ms": 1000})
    await add_bytes(world, 3_000_000)
    await asyncio.sleep(10)
    await world.stop(3)
    await add_bytes(world, added_bytes)
    await asyncio.sleep(20)
    sent_bytes = world.network.sent_bytes
    await world.launch(3)
    await asyncio.sleep(30)
    assert (3 in world.record_of("t").in_sync) == fits
    assert world.network.sent_bytes - sent_bytes < (5_000_000 if fits else 100_000)


@simulated
async def test_two_shards_with_the_same_tag_leave_each_others_copies_alone():
    world = await filled_cluster(5, topic={"storage.layout": "dedicated"})
    tag = world.record_of("t").tag
    for broker in world.brokers.values():
        broker.member.cluster.steward._rng = SimpleNamespace(
            randrange=lambda *_: tag, getrandbits=world.rng.getrandbits
        )
    await world.create("twin", 1, 1, {"storage.layout": "dedicated"})
    assert world.record_of("twin").tag == tag
    await world.on(1, lambda broker: broker.topics.delete("twin"), 60)
    await asyncio.sleep(10)
    await assert_whole(world, range(5))


@simulated
async def test_a_flaw_in_the_tail_of_a_replica_outside_the_set_is_cut_off_as_a_tear(caplog):
    world = await filled_cluster(5, UNSETTLED)
    victim = world.followers_of("t")[0]
    copy = world.record_of("t").in_sync[victim]
    world.kill(victim)
    await until(lambda: victim not in world.record_of("t").in_sync)
    corrupt(world, victim, 2)  # later frames call it synced, as those of a backlog do
    await world.start(victim)
    await assert_whole(world, range(5))
    assert "Cut off a torn tail" in caplog.text
    assert "damaged" not in caplog.text
    assert rebuilds(world)[victim] == 0
    assert world.record_of("t").in_sync[victim] != copy
