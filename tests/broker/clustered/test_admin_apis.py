"""The admin APIs whose answers depend on the state of a cluster."""

import asyncio

import pytest

from tests.cluster.stories import assert_whole, fill, steer
from tests.support.cluster.requests import ask
from tests.support.cluster.world import World, simulated, until

NO_REBALANCE = {"auto.leader.rebalance.enable": "false"}
DEDICATED = {"storage.layout": "dedicated"}
UNCLEAN = 1


async def elect(world, node, asked=None, **fields):
    topics = asked and [{"topic": name, "partitions": indexes} for name, indexes in asked.items()]
    reply = await ask(world, node, "elect_leaders", 2, topic_partitions=topics, **fields)
    return {
        (topic.topic, each.partition_id): each.error_code.name
        for topic in reply.replica_election_results
        for each in topic.partition_result
    }


async def reassign(world, nodes, topic="t", node=1, **fields):
    topics = [{"name": topic, "partitions": [{"partition_index": 0, "replicas": nodes}]}]
    reply = await ask(world, node, "alter_partition_reassignments", 1, topics=topics, **fields)
    return reply.responses[0].partitions[0]


async def moving(world, asked=None, node=1):
    topics = asked and [{"name": name, "partition_indexes": each} for name, each in asked.items()]
    reply = await ask(world, node, "list_partition_reassignments", 0, topics=topics)
    return {
        (topic.name, p.partition_index): (set(p.replicas), p.adding_replicas, p.removing_replicas)
        for topic in reply.topics
        for p in topic.partitions
    }


async def quorum(world, node):
    topics = [{"topic_name": "__cluster_metadata", "partitions": [{"partition_index": 0}]}]
    return (await ask(world, node, "describe_quorum", 2, topics=topics)).topics[0].partitions[0]


async def after_a_failover():
    """Node 1 has lost the partitions that prefer it, and is back in sync."""
    world = await World(NO_REBALANCE).start(1, 2, 3)
    await world.create("t", 2, on=(1, 2, 3))
    await world.create("v", 1, on=(2, 3, 1))
    await world.create("u", 1, on=(1, 3, 2))
    await fill(world, range(3))
    world.kill(1)
    await fill(world, range(3, 6))
    await world.start(1)
    await asyncio.sleep(20)
    assert 1 not in (world.leader_of("t"), world.leader_of("u"))
    return world


@pytest.mark.parametrize("node", [1, 2, 3])
@simulated
async def test_any_node_holds_a_preferred_election_for_just_the_shards_that_are_named(node):
    world = await after_a_failover()
    writing = asyncio.create_task(fill(world, range(6, 200)))
    await asyncio.sleep(0.02)
    outcomes = await elect(world, node, {"t": [0], "v": [0]})
    assert outcomes == {("t", 0): "none", ("v", 0): "election_not_needed"}
    assert world.brokers[node].nodes.replicas_of(world.shard_id("t", 1)).leader == 1
    await writing
    await assert_whole(world, range(200))
    assert world.leader_of("u") != 1


@simulated
async def test_an_election_for_all_lists_the_partitions_that_got_a_new_leader():
    world = await after_a_failover()
    assert await elect(world, 2) == {("t", 0): "none", ("t", 1): "none", ("u", 0): "none"}
    assert (world.leader_of("t"), world.leader_of("u")) == (1, 1)
    assert await elect(world, 2) == {}


@simulated
async def test_without_etcd_an_election_fails_and_the_old_leader_serves_on():
    world = await after_a_failover()
    leader = world.leader_of("t")
    world.etcd.set_down(True)
    await until(lambda: world.brokers[leader].member.cluster.registry.outage)
    assert await elect(world, 2, {"t": [0]}) == {("t", 0): "preferred_leader_not_available"}
    await fill(world, [6])
    world.heal()
    await asyncio.sleep(20)
    assert world.leader_of("t") == leader


@simulated
async def test_neither_a_node_that_is_down_nor_one_that_is_not_in_sync_is_elected():
    world = await World(NO_REBALANCE).start(1, 2, 3)
    await world.create("t", 1, on=(3, 1))
    await world.create("alone", 1, on=(3,))
    world.kill(3)
    await fill(world, [0])
    both = {"t": [0], "alone": [0]}
    await asyncio.sleep(10)
    assert set((await elect(world, 1, both)).values()) == {"preferred_leader_not_available"}
    assert await elect(world, 1, both, election_type=UNCLEAN) == {
        ("t", 0): "election_not_needed",
        ("alone", 0): "eligible_leaders_not_available",
    }


