"""Offsets, deletion and expiry, and how they hold up against races and faults."""

import asyncio
from random import Random

import pytest

from siltmq._broker.groups import GroupCoordinator, GroupState, Identity, Position
from siltmq._errors import ErrorCode
from tests.support.group_stories import moment, refused, story

ONE_HOUR_RETENTION = {"offsets.retention.minutes": 60}


@story()
async def test_only_a_current_member_may_commit_for_a_live_group(scene):
    (ann,) = await scene.stable("ann")
    assert await scene.commit(1) == {("orders", 0): ErrorCode.UNKNOWN_MEMBER_ID}
    ann.generation -= 1
    assert await ann.commit(1) == {("orders", 0): ErrorCode.ILLEGAL_GENERATION}
    assert scene.offsets() == {}


@story()
async def test_the_empty_group_id_can_hold_offsets(scene):
    assert await scene.commit(4, group_id="") == {}
    await scene.cut_power()
    assert scene.offsets("") == {"orders": 4}


@story()
async def test_an_offset_is_seen_only_once_it_is_durable(scene):
    committing = scene.commit(5)
    await asyncio.sleep(0)
    assert scene.offsets() == {}
    await committing
    await scene.cut_power()
    assert scene.offsets() == {"orders": 5}


@pytest.mark.parametrize("stop", ["cut_power", "restart"])
@story()
async def test_a_stable_group_carries_on_after_a_stop(scene, stop):
    ann, bob = await scene.stable("ann", "bob")
    await ann.commit(5)
    await getattr(scene, stop)()

    assert (await bob.sync()).assignment == b"bob"
    assert scene.offsets() == {"orders": 5}
    assert await ann.commit(6) == {}
    assert (await bob.join()).leader_id == ann.id


@story()
async def test_members_that_do_not_return_after_a_restart_time_out(scene):
    await scene.stable("ann")
    await scene.cut_power()
    await asyncio.sleep(31)
    await scene.cut_power()
    assert (scene.group.state, scene.group.protocol_type) == (GroupState.EMPTY, "consumer")


@story()
async def test_closing_releases_parked_requests(scene):
    await scene.stable("ann")
    joining = scene.consumer("bob").join()
    await moment()
    scene.groups.close()
    with refused(ErrorCode.NOT_COORDINATOR):
        await joining


# Races


@story()
async def test_a_commit_in_flight_does_not_outlive_the_deletion_of_its_group(scene):
    committing = scene.commit(5)
    deleting = asyncio.create_task(scene.groups.membership.delete(["billing"]))
    assert (await committing, await deleting) == ({}, {"billing": ErrorCode.NONE})
    await scene.cut_power()
    assert (len(scene.groups), scene.offsets()) == (0, {})


@story()
async def test_a_commit_just_after_a_deletion_starts_a_new_group(scene):
    await scene.create_topic("refunds")
    await scene.commit(5)
    deleting = asyncio.create_task(scene.groups.membership.delete(["billing"]))
    await asyncio.gather(deleting, scene.commit(9, "refunds"))
    assert (len(scene.groups), scene.offsets()) == (1, {"refunds": 9})
    await scene.cut_power()
    assert (len(scene.groups), scene.offsets()) == (1, {"refunds": 9})


@story()
async def test_a_commit_in_flight_does_not_outlive_its_queue(scene):
    queue_id = scene.queue_id("orders")
    committing = scene.commit(5)
    await asyncio.sleep(0)
    await scene.groups.forget_queues([range(queue_id, queue_id + 1)])
    assert await committing == {}
    await scene.cut_power()
    assert scene.offsets() == {}


@story(ONE_HOUR_RETENTION)
async def test_a_commit_in_flight_saves_an_offset_from_expiry(scene):
    await scene.commit(5)
    scene.skip_minutes(61)
    await asyncio.gather(scene.commit(6), scene.groups.expire())
    assert (len(scene.groups), scene.offsets()) == (1, {"orders": 6})


@story()
async def test_a_client_that_hangs_up_does_not_stop_its_commit_or_its_deletion(scene):
    await scene.commit(1, group_id="old")
    requests = [scene.commit(5), asyncio.create_task(scene.groups.membership.delete(["old"]))]
    await asyncio.sleep(0)
    for request in requests:
        request.cancel()
    await moment()
    await scene.cut_power()
    assert (len(scene.groups), scene.offsets(), scene.offsets("old")) == (1, {"orders": 5}, {})


# Upkeep


@story()
async def test_offsets_past_the_end_of_a_queue_are_pulled_back_for_good(scene):
    await scene.create_topic("refunds")
    await scene.groups.offsets.commit(
        "ahead", Identity(), -1, {("orders", 0): Position(50, 3, "note")}
    )
    await scene.commit(50, "refunds", group_id="ahead")
    await scene.commit(10, group_id="behind")

    await scene.groups.clamp_offsets([], {scene.queue_id("orders"): 20}.get)
    await scene.cut_power()

    assert scene.groups.offsets.fetch("ahead") == {
        "orders": {0: Position(20, -1, "note")},
        "refunds": {0: Position(50)},
    }
    assert scene.offsets("behind") == {"orders": 10}


async def expire_after(scene, minutes):
    scene.skip_minutes(minutes)
    await scene.groups.expire()
    return scene.offsets()


