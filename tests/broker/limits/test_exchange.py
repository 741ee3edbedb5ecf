import asyncio
from functools import partial

import pytest

from siltmq._errors import ErrorCode, RefusedError
from tests.broker.limits.stories import KB, T, flood, usage_of
from tests.support import direct
from tests.support.access import admin_of, make_tenant
from tests.support.cluster.world import World, simulated

NODES = 1, 2, 3


async def cluster_with(**limits):
    world = await World().start(*NODES)
    await world.on(1, partial(make_tenant, name="acme", **limits))
    return world


async def flood_on(world, nodes, seconds):
    def run(broker):
        note = partial(broker.limits.note_produced, admin_of(broker, "acme"))
        return flood(note, seconds, 5 * KB)

    return await asyncio.gather(*(world.on(node, run, seconds + 30) for node in nodes))


@simulated
async def test_a_rate_is_for_the_whole_cluster_wherever_the_clients_are():
    world = await cluster_with(produce_bytes_per_s=100 * KB)
    sent = await flood_on(world, NODES, 15)
    assert 1400 * KB < sum(sent) < 1800 * KB
    assert max(sent) < 1.5 * min(sent)
    assert sum(await flood_on(world, [2], 15)) == pytest.approx(1450 * KB, rel=0.1)
    # Each node starts a burst as if it were alone, and that is paid back.
    bursts = 0
    for _ in range(5):
        await asyncio.sleep(2.5)
        bursts += sum(await flood_on(world, NODES, 0.5))
    assert bursts < 2000 * KB
    await world.on(3, partial(make_tenant, name="acme", produce_bytes_per_s=300 * KB))
    await flood_on(world, NODES, 3)
    world.kill(3)
    await flood_on(world, [1, 2], 7)
    assert sum(await flood_on(world, [1, 2], 5)) == pytest.approx(1500 * KB, rel=0.1)


@simulated
async def test_bytes_connections_and_queues_are_counted_once_over_all_nodes_and_a_failover():
    world = await cluster_with(max_stored_bytes=55 * KB, max_connections=2, max_queues=3)
    await world.create(T, partitions=3, factor=3)
    assert {world.leader_of(T, partition) for partition in range(3)} == set(NODES)

    async def send(partition):
        write = partial(direct.send, topic=T, values=[bytes(10 * KB)], partition=partition)
        error, _ = await world.on(world.leader_of(T, partition), write)
        await asyncio.sleep(1.2)
        return error

    def connect(broker):
        broker.limits.admit(admin_of(broker, "acme"))

    full = [ErrorCode.KAFKA_STORAGE_ERROR] * 3
    assert [await send(turn % 3) for turn in range(9)] == [0] * 6 + full
    await world.on(1, connect)
    await world.on(1, connect)
    await asyncio.sleep(1.2)
    with pytest.raises(RefusedError, match="2 connections"):
        await world.on(2, connect)
    for node in NODES:
        with pytest.raises(RefusedError, match="3 queues"):
            await world.on(node, lambda broker: broker.topics.create("@acme:more", 1, None, {}))
    usage = await world.on(3, usage_of)
    assert (usage.stored_bytes // KB, usage.messages_in, usage.connections) == (60, 6, 2)
    assert (usage.queues, usage.refusals["queues"], usage.refusals["stored_bytes"]) == (3, 3, 3)

    world.kill(1)
    await world.settled()
    await asyncio.sleep(7)
    assert [await send(partition) for partition in range(3)] == full
    assert (await world.on(2, usage_of)).stored_bytes // KB == 60
    await world.on(2, connect)
