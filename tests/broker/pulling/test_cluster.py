"""Groups that pull through any node of a cluster, while nodes fail."""

import asyncio
from contextlib import suppress
from functools import partial

import pytest

from siltmq._cluster.local_shards import COORDINATOR_SHARD
from siltmq._errors import RefusedError
from tests.support.cluster.world import World, now_s, simulated
from tests.support.pulling import attend


async def three_nodes(settings=None, seed=0):
    """The world, its coordinator and the other two."""
    world = await World(settings, seed=seed).start(1, 2, 3)
    await world.create("orders")
    coordinator = world.records()[COORDINATOR_SHARD].leader
    return world, coordinator, *(node for node in (1, 2, 3) if node != coordinator)


def join(world, node, client_id):
    return world.on(node, partial(attend, client_id=client_id))


async def lists(world):
    """The different lists of members that the nodes give."""

    def ask(node):
        return world.on(node, lambda broker: broker.pulling.members.ids_of("billing"), 10)

    return {" ".join(await world.retrying(partial(ask, node))) for node in list(world.brokers)}


@simulated
async def test_every_node_gives_the_same_members_also_right_after_a_failover():
    world, coordinator, one, other = await three_nodes()
    ann = await join(world, one, "ann")
    await join(world, other, "bob")
    await join(world, coordinator, "bob")
    assert await lists(world) == {"ann bob"}
    assert ann.notices == ["billing"] * 2
    found = await world.on(
        other, lambda b: b.pulling.members.subscription("billing", "", "orders", 1)
    )
    assert found.language == "tags"

    world.kill(coordinator)
    assert await lists(world) == {"ann bob"}
    await world.on(one, lambda broker: broker.pulling.leave("billing", "bob"))
    assert await lists(world) == {"ann"}


@simulated
async def test_the_members_of_a_dead_node_get_time_to_find_another():
    world, coordinator, one, other = await three_nodes()
    ann = await join(world, coordinator, "ann")
    for client_id in ("bob", "cat"):
        await join(world, one, client_id)
    world.kill(one)
    await asyncio.sleep(20)
    assert await lists(world) == {"ann bob cat"}
    cat = await join(world, other, "cat")
    await asyncio.sleep(2)
    await world.on(other, lambda broker: broker.pulling.members.hang_up(cat))
    await asyncio.sleep(1)
    assert await lists(world) == {"ann bob"}
    notices = len(ann.notices)
    await asyncio.sleep(30)
    assert (await lists(world), len(ann.notices)) == ({"ann"}, notices + 1)


@simulated
async def test_the_members_of_a_node_that_was_cut_off_come_back_with_it():
    world, coordinator, one, _ = await three_nodes()
    await join(world, one, "ann")
    world.isolate(one)
    await asyncio.sleep(50)
    assert await world.on(coordinator, lambda b: b.pulling.members.ids_of("billing")) == []
    world.heal()
    await asyncio.sleep(10)
    assert await lists(world) == {"ann"}


@simulated
async def test_the_next_holder_of_a_queue_finds_the_last_ones_offset_on_another_node():
    world, coordinator, one, other = await three_nodes()
    topic = world.brokers[one].topics.require("orders")
    queues = [topic.queue_id(0)]

    async def consume(broker):
        assert await broker.pulling.locks.lock("billing", "ann", queues)
        broker.pulling.positions.note("billing", topic, 0, 7)
        await broker.pulling.locks.unlock("billing", "ann", queues)

    async def take_over(broker):
        assert await broker.pulling.locks.lock("billing", "bob", queues)
        return await broker.pulling.positions.fetch("billing", topic, 0)

    await world.on(one, consume)
    world.kill(coordinator)
    assert await world.retrying(lambda: world.on(other, take_over, 10)) == {("orders", 0): 7}


@pytest.mark.parametrize("seed", range(2))
@simulated
async def test_two_clients_never_hold_one_queue_while_coordinators_fail(seed):
    world, *_ = await three_nodes({"rocketmq.lock.timeout.ms": 8000}, seed)
    queues = [world.brokers[1].topics.require("orders").queue_id(0)]
    until_s, holders = dict.fromkeys("abc", 0.0), []

    async def contend(name):
        """Like a client, it waits 1 s for an answer, and trusts a lock for half of its time."""
        while True:
            with suppress(RefusedError):
                node = world.any_node()
                if until_s[name] > now_s() and world.rng.random() < 0.1:
                    until_s[name] = 0
                    await world.on(node, lambda b: b.pulling.locks.unlock("g", name, queues), 0)
                elif await world.on(node, lambda b: b.pulling.locks.lock("g", name, queues), 1):
                    until_s[name] = now_s() + 4
                    holders.append({each for each, end_s in until_s.items() if end_s > now_s()})
            await asyncio.sleep(world.rng.random() / 2)

    clients = [asyncio.create_task(contend(name)) for name in until_s]
    for is_killed in (True, False, True, False):
        node = world.records()[COORDINATOR_SHARD].leader
        (world.kill if is_killed else world.isolate)(node)
        await asyncio.sleep(14)
        world.heal()
        if is_killed:
            await world.launch(node)
        await asyncio.sleep(6)
    for client in clients:
        client.cancel()

    assert max(map(len, holders)) == 1
    assert len(set.union(*holders)) > 1
