"""Rebalances, told as stories. Sessions last 30 s, and a rebalance may take 60 s."""

import asyncio

import pytest

from siltmq._broker.groups import GroupState, Identity, MemberIdRequiredError
from siltmq._errors import ErrorCode
from tests.support.group_stories import moment, refused, story


@story()
async def test_a_newcomer_makes_everyone_rejoin_and_the_leader_shares_out_the_work(scene):
    (ann,) = await scene.stable("ann")
    bob = scene.consumer("bob")

    bob_joining = bob.join()
    await moment()
    assert ann.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS
    assert not bob_joining.done()

    for_ann, for_bob = await ann.join(), await bob_joining
    assert (for_ann.generation, for_ann.leader_id) == (for_bob.generation, ann.id) == (2, ann.id)
    assert [identity.member_id for identity, _ in for_ann.members] == [ann.id, bob.id]
    assert not for_bob.members

    bob_syncing = bob.sync()
    await moment()
    assert not bob_syncing.done()
    assert (await ann.sync({ann: b"left", bob: b"right"})).assignment == b"left"
    assert (await bob_syncing).assignment == b"right"
    assert scene.group.state is GroupState.STABLE


@story()
async def test_a_member_that_the_leader_forgets_gets_an_empty_assignment(scene):
    ann, bob = await scene.stable("ann", "bob")
    await scene.rejoin(ann, bob)
    await ann.sync({ann: b"all"})
    assert (await bob.sync()).assignment == b""


@story()
async def test_cooperative_members_commit_between_two_rounds_of_rebalancing(scene):
    ann, bob = await scene.stable("ann", "bob")

    bob_joining = bob.join(protocols={"range": b"now owns less"})
    await moment()
    assert await ann.commit(5) == {}
    joined, _ = await ann.join(), await bob_joining

    assert dict(joined.members)[bob.identity] == b"now owns less"
    assert set((await ann.commit(6)).values()) == {ErrorCode.REBALANCE_IN_PROGRESS}
    assert scene.offsets() == {"orders": 5}


@story()
async def test_a_follower_that_missed_its_answer_gets_it_again_without_a_rebalance(scene):
    ann, bob = await scene.stable("ann", "bob")
    generation = bob.generation
    assert (await bob.join()).generation == generation
    assert ann.heartbeat() == ErrorCode.NONE


@story()
async def test_a_leader_that_rejoins_asks_for_a_rebalance(scene):
    ann, bob = await scene.stable("ann", "bob")
    ann.join()
    await moment()
    assert bob.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS


@story()
async def test_a_repeated_join_releases_the_first(scene):
    ann, bob = await scene.stable("ann", "bob")
    first, second = ann.join(), ann.join()
    with refused(ErrorCode.REBALANCE_IN_PROGRESS):
        await first
    assert (await bob.join()).generation == (await second).generation


@story()
async def test_a_newcomer_interrupts_members_waiting_for_their_assignment(scene):
    ann, bob = await scene.stable("ann", "bob")
    await scene.rejoin(ann, bob)
    bob_syncing = bob.sync()
    scene.consumer("cat").join()

    with refused(ErrorCode.REBALANCE_IN_PROGRESS):
        await bob_syncing
    with refused(ErrorCode.REBALANCE_IN_PROGRESS):
        await ann.sync({ann: b"stale"})


@story()
async def test_an_assignment_overtaken_while_being_saved_is_never_handed_out(scene):
    ann = scene.consumer("ann")
    await ann.join()
    syncing = ann.sync({ann: b"stale"})
    scene.consumer("bob").join()

    with refused(ErrorCode.REBALANCE_IN_PROGRESS):
        await syncing
    await moment()
    assert scene.group.state is GroupState.PREPARING_REBALANCE


@story()
async def test_only_the_leaders_first_assignment_of_a_generation_counts(scene):
    ann = scene.consumer("ann")
    await ann.join()
    first, second = ann.sync({ann: b"first"}), ann.sync({ann: b"second"})
    with refused(ErrorCode.REBALANCE_IN_PROGRESS):
        await first
    assert (await second).assignment == b"first"

    await scene.cut_power()
    assert (await ann.sync()).assignment == b"first"


