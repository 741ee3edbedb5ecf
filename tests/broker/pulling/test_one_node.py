"""Groups that pull: their members, offsets, locks and retries, beside other kinds of group."""

import asyncio
from types import SimpleNamespace

from siltmq._broker.groups import queue_locks
from siltmq._broker.messages.reading import Want
from siltmq._broker.pulling import members, positions
from siltmq._broker.pulling.retrying import Failure, Spot
from siltmq._broker.work.letters import Death
from siltmq._errors import ErrorCode
from siltmq._records.batch import NewRecord
from tests.support.access import make_tenant
from tests.support.direct import produce
from tests.support.group_stories import moment, refused, story
from tests.support.pulling import attend
from tests.support.simulation import simulated, virtual_clock
from tests.support.traces import keyed, told, traced_broker
from tests.support.work import configure

ORDERS = ("orders", 0)


def note(scene, offset):
    scene.core.pulling.positions.note("billing", scene.core.topics.require("orders"), 0, offset)


def lock(scene, client_id):
    return scene.core.pulling.locks.lock("billing", client_id, [scene.queue_id("orders")])


@story()
async def test_a_member_goes_when_its_last_line_closes_or_falls_silent(scene):
    roster = scene.core.pulling.members
    first, second = await attend(scene.core, "ann"), await attend(scene.core, "ann")
    bob = await attend(scene.core, "bob")
    roster.hang_up(first)
    assert await roster.ids_of("billing") == ["ann", "bob"]
    for _ in range(3):
        await asyncio.sleep(39)
        await attend(scene.core, "bob", line=bob)
    assert (await roster.ids_of("billing"), len(bob.notices)) == (["ann", "bob"], 1)
    await asyncio.sleep(15)
    assert (await roster.ids_of("billing"), len(bob.notices)) == (["bob"], 2)
    roster.hang_up(second)
    roster.hang_up(bob)
    assert await roster.groups() == {}


@story({"group.max.size": 2})
async def test_members_and_their_subscriptions_are_bounded(scene, monkeypatch):
    monkeypatch.setattr(members, "MAX_BYTES", 4500)
    await attend(scene.core, "ann")
    bob = await attend(scene.core, "bob")
    with refused(ErrorCode.POLICY_VIOLATION):
        await attend(scene.core, "cat")
    await attend(scene.core, "cat", "audit")
    with refused(ErrorCode.POLICY_VIOLATION):
        await attend(scene.core, "dan", "audit")
    scene.core.pulling.members.hang_up(bob)
    await attend(scene.core, "dan", "audit")


@story()
async def test_one_tenants_members_leave_room_for_anothers(scene, monkeypatch):
    monkeypatch.setattr(members, "MAX_BYTES", 10_000)
    await make_tenant(scene.core, "acme")
    lines = [await attend(scene.core, f"c{number}", "@acme:g") for number in range(6)]
    with refused(ErrorCode.POLICY_VIOLATION):
        await attend(scene.core, "c6", "@acme:g")
    with refused(ErrorCode.POLICY_VIOLATION):  # nor as the same member over further lines
        for _ in range(2):
            await attend(scene.core, "c0", "@acme:g")
    scene.core.pulling.members.hang_up(await attend(scene.core, "ann"))
    scene.core.pulling.members.hang_up(lines[1])
    await attend(scene.core, "c6", "@acme:g")


@story()
async def test_one_tenants_locks_leave_room_for_anothers_also_after_a_restart(scene, monkeypatch):
    monkeypatch.setattr(queue_locks, "MAX_LOCKS", 10)
    await make_tenant(scene.core, "acme")
    assert len(await scene.core.pulling.locks.lock("@acme:g", "ann", range(20))) == 8
    await scene.restart()
    locks = scene.core.pulling.locks
    assert await locks.lock("@acme:h", "ann", [1]) == []
    await locks.unlock("@acme:g", "ann", [0])
    assert await locks.lock("@acme:h", "ann", [1, 2]) == [1]
    assert await lock(scene, "bob")


