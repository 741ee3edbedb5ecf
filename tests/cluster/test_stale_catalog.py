"""A node that reaches every other but the catalog's leader doesn't hear of changes to topics."""

import asyncio

import pytest

from siltmq._broker.clustered.placement import ClusterPlacement
from siltmq._broker.topics.topic import Draft
from siltmq._errors import ErrorCode, RefusedError
from tests.cluster.stories import assert_whole, fill, steer, value
from tests.support import direct
from tests.support.cluster.world import World, simulated, until


async def five_nodes():
    """Returns a node without a vote on the catalog, which is next in line for the groups."""
    world = await World().start(1, 2, 3, 4, 5)
    await steer(world, lambda steward: steward.rebalance())
    await world.settled()
    await asyncio.sleep(12)
    catalog, groups = world.records()[0], world.records()[1]
    heir = next(node for node in groups.hosts if node != groups.leader)
    assert heir not in catalog.hosts
    return world, heir


def cut_from_catalog(world, node):
    leader = world.records()[0].leader
    world.network.cuts |= {(leader, node), (node, leader)}
    return leader


@simulated
async def test_a_new_coordinator_denies_no_offset_in_a_topic_that_it_has_not_heard_of():
    world, heir = await five_nodes()
    old, controller = world.records()[1].leader, cut_from_catalog(world, heir)
    await world.on(controller, lambda broker: broker.topics.create("t", 1, 1, {}), 60)
    await until(lambda: world.brokers[old].topics.get("t"))
    assert await world.on(old, lambda broker: direct.commit_offset(broker, "g", "t", 7)) == {}
    world.kill(old)
    await until(lambda: world.records()[1].leader == heir)

    def ask():
        return world.on_coordinator(lambda broker: direct.committed_offset(broker, "g", "t"))

    assert await world.retrying(ask) == 7
    assert world.records()[1].leader != heir


@simulated
async def test_it_hands_its_shards_over_so_that_new_topics_are_served():
    world, stale = await five_nodes()
    others = [node for node in (1, 2, 3, 4, 5) if node not in (stale, world.records()[0].leader)]
    await world.create("t", on=(stale, *others[:2]))
    cut_from_catalog(world, stale)
    await until(lambda: world.leader_of("t") != stale, 15)
    await asyncio.sleep(30)
    assert world.leader_of("t") != stale
    world.heal()
    await until(lambda: world.leader_of("t") == stale)


@simulated
async def test_a_name_is_not_used_again_while_a_leader_may_take_messages_for_the_old_topic():
    world, stale = await five_nodes()
    await world.create("t", on=[stale])
    await world.produce("t", [value(9)])
    controller = cut_from_catalog(world, stale)
    await world.on(controller, lambda broker: broker.topics.delete("t"), 60)
    with pytest.raises(RefusedError, match="still being deleted") as refusal:
        await world.on(controller, lambda broker: broker.topics.create("t", 1, 1, {}), 60)
    assert refusal.value.code == ErrorCode.REQUEST_TIMED_OUT
    world.heal()
    await world.retrying(lambda: world.create("t", on=[stale]))
    await fill(world, [0])
    await assert_whole(world, [0])


@simulated
async def test_a_topic_whose_only_replica_is_lost_can_be_deleted_and_made_again():
    world = await World().start(1, 2, 3)
    await world.create("t", on=[3])
    world.wipe(3)
    await world.launch(3)
    await world.retrying(lambda: world.on(1, lambda broker: broker.topics.delete("t"), 60))
    await world.on(1, lambda b: b.topics.create_many([Draft("t", 1, 1, {}, ((3,),))]), 60)
    await fill(world, [0])


@simulated
async def test_a_nameless_topic_is_not_mistaken_for_a_dedicated_one_that_is_being_made(monkeypatch):
    world = await World().start(1, 2, 3)
    controller = world.records()[0].leader
    other = next(node for node in (1, 2, 3) if node != controller)
    drop = ClusterPlacement.drop

    async def drop_late(*arguments):
        await asyncio.sleep(5)
        await drop(*arguments)

    async def create_both(broker):
        draft = Draft("t", 1, 1, {"storage.layout": "dedicated"}, ((other,),))
        creating, mistakes = asyncio.create_task(broker.topics.create_many([draft])), []
        while not creating.done():
            mistakes.append(asyncio.create_task(broker.topics.create_many([Draft("", 1)])))
            await asyncio.sleep(0.001)
        return mistakes

    monkeypatch.setattr(ClusterPlacement, "drop", drop_late)
    mistakes = await world.on(controller, create_both, 60)
    await fill(world, [0])
    await asyncio.sleep(10)
    await assert_whole(world, [0])
    assert {each.result()[0].code for each in mistakes} == {ErrorCode.INVALID_TOPIC_EXCEPTION}
