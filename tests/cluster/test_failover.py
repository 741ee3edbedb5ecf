import asyncio

import pytest

from siltmq._errors import ErrorCode, RefusedError
from tests.support import direct
from tests.support.cluster.world import World, now_s, simulated, until

MODES = ["sync", "async"]


async def three_nodes(mode="sync", factor=3, settings=None, topic=None):
    world = await World({"flush.mode": mode} | (settings or {})).start(1, 2, 3)
    await world.create("t", 1, factor, topic)
    await world.produce("t", [b"first"])
    await world.settled()
    return world


async def refusal_of(world, node, **options):
    with pytest.raises(RefusedError) as refusal:
        await world.on(node, lambda broker: direct.produce(broker, "t", [b"no"], **options), 30)
    return refusal.value.code


async def assert_all_hold(world, *values):
    await world.settled()
    for node in world.record_of("t").hosts:
        assert await world.copy_on(node, "t") == dict(enumerate(values))
    assert len({world.disks[n].files()[segment(world, n)] for n in world.record_of("t").hosts}) == 1


def segment(world, node):
    return world.shard_on(node, "t").files.segment_path(0)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("fault", "most_s"), [("kill", 1), ("cut_power", 5), ("stop", 0.5)])
@simulated
async def test_writes_resume_soon_after_the_leader_has_gone(mode, fault, most_s):
    world = await three_nodes(mode)
    old = world.leader_of("t")
    await (getattr(world, fault)(old) or asyncio.sleep(0))
    began_s = now_s()
    assert await world.produce("t", [b"second"]) == 1
    assert now_s() - began_s < most_s
    assert old not in world.record_of("t").in_sync
    await world.start(old)
    await assert_all_hold(world, b"first", b"second")
    await until(lambda: world.leader_of("t") == old)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("factor", [2, 3])
@simulated
async def test_a_leader_that_is_cut_off_commits_nothing_and_drops_what_diverged(mode, factor):
    world = await three_nodes(mode, factor)
    old = world.leader_of("t")
    world.isolate(old)
    lone = await world.on(old, lambda b: direct.produce(b, "t", [b"lone"], all_replicas=False))
    assert lone == 1
    assert await refusal_of(world, old) == ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND
    assert await refusal_of(world, old) == ErrorCode.NOT_ENOUGH_REPLICAS
    assert await world.on(old, lambda broker: direct.values_of(broker, "t")) == [b"first"]
    assert await world.produce("t", [b"second"]) == 1
    world.heal()
    await assert_all_hold(world, b"first", b"second")


@simulated
async def test_a_leader_that_was_paused_past_its_lease_commits_nothing():
    world = await three_nodes(factor=2)
    old = world.leader_of("t")
    world.processes[old].pause()
    late = asyncio.create_task(refusal_of(world, old))
    assert await world.produce("t", [b"second"]) == 1
    world.heal()
    assert await late in (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.NOT_ENOUGH_REPLICAS)
    await assert_all_hold(world, b"first", b"second")


@pytest.mark.parametrize("direction", [1, -1])
@simulated
async def test_a_leader_that_is_cut_off_one_way_is_replaced_though_it_keeps_its_lease(direction):
    world = await three_nodes()
    old = world.leader_of("t")
    world.network.cuts = {(old, node)[::direction] for node in world.followers_of("t")}
    sequence = {"producer_id": 7, "producer_epoch": 0, "base_sequence": 0}
    assert await world.produce("t", [b"second"], **sequence) == 1
    assert world.leader_of("t") != old
    world.heal()
    await assert_all_hold(world, b"first", b"second")


@simulated
async def test_a_leader_that_reaches_only_etcd_does_not_take_its_shard_back():
    world = await three_nodes(settings={"broker.session.timeout.ms": 2000})
    before = world.record_of("t")
    world.isolate(before.leader, from_etcd=False)
    await asyncio.sleep(15)
    assert world.record_of("t").epoch == before.epoch + 1


@simulated
async def test_a_follower_that_is_cut_off_leaves_the_set_and_unseats_nobody():
    world = await three_nodes()
    before, follower = world.record_of("t"), world.followers_of("t")[0]
    world.isolate(follower, from_etcd=False)
    await asyncio.sleep(30)
    after = world.record_of("t")
    assert (after.epoch, set(after.in_sync)) == (before.epoch, set(before.in_sync) - {follower})


