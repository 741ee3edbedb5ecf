"""ShareFetch and ShareAcknowledge, with their sessions."""

import asyncio
from uuid import UUID

import pytest

from siltmq._errors import ErrorCode
from siltmq._kafka.share import sessions
from tests.support import admin_requests, direct
from tests.support.batches import build_batch, parse_records
from tests.support.data_requests import produce_request
from tests.support.group_stories import moment, story
from tests.support.handlers import call
from tests.support.share_requests import (
    ACCEPT,
    CLOSING,
    FROM_THE_START,
    GAP,
    OPENING,
    REJECT,
    RELEASE,
    RENEW,
    by_topic,
    configure,
    delivered,
    member_of,
    partitions_in,
    sessions_of,
    verdicts_on,
)
from tests.support.traces import TRACED, journey_of
from tests.support.views import create_view, tagged
from tests.support.wire import WireClient

ABC = [b"a", b"b", b"c"]
FIRST, AGAIN = dict.fromkeys(ABC, 1), dict.fromkeys(ABC, 2)
RECORD_LIMIT = 1
NOTHING = {"max_records": 0, "max_bytes": 0}


async def two_members(scene, settings=None, **traits):
    """Of a topic that holds ABC."""
    await configure(scene.core, FROM_THE_START | (settings or {}))
    await direct.produce(scene.core, "orders", ABC)
    return [await member_of(scene, name, **traits).join() for name in ("ann", "bob")]


def now_s():
    return asyncio.get_running_loop().time()


@pytest.mark.parametrize("version", [1, 2])
@story()
async def test_of_what_was_leased_only_the_released_comes_again(scene, version):
    ann, bob = await two_members(scene, version=version)
    reply = await ann.fetch()
    assert (delivered(reply), reply.acquisition_lock_timeout.total_seconds()) == (FIRST, 30)
    assert await bob.take() == {}
    assert await ann.settle((0, 2, ACCEPT, RELEASE, REJECT)) == "none"
    assert await bob.take() == {b"b": 2}
    assert await bob.settle((1, 1, GAP)) == "none"
    await asyncio.sleep(31)
    assert await ann.take() == {}


@story()
async def test_a_fetch_acknowledges_and_reports_on_that_apart_from_its_data(scene):
    ann, _ = await two_members(scene)
    first = await ann.fetch()
    await direct.produce(scene.core, "orders", [b"d"])
    second = await ann.fetch(verdicts_on(first, ACCEPT))
    assert (delivered(second), partitions_in(second)[0].acknowledge_error_code) == ({b"d": 1}, 0)
    (stale,) = partitions_in(await ann.fetch(verdicts_on(first, ACCEPT)))
    assert (stale.error_code, stale.acknowledge_error_code) == (0, ErrorCode.INVALID_RECORD_STATE)


@story()
async def test_a_trace_names_the_client_and_the_member(scene):
    await scene.core.topics.configure("orders", lambda _: TRACED)
    ann, _ = await two_members(scene)
    await ann.fetch(verdicts_on(await ann.fetch(), ACCEPT))
    _, *happenings = (await journey_of(scene.core, "0-1")).happenings
    told = [(each.detail.step, each.detail.client) for each in happenings]
    assert told == [("delivered", "test-ann"), ("acknowledged", "test-ann")]


@story()
async def test_only_the_record_limit_mode_splits_a_batch(scene):
    ann, bob = await two_members(scene)
    assert await ann.take(max_records=1, share_acquire_mode=RECORD_LIMIT) == {b"a": 1}
    await direct.produce(scene.core, "orders", [b"d"])
    assert await bob.take(max_records=1) == {b"b": 1, b"c": 1}


@pytest.mark.parametrize("limit", ["max_records", "max_bytes"])
@story()
async def test_a_fetch_for_nothing_gets_nothing_when_its_time_is_up(scene, limit):
    ann, _ = await two_members(scene)
    began = now_s()
    assert (await ann.take(max_wait=3000, **{limit: 0}), round(now_s() - began)) == ({}, 3)


@story()
async def test_a_batch_beyond_max_bytes_comes_alone(scene):
    ann, _ = await two_members(scene)
    await direct.produce(scene.core, "orders", [b"d"])
    assert await ann.take(max_bytes=1) == FIRST


@story()
async def test_a_busy_partition_does_not_starve_the_others(scene):
    await scene.core.topics.grow("orders", 3)
    await configure(scene.core, FROM_THE_START)
    for index in (0, 1, 2) * 4:
        await direct.produce(scene.core, "orders", [b"%d" % index], index)
    ann = await member_of(scene, "ann").join()
    assert {value for _ in range(3) for value in await ann.take(max_records=1)} == {
        b"0",
        b"1",
        b"2",
    }


@story()
async def test_a_wide_session_is_woken_by_its_last_partition(scene):
    await scene.core.topics.grow("orders", 1200)
    ann = await member_of(scene, "ann").join()
    polling = asyncio.create_task(ann.take(max_wait=60_000))
    await asyncio.sleep(1)
    await direct.produce(scene.core, "orders", [b"last"], 1199)
    assert await asyncio.wait_for(polling, 1) == {b"last": 1}


