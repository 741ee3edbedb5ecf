"""Work that takes many turns of the loop, and what may happen between them."""

import asyncio

import pytest

from siltmq._broker.groups import Identity, Position
from siltmq._broker.groups.offsets.position import STEP_ROWS
from tests.broker.groups.offsets.test_consumed import consumed
from tests.support.group_stories import story

WIDE = 3 * STEP_ROWS
ONE_HOUR_RETENTION = {"offsets.retention.minutes": 60}


async def commit(scene, partitions, offset, group_id="billing"):
    positions = {("orders", partition): Position(offset) for partition in partitions}
    assert await scene.groups.offsets.commit(group_id, Identity(), -1, positions) == {}


async def widen(scene):
    await scene.core.topics.grow("orders", WIDE)
    await commit(scene, range(WIDE), 5)


def offsets(scene, group_id="billing"):
    positions = scene.groups.offsets.fetch(group_id).get("orders", {})
    return {partition: position.offset for partition, position in positions.items()}


async def under_way(work, turns=1):
    task = asyncio.create_task(work)
    for _ in range(turns):
        await asyncio.sleep(0)
    assert not task.done()
    return task


@pytest.mark.parametrize("stop", ["cut_power", "restart"])
@story()
async def test_many_offsets_outlive_a_stop(scene, stop):
    await widen(scene)
    await getattr(scene, stop)()
    assert offsets(scene) == dict.fromkeys(range(WIDE), 5)


@story()
async def test_a_deleted_topic_takes_all_of_its_offsets_and_no_others(scene):
    await scene.create_topic("refunds")
    await widen(scene)
    await scene.commit(9, "refunds")
    queues = [extent.queues for extent in scene.core.topics.get("orders").extents]
    await scene.groups.forget_queues(queues[::-1])
    await scene.cut_power()
    assert scene.groups.offsets.fetch("billing") == {"refunds": {0: Position(9)}}


@story(ONE_HOUR_RETENTION)
async def test_a_wide_group_expires_in_one_sweep(scene):
    await widen(scene)
    scene.skip_minutes(61)
    await scene.groups.expire()
    assert (len(scene.groups), offsets(scene)) == (0, {})


@story(ONE_HOUR_RETENTION)
async def test_many_groups_expire_in_one_sweep(scene):
    await asyncio.gather(*(scene.commit(5, group_id=str(number)) for number in range(300)))
    scene.skip_minutes(61)
    await scene.commit(5)
    await scene.groups.expire()
    await scene.cut_power()
    assert [group.id for group in scene.groups.all()] == ["billing"]


@story(ONE_HOUR_RETENTION)
async def test_a_member_that_joins_during_a_sweep_keeps_what_is_left(scene):
    await widen(scene)
    scene.skip_minutes(61)
    sweeping = await under_way(scene.groups.expire())
    await asyncio.gather(scene.consumer("ann").join(), sweeping)
    assert offsets(scene) == dict.fromkeys(range(STEP_ROWS, WIDE), 5)


@story(ONE_HOUR_RETENTION)
async def test_an_offset_committed_during_a_sweep_stays(scene):
    await widen(scene)
    scene.skip_minutes(61)
    sweeping = await under_way(scene.groups.expire())
    await asyncio.gather(commit(scene, [0, WIDE - 1], 6), sweeping)
    assert (len(scene.groups), offsets(scene)) == (1, {0: 6, WIDE - 1: 6})


@story()
async def test_an_offset_lowered_behind_a_survey_counts(scene):
    await widen(scene)
    surveying = await under_way(consumed(scene))
    await commit(scene, [0], 2)
    assert await surveying == {("orders", p): 5 if p else 2 for p in range(WIDE)}


@story()
async def test_a_group_that_appears_during_a_survey_holds_the_topic(scene):
    await widen(scene)
    surveying = await under_way(consumed(scene))
    await commit(scene, [0], 9, group_id="audit")
    assert await surveying == {}
