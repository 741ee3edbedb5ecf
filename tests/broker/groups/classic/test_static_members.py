"""Members with an instance id, which can restart without a rebalance."""

import asyncio

from siltmq._broker.groups import GroupState, Identity
from siltmq._errors import ErrorCode
from tests.support.group_stories import moment, refused, story


async def static_pair(scene, **traits):
    return await scene.stable(scene.static("ann", **traits), scene.static("bob", **traits))


@story()
async def test_a_restarted_member_takes_over_its_assignment_and_fences_its_old_self(scene):
    ann, old_bob = await static_pair(scene)
    bob = scene.static("bob")

    assert (await bob.join(confirms_member_id=True)).generation == ann.generation
    assert (await bob.sync()).assignment == b"bob"
    assert ann.heartbeat() == ErrorCode.NONE

    assert old_bob.heartbeat() == old_bob.leave() == ErrorCode.FENCED_INSTANCE_ID
    assert set((await old_bob.commit(1)).values()) == {ErrorCode.FENCED_INSTANCE_ID}
    for request in (old_bob.join, old_bob.sync):
        with refused(ErrorCode.FENCED_INSTANCE_ID):
            await request()


@story()
async def test_a_restarted_leader_is_shown_the_members_and_told_not_to_assign(scene):
    await static_pair(scene)
    ann = scene.static("ann")
    joined = await ann.join()
    assert (joined.leader_id, joined.skip_assignment, len(joined.members)) == (ann.id, True, 2)
    assert (await ann.sync()).assignment == b"ann"


@story()
async def test_the_fence_holds_after_a_power_cut(scene):
    _, old_bob = await static_pair(scene)
    bob = scene.static("bob")
    await bob.join()
    await scene.cut_power()
    assert (bob.heartbeat(), old_bob.heartbeat()) == (ErrorCode.NONE, ErrorCode.FENCED_INSTANCE_ID)


@story()
async def test_a_restart_that_changes_the_winning_protocol_causes_a_rebalance(scene):
    await scene.stable(scene.static("ann", protocols={"range": b""}))
    joined = await scene.static("ann", protocols={"sticky": b"", "range": b""}).join()
    assert (joined.generation, joined.protocol, joined.skip_assignment) == (2, "sticky", False)


@story()
async def test_a_restart_before_the_assignment_arrives_starts_the_rebalance_again(scene):
    ann, old_bob = await static_pair(scene)
    await scene.rejoin(ann, old_bob)
    syncing = old_bob.sync()
    scene.static("bob").join()

    with refused(ErrorCode.FENCED_INSTANCE_ID):
        await syncing
    assert ann.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS


@story()
async def test_a_restart_overtaken_by_a_rebalance_is_answered_with_the_new_generation(scene):
    ann, _ = await static_pair(scene)
    generation = ann.generation
    bob_joining, ann_joining = scene.static("bob").join(), ann.join()
    assert (await bob_joining).generation == (await ann_joining).generation == generation + 1


@story()
async def test_an_absent_member_outlasts_a_rebalance_but_cannot_lead_it(scene):
    ann, bob = await static_pair(scene, session_timeout_ms=600_000)
    joined = await bob.join(protocols={"range": b"changed"})
    assert joined.leader_id == bob.id
    assert scene.member_ids() == [ann.id, bob.id]


@story()
async def test_a_rebalance_that_nobody_attends_ends_when_their_sessions_do(scene):
    ann, _ = await static_pair(scene, session_timeout_ms=600_000)
    ann.leave()
    await asyncio.sleep(599)
    assert scene.group.state is GroupState.PREPARING_REBALANCE
    await asyncio.sleep(2)
    assert scene.group.state is GroupState.EMPTY


@story()
async def test_an_operator_removes_a_member_by_its_instance_id(scene):
    ann, bob = await static_pair(scene)
    outcomes = scene.groups.membership.leave(
        "billing", [Identity("", "bob"), Identity("", "eve"), Identity()]
    )
    assert outcomes == [ErrorCode.NONE, ErrorCode.UNKNOWN_MEMBER_ID, ErrorCode.UNKNOWN_MEMBER_ID]
    await moment()
    assert ann.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS
    assert bob.heartbeat() == ErrorCode.UNKNOWN_MEMBER_ID


@story({"group.max.size": 2})
async def test_a_member_of_a_full_group_can_restart(scene):
    ann, _ = await static_pair(scene)
    assert (await scene.static("bob").join()).generation == ann.generation
