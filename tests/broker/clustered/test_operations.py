import asyncio
from dataclasses import replace

import pytest

from siltmq._broker.messages.lookup import Place, Query
from siltmq._broker.statistics import gather_replication, largest_lags
from siltmq._errors import ErrorCode, RefusedError
from tests.support import direct
from tests.support.batches import Record
from tests.support.cluster.world import World, now_s, simulated, until
from tests.support.simulation import virtual_clock

LARGE = bytes(200_000)


def status(world, node=1):
    return world.on(node, lambda broker: broker.member.operations.status())


def steer(world, method, *arguments, **options):
    def ask(broker):
        return getattr(broker.member.cluster.steward, method)(*arguments, **options)

    return world.on(min(world.brokers), ask)


async def shard_of(world, topic, node=1):
    return next(s for s in (await status(world, node)).shards if s.id == world.shard_id(topic))


async def one_large_shard(factor=1, seed=0):
    """And the node that has no replica of it."""
    world = await World(seed=seed).start(*range(1, factor + 2))
    await world.create("t", 1, factor)
    for _ in range(5):
        await world.produce("t", [LARGE])
    (spare,) = set(world.brokers) - set(world.record_of("t").hosts)
    return world, spare


@simulated
async def test_every_node_counts_the_shards_and_partitions_that_a_failure_has_hit():
    world = await World().start(1, 2, 3)
    await world.create("single", 30, 1)
    await world.create("triple", 50, 3)
    lost = sum(world.leader_of("single", partition) == 3 for partition in range(30))
    world.kill(3)
    await world.produce("triple", [LARGE])
    await asyncio.sleep(10)
    for node in (1, 2):
        figures = await world.on(node, gather_replication)
        assert (figures.offline_shards, figures.offline_partitions) == (4, lost)
        assert (figures.under_replicated_shards, figures.under_replicated_partitions) == (14, 50)
        assert world.brokers[node].problems() == []
    leader = await world.on(world.leader_of("triple"), gather_replication)
    assert leader.lag_bytes_by_follower[3] > len(LARGE)
    assert [node.state for node in (await status(world)).nodes] == ["up", "up", "down"]

    await world.start(3)
    await asyncio.sleep(1)
    totals = (await status(world, 3)).totals
    assert (totals.offline_partitions, totals.under_replicated_partitions) == (0, 0)


@pytest.mark.parametrize("fault", ["kill", "wipe"])
@simulated
async def test_a_node_that_returns_has_problems_until_it_is_in_every_in_sync_set(fault):
    world = await World().start(1, 2, 3)
    await world.create("t", 12, 3)
    getattr(world, fault)(3)
    for partition in range(12):
        await world.produce("t", [LARGE], partition)
    await asyncio.sleep(10)
    await world.launch(3)
    while world.brokers[3].problems():  # noqa: ASYNC110
        await asyncio.sleep(0.0005)
    for shard_id, record in world.records().items():
        assert record.in_sync[3] == world.brokers[3].shards.get(shard_id).files.manifest.copy


@simulated
async def test_without_etcd_a_node_says_so_and_a_move_names_it_as_its_obstacle():
    world, _ = await one_large_shard()
    await steer(world, "throttle", 1000)
    await steer(world, "replicate", 2)
    world.etcd.set_down(True)
    await until(lambda: "etcd doesn't answer" in "".join(world.brokers[1].problems()))
    assert (await world.on(1, gather_replication)).has_etcd is False
    assert (await shard_of(world, "t")).obstacle == "etcd doesn't answer"


@simulated
async def test_a_move_shows_what_is_left_and_which_node_it_waits_for():
    world, spare = await one_large_shard(factor=2)
    leader = world.leader_of("t")
    await steer(world, "throttle", 100_000)
    await steer(world, "replicate", 3)
    await asyncio.sleep(6)
    shard = await shard_of(world, "t")
    assert (shard.is_moving, shard.is_under_replicated, shard.obstacle) == (True, False, None)
    assert 0 < shard.move_bytes_left < 3 * len(LARGE) < shard.size_bytes
    assert world.brokers[spare].problems() == []

    world.kill(spare)
    await asyncio.sleep(10)
    shard = await shard_of(world, "t", leader)
    assert (shard.obstacle, shard.move_bytes_left) == (f"node {spare} is down", shard.size_bytes)