@simulated
async def test_the_partitions_of_a_shard_that_moves_are_listed_until_it_has_moved():
    world = await World().start(1, 2, 3)
    await world.create("t", 2, on=(1, 2))
    await world.create("still", 1, on=(1, 3))
    for _ in range(2):  # the throttle lets one frame through on credit
        await world.produce("t", [bytes(200_000)])
    await steer(world, lambda steward: steward.throttle(100))
    await steer(world, lambda steward: steward.drain(2))
    await asyncio.sleep(1)
    move = {1, 2, 3}, (3,), (2,)
    assert await moving(world, node=3) == {("t", 0): move, ("t", 1): move}
    assert await moving(world, {"t": [1, 5], "still": [0], "missing": [0]}) == {("t", 1): move}
    await steer(world, lambda steward: steward.throttle(10**8))
    await world.settled()
    await asyncio.sleep(1)
    assert await moving(world) == {}


@simulated
async def test_a_dedicated_partition_moves_to_the_nodes_that_are_named():
    world = await World().start(1, 2, 3)
    await world.create("t", 1, settings=DEDICATED, on=(1,))
    await fill(world, range(5))
    refused = await reassign(world, [2, 3], allow_replication_factor_change=False)
    assert refused.error_code.name == "invalid_replication_factor"
    assert (await reassign(world, [2, 9])).error_code.name == "invalid_replica_assignment"

    assert (await reassign(world, [3, 2], node=2)).error_code == 0
    await fill(world, range(5, 10))
    await assert_whole(world, range(10))
    assert (world.record_of("t").replicas, world.leader_of("t")) == ((3, 2), 3)
    await until(lambda: not world.shard_on(1, "t"))


@simulated
async def test_a_move_that_is_called_off_leaves_the_partition_where_it_was():
    world = await World().start(1, 2, 3)
    await world.create("t", 1, settings=DEDICATED, on=(1, 2))
    await world.produce("t", [bytes(200_000)])
    await steer(world, lambda steward: steward.throttle(100))
    await reassign(world, [1, 3])
    await until(lambda: world.shard_on(3, "t"))
    assert (await reassign(world, None)).error_code == 0
    await until(lambda: not world.shard_on(3, "t"))
    assert world.record_of("t").hosts == (1, 2)
    assert (await reassign(world, None)).error_code.name == "no_reassignment_in_progress"


@simulated
async def test_a_partition_of_a_shared_shard_is_not_moved_and_the_error_says_what_to_use():
    world = await World().start(1, 2, 3)
    await world.create("t", 1, on=(1, 2))
    assert (await reassign(world, [1, 2])).error_code == 0
    refused = await reassign(world, [1, 3])
    assert refused.error_code.name == "invalid_replica_assignment"
    assert "siltmq cluster" in refused.error_message
    assert world.record_of("t").hosts == (1, 2)


@simulated
async def test_the_catalogs_replicas_are_the_voters_and_the_other_nodes_observe():
    world = await World().start(1, 2, 3, 4)
    await world.create("t")
    catalog = world.records()[0]
    (observer,) = world.brokers.keys() - set(catalog.hosts)
    described = await quorum(world, observer)
    assert (described.leader_id, described.leader_epoch) == (catalog.leader, catalog.epoch)
    assert [each.replica_id for each in described.current_voters] == list(catalog.hosts)
    assert [each.replica_id for each in described.observers] == [observer]
    everyone = *described.current_voters, *described.observers
    assert {each.log_end_offset for each in everyone} == {described.high_watermark}

    world.kill(catalog.leader)
    await asyncio.sleep(10)
    described = await quorum(world, observer)
    assert described.leader_id == world.records()[0].leader != catalog.leader
    lost = next(each for each in described.current_voters if each.replica_id == catalog.leader)
    assert (lost.log_end_offset, lost.last_caught_up_timestamp) == (-1, -1)


@simulated
async def test_a_node_that_is_down_is_described_as_fenced_if_that_is_asked_for():
    world = await World().start(1, 2, 3)
    world.kill(2)
    await asyncio.sleep(10)
    for include, expected in [(False, {1: False, 3: False}), (True, {1: False, 2: True, 3: False})]:
        reply = await ask(world, 1, "describe_cluster", 2, include_fenced_brokers=include)
        assert {each.broker_id: each.is_fenced for each in reply.brokers} == expected


@simulated
async def test_each_node_describes_the_replicas_that_it_holds_whether_it_leads_or_not():
    world = await World().start(1, 2, 3)
    await world.create("t", 1, on=(1, 2))
    await world.produce("t", [bytes(10_000)])
    await world.settled()
    sizes = {}
    for node in (1, 2, 3):
        (directory,) = (await ask(world, node, "describe_log_dirs", 4, topics=None)).results
        sizes[node] = [each.partition_size for t in directory.topics for each in t.partitions]
    assert sizes[1] == sizes[2] == [pytest.approx(10_100, abs=100)]
    assert sizes[3] == []
