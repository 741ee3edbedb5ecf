"""How members come, go and hand over partitions."""

import asyncio

import pytest

from siltmq._broker.groups import ConsumerState, Identity
from siltmq._broker.groups.assigned import planner
from siltmq._broker.groups.assigned.messages import MAX_SUBSCRIBED_NAMES
from siltmq._broker.groups.limits import MAX_GROUP_BYTES, MAX_ID_BYTES
from siltmq._errors import ErrorCode
from tests.support.consumer_stories import beat_for, client_of, converge, queues_of
from tests.support.group_stories import refused, story


async def pair(scene, partitions=4, **traits):
    """The traits are Ann's."""
    await scene.core.topics.grow("orders", partitions)
    return await converge(client_of(scene, "ann", **traits), client_of(scene, "bob"))


async def mid_handover(scene, **traits):
    """Ann has been told to give two of four partitions to Bob, and still reads them."""
    await scene.core.topics.grow("orders", 4)
    ann = await client_of(scene, "ann", **traits).beat()
    await ann.beat()
    bob = await client_of(scene, "bob").beat()
    await ann.beat(obeys=False)
    assert (len(ann.assigned), len(ann.owned), bob.owned) == (2, 4, set())
    return ann, bob


@story()
async def test_a_partition_waits_until_its_owner_reports_that_it_has_let_go(scene):
    ann, bob = await mid_handover(scene)
    await beat_for(10, ann, bob, obeys=False)
    await ann.send(owned=ann.owned - {min(ann.owned - ann.assigned)})
    await bob.beat()
    assert (bob.assigned, scene.group.state) == (set(), ConsumerState.RECONCILING)
    assert (ann.epoch, bob.epoch) == (2, 3)
    assert (ann.interval_ms, bob.interval_ms) == (5000, 1000)

    await converge(ann, bob)
    assert (len(ann.owned), len(bob.owned), scene.group.state) == (2, 2, ConsumerState.STABLE)
    assert (ann.epoch, bob.interval_ms) == (3, 5000)


@story()
async def test_a_member_that_does_not_let_go_within_its_rebalance_timeout_is_removed(scene):
    ann, bob = await mid_handover(scene, rebalance_timeout_ms=7500)
    await beat_for(7, ann, bob, obeys=False)
    await beat_for(1, bob)
    assert len(bob.owned) == 4
    with refused(ErrorCode.UNKNOWN_MEMBER_ID):
        await ann.beat()


@story()
async def test_one_that_lets_go_in_time_stays(scene):
    ann, bob = await mid_handover(scene, rebalance_timeout_ms=7500)
    await beat_for(20, ann, bob)
    assert scene.member_ids() == ["ann", "bob"]


@story()
async def test_a_silent_member_loses_its_partitions_when_its_session_ends(scene):
    _, bob = await pair(scene)
    await beat_for(44, bob)
    assert len(bob.owned) == 2
    await beat_for(2, bob)
    assert len(bob.owned) == 4


@story({"group.consumer.min.session.timeout.ms": 6000})
async def test_a_groups_own_session_timeout_applies_and_survives_a_restart(scene):
    own = {"consumer.session.timeout.ms": "8 s"}
    await scene.core.configure_group("billing", lambda _: own, False)
    await scene.restart()
    _, bob = await pair(scene)
    await beat_for(9, bob)
    assert scene.member_ids() == ["bob"]


@story()
async def test_a_member_that_missed_its_new_epoch_is_told_again_however_often(scene):
    ann, bob = await pair(scene)
    await bob.leave()
    await ann.beat(loses_reply=True)
    await scene.core.topics.grow("orders", 5)
    await ann.beat(loses_reply=True)
    await converge(ann)
    assert len(ann.owned) == 5


@story()
async def test_a_late_heartbeat_from_the_epoch_before_frees_nothing(scene):
    ann, bob = await pair(scene)
    late = {"epoch": ann.epoch, "owned": ann.owned}
    await bob.leave()
    await ann.beat()
    await bob.beat()
    await ann.send(**late)
    await bob.beat()
    assert (len(ann.owned), bob.owned) == (4, set())


@story()
async def test_an_old_epoch_with_partitions_that_have_moved_is_fenced(scene):
    ann, _ = await mid_handover(scene)
    late = {"epoch": ann.epoch, "owned": ann.owned}
    await ann.send(owned=ann.assigned)
    with refused(ErrorCode.FENCED_MEMBER_EPOCH):
        await ann.send(**late)


@story()
async def test_a_new_subscription_replaces_the_old_partitions(scene):
    await scene.create_topic("refunds")
    ann, bob = await pair(scene)
    ann.topics = ("refunds", "later")
    await converge(ann, bob)
    assert (ann.owned, len(bob.owned)) == (queues_of(scene.core, "refunds"), 4)
    await scene.create_topic("later")
    await converge(ann, bob)
    assert ann.owned == queues_of(scene.core, "refunds", "later")