@story()
async def test_the_most_wanted_of_the_common_protocols_wins(scene):
    members = await scene.stable(
        scene.consumer("ann", protocols={"range": b"", "sticky": b""}),
        scene.consumer("bob", protocols={"exotic": b"", "sticky": b"", "range": b""}),
        scene.consumer("cat", protocols={"sticky": b"", "range": b""}),
    )
    assert {(await member.sync()).protocol for member in members} == {"sticky"}


@pytest.mark.parametrize(
    "oddity", [{"protocols": {"exotic": b""}}, {"protocols": {}}, {"protocol_type": "connect"}]
)
@story()
async def test_a_member_with_nothing_in_common_is_turned_away(scene, oddity):
    (ann,) = await scene.stable("ann")
    with refused(ErrorCode.INCONSISTENT_GROUP_PROTOCOL):
        await scene.consumer("bob", **oddity).join()
    assert ann.heartbeat() == ErrorCode.NONE


@story()
async def test_an_emptied_group_can_be_used_for_another_protocol(scene):
    (ann,) = await scene.stable("ann")
    ann.leave()
    joined = await scene.consumer("bob", protocol_type="connect", protocols={"v1": b""}).join()
    assert (joined.generation, joined.protocol_type, joined.protocol) == (3, "connect", "v1")


@story()
async def test_when_the_leader_leaves_another_member_leads(scene):
    ann, bob = await scene.stable("ann", "bob")
    assert ann.leave() == ErrorCode.NONE
    assert (await bob.join()).leader_id == bob.id
    assert ann.heartbeat() == ErrorCode.UNKNOWN_MEMBER_ID


@story()
async def test_a_batch_of_members_leaves_in_one_rebalance(scene):
    ann, bob, cat = await scene.stable("ann", "bob", "cat")
    generation = ann.generation
    outcomes = scene.groups.membership.leave(
        "billing", [bob.identity, Identity("stranger"), cat.identity]
    )
    assert outcomes == [ErrorCode.NONE, ErrorCode.UNKNOWN_MEMBER_ID, ErrorCode.NONE]
    assert (await ann.join()).generation == generation + 1


@story()
async def test_a_member_removed_while_it_waits_is_told_so(scene):
    ann, _ = await scene.stable("ann", "bob")
    joining = ann.join()
    await moment()
    ann.leave()
    with refused(ErrorCode.UNKNOWN_MEMBER_ID):
        await joining


# Timeouts


@story()
async def test_a_silent_member_is_dropped_when_its_session_ends(scene):
    ann, _ = await scene.stable("ann", "bob")
    assert await ann.beat_for(29) == ErrorCode.NONE
    assert await ann.beat_for(2) == ErrorCode.REBALANCE_IN_PROGRESS
    await ann.join()
    assert scene.member_ids() == [ann.id]


@story()
async def test_a_commit_counts_as_a_heartbeat(scene):
    (ann,) = await scene.stable("ann")
    for offset in range(5):
        await asyncio.sleep(20)
        assert await ann.commit(offset) == {}


@story()
async def test_a_member_that_beats_but_never_rejoins_is_dropped_when_the_rebalance_times_out(scene):
    ann, bob = await scene.stable("ann", "bob")
    joining = ann.join()

    assert await bob.beat_for(59) == ErrorCode.REBALANCE_IN_PROGRESS
    assert not joining.done()  # and waiting, Ann has outlasted her own session
    assert await bob.beat_for(2) == ErrorCode.UNKNOWN_MEMBER_ID
    assert len((await joining).members) == 1


@story()
async def test_a_leader_that_beats_but_never_assigns_is_dropped(scene):
    ann, bob = await scene.stable("ann", "bob")
    await scene.rejoin(ann, bob)
    syncing = bob.sync()

    assert await ann.beat_for(59) == ErrorCode.NONE
    assert await ann.beat_for(2) == ErrorCode.UNKNOWN_MEMBER_ID
    with refused(ErrorCode.REBALANCE_IN_PROGRESS):
        await syncing
    assert (await bob.join()).leader_id == bob.id


