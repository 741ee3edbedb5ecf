"""Work queues from any node, and when leaders change."""

import asyncio
from functools import partial

import pytest

from siltmq._broker.work import Resent, Verdict
from siltmq._cluster.local_shards import COORDINATOR_SHARD
from siltmq._errors import ErrorCode, RefusedError
from tests.support.cluster.world import World, now_s, simulated
from tests.support.simulation import virtual_clock
from tests.support.work import numbered, outcomes, receive, settle, values


async def cluster(partitions=1):
    world = await World().start(1, 2, 3)
    await world.create("t", partitions)
    await world.on(1, lambda broker: receive(broker, start="earliest"))
    return world


@simulated
async def test_a_long_poll_on_one_node_gets_messages_from_every_leader_at_once():
    world = await cluster(6)
    assert len({world.leader_of("t", partition) for partition in range(6)}) > 1
    for partition in range(6):
        waiting = asyncio.create_task(world.on(2, lambda b: receive(b, wait_ms=20_000), 30))
        await asyncio.sleep(2.7)
        await world.produce("t", [b"a"], partition)
        began_s = now_s()
        assert [each.partition for each in await waiting] == [partition]
        assert now_s() - began_s < 0.2


@simulated
async def test_a_receipt_works_after_a_failover_and_the_rest_is_not_leased_twice():
    world = await cluster()
    await world.produce("t", numbered(3))
    leader, (other, _) = world.leader_of("t"), world.followers_of("t")
    found = await world.on(leader, lambda broker: receive(broker, 2, lease_ms=60_000))
    world.cut_power(leader)
    assert values(await world.on(other, lambda b: receive(b, wait_ms=20_000), 30)) == "2"
    await world.on(other, lambda broker: settle(broker, found))


@simulated
async def test_a_leader_that_is_cut_off_hands_out_nothing_and_confirms_nothing():
    world = await cluster()
    await world.produce("t", numbered(2))
    leader = world.leader_of("t")
    found = await world.on(leader, lambda broker: receive(broker, 1))
    world.isolate(leader)
    codes = asyncio.create_task(world.on(leader, lambda broker: outcomes(broker, found), 60))
    with pytest.raises(RefusedError):
        await world.on(leader, receive, 60)
    assert await codes not in ([None], [ErrorCode.INVALID_RECORD_STATE])


@simulated
async def test_work_goes_on_while_the_groups_have_no_coordinator():
    world = await cluster()
    await world.produce("t", numbered(2))
    coordinator = world.records()[COORDINATOR_SHARD].leader
    await world.on(coordinator, lambda broker: broker.groups.close())
    for node in (1, 2):
        found = await world.on(node, lambda broker: receive(broker, 1))
        await world.on(node, lambda broker, found=found: settle(broker, found))
        await asyncio.sleep(35)
    assert await world.on(3, receive) == []


@simulated
async def test_a_reset_a_dead_letter_and_its_resending_work_from_any_node():
    world = await cluster(3)
    for partition in range(3):
        await world.produce("t", [b"a", b"b"], partition)
    found = await world.on(1, receive)
    await world.on(2, lambda broker: broker.work.reset("g", "t", dict.fromkeys(range(3), 1)))
    assert set(await world.on(3, lambda b: outcomes(b, found))) == {ErrorCode.INVALID_RECORD_STATE}
    found = await world.on(3, receive)
    await world.on(1, lambda broker: settle(broker, found, Verdict.REJECT))
    await asyncio.sleep(5)
    assert values(await world.on(2, lambda broker: broker.work.dead_letters("g"))) == "b b b"
    assert await world.on(3, lambda broker: broker.work.resend("g")) == Resent(3)
    progress = await world.on(1, lambda broker: broker.work.progress("g"))
    assert [each[1:] for each in progress] == [(p, 1, 2, 2, 0, 1, 0) for p in range(3)]


@simulated
async def test_a_lease_whose_commit_is_slow_goes_to_one_consumer_and_uses_one_try():
    world = await cluster()
    await world.produce("t", [b"a"])
    leader, (follower, _) = world.leader_of("t"), world.followers_of("t")
    world.isolate(follower, from_etcd=False)

    async def take(broker):
        found = await receive(broker, lease_ms=500, wait_ms=1000)
        return [(each.deliveries, each.leased_until_ms > virtual_clock()) for each in found]

    takes = []
    for _ in range(3):
        takes.append(asyncio.create_task(world.on(leader, take, 60)))
        await asyncio.sleep(0.6)
    assert await asyncio.gather(*takes) == [[(1, True)], [], []]


@simulated
async def test_a_silent_node_does_not_use_up_the_leases_from_another():
    world, groups = await World().start(1, 2, 3), list("abcdefgh")
    await world.create("t", 6, factor=1)
    for group in groups:
        await world.on(1, lambda broker, group=group: receive(broker, group=group))
    await world.produce("t", [b"a"])
    here = world.leader_of("t")
    silent = next(node for node in (1, 2, 3) if node != here)
    world.processes[silent].pause()

    async def time_left_ms(broker, group):
        (found,) = await receive(broker, group=group, lease_ms=1000)
        return found.leased_until_ms - virtual_clock()

    takes = [world.on(here, partial(time_left_ms, group=group), 90) for group in groups]
    assert min(await asyncio.gather(*takes)) > 500


@simulated
async def test_a_partition_that_waits_for_the_coordinator_does_not_delay_the_others():
    world = await cluster()
    await world.on(1, lambda broker: broker.topics.grow("t", 12))
    await world.settled()
    await world.produce("t", [b"a"])
    coordinator = world.records()[COORDINATOR_SHARD].leader
    await world.on(coordinator, lambda broker: broker.groups.close())
    leader = world.leader_of("t")
    partitions = [("t", each) for each in range(12) if world.leader_of("t", each) == leader]
    assert len(partitions) > 1
    began_s, limits = now_s(), {"max_records": 9, "max_bytes": 1000}
    found = await world.on(leader, lambda b: b.work.acquire("g", "m", partitions, **limits), 30)
    assert found["t", 0].ranges == [(0, 1, 1)]
    assert now_s() - began_s < 2
