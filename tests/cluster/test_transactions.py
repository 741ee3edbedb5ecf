import asyncio

import pytest

from siltmq.cluster.local_shards import COORDINATOR_SHARD
from siltmq.errors import RefusedError
from tests.support import handlers
from tests.support.cluster.world import World, simulated, until
from tests.support.transactions import OK, Cluster, position, read, started


class OneNode:
    """A client that has not heard of a failover."""

    def __init__(self, world, node):
        self._world, self._node = world, node

    async def to_coordinator(self, message):
        return await self._world.on(self._node, lambda b: handlers.call(b, message), 20)


async def begin(bumps=True, settings=None):
    """Topics a and b are led by the two nodes that are not the coordinator."""
    world = await World(settings).start(1, 2, 3)
    coordinator = world.records()[COORDINATOR_SHARD].leader
    one, other = sorted({1, 2, 3} - {coordinator})
    await world.create("a", on=[one, other, coordinator])
    await world.create("b", on=[other, coordinator, one], settings={"flush.mode": "async"})
    site = Cluster(world)
    producer = await started(site, bumps=bumps)
    await producer.send("a", [b"a"])
    await producer.send("b", [b"b"])
    await producer.send_offset("g", "a", 1)
    return world, site, producer, coordinator


async def everything(site):
    return await read(site, "a"), await read(site, "b"), await position(site, "g", "a")


@pytest.mark.parametrize("victim", ["coordinator", "a", "b", "all"])
@pytest.mark.parametrize("commits", [False, True])
@simulated
async def test_an_open_transaction_goes_on_after_a_failover(victim, commits):
    world, site, producer, coordinator = await begin()
    if victim == "all":
        for node in (1, 2, 3):
            world.cut_power(node)
        await asyncio.gather(*map(world.launch, (1, 2, 3)))
    else:
        world.cut_power(coordinator if victim == "coordinator" else world.leader_of(victim))
    await asyncio.sleep(20)
    assert await everything(site) == ([], [], "unstable_offset_commit")
    assert await producer.end(commits) == OK
    assert await everything(site) == (([b"a"], [b"b"], 1) if commits else ([], [], -1))


@simulated
async def test_the_next_coordinator_finishes_a_commit():
    world, site, producer, coordinator = await begin()
    leader = world.leader_of("a")
    world.brokers[leader].member.cluster.peers.methods.pop("write markers")
    await producer.commit()
    assert await everything(site) == ([], [b"b"], 1)
    world.kill(coordinator)
    await world.launch(coordinator)
    world.kill(leader)
    await asyncio.sleep(20)
    assert await everything(site) == ([b"a"], [b"b"], 1)
    assert await producer.send("b", [b"next"]) == 2, "the marker was not written again"


@simulated
async def test_a_replaced_coordinator_gives_no_answer_from_what_it_last_knew():
    world, _, producer, coordinator = await begin(bumps=False)
    await producer.commit()
    await world.settled()
    world.isolate(coordinator)
    await until(lambda: world.records()[COORDINATOR_SHARD].leader not in (coordinator, -1))
    misled = producer.twin()
    misled.site = OneNode(world, coordinator)
    heir = misled.twin()
    heir.epoch += 1
    for ask in (misled.end(True), heir.end(True), position(misled.site, "g", "a")):
        try:
            outcome = await ask
        except RefusedError as refusal:
            outcome = refusal.code.name.lower()
        assert outcome in ("not_coordinator", "request_timed_out")


@simulated
async def test_a_rebuilt_replica_knows_the_open_and_the_aborted():
    world, _, producer, _ = await begin(settings={"log.segment.bytes": 2048})
    await producer.abort()
    for _ in range(20):
        await world.produce("a", [bytes(300)])
    await producer.send("a", [b"open"])
    await asyncio.sleep(20)
    node = world.followers_of("a")[0]
    world.wipe(node)
    await world.start(node)
    assert list((await world.copy_on(node, "a")).values()) == [bytes(300)] * 20
    await producer.commit()
    await world.settled()
    assert list((await world.copy_on(node, "a")).values())[-1] == b"open"