@story(ONE_HOUR_RETENTION)
async def test_offsets_without_members_expire_one_by_one_and_then_the_group_goes(scene):
    await scene.create_topic("refunds")
    await scene.commit(5)
    scene.skip_minutes(30)
    await scene.commit(9, "refunds")

    assert await expire_after(scene, 29) == {"orders": 5, "refunds": 9}
    assert await expire_after(scene, 2) == {"refunds": 9}
    assert await expire_after(scene, 30) == {}
    assert len(scene.groups) == 0
    await scene.cut_power()
    assert len(scene.groups) == 0


@story(ONE_HOUR_RETENTION)
async def test_retention_runs_from_when_the_last_member_left_even_over_a_restart(scene):
    (ann,) = await scene.stable("ann")
    await ann.commit(5)
    assert await expire_after(scene, 600) == {"orders": 5}

    ann.leave()
    await scene.restart()
    assert await expire_after(scene, 59) == {"orders": 5}
    assert await expire_after(scene, 2) == {}


@story(ONE_HOUR_RETENTION)
async def test_a_live_group_loses_only_offsets_of_topics_that_it_no_longer_reads(scene):
    await scene.create_topic("refunds")
    await scene.commit(5)
    await scene.commit(9, "refunds")
    await scene.stable("ann")
    assert await expire_after(scene, 61) == {"orders": 5}


@pytest.mark.parametrize("oddity", [{"protocol_type": "connect"}, {"protocols": {"range": b"?"}}])
@story(ONE_HOUR_RETENTION)
async def test_a_live_group_whose_topics_are_unknown_loses_nothing(scene, oddity):
    await scene.create_topic("refunds")
    await scene.commit(9, "refunds")
    await scene.stable(scene.consumer("ann", **oddity))
    assert await expire_after(scene, 61) == {"refunds": 9}


@story(ONE_HOUR_RETENTION)
async def test_an_old_client_may_choose_its_own_retention(scene):
    positions = {("orders", 0): Position(5)}
    await scene.groups.offsets.commit("billing", Identity(), -1, positions, retention_ms=7_200_000)
    assert await expire_after(scene, 119) == {"orders": 5}
    assert await expire_after(scene, 2) == {}


@story()
async def test_a_group_without_offsets_goes_once_it_is_empty(scene):
    (ann,) = await scene.stable("ann")
    await scene.groups.expire()
    assert len(scene.groups) == 1

    ann.leave()
    await scene.groups.expire()
    await scene.cut_power()
    assert len(scene.groups) == 0


@story()
async def test_a_group_that_was_empty_during_a_sweep_goes_on_from_its_generation(scene):
    (ann,) = await scene.stable("ann")
    await ann.commit(5)
    ann.leave()
    await scene.groups.expire()
    assert (scene.group.state, scene.group.protocol_type) == (GroupState.EMPTY, "consumer")
    (bob,) = await scene.stable("bob")
    assert bob.generation == ann.generation + 2


# Faults


@story()
async def test_a_commit_that_cannot_be_synced_is_refused_and_not_shown(scene):
    await scene.commit(5)
    scene.break_disk()
    assert await scene.commit(6) == {("orders", 0): ErrorCode.NOT_COORDINATOR}
    assert scene.offsets() == {"orders": 5}


@story()
async def test_an_assignment_that_cannot_be_synced_is_not_handed_out(scene):
    ann = scene.consumer("ann")
    await ann.join()
    scene.break_disk()
    with refused(ErrorCode.NOT_COORDINATOR):
        await ann.sync({ann: b"lost"})
    assert ann.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS


@story()
async def test_a_static_member_whose_new_id_cannot_be_synced_is_not_given_it(scene):
    await scene.stable(scene.static("ann"))
    scene.break_disk()
    with refused(ErrorCode.NOT_COORDINATOR):
        await scene.static("ann").join()


@story()
async def test_a_group_whose_deletion_cannot_be_synced_is_still_there(scene):
    await scene.commit(5)
    scene.break_disk()
    assert await scene.groups.membership.delete(["billing"]) == {
        "billing": ErrorCode.NOT_COORDINATOR
    }
    assert (len(scene.groups), scene.offsets()) == (1, {"orders": 5})


@story()
async def test_without_its_journal_the_coordinator_is_unavailable_and_upkeep_does_nothing(scene):
    core = scene.core
    groups = GroupCoordinator(core.settings, core.topics, {}, core.shards.environment, Random(0))
    await groups.open(None)
    unavailable = ErrorCode.COORDINATOR_NOT_AVAILABLE

    await groups.expire()
    await groups.clamp_offsets([], lambda _: 0)
    await groups.forget_queues([range(10)])

    assert await groups.membership.delete(["billing"]) == {"billing": unavailable}
    refusals = await groups.offsets.commit("billing", Identity(), -1, {("orders", 0): Position(1)})
    assert refusals == {("orders", 0): unavailable}
    with refused(unavailable):
        groups.offsets.fetch("billing")
    with refused(unavailable):
        groups.membership.heartbeat("billing", Identity("ann"), 1)
    with refused(unavailable):
        groups.all()


@story()
async def test_offsets_that_cannot_be_pulled_back_are_not_served(scene):
    await scene.commit(50)
    scene.break_disk()
    await scene.groups.clamp_offsets([], lambda _: 20)
    with refused(ErrorCode.COORDINATOR_NOT_AVAILABLE):
        scene.offsets()
