"""Where a group starts, what the coordinator knows of it, and resets."""

import asyncio

import pytest

from siltmq._broker.work import EARLIEST_IF_WHOLE, Verdict
from siltmq._errors import ErrorCode, RefusedError
from tests.support.direct import commit_offset, committed_offset, partition_of, produce, shard_of
from tests.support.simulation import SimulatedDisk, open_broker, simulated
from tests.support.work import acquire, numbered, outcomes, receive, settle, values, working

LATEST = {"share.auto.offset.reset": "latest"}


@simulated
async def test_the_start_is_fixed_for_all_partitions_at_once_and_later_ones_start_at_zero():
    broker = await working(LATEST, partitions=2)
    await produce(broker, "t", [b"old"], 1)
    await acquire(broker)
    await broker.topics.grow("t", 3)
    for partition in (1, 2):
        await produce(broker, "t", [b"new"], partition)
    assert values(await receive(broker)) == "new new"


@simulated
async def test_a_further_topic_starts_at_its_first_fetch_though_another_has_a_backlog():
    broker = await working(LATEST, partitions=2)
    await broker.topics.create("added", 1, None, {})
    await acquire(broker)
    await produce(broker, "t", numbered(5))
    both = [("t", 0), ("t", 1), ("added", 0)]
    await broker.work.acquire("g", "m", both, max_records=1, max_bytes=1000)
    await produce(broker, "added", [b"new"])
    assert values(await receive(broker, topic="added")) == "new"


@simulated
async def test_a_group_may_start_some_time_back():
    broker = await working({"share.auto.offset.reset": "by_duration:PT15S"}, partitions=2)
    for value in (b"a", b"b"):
        await produce(broker, "t", [value])
        await asyncio.sleep(10)
    assert values(await receive(broker)) == "b"
    assert values(await receive(broker, group="h", start="earliest")) == "a b"
    assert values(await receive(broker, group="i")) == ""


@simulated
async def test_rocketmqs_start_takes_a_whole_partition_and_the_last_of_a_trimmed_one():
    broker = await working(partitions=2)
    await produce(broker, "t", [b"a", b"b", b"c"], 0)
    await produce(broker, "t", [b"x", b"y", b"z"], 1)
    await partition_of(broker, "t", 1).delete_before(1)
    found = await receive(broker, group="h", start=EARLIEST_IF_WHOLE)
    assert sorted(values(found).split()) == ["a", "b", "c", "z"]


@simulated
async def test_the_ordinary_offset_follows_the_oldest_message_that_is_not_done():
    broker = await working()
    await produce(broker, "t", numbered(5))
    found = await receive(broker)
    for done, offset in ((found[:2] + found[3:], 2), (found[2:3], 5)):
        await settle(broker, done)
        await asyncio.sleep(3)
        assert committed_offset(broker, "g", "t") == offset


@simulated
async def test_a_reset_voids_leases_at_once_and_for_good():
    disk = SimulatedDisk(seed=1)
    broker = await working(partitions=2, disk=disk)
    await produce(broker, "t", numbered(4))
    await produce(broker, "t", [b"other"], 1)
    *reset, other = sorted(await receive(broker))
    await broker.work.reset("g", "t", {0: 2})
    for each in (await open_broker(disk.after_power_cut()), broker):
        assert await outcomes(each, [reset[3], other]) == [ErrorCode.INVALID_RECORD_STATE, None]
        assert [(m.offset, m.deliveries) for m in await receive(each)] == [(2, 1), (3, 1)]


@simulated
async def test_a_reset_wins_over_reports_and_first_uses_under_way():
    broker = await working()
    await produce(broker, "t", numbered(3))
    for delay_ms in range(0, 30, 2):
        group = f"g{delay_ms}"
        if delay_ms % 4:
            await settle(broker, await receive(broker, group=group, start="earliest"), group=group)
        racing = asyncio.gather(receive(broker, group=group), broker.work.refresh(group))
        await asyncio.sleep(delay_ms / 4000)
        await broker.work.reset(group, "t", {0: 1})
        await racing
        await asyncio.sleep(2.1)
        assert committed_offset(broker, group, "t") == 1
        assert (await broker.work.progress(group))[0].start_offset == 1


@pytest.mark.parametrize("topic", ["t", None])
@simulated
async def test_a_forgotten_group_leaves_no_notes_and_starts_anew(topic):
    broker = await working()
    await produce(broker, "t", numbered(2))
    await receive(broker)
    await broker.work.forget("g", topic)
    assert shard_of(broker, "t").state.notes.queues() == []
    assert [each.deliveries for each in await receive(broker)] == [1, 1]


@simulated
async def test_a_leader_that_was_not_told_of_a_deletion_finds_out():
    broker = await working()
    await produce(broker, "t", numbered(2))
    await receive(broker, lease_ms=1_000_000)
    await asyncio.sleep(3)
    await broker.groups.membership.delete(["g"])
    await asyncio.sleep(31)
    assert (shard_of(broker, "t").state.notes.queues(), broker.groups.find("g")) == ([], None)
    with pytest.raises(RefusedError, match="does not exist"):
        await acquire(broker)


@simulated
async def test_a_deleted_topic_ends_its_waits_and_leaves_no_notes():
    broker = await working()
    await produce(broker, "t", numbered(2))
    shard, found = shard_of(broker, "t"), await receive(broker, lease_ms=3000)
    waiting = asyncio.create_task(receive(broker, wait_ms=20_000))
    await broker.topics.delete("t")
    with pytest.raises(RefusedError, match="does not exist"):
        await waiting
    assert await outcomes(broker, found[:1]) == [ErrorCode.INVALID_RECORD_STATE]
    await asyncio.sleep(5)
    assert (shard.state.notes.queues(), broker.work.figures().outstanding["leased"]) == ([], 0)


@simulated
async def test_a_consumer_group_is_not_taken_over():
    broker = await working()
    await commit_offset(broker, "classic", "t", 0)
    with pytest.raises(RefusedError, match="not a share group"):
        await receive(broker, group="classic", wait_ms=5000)


@pytest.mark.parametrize("seed", range(4))
@simulated
async def test_no_power_cut_brings_back_a_lease_that_a_reset_has_ended(seed):
    disk = SimulatedDisk(seed=seed)
    broker = await working(disk=disk, topic={"flush.mode": "sync"})
    await produce(broker, "t", [b"a"])
    found = await receive(broker)
    await broker.work.reset("g", "t", {0: 0})
    broker = await open_broker(disk.after_power_cut())
    assert await outcomes(broker, found) == [ErrorCode.INVALID_RECORD_STATE]


@simulated
async def test_a_reset_past_the_end_skips_nothing_that_comes_later():
    broker = await working()
    await produce(broker, "t", [b"old"])
    await broker.work.reset("g", "t", {0: 1000})
    await produce(broker, "t", [b"new"])
    assert values(await receive(broker)) == "new"


@pytest.mark.parametrize("act", ["reset", "resend"])
@simulated
async def test_a_start_that_an_operator_fixes_in_passing_skips_no_message(act):
    broker = await working(partitions=2)
    await produce(broker, "t", [b"dead"])
    await settle(broker, await receive(broker), Verdict.REJECT)
    await asyncio.sleep(1)
    await produce(broker, "t", [b"waiting"], 1)
    await broker.work.forget("g", "t")
    await broker.configure_group("g", lambda old: {}, False)
    await (broker.work.reset("g", "t", {0: 0}) if act == "reset" else broker.work.resend("g"))
    assert sorted(each.value for each in await receive(broker)) == [b"dead", b"waiting"]