@story()
async def test_a_poll_ends_at_its_deadline_or_for_a_new_released_or_expired_message(scene):
    ann, bob = await two_members(scene)
    await ann.fetch()

    async def poll(max_wait, meanwhile):
        began, polling = now_s(), asyncio.create_task(bob.take(max_wait=max_wait))
        await asyncio.sleep(1)
        await meanwhile
        return await polling, round(now_s() - began)

    assert await poll(3000, moment()) == ({}, 3)
    assert await poll(9000, direct.produce(scene.core, "orders", [b"d"])) == ({b"d": 1}, 1)
    assert await poll(9000, ann.settle((0, 0, RELEASE))) == ({b"a": 2}, 1)
    assert await poll(60_000, moment()) == ({b"b": 2, b"c": 2}, 25)
    assert await ann.settle((1, 2, ACCEPT)) == "invalid_record_state"


@story()
async def test_a_renewal_keeps_a_lease_past_its_first_end(scene):
    ann, bob = await two_members(scene)
    await ann.fetch()
    await asyncio.sleep(20)
    assert await ann.settle((0, 0, RENEW), is_renew_ack=True) == "none"
    reply = await ann.fetch({ann.assigned[0]: [(1, 1, RENEW)]}, is_renew_ack=True, **NOTHING)
    assert partitions_in(reply)[0].acknowledge_error_code == 0
    await asyncio.sleep(20)
    assert await bob.take() == {b"c": 2}
    assert await ann.settle((0, 1, ACCEPT)) == "none"


@story()
async def test_a_renewal_must_be_announced_fetch_nothing_and_be_allowed(scene):
    ann, _ = await two_members(scene, {"share.renew.acknowledge.enable": "false"})
    await ann.fetch()
    assert await ann.settle((0, 0, RENEW)) == "invalid_request"
    assert (await ann.fetch(is_renew_ack=True)).error_code.name == "invalid_request"
    assert await ann.settle((0, 0, RENEW), is_renew_ack=True) == "invalid_record_state"


@pytest.mark.parametrize(
    ("last", "code"),
    [
        ((2, 1, ACCEPT), "invalid_request"),
        ((0, 1, ACCEPT), "invalid_request"),
        ((1, 2), "invalid_request"),
        ((1, 2, ACCEPT, ACCEPT, ACCEPT), "invalid_request"),
        ((1, 2, 5), "invalid_request"),
        ((1, 2**63 - 1, ACCEPT), "invalid_request"),
        ((1, 2**62, ACCEPT), "invalid_record_state"),
    ],
)
@story()
async def test_one_bad_acknowledgement_undoes_those_of_its_partition(scene, last, code):
    ann, bob = await two_members(scene)
    await ann.fetch(), await bob.fetch()
    assert await ann.settle((0, 0, ACCEPT), last) == code
    assert await bob.settle((0, 2, ACCEPT)) == "invalid_record_state"
    assert await ann.settle((0, 2, ACCEPT)) == "none"


@story()
async def test_unknown_partitions_are_reported_beside_the_others_until_they_are_forgotten(scene):
    ann, _ = await two_members(scene)
    (orders, _), stranger = ann.assigned[0], UUID(int=7)
    ann.assigned += [(orders, 5), (stranger, 0)]
    reply = await ann.fetch()
    assert delivered(reply) == FIRST
    codes = {"none", "unknown_topic_or_partition", "unknown_topic_id"}
    assert {each.error_code.name for each in partitions_in(reply)} == codes

    forgotten = [{"topic_id": key, "partitions": [0, 5]} for key in (orders, stranger)]
    await direct.produce(scene.core, "orders", [b"d"])
    assert partitions_in(await ann.fetch(forgotten_topics_data=forgotten)) == []
    assert await ann.settle((0, 2, ACCEPT)) == "none"


@story()
async def test_a_topic_that_is_made_again_is_not_read_under_its_old_id(scene):
    ann, _ = await two_members(scene)
    await ann.fetch()
    await scene.core.topics.delete("orders")
    await scene.create_topic("orders")
    await direct.produce(scene.core, "orders", [b"new"])
    (answer,) = partitions_in(await ann.fetch())
    assert (answer.error_code.name, answer.records) == ("unknown_topic_id", b"")
    assert await ann.settle((0, 0, ACCEPT)) == "unknown_topic_id"


@story()
async def test_a_session_keeps_to_its_epochs(scene):
    ann, _ = await two_members(scene)

    async def code(**fields):
        return (await ann.fetch(**fields)).error_code.name

    assert await code(share_session_epoch=1) == "share_session_not_found"
    assert await code(share_session_epoch=CLOSING) == "share_session_not_found"
    assert await code(acknowledgements={ann.assigned[0]: [(0, 0, ACCEPT)]}) == "invalid_request"
    for flaw in ({"group_id": None}, {"member_id": None}, {"member_id": "x" * 37}):
        assert await code(**flaw) == "invalid_request"
    assert await code(share_acquire_mode=2) == "invalid_request"
    assert await ann.take() == FIRST
    assert await code(share_session_epoch=2) == "invalid_share_session_epoch"
    assert await ann.settle(share_session_epoch=OPENING) == "invalid_share_session_epoch"
    assert await ann.settle((0, 0, ACCEPT)) == "none"


