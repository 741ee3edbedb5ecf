"""Share consumers while leaders and coordinators change."""

from dataclasses import replace

import pytest

from siltmq._cluster.local_shards import COORDINATOR_SHARD
from tests.support.cluster.world import World, simulated, until
from tests.support.share_requests import (
    ACCEPT,
    FROM_THE_START,
    OPENING,
    ShareMember,
    configure,
    partitions_in,
)


async def cluster():
    world = await World().start(1, 2, 3)
    await world.create("orders")
    await world.on(1, lambda broker: configure(broker, FROM_THE_START), 60)
    await world.produce("orders", [b"a", b"b", b"c"])
    member = ShareMember(lambda work: world.retrying(lambda: world.on_coordinator(work)), "ann")
    return world, await member.join()


def connected(world, member, node):
    return replace(member, run=lambda work: world.on(node, work, 60), session_epoch=OPENING)


def coordinator(world):
    return world.records()[COORDINATOR_SHARD].leader


@simulated
async def test_a_follower_names_the_leader_and_its_address():
    world, ann = await cluster()
    record, ann = world.record_of("orders"), connected(world, ann, world.followers_of("orders")[0])
    fetched = await ann.fetch(max_wait=50_000)
    for reply in (fetched, await ann.acknowledge({ann.assigned[0]: [(0, 0, ACCEPT)]})):
        (answer,), (endpoint,) = partitions_in(reply), reply.node_endpoints
        hint = answer.current_leader
        assert answer.error_code.name == "not_leader_or_follower"
        assert (hint.leader_id, hint.leader_epoch) == (record.leader, record.epoch)
        assert (endpoint.node_id, endpoint.host) == (record.leader, str(record.leader))


@pytest.mark.parametrize("fault", ["cut_power", "stop"])
@simulated
async def test_a_new_leader_delivers_again_just_what_was_not_acknowledged(fault):
    world, member = await cluster()
    ann = connected(world, member, old := world.leader_of("orders"))
    assert len(await ann.take(max_wait=5000)) == 3
    assert await ann.settle((1, 1, ACCEPT)) == "none"
    if stopping := getattr(world, fault)(old):
        await stopping
    await until(lambda: world.leader_of("orders") in world.brokers)
    ann = connected(world, member, world.leader_of("orders"))
    for _ in range(100):  # which is far less than a lease
        if taken := await ann.take(max_wait=100):
            break
    assert taken == {b"a": 2, b"c": 2}


@simulated
async def test_a_new_coordinator_knows_the_members_and_the_lag():
    world, member = await cluster()
    ann = connected(world, member, world.leader_of("orders"))
    await ann.fetch(max_wait=5000)
    assert await ann.settle((0, 1, ACCEPT)) == "none"
    world.cut_power(coordinator(world))
    await until(lambda: {coordinator(world), world.leader_of("orders")} <= world.brokers.keys())
    await world.settled()
    assert ((await member.beat()).error_code, member.assigned) == (0, ann.assigned)
    groups = [{"group_id": "billing", "topics": None}]
    (group,) = (await member.ask("describe_share_group_offsets", 1, groups=groups)).groups
    (found,) = group.topics[0].partitions
    assert (found.start_offset, found.lag) == (2, 1)