@simulated
async def test_the_set_keeps_half_and_a_node_outside_it_never_leads():
    world = await three_nodes()
    leader, (stale, last) = world.leader_of("t"), world.followers_of("t")
    world.kill(stale)
    await world.produce("t", [b"second"])
    world.kill(last)
    await asyncio.sleep(1)
    assert set(world.record_of("t").in_sync) == {leader, last}
    assert world.brokers[leader].nodes.replicas_of(world.shard_id("t")).in_sync == [leader]
    assert await refusal_of(world, leader) == ErrorCode.NOT_ENOUGH_REPLICAS
    world.kill(leader)
    await world.launch(stale)
    await asyncio.sleep(30)
    assert world.leader_of("t") == leader
    await world.launch(last)
    assert await world.produce("t", [b"third"]) == 2
    await world.start(leader)
    await assert_all_hold(world, b"first", b"second", b"third")


@simulated
async def test_min_insync_replicas_is_checked_when_a_write_is_admitted_and_answered():
    world = await three_nodes(topic={"min.insync.replicas": "3"})
    leader, follower = world.leader_of("t"), world.followers_of("t")[0]
    world.processes[follower].pause()
    assert await refusal_of(world, leader) == ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND
    assert await refusal_of(world, leader) == ErrorCode.NOT_ENOUGH_REPLICAS
    assert await world.produce("t", [b"one"], all_replicas=False) == 2
    assert await refusal_of(world, world.followers_of("t")[1]) == ErrorCode.NOT_LEADER_OR_FOLLOWER


@pytest.mark.parametrize("seed", range(5))
@simulated
async def test_when_all_nodes_lose_power_nothing_that_was_acknowledged_is_lost(seed):
    world = await World(seed=seed).start(1, 2, 3)
    await world.create("t")
    values = [b"%d" % number for number in range(20)]
    for value in values:
        await world.produce("t", [value])
    for node in (1, 2, 3):
        world.cut_power(node)
    await asyncio.gather(*map(world.launch, (1, 2, 3)))
    await assert_all_hold(world, *values)


def lose_all_that_is_unsynced(world, node):
    path, end = segment(world, node), world.shard_on(node, "t").log.synced.position
    world.kill(node)
    world.disks[node].tamper(path, world.disks[node].files()[path][:end])


@simulated
async def test_async_members_that_all_crashed_wait_for_each_other_and_elect_the_longest():
    world = await three_nodes("async", settings={"log.flush.interval.ms": "1h"})
    await world.produce("t", [b"second"])
    await world.on_coordinator(lambda broker: direct.commit_offset(broker, "g", "t", 9))
    epoch, lucky = world.record_of("t").epoch, world.followers_of("t")[1]
    others = {1, 2, 3} - {lucky}
    world.kill(lucky)
    for node in others:
        lose_all_that_is_unsynced(world, node)
    await asyncio.gather(*map(world.launch, others))
    await asyncio.sleep(30)
    assert world.record_of("t").epoch == epoch
    await world.start(lucky)
    await assert_all_hold(world, b"first", b"second")
    assert await world.on_coordinator(lambda b: direct.committed_offset(b, "g", "t")) == 2


@simulated
async def test_an_earlier_clean_stop_does_not_hide_that_a_member_has_lost_its_async_tail():
    world = await three_nodes("async", settings={"log.flush.interval.ms": "1h"})
    unlucky = world.followers_of("t")[0]
    await world.stop(unlucky)
    await world.start(unlucky)
    await world.settled()
    await world.produce("t", [b"second"])
    epoch, others = world.record_of("t").epoch, {1, 2, 3} - {unlucky}
    lose_all_that_is_unsynced(world, unlucky)
    for node in others:
        world.kill(node)
    await asyncio.gather(*map(world.launch, (unlucky, min(others))))
    await asyncio.sleep(30)
    assert world.record_of("t").epoch == epoch
    await world.start(max(others))
    await assert_all_hold(world, b"first", b"second")


@simulated
async def test_an_earlier_clean_stop_does_not_keep_a_group_past_the_end_of_a_lone_replica():
    world = await three_nodes("async", factor=1, settings={"log.flush.interval.ms": "1h"})
    node = world.leader_of("t")
    await world.stop(node)
    await world.start(node)
    assert await world.produce("t", [b"second"]) == 1
    await world.on_coordinator(lambda broker: direct.commit_offset(broker, "g", "t", 2))
    lose_all_that_is_unsynced(world, node)
    await world.start(node)
    await assert_all_hold(world, b"first")
    assert await world.on_coordinator(lambda b: direct.committed_offset(b, "g", "t")) == 1


@simulated
async def test_sequences_offsets_and_topics_survive_the_loss_of_every_leader():
    world = await three_nodes()
    sequence = {"producer_id": 7, "producer_epoch": 0, "base_sequence": 0}
    ids = set()
    for number, node in enumerate((1, 2, 3)):
        assert await world.produce("t", [b"once"], **sequence) == 1
        await world.on_coordinator(lambda b, at=number: direct.commit_offset(b, "g", "t", at))
        await world.create(f"topic-{number}")
        ids |= {await world.on(each, lambda b: b.producer_ids.allocate()) for each in (1, 2, 3)}
        world.kill(node)
        await world.settled()
        assert await world.on_coordinator(lambda b: direct.committed_offset(b, "g", "t")) == number
        await world.start(node)
    assert len(ids) == 9
    for broker in world.brokers.values():
        assert [topic.name for topic in broker.topics] == ["t", "topic-0", "topic-1", "topic-2"]
    await assert_all_hold(world, b"first", b"once")


