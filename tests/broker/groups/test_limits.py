import pytest

from siltmq._broker.groups import Identity, Position
from siltmq._broker.groups.limits import MAX_GROUP_BYTES, MAX_ID_BYTES, MAX_PROTOCOLS
from siltmq._errors import ErrorCode
from tests.support.group_stories import moment, refused, story

TOO_LONG = "é" * (MAX_ID_BYTES // 2 + 1)


@pytest.mark.parametrize(
    ("oddity", "code"),
    [
        ({"group_id": ""}, ErrorCode.INVALID_GROUP_ID),
        ({"group_id": TOO_LONG}, ErrorCode.INVALID_GROUP_ID),
        ({"session_timeout_ms": 5999}, ErrorCode.INVALID_SESSION_TIMEOUT),
        ({"session_timeout_ms": 1_800_001}, ErrorCode.INVALID_SESSION_TIMEOUT),
        ({"protocol_type": ""}, ErrorCode.INCONSISTENT_GROUP_PROTOCOL),
        ({"protocol_type": TOO_LONG}, ErrorCode.INVALID_REQUEST),
        ({"instance_id": TOO_LONG}, ErrorCode.INVALID_REQUEST),
        ({"protocols": {str(n): b"" for n in range(MAX_PROTOCOLS + 1)}}, ErrorCode.INVALID_REQUEST),
        ({"protocols": {"range": bytes(MAX_GROUP_BYTES)}}, ErrorCode.INVALID_REQUEST),
        ({"id": "made-up"}, ErrorCode.UNKNOWN_MEMBER_ID),
    ],
)
@story()
async def test_a_hopeless_join_is_refused_and_creates_no_group(scene, oddity, code):
    with refused(code):
        await scene.consumer("ann", **oddity).join()
    assert len(scene.groups) == 0


@story({"group.max.size": 2})
async def test_a_full_group_turns_a_newcomer_away_undisturbed(scene):
    ann, _ = await scene.stable("ann", "bob")
    with refused(ErrorCode.GROUP_MAX_SIZE_REACHED):
        await scene.consumer("cat").join()
    assert ann.heartbeat() == ErrorCode.NONE


@story()
async def test_under_a_lowered_limit_the_last_to_rejoin_loses_its_seat(scene):
    ann, bob, cat = await scene.stable("ann", "bob", "cat")
    await scene.cut_power({"group.max.size": 2})

    joining = ann.join()
    cat.join()
    with refused(ErrorCode.GROUP_MAX_SIZE_REACHED):
        await bob.join()
    await moment()

    assert [identity for identity, _ in joining.result().members] == [ann.identity, cat.identity]


@story()
async def test_the_members_of_a_group_share_one_allowance_of_metadata(scene):
    half = {"range": bytes(MAX_GROUP_BYTES // 2)}
    (ann,) = await scene.stable(scene.consumer("ann", protocols=half))
    with refused(ErrorCode.GROUP_MAX_SIZE_REACHED):
        await scene.consumer("bob", protocols=half).join()

    ann.leave()
    assert len((await scene.consumer("bob", protocols=half).join()).members) == 1


@story()
async def test_an_oversized_assignment_is_refused(scene):
    ann = scene.consumer("ann")
    await ann.join()
    with refused(ErrorCode.INVALID_REQUEST):
        await ann.sync({ann: bytes(MAX_GROUP_BYTES + 1)})


@story()
async def test_a_group_at_both_of_its_size_limits_can_be_saved(scene):
    ann = scene.consumer("ann", protocols={"range": bytes(MAX_GROUP_BYTES - 2048)})
    await ann.join()
    await ann.sync({ann: bytes(MAX_GROUP_BYTES)})
    await scene.cut_power()
    assert len((await ann.sync()).assignment) == MAX_GROUP_BYTES


@story({"max.groups": 1})
async def test_no_group_is_created_past_the_limit_until_one_is_deleted(scene):
    await scene.commit(1, group_id="first")
    with refused(ErrorCode.POLICY_VIOLATION):
        await scene.consumer("ann").join()
    assert set((await scene.commit(1)).values()) == {ErrorCode.POLICY_VIOLATION}

    await scene.groups.membership.delete(["first"])
    assert await scene.commit(1) == {}


@story()
async def test_a_commit_of_nothing_valid_creates_no_group(scene):
    refusals = await scene.groups.offsets.commit(
        "billing", Identity(), -1, {("nope", 0): Position(1)}
    )
    assert refusals == {("nope", 0): ErrorCode.UNKNOWN_TOPIC_OR_PARTITION}
    assert len(scene.groups) == 0
