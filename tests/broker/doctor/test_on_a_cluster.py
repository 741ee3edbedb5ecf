import asyncio

import pytest

from siltmq._broker.history import reading
from tests.support import clinic
from tests.support.clinic import causes, the_only
from tests.support.cluster.world import World, simulated


async def cluster(settings=None):
    """Node 1 leads the topic."""
    world = await World().start(1, 2, 3)
    for core in list(world.brokers):
        await world.on(core, clinic.admit)
    await world.create("orders", on=(1, 2, 3), settings=settings)
    assert world.leader_of("orders") == 1
    return world


async def load(world, for_s=4, **fields):
    await world.on(1, lambda core: clinic.keep_sending(core, "orders", for_s=for_s, **fields), 600)


async def examine(world, node=3):
    return await world.on(node, clinic.examine, 60)


@simulated
async def test_sync_flush_plus_replication_is_named_once_fsyncs_make_it_felt():
    world = await cluster()
    await load(world, pause_s=0.1)
    report = await examine(world)
    assert (report.findings, report.skipped) == ([], [])
    assert "sync_replication" in report.checked
    for disk in world.disks.values():
        disk.sync_latency_s = 0.03
    await load(world, 10, pause_s=0.2)
    finding, evidence = the_only(await examine(world), "sync_replication")
    assert finding.node == 1
    assert "'orders', with flush.mode=sync and up to 3 replicas" in evidence
    assert "on node 2" in evidence


@simulated
async def test_an_async_topic_feels_no_fsync_but_does_feel_a_slow_network(monkeypatch):
    world = await cluster({"flush.mode": "async"})
    for disk in world.disks.values():
        disk.sync_latency_s = 0.03
    await load(world, pause_s=0.1)
    assert causes(await examine(world)) == []
    monkeypatch.setattr(world.network, "latency_s", lambda: 0.06)
    await load(world, 10)
    assert "slow to confirm" in the_only(await examine(world), "lagging_replicas")[0].summary


@simulated
async def test_a_followers_saturated_disk_is_blamed_and_not_replication():
    world = await cluster()
    world.disks[2].sync_latency_s = 0.2
    await load(world, 10, pause_s=0)
    assert the_only(await examine(world), "saturated_disk")[0].node == 2


@pytest.mark.parametrize("state", ["down", "unreachable"])
@simulated
async def test_replicas_that_lag_are_named_until_they_have_caught_up(state):
    world = await cluster()
    if state == "down":
        world.kill(2)
    else:
        world.isolate(2, from_etcd=False)
    await asyncio.sleep(15)
    await load(world, 1, size=1000)
    report = await examine(world)
    finding, evidence = the_only(report, "lagging_replicas")
    assert (finding.node, finding.summary.endswith(f"is {state}.")) == (2, True)
    assert "KB of 3 shards with 1 partition" in evidence
    assert [each.node for each in report.skipped] == [2]
    world.heal()
    if state == "down":
        await world.start(2)
        await world.on(2, clinic.admit)
    await world.settled()
    assert causes(await examine(world)) == []


@simulated
async def test_every_node_tells_of_all_machines_topics_and_groups(tmp_path):
    world = await cluster()
    world.brokers[2].doctor.root = clinic.make_machine(tmp_path, swappiness=90, swap_kib=10**6)
    await world.create("wide", partitions=6)
    await world.on_leader("wide", 4, lambda core: clinic.send(core, "wide", 1200, 4, key=b"k"))
    await world.on(1, lambda core: clinic.send(core, "orders", 2000))

    async def read_slowly(core):
        client = await clinic.join(core, "billing", "orders")
        client.reading = asyncio.create_task(
            clinic.keep_reading(core, client, per_s=10, source=world.brokers[1])
        )

    await world.on_coordinator(read_slowly)
    await asyncio.sleep(3)
    for report in await asyncio.gather(*(examine(world, node) for node in (1, 2, 3))):
        assert [(each.cause, each.node or each.topic) for each in report.findings] == [
            ("skewed_partitions", "wide"),
            ("slow_consumer", "orders"),
            ("swappiness", 2),
        ]


@simulated
async def test_a_topic_of_one_partition_that_saturates_its_node_has_too_few(monkeypatch):
    monkeypatch.setattr(reading, "thread_time", clinic.now_s)
    world = await cluster()
    await load(world, pause_s=0.1)
    report = await examine(world)
    assert [(each.cause, each.node) for each in report.findings] == [
        ("saturated_loop", 1),
        ("too_few_partitions", 1),
    ]


@simulated
async def test_a_shard_without_a_leader_is_a_fault():
    world = await cluster()
    await world.create("lonely", on=(2,))
    world.kill(2)
    await asyncio.sleep(15)
    report = await examine(world)
    assert causes(report) == ["fault", "lagging_replicas"]
    assert "The nodes that hold them: 2." in report.findings[0].evidence[0]
