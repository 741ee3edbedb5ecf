"""The inventory, asked of a node that leads no topic, and while nodes fail."""

import asyncio

from siltmq._broker.topics.topic import Draft, only
from siltmq._cluster.local_shards import COORDINATOR_SHARD
from siltmq._errors import ErrorCode
from tests.broker.inventory.scenes import names, refused, values
from tests.support.access import admin_of, make_tenant
from tests.support.cluster.world import World, simulated
from tests.support.direct import commit_offset
from tests.support.holding import delayed
from tests.support.pulling import attend

BYSTANDER = 4


async def spread_out():
    """Partition n of `wide` lies on node n + 1 alone."""
    world = await World().start(1, 2, 3, BYSTANDER)

    async def create(broker):
        draft = Draft("wide", 3, 1, {"delay.enable": "true"}, ((1,), (2,), (3,)))
        only(await broker.topics.create_many([draft]))

    await world.on(1, create, 60)
    await world.settled()
    return world


def ask(world, call, *arguments, tenant=None, node=BYSTANDER, **options):
    def work(broker):
        return getattr(broker.inventory, call)(admin_of(broker, tenant), *arguments, **options)

    return world.on(node, work, 120)


@simulated
async def test_a_topic_that_is_first_on_no_node_is_first_overall_and_a_lost_node_shows():
    world = await spread_out()
    await asyncio.sleep(45)  # until their windows agree, though they started at different times
    for node in (1, 2, 3):
        await world.produce("wide", [b""] * 10, node - 1)
        for rival in "abc":
            await world.create(name := f"{rival}{node}", 3, on=[node])
            await world.produce(name, [b""] * 15)

    for order in ("busiest", "largest"):
        found = await ask(world, "topics", order=order, limit=1)
        assert (names(found.topics), found.topics[0].messages, found.is_complete) == (
            ["wide"],
            30,
            True,
        )
    found = await ask(world, "partitions", "wide")
    assert [(row.leader, row.end_offset) for row in found.partitions] == [(1, 10), (2, 10), (3, 10)]
    assert (round(found.summary.rate_skew, 1), found.summary.size_skew) == (1, 1)
    found = await ask(world, "storage")
    assert ([node.node for node in found.nodes], found.is_complete) == ([1, 2, 3, 4], True)
    shard_id = world.shard_id("wide", 1)
    assert (await ask(world, "shard_files", 2, shard_id)).files[0].kind == "active"

    world.kill(2)
    for _ in "before and after its lease has ended", "":
        for order in ("name", "largest"):
            found = await ask(world, "topics", search="wide", order=order)
            assert (found.topics[0].messages, found.is_complete) == (20, False)
        found = await ask(world, "partitions", "wide")
        assert [row.end_offset for row in found.partitions] == [10, None, 10]
        assert (await ask(world, "storage")).silent_nodes == [2]
        assert not (await ask(world, "held")).is_complete
        await asyncio.sleep(10)


@simulated
async def test_a_topic_is_followed_across_nodes_and_past_one_that_is_down():
    world = await spread_out()
    await world.produce("wide", [b"old"], 1)
    assert values(await ask(world, "read", "wide", 1)) == [b"old"]
    positions = (await ask(world, "follow", "wide", positions={}, default="end")).positions

    async def next_after(partition):
        following = ask(world, "follow", "wide", positions=positions, wait_ms=60_000)
        waiting = asyncio.create_task(following)
        await asyncio.sleep(10.3)
        await world.produce("wide", [b"new"], partition)
        return await asyncio.wait_for(waiting, 0.5)

    found = await next_after(2)
    assert (values(found), found.positions, found.is_complete) == (
        [b"new"],
        {0: 0, 1: 1, 2: 1},
        True,
    )
    positions = found.positions
    world.kill(2)
    found = await next_after(0)
    assert (values(found), found.positions, found.is_complete) == (
        [b"new"],
        {0: 1, 1: 1, 2: 1},
        False,
    )
    with refused(ErrorCode.NOT_LEADER_OR_FOLLOWER):
        await ask(world, "follow", "wide", positions={}, default="end")


@simulated
async def test_replicas_count_once_and_rates_and_groups_outlast_a_failover():
    world = await World().start(1, 2, 3)
    coordinator = world.records()[COORDINATOR_SHARD].leader
    one, other = (node for node in (1, 2, 3) if node != coordinator)
    await world.on(one, lambda broker: make_tenant(broker, "acme"))
    for name in "orders", "@acme:orders":
        await world.create(name, settings={"delay.enable": "true"}, on=[coordinator, one, other])
    await world.produce("@acme:orders", [b"x"] * 6)
    await world.produce("@acme:orders", [delayed(b"", 900_000)])  # it takes an offset too
    await world.on_coordinator(lambda broker: commit_offset(broker, "@acme:g", "@acme:orders", 2))
    await world.on(other, lambda broker: attend(broker, "ann"))

    async def check(node):
        mine = {"node": node, "tenant": "acme"}
        (group,) = (await ask(world, "groups", order="lag", **mine)).groups
        (topic,) = (await ask(world, "topics", order="busiest", **mine)).topics
        (held,) = (await ask(world, "held", **mine)).topics
        assert (group.name, group.lag, topic.messages, held.delayed) == ("g", 5, 7, 1)
        assert topic.messages_per_s > 0
        assert (await ask(world, "dead_letters", **mine)).groups == []
        assert (await ask(world, "held", node=node)).topics == []
        (member,) = (await ask(world, "members", "billing", node=node)).members
        assert member.client_id == "ann"

    await check(one)
    world.kill(coordinator)
    await asyncio.sleep(8)
    await check(other)
    await ask(world, "delete_group", "g", node=one, tenant="acme")
    assert (await ask(world, "groups", node=other, tenant="acme")).groups == []
