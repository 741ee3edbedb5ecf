"""Membership of share groups, and how they keep apart from the other kinds."""

import asyncio

import pytest

from siltmq._broker.groups import Identity, Position
from siltmq._errors import ErrorCode
from tests.support.consumer_stories import client_of
from tests.support.group_stories import moment, refused, story
from tests.support.share_requests import configure, member_of


def partitions(*members):
    return [[index for _, index in member.assigned] for member in members]


async def joined(scene, *names):
    members = [await member_of(scene, name).join() for name in names]
    for member in members:
        await member.beat()
    return members


@story()
async def test_more_members_than_partitions_all_get_one(scene):
    await scene.core.topics.grow("orders", 2)
    members = await joined(scene, "ann", "bob", "cat", "dan")
    assert partitions(*members) == [[0], [1], [0], [1]]
    assert {member.epoch for member in members} == {scene.group.epoch}
    assert (await members[0].beat()).assignment is None


@story()
async def test_assignments_follow_members_subscriptions_and_topics(scene):
    ann, bob = await joined(scene, "ann", "bob")
    await scene.core.topics.grow("orders", 4)
    await ann.beat(), await bob.beat()
    assert partitions(ann, bob) == [[0, 1], [2, 3]]
    await bob.beat(subscribed_topic_names=["later"]), await ann.beat()
    assert partitions(ann, bob) == [[0, 1, 2, 3], []]
    await scene.create_topic("later")
    await scene.core.topics.delete("orders")
    await ann.beat(), await bob.beat()
    assert partitions(ann, bob) == [[], [0]]


@story()
async def test_a_silent_member_is_removed_after_the_groups_own_session(scene):
    await configure(scene.core, {"share.session.timeout.ms": "50s"})
    (ann,) = await joined(scene, "ann")
    await asyncio.sleep(49)
    assert scene.member_ids() == ["ann"]
    await asyncio.sleep(2)
    assert (scene.group.state, (await ann.beat()).error_code.name) == ("Empty", "unknown_member_id")


@story()
async def test_a_missed_reply_is_repeated_and_any_other_epoch_is_fenced(scene):
    await scene.core.topics.grow("orders", 2)
    (ann,) = await joined(scene, "ann")
    old = ann.epoch
    await joined(scene, "bob")
    told = await ann.beat()
    assert await ann.beat(member_epoch=old) == told
    for epoch in (old - 1, ann.epoch + 1):
        assert (await ann.beat(member_epoch=epoch)).error_code.name == "fenced_member_epoch"


@story()
async def test_members_go_on_after_a_power_cut_and_learn_what_changed_meanwhile(scene):
    await scene.core.topics.grow("orders", 2)
    ann, bob = await joined(scene, "ann", "bob")
    await bob.leave()
    incarnation = scene.group.incarnation
    await scene.cut_power()
    assert (scene.member_ids(), scene.group.incarnation) == (["ann"], incarnation)
    assert (await ann.beat(member_epoch=99)).error_code.name == "fenced_member_epoch"
    assert (await ann.beat()).error_code == 0
    assert partitions(ann) == [[0, 1]]


@story()
async def test_a_restored_member_is_told_that_its_topic_has_gone(scene):
    (ann,) = await joined(scene, "ann")
    await scene.core.topics.delete("orders")
    await scene.restart()
    await ann.beat()
    assert ann.assigned == []


@story()
async def test_a_restored_member_keeps_its_partitions_while_a_wide_group_is_assigned(scene):
    await scene.core.topics.grow("orders", 50_000)
    (ann,) = await joined(scene, "ann")
    await moment(), await ann.beat()
    await scene.restart()
    assert ((await ann.beat()).assignment, len(ann.assigned)) == (None, 50_000)


@story()
async def test_a_join_that_cannot_be_stored_is_not_confirmed(scene):
    scene.break_disk()
    reply = await member_of(scene, "ann").beat(subscribed_topic_names=["orders"])
    assert (reply.error_code.name, reply.assignment) == ("not_coordinator", None)


@story({"group.share.max.size": 1})
async def test_a_full_group_takes_back_its_members_but_no_other(scene):
    (ann,) = await joined(scene, "ann")
    await ann.join()
    reply = await member_of(scene, "bob").beat(subscribed_topic_names=["orders"])
    assert reply.error_code.name == "group_max_size_reached"


@pytest.mark.parametrize(
    "flaw",
    [
        {"member_id": ""},
        {"group_id": " "},
        {"group_id": "x" * 513},
        {"rack_id": ""},
        {"member_epoch": -2},
        {"subscribed_topic_names": []},
        {"subscribed_topic_names": None},
    ],
)
@story()
async def test_a_bad_join_makes_no_group(scene, flaw):
    reply = await member_of(scene, "ann").beat(**{"subscribed_topic_names": ["orders"]} | flaw)
    assert (reply.error_code.name, len(scene.groups)) == ("invalid_request", 0)


@story()
async def test_an_empty_share_group_stays_one_and_keeps_its_offsets_for_ever(scene):
    await scene.groups.membership.open_share("billing")
    await scene.groups.offsets.commit_share("billing", {("orders", 0): Position(0)})
    await scene.cut_power()
    scene.skip_minutes(10_000_000)
    await scene.groups.expire()
    await moment()
    assert (scene.group.type, scene.offsets()) == ("share", {"orders": 0})

    with refused(ErrorCode.INCONSISTENT_GROUP_PROTOCOL):
        await scene.consumer("ann").join()
    with refused(ErrorCode.GROUP_ID_NOT_FOUND):
        await client_of(scene, "ann").beat()
    with refused(ErrorCode.GROUP_ID_NOT_FOUND):
        await scene.groups.offsets.delete("billing", [("orders", 0)])
    with refused(ErrorCode.GROUP_ID_NOT_FOUND):
        scene.groups.offsets.allow_transactional_commit("billing", Identity(), -1, [])
    assert await scene.commit(5) == {("orders", 0): ErrorCode.GROUP_ID_NOT_FOUND}


@story()
async def test_a_name_serves_another_kind_of_group_only_once_it_is_deleted(scene):
    await scene.commit(0)
    with refused(ErrorCode.GROUP_ID_NOT_FOUND):
        await scene.groups.membership.open_share("billing")
    await scene.groups.membership.delete(["billing"])
    (ann,) = await joined(scene, "ann")
    first = scene.group.incarnation
    assert await scene.groups.membership.delete(["billing"]) == {
        "billing": ErrorCode.NON_EMPTY_GROUP
    }
    await ann.leave()
    assert await scene.groups.membership.delete(["billing"]) == {"billing": ErrorCode.NONE}
    with refused(ErrorCode.GROUP_ID_NOT_FOUND):
        await scene.groups.offsets.commit_share("billing", {("orders", 0): Position(0)})
    await scene.cut_power()
    assert scene.group is None
    assert (await scene.groups.membership.open_share("billing")).incarnation != first
