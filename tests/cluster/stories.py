"""Clusters with a known history, and what must hold for their replicas."""

from tests.support.cluster.world import World

SMALL_SEGMENTS = {"log.segment.bytes": 2048, "log.cleaner.backoff.ms": 1000}


def value(number):
    return b"<%04d>" % number + b"." * 60


async def fill(world, numbers, topic="t", partition=0):
    for number in numbers:
        assert await world.produce(topic, [value(number)], partition) == number


async def filled_cluster(count=60, settings=None, topic=None, nodes=(1, 2, 3), factor=3):
    """A second partition is interleaved with the first, since only then is settling a rewrite."""
    world = await World(SMALL_SEGMENTS | (settings or {})).start(*nodes)
    await world.create("t", 2, settings=topic, on=nodes[:factor])
    for number in range(count):
        await fill(world, [number])
        await world.produce("t", [b"between"], 1)
    await world.settled()
    return world


async def assert_whole(world, numbers, topic="t", partition=0):
    """On every replica."""
    await world.settled()
    for node in world.record_of(topic, partition).hosts:
        assert await world.copy_on(node, topic, partition) == {n: value(n) for n in numbers}


def rebuilds(world):
    return {node: broker.member.cluster.host.rebuilds for node, broker in world.brokers.items()}


def steer(world, work):
    return world.on(world.any_node(), lambda broker: work(broker.member.cluster.steward), 60)


def holds(world, node, needle):
    return any(needle in content for content in world.disks[node].files().values())