@story()
async def test_one_tenants_offsets_on_pulls_leave_room_for_anothers(scene, monkeypatch):
    monkeypatch.setattr(positions, "MAX_WAITING", 10)
    await make_tenant(scene.core, "acme")
    topic = await scene.core.topics.create("@acme:t", 20, None, {})
    for partition in range(20):
        scene.core.pulling.positions.note("@acme:g", topic, partition, 0)
    note(scene, 7)
    assert await scene.core.pulling.positions.fetch("billing") == {ORDERS: 7}


@story()
async def test_offsets_on_pulls_share_one_write_a_second_and_outlast_a_stop(scene):
    journal = scene.groups.journal
    before = journal.next_offset
    for offset in range(250):
        note(scene, offset)
        await asyncio.sleep(0.01)
    assert (journal.next_offset - before, scene.offsets()["orders"] > 190) == (2, True)
    await scene.restart()
    assert scene.offsets() == {"orders": 249}


@story()
async def test_an_offset_that_was_answered_outlasts_a_power_cut_and_an_earlier_note(scene):
    note(scene, 9)
    await scene.core.pulling.positions.store("billing", {ORDERS: 4})
    await scene.cut_power()
    assert await scene.core.pulling.positions.fetch("billing") == {ORDERS: 4}


@story()
async def test_an_offset_that_cannot_be_stored_is_not_answered_with_success(scene):
    scene.break_disk()
    with refused(ErrorCode.NOT_LEADER_OR_FOLLOWER):
        await scene.core.pulling.positions.store("billing", {ORDERS: 4})


@story()
async def test_a_waiting_offset_does_not_reach_a_topic_that_is_made_anew(scene):
    note(scene, 9)
    await scene.core.topics.delete("orders")
    await scene.create_topic("orders")
    assert await scene.core.pulling.positions.fetch("billing") == {}


@story()
async def test_offsets_expire_only_without_members(scene):
    line = await attend(scene.core, "ann")
    await scene.core.pulling.positions.store("billing", {ORDERS: 4})
    scene.skip_minutes(8 * 24 * 60)
    await scene.groups.expire()
    assert scene.offsets() == {"orders": 4}
    scene.core.pulling.members.hang_up(line)
    await moment()
    await scene.groups.expire()
    assert scene.offsets() == {}


@story()
async def test_a_member_holds_back_retention_before_its_first_offset(scene):
    async def is_consumed():
        return bool(await scene.groups.consumed_offsets([scene.core.topics.get("orders")]))

    await scene.commit(9, group_id="audit")
    await attend(scene.core, "ann", "news", broadcast=True)
    assert await is_consumed()
    await attend(scene.core, "ann")
    assert not await is_consumed()


@story()
async def test_nobody_else_joins_moves_or_deletes_a_group_while_it_is_pulled(scene):
    await attend(scene.core, "ann")
    await scene.core.pulling.positions.store("billing", {ORDERS: 4})
    with refused(ErrorCode.INCONSISTENT_GROUP_PROTOCOL):
        await scene.consumer("kafka").join()
    assert await scene.commit(0) == {ORDERS: ErrorCode.UNKNOWN_MEMBER_ID}
    assert await scene.groups.membership.delete(["billing"]) == {
        "billing": ErrorCode.NON_EMPTY_GROUP
    }
    with refused(ErrorCode.NON_EMPTY_GROUP):
        await scene.groups.offsets.delete("billing", [ORDERS])
    with refused(ErrorCode.NON_EMPTY_GROUP):
        await scene.core.pulling.delete("billing")
    await attend(scene.core, "ann", "new")
    with refused(ErrorCode.GROUP_ID_NOT_FOUND):
        await scene.groups.membership.open_share("new")

    await scene.core.pulling.leave("billing", "ann")
    await scene.stable("kafka")
    assert scene.offsets() == {"orders": 4}


