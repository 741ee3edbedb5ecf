"""What a group of the consumer protocol shares with classic ones: its id and its offsets."""

import pytest

from siltmq._broker.groups import ClassicGroup, ConsumerGroup
from siltmq._broker.groups.store import RecordKind
from siltmq._errors import ErrorCode
from tests.broker.groups.offsets.test_consumed import consumed
from tests.support.consumer_stories import client_of
from tests.support.group_stories import moment, refused, story

WEEK_MINUTES = 7 * 24 * 60


def stored_kinds(scene):
    return {kind for kind in RecordKind if scene.groups.store.stored(kind)}


@pytest.mark.parametrize("restarts", [False, True])
@story()
async def test_an_empty_group_changes_its_protocol_and_keeps_its_offsets(scene, restarts):
    async def check(kind, offset):
        await moment()
        if restarts:
            await scene.cut_power()
        assert (type(scene.group), scene.offsets()) == (kind, {"orders": offset})

    (old,) = await scene.stable("old")
    await old.commit(1)
    with refused(ErrorCode.GROUP_ID_NOT_FOUND):
        await client_of(scene, "new").beat()
    old.leave()
    await check(ClassicGroup, 1)

    new = await client_of(scene, "new").beat()
    await check(ConsumerGroup, 1)
    assert await old.commit(9) == {("orders", 0): ErrorCode.UNKNOWN_MEMBER_ID}
    await new.commit(2)
    with refused(ErrorCode.INCONSISTENT_GROUP_PROTOCOL):
        await scene.consumer("early").join()
    await new.leave()
    with refused(ErrorCode.UNKNOWN_MEMBER_ID):
        await old.join()
    await check(ConsumerGroup, 2)
    assert stored_kinds(scene) == {RecordKind.CONSUMER_GROUP}

    await scene.stable("back")
    await check(ClassicGroup, 2)
    assert stored_kinds(scene) == {RecordKind.GENERATION}


@story()
async def test_offsets_expire_unless_a_member_reads_their_topic(scene):
    for topic in ("refunds", "eu-1"):
        await scene.create_topic(topic)
    ann = await client_of(scene, "ann", pattern="eu-.*").beat()
    for topic in ("orders", "refunds", "eu-1"):
        await ann.commit(1, topic=topic)
    scene.skip_minutes(WEEK_MINUTES + 1)
    await scene.groups.expire()
    assert scene.offsets().keys() == {"orders", "eu-1"}

    await ann.leave()
    await scene.restart()
    scene.skip_minutes(WEEK_MINUTES - 1)
    await scene.groups.expire()
    assert len(scene.offsets()) == 2
    scene.skip_minutes(2)
    await scene.groups.expire()
    assert (scene.group, scene.offsets(), stored_kinds(scene)) == (None, {}, set())


@story()
async def test_a_topic_is_unread_from_the_moment_that_a_members_pattern_matches_it(scene):
    ann = await client_of(scene, "ann", topics=(), pattern="eu-.*").beat()
    await scene.create_topic("eu-1")
    for topic in ("orders", "eu-1"):
        await scene.commit(9, topic, group_id="other")
    assert await consumed(scene, "orders", "eu-1") == {("orders", 0): 9}
    await ann.commit(4, topic="eu-1")
    assert await consumed(scene, "eu-1") == {("eu-1", 0): 4}


@story()
async def test_an_offset_in_a_topic_that_a_pattern_matches_is_not_deleted(scene):
    ann = await client_of(scene, "ann", topics=(), pattern="ord.*").beat()
    await ann.commit(1)
    refusals = await scene.groups.offsets.delete("billing", [("orders", 0)])
    assert refusals == {("orders", 0): ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC}
