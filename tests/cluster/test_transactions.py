import asyncio
from contextlib import suppress

import pytest

from siltmq._cluster.copying.lending import SNAPSHOT
from siltmq._cluster.local_shards import COORDINATOR_SHARD
from siltmq._errors import RefusedError
from tests.support import handlers
from tests.support.batches import Record
from tests.support.cluster.world import World, simulated, until
from tests.support.simulation import virtual_clock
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


@simulated
async def test_a_replaced_coordinators_marker_does_not_end_a_later_transaction():
    world, site, producer, coordinator = await begin(settings={"producer.id.expiration.ms": 1000})
    methods = world.brokers[world.leader_of("a")].member.cluster.peers.methods
    write_markers, late = methods["write markers"], []

    async def lose(*arguments):
        late.append(arguments)
        return arguments[1]

    methods["write markers"] = lose
    await producer.commit()
    world.kill(coordinator)
    methods["write markers"] = write_markers
    await asyncio.sleep(20)
    await producer.send("a", [b"aborted"])
    with suppress(RefusedError):
        await world.on(world.leader_of("a"), lambda broker: write_markers(*late[0]))
    await producer.abort()
    assert await read(site, "a") == [b"a"]


@simulated
async def test_staged_offsets_are_pulled_back_after_every_member_of_an_async_set_crashed():
    world, site, producer, _ = await begin()
    await producer.send_offset("g", "b", 9)
    for node in (1, 2, 3):
        world.cut_power(node)
    await asyncio.gather(*map(world.launch, (1, 2, 3)))
    await world.settled()
    await producer.commit()
    assert (await position(site, "g", "b"), await position(site, "g", "a")) == (1, 1)


@simulated
async def test_a_rebuild_takes_no_list_of_aborts_that_is_older_than_the_files():
    settings = {"log.roll.ms": 1000, "log.cleaner.backoff.ms": 500}
    world = await World(settings | {"log.cleaner.dedupe.buffer.size": 1 << 10}).start(1, 2, 3)
    compacted = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"}
    await world.create("t", on=[1, 2, 3], settings=compacted | {"min.compaction.lag.ms": "15000"})
    producer = await started(Cluster(world))
    for commits, count in ((False, 1), (True, 100)):
        records = [Record(b"v", key=b"%d" % n, timestamp=virtual_clock()) for n in range(count)]
        await producer.send("t", records)
        await producer.end(commits)
    await asyncio.sleep(8)
    await world.on(1, lambda broker: world.shard_on(1, "t").checkpoint())
    methods, ledger = world.brokers[1].member.cluster.peers.methods, world.shard_on(1, "t").ledger
    read_file = methods["read file"]

    async def read_after_compaction(shard_id, epoch, node, number, *rest):
        if (
            shard_id == world.shard_id("t")
            and number != SNAPSHOT
            and ledger.transactions.count()[1]
        ):
            await asyncio.sleep(20)
        return await read_file(shard_id, epoch, node, number, *rest)

    methods["read file"] = read_after_compaction
    world.wipe(3)
    await world.start(3, settings={"log.cleaner.backoff.ms": "1h"})
    world.kill(2)
    await asyncio.sleep(2)
    await world.stop(1)
    await until(lambda: world.leader_of("t") == 3)
    await world.launch(2)
    await asyncio.sleep(5)
    assert len(await read(Cluster(world), "t")) == 100