@simulated
async def test_while_etcd_is_down_healthy_shards_serve_and_afterwards_nobody_is_unseated():
    world = await three_nodes()
    await asyncio.sleep(20)
    before = world.records()
    world.etcd.set_down(True)
    await asyncio.sleep(60)
    assert await world.produce("t", [b"second"]) == 1
    await world.on_coordinator(lambda broker: direct.commit_offset(broker, "g", "t", 1))
    await world.create("another")
    assert "etcd doesn't answer" in world.brokers[1].problems()[0]
    world.heal()
    await asyncio.sleep(20)
    assert world.records() == before
    assert [broker.problems() for broker in world.brokers.values()] == [[]] * 3


@simulated
async def test_without_etcd_a_shard_that_loses_a_member_refuses_writes_until_it_is_back():
    world = await three_nodes()
    leader = world.leader_of("t")
    world.etcd.set_down(True)
    world.kill(world.followers_of("t")[0])
    assert await refusal_of(world, leader) == ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND
    world.heal()
    assert await world.produce("t", [b"third"]) == 2


@simulated
async def test_a_node_that_alone_has_lost_etcd_learns_the_new_leaders_from_the_others():
    world = await three_nodes()
    old = world.leader_of("t")
    world.etcd.cut_off.add(old)
    await until(lambda: world.leader_of("t") != old)
    await asyncio.sleep(5)
    told = world.brokers[old].nodes.replicas_of(world.shard_id("t"))
    assert told.leader == world.leader_of("t")
    assert await world.produce("t", [b"second"]) == 1
    await assert_all_hold(world, b"first", b"second")


@simulated
async def test_changes_that_a_compaction_hid_from_a_watch_are_read_again():
    world = await three_nodes()
    leader, (blind, _) = world.leader_of("t"), world.followers_of("t")
    world.processes[blind].pause()
    await world.stop(leader)
    world.etcd.compact()
    world.heal()
    await world.settled()
    assert world.brokers[blind].member.cluster.registry.shards == world.records()


@simulated
async def test_a_later_batch_does_not_overtake_a_first_one_that_was_refused():
    world = await three_nodes()
    heir = world.followers_of("t")[0]

    def send(sequence):
        fields = {"producer_id": 7, "producer_epoch": 0, "base_sequence": sequence}
        return world.on(heir, lambda broker: direct.send(broker, "t", [b"x"], **fields))

    assert (await send(0))[0] == ErrorCode.NOT_LEADER_OR_FOLLOWER
    await world.stop(world.leader_of("t"))
    assert (await send(1))[0] == ErrorCode.NOT_LEADER_OR_FOLLOWER
    assert (await send(1))[0] == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert [await send(0), await send(1)] == [(0, 1), (0, 2)]


@pytest.mark.parametrize("mode", MODES)
@simulated
async def test_a_stopping_leader_stays_out_of_the_set_once_it_has_handed_over(mode):
    world = await three_nodes(mode)
    leader, key, sets = world.leader_of("t"), f"shards/{world.shard_id('t')}", []
    world.etcd.on_change = lambda changed, _: changed == key and sets.append(world.record_of("t"))
    await world.stop(leader)
    await asyncio.sleep(5)
    assert {leader in record.in_sync for record in sets} == {False}


@pytest.mark.parametrize("mode", MODES)
@simulated
async def test_a_stopping_leader_does_not_leave_the_shard_to_a_follower_that_has_just_died(mode):
    world = await three_nodes(mode, factor=2)
    old, (other,) = world.leader_of("t"), world.followers_of("t")
    world.isolate(other)
    world.wipe(other)
    await world.stop(old)
    assert world.leader_of("t") == other
    world.heal()
    await world.start(old, other)
    await assert_all_hold(world, b"first")


@pytest.mark.parametrize("mode", MODES)
@simulated
async def test_the_second_of_two_replicas_goes_on_alone_as_soon_as_the_leader_has_stopped(mode):
    world = await three_nodes(mode, factor=2)
    old, began_s = world.leader_of("t"), now_s()
    stopping = asyncio.create_task(world.stop(old))
    await until(lambda: world.leader_of("t") != old)
    assert await world.produce("t", [b"second"]) == 1
    assert now_s() - began_s < 0.5
    await stopping
    assert old not in world.record_of("t").in_sync