@story()
async def test_a_deleted_topic_needs_no_revocation_and_its_namesake_is_assigned(scene):
    (ann,) = await converge(client_of(scene, "ann"))
    await scene.core.topics.delete("orders")
    await scene.create_topic("orders")
    await ann.beat(obeys=False)
    assert (ann.assigned, scene.group.state) == (queues_of(scene.core, "orders"), "Stable")


@story()
async def test_a_change_that_moves_nothing_leaves_the_epoch_alone(scene):
    ann, bob = await pair(scene)
    await scene.create_topic("refunds")
    await scene.core.topics.configure("orders", lambda _: {"retention.ms": "1000"})
    await converge(ann, bob)
    assert (scene.group.epoch, ann.epoch) == (3, 3)


@story()
async def test_the_assignor_is_the_one_that_most_members_name(scene):
    ann, bob = await pair(scene, assignor="range")
    assert scene.group.assignor == "range"
    assert max(ann.owned) < min(bob.owned)
    others = [client_of(scene, name, assignor="uniform") for name in ("cat", "dan")]
    await converge(ann, bob, *others)
    assert scene.group.assignor == "uniform"


@story({"group.consumer.assignors": "range"})
async def test_an_assignor_that_the_settings_leave_out_is_refused(scene):
    with refused(ErrorCode.UNSUPPORTED_ASSIGNOR):
        await client_of(scene, "ann", assignor="uniform").beat()
    await client_of(scene, "bob").beat()
    assert scene.group.assignor == "range"


@story()
async def test_a_large_group_is_planned_over_many_turns_while_members_come_and_go(scene):
    await scene.core.topics.grow("orders", 5000)
    ann, bob, cat = (client_of(scene, name) for name in ("ann", "bob", "cat"))
    joins = [asyncio.create_task(each.beat()) for each in (ann, bob, cat)]
    await asyncio.sleep(0)
    assert scene.group.state is ConsumerState.ASSIGNING
    assert scene.groups.membership.leave("billing", [Identity("ann")]) == [ErrorCode.NONE]
    await asyncio.gather(*joins)
    assert (bob.epoch, bob.owned, bob.interval_ms) == (1, set(), 1000)
    await converge(bob, cat)
    assert (len(bob.owned), len(cat.owned)) == (2500, 2500)


# Static members


@pytest.mark.parametrize("assignor", ["uniform", "range"])
@story()
async def test_a_static_members_partitions_wait_for_its_successor(scene, assignor):
    ann, bob = await pair(scene, instance_id="a-host", assignor=assignor)
    share = ann.owned
    await ann.leave(-2)
    await beat_for(30, bob)
    await scene.cut_power()
    zoe = client_of(scene, "zoe", instance_id="a-host", assignor=assignor)
    await converge(zoe, bob)
    assert (zoe.owned, scene.group.epoch) == (share, 3)
    await scene.cut_power()
    assert sorted(scene.member_ids()) == ["bob", "zoe"]


@story()
async def test_they_wait_only_until_its_session_ends(scene):
    ann, bob = await pair(scene, instance_id="host")
    await ann.leave(-2)
    await beat_for(46, bob)
    assert len(bob.owned) == 4


@story()
async def test_a_static_member_that_stops_has_let_go_of_what_was_revoked(scene):
    ann, bob = await mid_handover(scene, instance_id="host")
    await ann.leave(-2)
    await beat_for(30, bob)
    assert (len(bob.owned), len(scene.group.members)) == (2, 2)


@story()
async def test_a_static_member_can_repeat_its_join(scene):
    ann = client_of(scene, "ann", instance_id="host")
    await ann.beat(loses_reply=True)
    await ann.beat()
    assert ann.owned


# Commits


@story()
async def test_an_earlier_epoch_commits_only_partitions_that_the_member_has_had_since(scene):
    ann, bob = await pair(scene, partitions=2)
    kept = scene.core.topics.locate(*ann.owned)[1]
    earlier = ann.epoch
    await bob.leave()
    await converge(ann)
    assert await ann.commit(1, kept, epoch=earlier) == ErrorCode.NONE
    assert await ann.commit(1, 1 - kept, epoch=earlier) == ErrorCode.STALE_MEMBER_EPOCH
    assert await ann.commit(1, 1 - kept) == ErrorCode.NONE


@story()
async def test_a_transaction_is_told_of_a_stale_epoch_in_the_classic_way(scene):
    ann, bob = await pair(scene)
    allow = scene.groups.offsets.allow_transactional_commit
    allow("billing", Identity(), -1, bob.owned)
    allow("billing", Identity("ann"), ann.epoch, ann.owned)
    allow("billing", Identity("ann"), ann.epoch - 1, ann.owned)
    for epoch, queues in ((ann.epoch + 1, ann.owned), (ann.epoch - 1, bob.owned)):
        with refused(ErrorCode.ILLEGAL_GENERATION):
            allow("billing", Identity("ann"), epoch, queues)
    with refused(ErrorCode.UNKNOWN_MEMBER_ID):
        allow("billing", Identity("cat"), ann.epoch, ann.owned)


