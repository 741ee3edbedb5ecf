"""What counts as read by every group. Whatever is in doubt is unread."""

import asyncio
import struct

import pytest

from siltmq._broker.groups import Identity, Position
from tests.support.group_requests import subscription
from tests.support.group_stories import moment, story


async def consumed(scene, *names):
    topics = [scene.core.topics.get(name) for name in names or ["orders"]]
    found = {}
    for queue_id, offset in struct.iter_unpack("<Qq", await scene.groups.consumed_offsets(topics)):
        topic, partition = scene.core.topics.locate(queue_id)
        found[topic.name, partition] = offset
    return found


async def commit(scene, group_id, offsets):
    positions = {("orders", partition): Position(offset) for partition, offset in offsets.items()}
    assert await scene.groups.offsets.commit(group_id, Identity(), -1, positions) == {}


@story()
async def test_a_topic_without_a_group_is_not_consumed(scene):
    await scene.create_topic("refunds")
    await scene.commit(9, "refunds")
    assert await consumed(scene, "orders", "refunds") == {("refunds", 0): 9}
    assert await consumed(scene, "orders") == {}


@story()
async def test_the_slowest_group_decides_for_each_partition(scene):
    await scene.create_topic("between")
    await scene.core.topics.grow("orders", 2)
    await commit(scene, "billing", {0: 5, 1: 20})
    await commit(scene, "audit", {0: 8, 1: 7})
    assert await consumed(scene) == {("orders", 0): 5, ("orders", 1): 7}
    await scene.groups.membership.delete(["audit"])
    assert await consumed(scene) == {("orders", 0): 5, ("orders", 1): 20}


@story()
async def test_a_group_has_read_none_of_a_partition_for_which_it_has_no_offset(scene):
    await scene.create_topic("between")
    await scene.core.topics.grow("orders", 3)
    await commit(scene, "billing", {0: 5, 1: 5, 2: 5})
    await commit(scene, "audit", {1: 8, 2: -1})
    assert await consumed(scene) == {("orders", 1): 5}


@story()
async def test_a_subscriber_holds_its_topic_until_it_commits(scene):
    await scene.commit(9, group_id="audit")
    (ann,) = await scene.stable("ann")
    assert await consumed(scene) == {}
    await scene.cut_power()
    assert await consumed(scene) == {}
    await ann.commit(4)
    assert await consumed(scene) == {("orders", 0): 4}


@story({"group.initial.rebalance.delay.ms": 3000})
async def test_a_subscriber_counts_before_its_group_has_a_generation(scene):
    await scene.commit(9, group_id="audit")
    scene.consumer("ann").join()
    await moment()
    assert await consumed(scene) == {}


@story()
async def test_members_that_read_something_else_hold_nothing(scene):
    await scene.commit(9, group_id="audit")
    await scene.stable(scene.consumer("ann", protocols={"range": subscription("refunds")}))
    await scene.stable(scene.consumer("bob", group_id="workers", protocols={"sessioned": b"?"}))
    assert await consumed(scene) == {("orders", 0): 9}


@story()
async def test_a_commit_in_flight_counts_only_if_it_lowers_the_offset(scene):
    await scene.commit(5)
    for offset, expected in [(9, 5), (2, 2)]:
        committing = scene.commit(offset)
        await asyncio.sleep(0)
        assert await consumed(scene) == {("orders", 0): expected}
        await committing


@story()
async def test_a_first_commit_in_flight_holds_the_topic(scene):
    await scene.commit(5)
    committing = scene.commit(9, group_id="audit")
    await asyncio.sleep(0)
    assert await consumed(scene) == {}
    await committing


@story()
async def test_nothing_is_consumed_while_groups_are_unavailable(scene):
    await scene.commit(5)
    scene.groups.close()
    assert await consumed(scene) == {}


@pytest.mark.parametrize("choice", ["keep", "delete"])
@story({"offsets.retention.minutes": 60})
async def test_an_absent_group_does_not_lose_its_claim_by_expiry(scene, choice):
    await scene.core.topics.create("payments", 1, None, {"retention.consumed": choice})
    await scene.commit(3, "payments")
    await scene.commit(3, "orders")
    scene.skip_minutes(61)
    await scene.commit(9, "payments", group_id="audit")
    await scene.groups.expire()
    assert scene.offsets() == {"payments": 3}
    assert await consumed(scene, "payments") == {("payments", 0): 3}
