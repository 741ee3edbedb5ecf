import pytest

from tests.broker.transactions.stories import Story
from tests.support import direct
from tests.support.simulation import simulated
from tests.support.transactions import OK, position, started
from tests.support.wire import request


@pytest.mark.parametrize("bumps", [False, True])
@pytest.mark.parametrize("commits", [False, True])
@pytest.mark.parametrize("ending", ["stop", "power cut"])
@simulated
async def test_offsets_are_unstable_until_their_transaction_ends(bumps, commits, ending):
    story = await Story.begin()
    await direct.commit_offset(story.broker, "g", "a", 3)
    producer = await started(story, bumps=bumps)
    await producer.send_offset("g", "a", 7)
    await producer.send_offset("h", "a", 9, 1)
    await story.restart(ending)
    assert await position(story, "g", "a") == "unstable_offset_commit"
    assert await position(story, "h", "a", 1) == "unstable_offset_commit"
    assert await position(story, "g", "a", stable=False) == 3
    assert await position(story, "g", "a", 1) == await position(story, "h", "a") == -1
    everything = await story.to_coordinator(
        request("offset_fetch", 7, group_id="g", require_stable=True)
    )
    assert everything.topics[0].partitions[0].error_code.name == "unstable_offset_commit"
    assert await producer.end(commits) == OK
    for _ in range(2):
        found = await position(story, "g", "a"), await position(story, "h", "a", 1)
        assert found == ((7, 9) if commits else (3, -1))
        assert not commits or story.broker.groups.find("h")
        await story.restart(ending)


@pytest.mark.parametrize(
    ("version", "error"), [(3, "invalid_txn_state"), (4, "transaction_abortable")]
)
@simulated
async def test_the_old_protocol_must_add_the_group_first(version, error):
    story = await Story.begin()
    producer = await started(story, bumps=False)
    assert await producer.add_group("other") == OK
    assert await producer.stage("g", "a", 1, version=version) == error


@simulated
async def test_a_bad_offset_is_refused_and_not_committed():
    story = await Story.begin()
    producer = await started(story)
    assert await producer.stage("g", "a", 1, 2) == "unknown_topic_or_partition"
    assert await producer.stage("g", "a", 1, metadata="m" * 4097) == "offset_metadata_too_large"
    assert await producer.stage("h", "a", 1, generation_id=1, member_id="m") == "illegal_generation"
    await producer.commit()
    assert story.broker.groups.offsets.fetch("g") == story.broker.groups.offsets.fetch("h") == {}


@simulated
async def test_only_a_current_member_has_its_offsets_taken():
    story = await Story.begin()
    joined = await story.to_coordinator(
        request(
            "join_group",
            3,
            group_id="g",
            session_timeout=30_000,
            rebalance_timeout=30_000,
            protocol_type="consumer",
            protocols=[{"name": "range", "metadata": b""}],
        )
    )
    producer, member = await started(story), {"member_id": joined.member_id}
    assert await producer.stage("g", "a", 1, generation_id=0, **member) == "illegal_generation"
    assert await producer.stage("g", "a", 1, generation_id=1, member_id="m") == "unknown_member_id"
    assert await producer.stage("g", "a", 2, generation_id=1, **member) == OK
    assert await producer.stage("g", "a", 3, 1) == OK, "a producer may name no member at all"
    await producer.commit()
    assert (await position(story, "g", "a"), await position(story, "g", "a", 1)) == (2, 3)


@simulated
async def test_a_transaction_cannot_hold_unbounded_offsets_and_can_still_end():
    story = await Story.begin({"offset.metadata.max.bytes": 30_000})
    producer, note = await started(story), "m" * 30_000
    places = [(f"g{n // 2}", "ab"[n % 2]) for n in range(141)]  # under the limit on groups
    codes = [await producer.stage(*place, 1, metadata=note) for place in places]
    assert codes == [OK] * 139 + ["policy_violation"] * 2
    await producer.commit()
    assert await position(story, "g69", "a") == 1


@simulated
async def test_offsets_need_a_group_id():
    producer = await started(await Story.begin())
    assert await producer.stage("", "a", 1) == "invalid_group_id"


@simulated
async def test_offsets_that_their_group_refuses_still_begin_a_transaction():
    story = await Story.begin()
    producer = await started(story)
    assert await producer.stage("g", "a", 1, generation_id=4) == "illegal_generation"
    assert await producer.end(True) == OK
    assert await position(story, "g", "a") == -1