@story()
async def test_a_follower_that_never_collects_its_assignment_is_dropped(scene):
    ann, bob = await scene.stable("ann", "bob")
    await scene.rejoin(ann, bob)
    await ann.sync()
    assert await asyncio.gather(ann.beat_for(61), bob.beat_for(61)) == [
        ErrorCode.REBALANCE_IN_PROGRESS,
        ErrorCode.UNKNOWN_MEMBER_ID,
    ]


@story()
async def test_a_newcomer_is_not_kept_waiting_for_more_than_five_minutes(scene):
    (ann,) = await scene.stable(scene.consumer("ann", rebalance_timeout_ms=3_600_000))
    joining = scene.consumer("bob").join()
    await ann.beat_for(299)
    assert not joining.done()
    await ann.beat_for(2)
    with refused(ErrorCode.UNKNOWN_MEMBER_ID):
        await joining


@story({"group.initial.rebalance.delay.ms": 3000})
async def test_the_first_generation_waits_while_members_keep_arriving(scene):
    joining = scene.consumer("ann").join()
    await asyncio.sleep(2)
    scene.consumer("bob").join()
    await asyncio.sleep(3.9)
    assert not joining.done()

    await asyncio.sleep(0.2)
    assert (joining.result().generation, len(joining.result().members)) == (1, 2)


@story({"group.initial.rebalance.delay.ms": 3000})
async def test_arrivals_cannot_delay_the_first_generation_past_the_rebalance_timeout(scene):
    joining = scene.consumer("ann").join()
    for number in range(31):
        scene.consumer(f"late{number}").join()
        await asyncio.sleep(2)
    assert joining.result().generation == 1


# Members that have an id and have yet to use it


async def take_an_id(consumer):
    with pytest.raises(MemberIdRequiredError) as caught:
        await consumer.join(confirms_member_id=True)
    consumer.id = caught.value.member_id
    return consumer


@story()
async def test_taking_an_id_disturbs_nobody_until_it_is_used(scene):
    (ann,) = await scene.stable("ann")
    bob = await take_an_id(scene.consumer("bob"))
    assert ann.heartbeat() == ErrorCode.NONE

    await scene.rejoin(ann, bob)
    assert scene.member_ids() == [ann.id, bob.id]
    assert bob.generation == 2


@story()
async def test_a_rebalance_waits_for_an_unused_id_until_it_lapses(scene):
    (ann,) = await scene.stable("ann")
    bob = await take_an_id(scene.consumer("bob"))
    joining = ann.join()
    await asyncio.sleep(29)
    assert not joining.done()

    await asyncio.sleep(2)
    assert len(joining.result().members) == 1
    with refused(ErrorCode.UNKNOWN_MEMBER_ID):
        await bob.join()


@story()
async def test_giving_back_an_unused_id_lets_the_rebalance_finish(scene):
    (ann,) = await scene.stable("ann")
    bob = await take_an_id(scene.consumer("bob"))
    joining = ann.join()
    await moment()
    assert bob.leave() == ErrorCode.NONE
    await moment()
    assert joining.result().generation == 2


@story()
async def test_a_flood_of_unused_ids_pushes_out_the_oldest(scene):
    oldest, second, *_ = [await take_an_id(scene.consumer("flood")) for _ in range(1001)]
    with refused(ErrorCode.UNKNOWN_MEMBER_ID):
        await oldest.join()
    assert (await second.join()).generation == 1


# Clients that hang up


@story()
async def test_a_member_that_hangs_up_while_joining_holds_its_place_for_one_session(scene):
    ann, bob = await scene.stable("ann", "bob")
    joining = ann.join()
    await moment()
    joining.cancel()

    assert (await bob.join()).leader_id == ann.id
    with refused(ErrorCode.REBALANCE_IN_PROGRESS):
        await bob.sync()
    assert scene.member_ids() == [bob.id]


@story()
async def test_an_assignment_stands_although_the_leader_hangs_up_after_sending_it(scene):
    ann, bob = await scene.stable("ann", "bob")
    await scene.rejoin(ann, bob)
    syncing = ann.sync({bob: b"share"})
    await asyncio.sleep(0)
    syncing.cancel()
    assert (await bob.sync()).assignment == b"share"