# Restarts and failing disks


@story()
async def test_after_a_power_cut_members_go_on_with_a_whole_session(scene):
    ann, bob = await pair(scene, pattern="ord.*", assignor="uniform", instance_id="höst")
    before = [(each.id, each.profile, each.holding) for each in scene.group.members]
    await asyncio.sleep(40)
    await scene.cut_power()
    await asyncio.sleep(40)
    await converge(ann, bob)
    assert [(each.id, each.profile, each.holding) for each in scene.group.members] == before
    assert scene.group.state is ConsumerState.STABLE


@story()
async def test_a_revocation_is_still_awaited_and_timed_after_a_power_cut(scene):
    ann, bob = await mid_handover(scene, rebalance_timeout_ms=7500)
    await scene.cut_power()
    await beat_for(7, ann, bob, obeys=False)
    assert bob.assigned == set()
    await beat_for(1, bob)
    assert len(bob.owned) == 4


@story()
async def test_nothing_is_assigned_that_could_not_be_synced(scene):
    ann, bob = await pair(scene)
    await bob.leave()
    scene.break_disk()
    for client in (ann, ann, client_of(scene, "cat")):
        with refused(ErrorCode.NOT_COORDINATOR):
            await client.beat()
    assert scene.member_ids() == ["ann"]
    await scene.cut_power()
    await converge(ann)
    assert len(ann.owned) == 4


@story()
async def test_a_write_that_failed_is_carried_by_the_next(scene, monkeypatch):
    ann, bob = await pair(scene)
    with monkeypatch.context() as patch:
        patch.setattr(scene.groups.journal, "is_open", False)
        with refused(ErrorCode.NOT_COORDINATOR):
            await bob.leave()
    await converge(ann)
    await scene.cut_power()
    assert scene.member_ids() == ["ann"]


@story()
async def test_a_group_is_not_deleted_before_its_last_departure_is_stored(scene, monkeypatch):
    ann = await client_of(scene, "ann").beat()
    with monkeypatch.context() as patch:
        patch.setattr(scene.groups.journal, "is_open", False)
        with refused(ErrorCode.NOT_COORDINATOR):
            await ann.leave()
        outcome = await scene.groups.membership.delete(["billing"])
    assert outcome == {"billing": ErrorCode.COORDINATOR_LOAD_IN_PROGRESS}
    assert await scene.groups.membership.delete(["billing"]) == {"billing": ErrorCode.NONE}
    await scene.cut_power()
    assert scene.group is None


# Limits


@story({"group.consumer.max.size": 2})
async def test_a_full_group_takes_only_those_whom_it_knows(scene):
    ann, bob = await pair(scene, instance_id="host")
    with refused(ErrorCode.GROUP_MAX_SIZE_REACHED):
        await client_of(scene, "cat").beat()
    await ann.leave(-2)
    bob.forget()
    await converge(client_of(scene, "cat", instance_id="host"), bob)


@story()
async def test_the_subscriptions_of_a_group_are_bounded(scene):
    half = tuple(f"{number}".ljust(30_000) for number in range(MAX_GROUP_BYTES // 2 // 30_000 + 1))
    await client_of(scene, "ann", topics=half).beat()
    bob = await client_of(scene, "bob").beat()
    bob.topics = half
    with refused(ErrorCode.GROUP_MAX_SIZE_REACHED):
        await bob.beat()


@story({"max.groups": 1})
async def test_a_join_past_a_limit_makes_no_group(scene):
    too_long = "x" * (MAX_ID_BYTES + 1)
    for name, traits in (
        (too_long, {}),
        ("ann", {"group_id": too_long}),
        ("ann", {"instance_id": too_long}),
        ("ann", {"topics": ("t",) * (MAX_SUBSCRIBED_NAMES + 1)}),
        ("ann", {"topics": tuple(f"{number}".ljust(30_000) for number in range(600))}),
    ):
        with refused(ErrorCode.INVALID_REQUEST):
            await client_of(scene, name, **traits).beat()
    await client_of(scene, "ann").beat()
    with refused(ErrorCode.POLICY_VIOLATION):
        await client_of(scene, "ann", group_id="other").beat()


@story()
async def test_a_member_gets_no_more_partitions_than_it_could_report(scene, monkeypatch, caplog):
    monkeypatch.setattr(planner, "MAX_MEMBER_PARTITIONS", 3)
    ann, bob = await pair(scene, partitions=8)
    assert (len(ann.owned), len(bob.owned)) == (3, 3)
    assert "too few members for 2 partitions" in caplog.text
