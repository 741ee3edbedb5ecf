"""Groups of the consumer protocol while their coordinator changes."""

import asyncio
from contextlib import suppress

import pytest

from siltmq._cluster.local_shards import COORDINATOR_SHARD
from siltmq._errors import RefusedError
from tests.support.cluster.requests import ask
from tests.support.cluster.world import World, simulated, until
from tests.support.consumer_stories import Client, assert_one_owner_each, converge, queues_of


async def cluster(seed=0):
    world = await World(seed=seed).start(1, 2, 3)
    await world.create("orders", 6)
    return world


def client_in(world, name, **traits):
    return Client(lambda work: world.retrying(lambda: world.on_coordinator(work)), name, **traits)


def coordinator(world):
    return world.records()[COORDINATOR_SHARD].leader


@pytest.mark.parametrize("fault", ["kill", "cut_power", "isolate", "stop"])
@simulated
async def test_members_go_on_in_their_epoch_under_a_new_coordinator(fault):
    world = await cluster()
    ann, bob = client_in(world, "ann", instance_id="host"), client_in(world, "bob", pattern="eu.*")
    await converge(ann, bob)
    before, old = [(each.epoch, each.owned) for each in (ann, bob)], coordinator(world)
    if stopping := getattr(world, fault)(old):
        await stopping
    await until(lambda: coordinator(world) not in (old, None))
    world.brokers.pop(old, None)  # clients can't reach it either
    await converge(ann, bob)
    assert [(each.epoch, each.owned) for each in (ann, bob)] == before
    assert await ann.commit(5) == 0

    await world.on(world.any_node(), lambda broker: broker.topics.create("eu", 1, 2, {}), 60)
    await asyncio.sleep(1)
    await converge(ann, bob)
    assert ann.owned | bob.owned == queues_of(world.brokers[coordinator(world)], "orders", "eu")


@simulated
async def test_a_coordinator_that_is_cut_off_gives_no_partition_away():
    world = await cluster()
    ann, bob = await converge(client_in(world, "ann"), client_in(world, "bob"))
    old, shares = coordinator(world), (ann.owned, bob.owned)
    world.isolate(old)
    cat = Client(lambda work: world.on(old, work, 30), "cat")
    with pytest.raises(RefusedError):
        await cat.beat()
    world.heal()
    await world.settled()
    await converge(ann, bob)
    assert (ann.owned, bob.owned) == shares


@pytest.mark.parametrize("seed", range(3))
@simulated
async def test_no_partition_has_two_owners_while_coordinators_fail_in_mid_handover(seed):
    world = await cluster(seed)
    rng = world.rng
    clients = [Client(world.on_coordinator, f"m{number}") for number in range(4)]
    is_rough = True

    async def live(client):
        while is_rough:
            with suppress(RefusedError):
                await (client.leave() if rng.random() < 0.05 else client.beat())
            assert_one_owner_each(clients)
            await asyncio.sleep(rng.uniform(0, 0.3))

    lives = [asyncio.create_task(live(client)) for client in clients]
    for _ in range(3):
        await asyncio.sleep(rng.uniform(1, 3))
        node = coordinator(world)
        rng.choice([world.kill, world.cut_power])(node)
        await asyncio.sleep(rng.uniform(0, 5))
        await world.start(node)
    is_rough = False
    await asyncio.gather(*lives)

    for client in clients:
        client.call = client_in(world, client.id).call
    await converge(*clients)
    await converge(*clients)
    assert sorted(len(client.owned) for client in clients) == [1, 1, 2, 2]


@simulated
async def test_a_groups_own_settings_are_changed_on_any_node_and_reach_the_coordinator():
    world = await cluster()
    config = {"name": "consumer.heartbeat.interval.ms", "config_operation": 0}
    for node in world.brokers:
        configs = [config | {"value": str(6000 + node)}]
        resources = [{"resource_type": 32, "resource_name": "billing", "configs": configs}]
        reply = await ask(world, node, "incremental_alter_configs", 1, resources=resources)
        assert reply.responses[0].error_code == 0
        await world.settled()
        assert (await client_in(world, "ann").beat()).interval_ms == 6000 + node
