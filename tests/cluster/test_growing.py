import asyncio
from collections import Counter
from dataclasses import replace

import pytest

from siltmq._errors import ErrorCode, RefusedError, StartupError
from tests.cluster.stories import (
    SMALL_SEGMENTS,
    assert_whole,
    fill,
    filled_cluster,
    holds,
    steer,
    value,
)
from tests.support import direct
from tests.support.cluster.world import World, now_s, simulated, until
from tests.support.simulation import SimulatedDisk, open_broker


def data_records(world):
    return [record for shard_id, record in world.records().items() if shard_id > 1]


def spread(counts, nodes):
    return max(counts[node] for node in nodes) - min(counts[node] for node in nodes)


async def disk_of_a_single_node(seed=0, ending="stop"):
    disk = SimulatedDisk(seed)
    broker = await open_broker(disk, SMALL_SEGMENTS)
    for name, layout in (("t", "shared"), ("own", "dedicated")):
        await broker.topics.create(name, 1, None, {"storage.layout": layout})
        for number in range(60):
            await direct.produce(broker, name, [value(number)])
    await direct.commit_offset(broker, "g", "t", 7)
    await (broker.close() if ending == "stop" else asyncio.sleep(5))
    return disk.after_kill(), broker


@pytest.mark.parametrize("ending", ["stop", "kill"])
@simulated
async def test_a_single_node_founds_a_cluster_and_one_command_gives_its_shards_replicas(ending):
    world = World(SMALL_SEGMENTS)
    world.disks[1], single = await disk_of_a_single_node(ending=ending)
    epoch = direct.shard_of(single, "t").ledger.epoch if ending == "kill" else 0
    await world.start(1, 2, 3)
    assert world.brokers[3].cluster_id == single.cluster_id
    assert (world.record_of("t").replicas, world.record_of("t").epoch > epoch) == ((1,), True)
    assert await steer(world, lambda steward: steward.replicate(3)) == 2
    await world.settled()
    world.wipe(1)
    await fill(world, [60])
    await world.start(1)
    await assert_whole(world, range(61))
    await assert_whole(world, range(60), "own")
    assert await world.on_coordinator(lambda b: direct.committed_offset(b, "g", "t")) == 7


@simulated
async def test_only_the_first_node_may_bring_data():
    world = await World().start(1)
    world.disks[2], _ = await disk_of_a_single_node()
    before = world.disks[2].files()
    with pytest.raises(StartupError, match="has the data of another cluster"):
        await world.launch(2)
    assert world.disks[2].files() == before


@simulated
async def test_a_directory_serves_only_its_own_node_id_and_never_a_single_node():
    world = await World().start(1, 2)
    await world.stop(2)
    world.disks[3] = world.disks[2].after_kill()
    with pytest.raises(StartupError, match="belongs to node 2, not to 3"):
        await world.launch(3)
    with pytest.raises(StartupError, match="--etcd"):
        await open_broker(world.disks[2])


@simulated
async def test_a_cluster_whose_etcd_is_lost_is_founded_anew_from_one_node():
    old = await filled_cluster()
    for node in (1, 2, 3):
        old.kill(node)
    world = World(SMALL_SEGMENTS, seed=1)
    world.disks = {2: old.disks[2], 3: old.disks[3]}
    with pytest.raises(StartupError, match=r"see cluster\.found\.anew"):
        await world.launch(2)
    world.kill(2)
    await world.start(2, settings={"cluster.found.anew": True})
    with pytest.raises(StartupError, match="give an empty directory"):
        await world.launch(3)
    world.wipe(3)
    await world.start(1, 3)
    await steer(world, lambda steward: steward.replicate(3))
    await assert_whole(world, range(60))


@simulated
async def test_partitions_spread_over_nodes_and_replicas_over_racks():
    world = World()
    world.racks = dict(enumerate("aabbcc", 1))
    await world.start(*world.racks)
    await world.create("t", 12)
    records = [world.record_of("t", partition) for partition in range(12)]
    assert all({world.racks[node] for node in each.replicas} == set("abc") for each in records)
    assert Counter(each.leader for each in records) == dict.fromkeys(world.racks, 2)