@pytest.mark.parametrize("api", ["fetch", "acknowledge"])
@story()
async def test_closing_a_session_takes_its_last_word_and_releases_the_rest(scene, api):
    ann, bob = await two_members(scene)
    await ann.fetch()
    ann.session_epoch = OPENING  # a new session inherits the leases
    assert await ann.take() == {}
    last_word = {ann.assigned[0]: [(0, 0, ACCEPT)]}
    assert (await getattr(ann, api)(last_word, share_session_epoch=CLOSING)).error_code == 0
    assert await bob.take() == {b"b": 2, b"c": 2}
    assert await ann.settle(share_session_epoch=2) == "share_session_not_found"


@pytest.mark.parametrize("turns", range(1, 9))
@story()
async def test_a_disconnect_at_any_point_of_a_fetch_leaves_nothing_behind(scene, turns):
    ann, bob = await two_members(scene)
    polling = asyncio.create_task(ann.fetch(max_wait=60_000))
    for _ in range(turns):
        await asyncio.sleep(0)
    context = ann.context
    ann.disconnect()
    await asyncio.wait_for(polling, 1)
    await moment()
    assert (len(sessions_of(scene.core)), context.budget.used_bytes) == (0, 0)
    assert list(await bob.take()) == ABC


@story()
async def test_a_disconnect_ends_a_poll_which_then_takes_nothing(scene):
    ann, bob = await two_members(scene)
    await ann.fetch()
    polling = asyncio.create_task(ann.take(max_wait=60_000))
    await moment()
    ann.disconnect()
    assert await asyncio.wait_for(polling, 1) == {}
    assert await bob.take(max_wait=1000) == AGAIN


@story()
async def test_after_a_power_cut_what_was_not_acknowledged_comes_again_at_once(scene):
    ann, _ = await two_members(scene)
    await ann.fetch()
    assert await ann.settle((1, 1, ACCEPT)) == "none"
    await scene.cut_power()
    assert await ann.settle((0, 0, ACCEPT)) == "share_session_not_found"
    ann.session_epoch = OPENING
    assert await ann.take() == {b"a": 2, b"c": 2}


@story({"group.share.max.share.sessions": 1})
async def test_a_session_beyond_the_limit_must_wait_for_another_to_end(scene):
    ann, bob = await two_members(scene)
    await ann.fetch()
    assert (await bob.fetch()).error_code.name == "share_session_limit_reached"
    ann.disconnect()
    assert await bob.take(max_wait=1000) == AGAIN


@story()
async def test_the_partitions_of_all_sessions_are_bounded(scene, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_PARTITIONS", 3)
    ann, bob = await two_members(scene)
    ann.assigned = bob.assigned = [*ann.assigned, (UUID(int=7), 0)]
    await ann.fetch()
    assert (await bob.fetch()).error_code.name == "share_session_limit_reached"
    await ann.fetch(share_session_epoch=CLOSING)
    assert await bob.take() == AGAIN


@story()
async def test_a_reply_shrinks_while_memory_is_short(scene):
    ann, _ = await two_members(scene)
    await ann.fetch()
    for n in range(10):
        await direct.produce(scene.core, "orders", [b"%d" % n * 40_000])
    ann.context.budget.charge("others", 1 << 30)
    assert len(await ann.take()) <= 2
    ann.context.budget.release("others")
    assert len(await ann.take()) >= 8


def test_a_client_that_hangs_up_gives_its_messages_back(siltmq_broker, client):
    topics = by_topic({(admin_requests.create_topic(client), 0): []})
    group = {"group_id": "billing", "subscribed_topic_names": ["orders"]}
    assert client.ask("share_group_heartbeat", 1, member_id="ann", **group).error_code == 0

    def take(connection, member_id, **fields):
        me = {"group_id": "billing", "member_id": member_id, "max_records": 10}
        return delivered(connection.ask("share_fetch", 2, topics=topics, **me, **fields))

    with WireClient(siltmq_broker.bootstrap_servers) as other:
        assert take(other, "ann") == {}  # the group starts at the end
        admin_requests.produce(client, ABC)
        assert take(other, "ann") == FIRST
    assert take(client, "bob", max_wait=20_000) == AGAIN


@pytest.mark.parametrize("codec", ["none", "gzip"])
@story()
async def test_a_views_member_is_never_sent_the_other_records_of_its_source(scene, codec):
    await configure(scene.core, FROM_THE_START)
    await create_view(scene.core, "v", "orders", "a")
    batch = build_batch([tagged(tag, tag.encode()) for tag in "babab"], codec=codec)
    await call(scene.core, produce_request(batch))
    ann = await member_of(scene, "ann").join("v")
    for count in 1, 2:
        reply = await ann.fetch()
        sent = parse_records(partitions_in(reply)[0].records)
        assert [(record.offset, record.value) for record in sent] == [(1, b"a"), (3, b"a")]
        assert delivered(reply) == {b"a": count}
        await ann.acknowledge(verdicts_on(reply, RELEASE))