@simulated
async def test_a_higher_throttle_holds_at_once():
    world, _ = await one_large_shard()
    await steer(world, "throttle", 10)
    await steer(world, "replicate", 2)
    await asyncio.sleep(5)
    assert (await shard_of(world, "t")).is_moving
    await steer(world, "throttle", 10_000_000)
    await world.settled(patience_s=3)


@simulated
async def test_a_drain_that_is_cancelled_leaves_the_node_what_it_still_has():
    world, spare = await one_large_shard(factor=2)
    before = world.record_of("t")
    await steer(world, "throttle", 1000)
    await steer(world, "drain", before.target[1])
    await until(lambda: world.shard_on(spare, "t"))
    await steer(world, "drain", before.target[1], is_draining=False)
    await asyncio.sleep(1)
    assert set(world.record_of("t").hosts) == set(before.hosts)
    await until(lambda: not world.shard_on(spare, "t"))


@pytest.mark.parametrize("seed", range(8))
@simulated
async def test_a_replica_that_moves_back_is_copied_before_the_other_goes(seed):
    world, spare = await one_large_shard(factor=2, seed=seed)
    (first,) = world.followers_of("t")
    await steer(world, "drain", first)
    await until(lambda: not world.shard_on(first, "t"))
    await asyncio.sleep(1)
    await steer(world, "drain", first, is_draining=False)
    await steer(world, "throttle", 10)
    await steer(world, "drain", spare)
    await asyncio.sleep(5)
    assert set(world.record_of("t").in_sync) == {world.leader_of("t"), spare}


@simulated
async def test_only_the_coordinator_gives_lag_and_it_covers_shards_that_it_lacks():
    world = await World().start(1, 2, 3)
    await world.create("t", 6, 1)
    for partition in range(6):
        await world.produce("t", [b"a", b"b", b"c"], partition)
        await world.on_coordinator(lambda b, p=partition: direct.commit_offset(b, "g", "t", 1, p))
    coordinator = world.records()[1].leader
    for node in (1, 2, 3):
        lags = await world.on(node, lambda broker: largest_lags(broker, 10))
        assert lags == ({("g", "t"): 12} if node == coordinator else {})


@simulated
async def test_what_a_node_took_from_producers_stays_counted_and_copies_are_not():
    world, spare = await one_large_shard(factor=2)
    leader = world.leader_of("t")
    taken_bytes = world.brokers[leader].statistics().bytes_in
    await steer(world, "drain", leader)
    await world.settled()
    await until(lambda: not world.shard_on(leader, "t"))
    assert world.shard_on(spare, "t").size_bytes() > taken_bytes > 5 * len(LARGE)
    for node, broker in world.brokers.items():
        counted = broker.statistics().messages_in, broker.statistics().bytes_in
        assert counted == ((5, taken_bytes) if node == leader else (0, 0))


@simulated
async def test_a_look_up_waits_for_a_new_leader_and_fails_if_there_can_be_none():
    world = await World().start(1, 2, 3)
    await world.create("t", 1, 3)
    await world.produce("t", [b"value"])
    gone = world.leader_of("t")
    await world.create("single", 3, 1)
    world.kill(gone)

    def find(topic):
        return world.on(min(world.brokers), lambda broker: broker.lookup.find(topic, Query()), 60)

    assert [message.content.value for message in (await find("t")).messages] == [b"value"]
    began_s = now_s()
    with pytest.raises(RefusedError, match="has no leader") as refusal:
        await find("single")
    assert refusal.value.code == ErrorCode.KAFKA_STORAGE_ERROR
    assert now_s() - began_s < 10


@pytest.mark.parametrize("layout", ["shared", "dedicated"])
@pytest.mark.parametrize("key", [None, b"k1"])
@simulated
async def test_any_node_pages_through_the_messages_of_all_nodes_in_order(layout, key):
    world = await World().start(1, 2, 3)
    await world.create("t", 7, 1, {"storage.layout": layout})
    written = []
    for number in range(40):
        record = Record(b"%d" % number, b"k%d" % (number % 2), virtual_clock() - number * 7 % 11)
        offset = await world.produce("t", [record], number % 7)
        if key in (None, record.key):
            written.append((Place(record.timestamp, number % 7, offset), record.value))
    for node in (1, 2, 3):
        found, query = [], Query(key=key, limit=6, exhaustive=True)
        while query:
            page = await world.on(node, lambda broker, query=query: broker.lookup.find("t", query))
            found += [(place, content.value) for place, content in page.messages]
            query = page.has_more and replace(query, before=found[-1][0])
        assert found == sorted(written, reverse=True)