@simulated
async def test_a_rebalance_fills_a_new_node_and_a_drain_empties_an_old_one():
    world = await World(SMALL_SEGMENTS).start(1, 2, 3)
    await world.create("t", 12)
    for partition in range(12):
        await fill(world, range(20), "t", partition)
    await world.start(4)
    assert await steer(world, lambda steward: steward.rebalance()) >= 9
    await fill(world, range(20, 30))
    await world.settled()
    assert spread(Counter(n for r in data_records(world) for n in r.replicas), (1, 2, 3, 4)) == 0
    await until(lambda: not spread(Counter(r.leader for r in data_records(world)), (1, 2, 3, 4)))

    await steer(world, lambda steward: steward.drain(1))
    await until(lambda: all(1 not in each.hosts for each in world.records().values()))
    await until(lambda: not holds(world, 1, value(3)))
    await world.stop(1)
    await until(lambda: 1 not in world.brokers[2].member.cluster.registry.nodes)
    for partition in range(12):
        await assert_whole(world, range(20 if partition else 30), "t", partition)


@simulated
async def test_the_only_replica_moves_under_load_and_loses_nothing():
    world = await filled_cluster(factor=1)
    old = world.leader_of("t")
    writing = asyncio.create_task(fill(world, range(60, 300)))
    await steer(world, lambda steward: steward.drain(old))
    await writing
    await until(lambda: old not in world.record_of("t").hosts)
    await assert_whole(world, range(300))


@simulated
async def test_a_node_that_is_gone_for_good_is_drained_from_the_other_replicas():
    world = await filled_cluster(nodes=(1, 2, 3, 4))
    world.wipe(lost := world.leader_of("t"))
    await steer(world, lambda steward: steward.drain(lost))
    await until(lambda: all(lost not in each.hosts for each in world.records().values()))
    assert len(world.record_of("t").in_sync) == 3
    await assert_whole(world, range(60))


@pytest.mark.parametrize("settings", [{}, {"settle.after.ms": "1w"}], ids=["files", "log"])
@simulated
async def test_a_move_keeps_to_the_throttle(settings):
    world = await filled_cluster(200, settings, factor=1)
    await asyncio.sleep(10)
    size_bytes = world.shard_on(world.leader_of("t"), "t").size_bytes()
    await steer(world, lambda steward: steward.throttle(1000))
    began_s = now_s()
    await steer(world, lambda steward: steward.replicate(2))
    await until(lambda: len(world.record_of("t").in_sync) == 2, 120)
    assert 0.8 < (now_s() - began_s) / (size_bytes / 1000) < 1.5


@pytest.mark.parametrize(
    ("work", "code", "words"),
    [
        (lambda steward: steward.drain(1), "INVALID_REQUEST", "add a node first"),
        (lambda steward: steward.drain(9), "INVALID_REQUEST", "there is no node 9"),
        (lambda steward: steward.replicate(4), "INVALID_REPLICATION_FACTOR", "on 3 node"),
    ],
)
@simulated
async def test_a_change_that_cannot_be_made_is_refused(work, code, words):
    world = await filled_cluster(0)
    with pytest.raises(RefusedError, match=words) as refusal:
        await steer(world, work)
    assert refusal.value.code == ErrorCode[code]


@simulated
async def test_a_move_that_is_called_off_and_taken_up_again_finishes():
    world = await filled_cluster(200, {"settle.after.ms": "1w"}, factor=1)
    shard_id, record = world.shard_id("t"), world.record_of("t")
    await steer(world, lambda steward: steward.throttle(5000))

    async def aim_at(*target):
        world.etcd.put(f"shards/{shard_id}", replace(record, target=target).encode())
        await asyncio.sleep(0.5)

    await aim_at(1, 2)
    world.etcd.cut_off.add(2)
    world.processes[2].pause()
    await aim_at(1)
    await aim_at(1, 2)
    world.etcd.compact()
    world.heal()
    await assert_whole(world, range(200))


@simulated
async def test_a_node_whose_records_are_behind_keeps_a_copy_that_is_a_member_again():
    world = await filled_cluster(5, factor=2)
    shard_id, record = world.shard_id("t"), world.record_of("t")
    key, alone = f"shards/{shard_id}", {1: record.in_sync[1]}
    old = replace(record, target=(1,), replicas=(1,), in_sync=alone)
    world.etcd.put(key, old.encode())
    late = list(world.etcd.entries.values()), world.etcd.revision
    world.etcd.put(key, record.encode())
    world.etcd.cut_off.add(2)
    world.etcd.compact()
    await world.on(2, lambda broker: broker.member.cluster.registry.take_all(*late))
    await asyncio.sleep(1)
    assert holds(world, 2, value(3))
    world.heal()
    await assert_whole(world, range(5))


@simulated
async def test_a_drained_node_that_has_only_paused_is_listed_again():
    world = await World().start(1, 2, 3, 4)
    nodes = world.brokers[1].member.cluster.registry.nodes
    await steer(world, lambda steward: steward.drain(4))
    await world.settled()
    world.processes[4].pause()
    await until(lambda: 4 not in nodes)
    world.heal()
    assert (await until(lambda: nodes.get(4))).is_draining
