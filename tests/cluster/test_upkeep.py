"""Each replica settles for itself, and only the leader's frames remove messages."""

import asyncio

import pytest

from siltmq._errors import ErrorCode
from siltmq._kernels.reads import Reads
from tests.cluster.stories import SMALL_SEGMENTS, assert_whole, fill, filled_cluster, holds, value
from tests.support import direct, lookups
from tests.support.batches import Record, parse_batches
from tests.support.cluster.world import World, simulated, until
from tests.support.simulation import virtual_clock

NODES = (1, 2, 3)
LAYOUTS = ["shared", "dedicated"]
PROMPT = {"log.retention.check.interval.ms": 1000, "log.roll.ms": 5000}


def nobody_holds(world, number):
    return not any(holds(world, node, value(number)) for node in NODES)


@pytest.mark.parametrize("layout", LAYOUTS)
@simulated
async def test_retention_frees_every_replica_and_the_next_offset_continues(layout):
    world = await filled_cluster(60, PROMPT, {"retention.ms": "20s", "storage.layout": layout})
    await until(lambda: nobody_holds(world, 59))
    world.kill(old := world.leader_of("t"))
    await fill(world, [60])
    await world.start(old)
    await assert_whole(world, [60])


@pytest.mark.parametrize("layout", LAYOUTS)
@simulated
async def test_a_topic_deleted_while_a_node_is_down_goes_from_that_too(layout):
    world = await filled_cluster(60, PROMPT, {"storage.layout": layout})
    world.kill(absent := world.followers_of("t")[0])
    await world.retrying(lambda: world.on(world.any_node(), lambda b: b.topics.delete("t")))
    await world.create("t", 1, 2, {"storage.layout": layout})
    await world.start(absent)
    await until(lambda: nobody_holds(world, 3), 120)
    await world.settled()
    assert await world.values_of("t") == []


@pytest.mark.parametrize("layout", LAYOUTS)
@simulated
async def test_every_replica_compacts_and_no_failover_brings_a_deleted_key_back(layout):
    topic = {"cleanup.policy": "compact", "delete.retention.ms": "5s", "storage.layout": layout}
    world = await filled_cluster(0, PROMPT, topic | {"max.compaction.lag.ms": "5s"})

    def put(key, content):
        return world.produce("t", [Record(content, key=key, timestamp=virtual_clock())])

    for number in range(60):
        await put(b"%d" % (number % 3), value(number))
    await world.stop(absent := world.followers_of("t")[0])
    await put(b"0", None)
    await asyncio.sleep(60)
    await world.start(absent)
    await until(lambda: nobody_holds(world, 57), 120)
    await asyncio.sleep(60)
    await assert_whole(world, [58, 59])


@simulated
async def test_consumed_messages_go_though_the_groups_are_on_another_node():
    world = await World(SMALL_SEGMENTS | PROMPT).start(*NODES)
    await world.create("t", 3, 1, {"retention.consumed": "delete"})
    for partition in range(3):
        await fill(world, range(10), "t", partition)
        await world.on_coordinator(lambda b, p=partition: direct.commit_offset(b, "g", "t", 4, p))
    await asyncio.sleep(10)
    for partition in range(3):
        await assert_whole(world, range(4, 10), "t", partition)


@simulated
async def test_any_node_finds_a_key_after_a_failover():
    world = await World(SMALL_SEGMENTS).start(*NODES, 4)
    await world.create("t", 4, 2)
    for number in range(40):
        record = Record(value(number), key=b"%d" % (number % 5), timestamp=virtual_clock())
        await world.produce("t", [record], number % 4)
    world.kill(world.leader_of("t"))
    await world.settled()
    for node in list(world.brokers):
        found = await world.on(node, lambda broker: lookups.found(broker, "t", b"3"))
        assert found == list(map(value, range(38, 0, -5)))


async def fetch_from(world, node, rack):
    async def fetch(broker):
        reads = Reads()
        reads.rack = rack
        reads.want("t", 0, 0, 1 << 20)
        limits = {"min_bytes": 1, "max_bytes": 1 << 20, "max_copied_bytes": lambda: 1 << 20}
        error, data = (await broker.messages.fetcher.fetch(reads, max_wait_ms=0, **limits)).outcome(
            0
        )
        return ErrorCode(error), len(parse_batches(data))

    return await world.on(node, fetch)


@simulated
async def test_a_follower_serves_only_its_own_rack_and_only_while_it_is_in_sync():
    world = World()
    world.racks = {1: "a", 2: "b", 3: "c"}
    await world.start(*NODES)
    await world.create("t")
    await fill(world, range(3))
    await world.settled()
    leader, (near, far) = world.leader_of("t"), world.followers_of("t")
    rack, elsewhere = world.racks[near], (ErrorCode.NOT_LEADER_OR_FOLLOWER, 0)
    served = [await fetch_from(world, node, rack) for node in (leader, near, far)]
    assert served == [(0, 0), (0, 3), elsewhere]
    assert await fetch_from(world, leader, "unknown") == (0, 3)
    assert await fetch_from(world, near, "") == elsewhere
    world.isolate(near)
    await asyncio.sleep(10)
    assert [await fetch_from(world, node, rack) for node in (leader, near)] == [(0, 3), elsewhere]


@pytest.mark.parametrize("start_s", [0, 5, 10])
@simulated
async def test_a_leader_compacts_an_overdue_message_within_one_round_of_cleaning(start_s):
    world = await World({"log.cleaner.backoff.ms": "15s"}).start(*NODES)
    await world.create("t", 1, 3, {"cleanup.policy": "compact", "max.compaction.lag.ms": "100"})
    await asyncio.sleep(start_s)
    for content in (b"old", b"new"):
        await world.produce("t", [Record(content, key=b"k", timestamp=virtual_clock())])
    await asyncio.sleep(19)
    assert await world.values_of("t") == [b"new"]
