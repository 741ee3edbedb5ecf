"""What admin clients ask about share groups, and do to them."""

import pytest

from tests.support import direct
from tests.support.group_stories import story
from tests.support.share_requests import (
    ACCEPT,
    CLOSING,
    FROM_THE_START,
    OPENING,
    configure,
    member_of,
    partitions_in,
)

VALUES = [b"a", b"b", b"c", b"d"]


async def halfway(scene):
    """A member that has finished the offsets 0 and 2."""
    await configure(scene.core, FROM_THE_START)
    await direct.produce(scene.core, "orders", VALUES)
    ann = await member_of(scene, "ann").join()
    await ann.fetch()
    assert await ann.settle((0, 0, ACCEPT), (2, 2, ACCEPT)) == "none"
    return ann


async def stop(member):
    await member.fetch(share_session_epoch=CLOSING)
    await member.leave()
    assert member.session_epoch == OPENING


async def offsets(member, topics=None, version=1, group_id="billing"):
    groups = [{"group_id": group_id, "topics": topics}]
    (group,) = (await member.ask("describe_share_group_offsets", version, groups=groups)).groups
    assert group.error_code == 0
    return {
        (topic.topic_name, each.partition_index): (each.start_offset, getattr(each, "lag", None))
        for topic in group.topics
        for each in topic.partitions
    }


def alter(member, *entries, group_id="billing"):
    topics = [
        {"topic_name": name, "partitions": [{"partition_index": index, "start_offset": offset}]}
        for name, index, offset in entries
    ]
    return member.ask("alter_share_group_offsets", 0, group_id=group_id, topics=topics)


def delete(member, *names, group_id="billing"):
    topics = [{"topic_name": name} for name in names]
    return member.ask("delete_share_group_offsets", 0, group_id=group_id, topics=topics)


@story()
async def test_a_share_group_is_listed_and_described_only_as_one(scene):
    ann = await halfway(scene)
    await scene.commit(0, group_id="classic")
    (listed,) = (await ann.ask("list_groups", 5, types_filter=["share"])).groups
    assert (listed.group_id, listed.protocol_type, listed.group_state) == (
        "billing",
        "share",
        "Stable",
    )

    names = ["billing", "classic", "missing", ""]
    group, *others = (await ann.ask("share_group_describe", 1, group_ids=names)).groups
    (member,) = group.members
    (topic,) = member.assignment.topic_partitions
    assert (group.group_epoch, group.assignor_name) == (ann.epoch, "simple")
    assert (member.member_id, member.subscribed_topic_names) == ("ann", ("orders",))
    assert (topic.topic_name, topic.partitions) == ("orders", (0,))
    codes = ["group_id_not_found", "group_id_not_found", "invalid_group_id"]
    assert [each.error_code.name for each in others] == codes

    (classic,) = (await ann.ask("describe_groups", 6, groups=["billing"])).groups
    (consumer,) = (await ann.ask("consumer_group_describe", 1, group_ids=["billing"])).groups
    assert classic.error_code.name == consumer.error_code.name == "group_id_not_found"


@pytest.mark.parametrize(("version", "lag", "unknown"), [(0, None, None), (1, 2, -1)])
@story()
async def test_the_lag_leaves_out_what_is_done_beyond_the_start(scene, version, lag, unknown):
    ann = await halfway(scene)
    assert await offsets(ann, None, version) == {("orders", 0): (1, lag)}
    asked = [{"topic_name": name, "partitions": [0]} for name in ("orders", "missing")]
    expected = {("orders", 0): (1, lag), ("missing", 0): (-1, unknown)}
    assert await offsets(ann, asked, version) == expected
    assert await offsets(ann, None, version, "missing") == {}


@story()
async def test_a_group_with_members_keeps_its_offsets(scene):
    ann = await halfway(scene)
    assert (await alter(ann, ("orders", 0, 0))).error_code.name == "non_empty_group"
    assert (await delete(ann, "orders")).error_code.name == "non_empty_group"
    assert await offsets(ann) == {("orders", 0): (1, 2)}


@story()
async def test_a_reset_lasts_and_forgets_acknowledgements_and_counts(scene):
    await stop(ann := await halfway(scene))
    reply = await alter(ann, ("orders", 0, 1), ("orders", 9, 0), ("missing", 0, 0))
    codes = [each.error_code.name for each in partitions_in(reply)]
    assert codes == ["none", "unknown_topic_or_partition", "unknown_topic_or_partition"]
    (negative,) = partitions_in(await alter(ann, ("orders", 0, -2)))
    assert negative.error_code.name == "invalid_request"
    await scene.cut_power()
    assert await (await ann.join()).take() == dict.fromkeys(VALUES[1:], 1)


@story()
async def test_a_reset_makes_a_group_but_takes_over_no_other_kind(scene):
    await direct.produce(scene.core, "orders", VALUES)
    await scene.commit(0, group_id="classic")
    ann = member_of(scene, "ann")
    for group_id, code in (("classic", "group_id_not_found"), ("", "invalid_group_id")):
        assert (await alter(ann, ("orders", 0, 3), group_id=group_id)).error_code.name == code
        assert (await delete(ann, "orders", group_id=group_id)).error_code.name == code
    assert (await alter(ann, ("orders", 0, 3))).error_code == 0
    assert await (await ann.join()).take() == {b"d": 1}


@story()
async def test_a_group_starts_anew_in_a_topic_whose_offsets_are_deleted(scene):
    await stop(ann := await halfway(scene))
    await scene.create_topic("unread")
    reply = await delete(ann, "orders", "unread", "missing")
    codes = [each.error_code.name for each in reply.responses]
    assert codes == ["none", "unknown_topic_or_partition", "unknown_topic_or_partition"]
    assert await offsets(ann) == {}
    assert await (await ann.join()).take() == dict.fromkeys(VALUES, 1)


@story()
async def test_a_group_that_is_deleted_and_made_again_inherits_nothing(scene):
    await stop(ann := await halfway(scene))
    (result,) = (await ann.ask("delete_groups", 2, groups_names=["billing"])).results
    assert (result.error_code, await offsets(ann)) == (0, {})
    assert await (await ann.join()).take() == dict.fromkeys(VALUES, 1)