@story()
async def test_a_group_of_another_kind_is_not_disturbed_by_members_that_pull(scene):
    (kafka,) = await scene.stable("kafka")
    await scene.groups.membership.open_share("work")
    for group in ("billing", "work"):
        await attend(scene.core, "ann", group)
        with refused(ErrorCode.INCONSISTENT_GROUP_PROTOCOL):
            await scene.core.pulling.members.ids_of(group)
        with refused(ErrorCode.INCONSISTENT_GROUP_PROTOCOL):
            await scene.core.pulling.positions.store(group, {ORDERS: 4})
    await kafka.join()
    await kafka.sync({kafka: b""})
    assert await kafka.commit(2) == {}
    kafka.leave()
    assert await scene.core.pulling.members.ids_of("billing") == ["ann"]


@story()
async def test_a_lock_lasts_a_minute_from_its_renewal_or_from_a_restart(scene):
    assert await lock(scene, "ann")
    await asyncio.sleep(50)
    assert await lock(scene, "ann")
    await asyncio.sleep(59)
    assert not await lock(scene, "bob")
    await scene.cut_power()
    await asyncio.sleep(59)
    assert not await lock(scene, "bob")
    await asyncio.sleep(2)
    assert await lock(scene, "bob")
    await scene.cut_power()
    assert (await lock(scene, "ann"), bool(await lock(scene, "bob"))) == ([], True)


@story()
async def test_a_lock_that_was_given_up_or_has_lapsed_is_free_after_a_restart(scene):
    await lock(scene, "ann")
    await scene.core.pulling.locks.unlock("billing", "ann", [scene.queue_id("orders")])
    await scene.cut_power()
    assert await lock(scene, "bob")
    await asyncio.sleep(61)
    await scene.groups.expire()
    await scene.cut_power()
    assert await lock(scene, "ann")


@story()
async def test_a_late_unlock_spares_a_lock_that_was_renewed_since(scene):
    await lock(scene, "ann")
    await asyncio.sleep(1)
    await scene.groups.locks.unlock("billing", "ann", [scene.queue_id("orders")], 2.0)
    assert not await lock(scene, "bob")


@story()
async def test_a_lock_that_cannot_be_stored_is_not_granted_on_asking_again(scene):
    scene.break_disk()
    for _ in range(2):
        with refused(ErrorCode.NOT_LEADER_OR_FOLLOWER):
            await lock(scene, "ann")


@simulated
async def test_a_retry_comes_after_its_delay_and_is_part_of_the_messages_trace():
    broker = await traced_broker({"auto.create.topics.enable": False})
    retries, client = broker.pulling.retries, SimpleNamespace(client_id="c", client_host="h")
    await produce(broker, "orders", [keyed(b"k")])
    copy = NewRecord(virtual_clock(), b"k", b"v")
    failure = Failure("g", copy, 1, Spot(broker.topics.require("orders"), 0, 0), client)

    began_ms, (topic, _, _) = virtual_clock(), await retries.retry(failure, 10_000)
    assert (await broker.reader.read(topic, 0, Want(0, 1, 0, 60_000))).records == 1
    assert 10_000 <= virtual_clock() - began_ms < 10_500
    buried = await retries.bury(failure, Death("orders", 0, 0, "g", 1, "why", "", 0))

    assert (topic.name, buried.topic.name) == ("retry.g", "dlq.g")
    steps = [line.split()[0] for line in await told(broker, b"k")]
    assert steps == ["stored", "retried", "dead-lettered"]


@story()
async def test_a_groups_settings_for_retries_count(scene):
    retries = scene.core.pulling.retries
    assert (retries.max_deliveries("g"), retries.backoff_ms("g", 1)) == (17, None)
    own = {"share.delivery.count.limit": 3, "share.retry.backoff.ms": "1s,2s"}
    await configure(scene.core, own | {"errors.deadletterqueue.topic.name": "morgue"})
    assert [retries.backoff_ms("g", times) for times in (1, 2, 3)] == [1000, 2000, 2000]
    assert (retries.max_deliveries("g"), (await retries.open_dead_letters("g")).name) == (
        3,
        "morgue",
    )
