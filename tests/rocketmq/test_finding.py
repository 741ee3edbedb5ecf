"""Both kinds of id, while the messages behind them move."""

import asyncio

import pytest

from siltmq._broker.holding import Event
from siltmq._broker.messages.lookup import Query
from siltmq._records.batch import NewRecord
from siltmq._rocketmq import finding, ids
from siltmq._rocketmq.message import Hold, Message, to_record
from tests.storage.tiers.stories import UNTIL_COLD_S, UNTIL_WARM_S, Site, mark
from tests.support.access import admin_of
from tests.support.direct import shard_of
from tests.support.simulation import SimulatedDisk, open_broker, simulated, virtual_clock


async def send(broker, body, hold=None, topic="t", partition=0, tag=""):
    """Its id is its body. Returns the physical offset that a producer is told."""
    found, message = broker.topics.require(topic), Message(body, body.decode(), tag)
    record = to_record(message, virtual_clock(), hold)
    offset = await broker.sender.send(found, partition, [record], may_hold=True)
    return ids.physical_offset(found.queue_id(partition), offset)


async def body_at(broker, physical):
    found = await finding.message_sent_to(broker, admin_of(broker), physical)
    return found and found.record.value


async def bodies_with(broker, key, topic="t"):
    matching = finding.messages_matching(broker, broker.topics.require(topic), Query(key=key))
    return [found.record.value async for found in matching]


async def broker_with_topic(overrides=None):
    broker = await open_broker(SimulatedDisk())
    await broker.topics.create("t", 2, None, overrides or {})
    return broker


@simulated
async def test_ids_find_their_messages_after_restarts_and_settling_and_on_every_tier():
    site = await Site().start()
    await site.create("t", 2)
    sent = {b"M%d" % n: await send(site.broker, b"M%d" % n, partition=n % 2) for n in range(6)}
    sent[mark("t", 0, 0)] = await send(site.broker, mark("t", 0, 0))
    sent[b"LATE"] = await send(site.broker, b"LATE", Hold(delay_ms=1000))
    topic = site.broker.topics.require("t")
    offset = await site.broker.sender.send(topic, 1, [NewRecord(virtual_clock(), None, b"kafka")])
    derived_id = ids.derived_id(topic, 1, offset)

    async def assert_found():
        for body, physical in sent.items():
            assert await body_at(site.broker, physical) == body
            assert await bodies_with(site.broker, body) == [body]
        topic = site.broker.topics.require("t")
        found = await finding.message_with_derived_id(site.broker, topic, derived_id)
        assert found.record.value == b"kafka"

    await asyncio.sleep(2)
    for wait_s, tiers in (0, {"hot"}), (UNTIL_WARM_S, {"warm"}), (UNTIL_COLD_S, {"cold"}):
        await asyncio.sleep(wait_s)
        assert site.tiers_holding("t") == tiers
        await assert_found()
        await site.restart()
        await assert_found()
    await site.restart(loses_index=True)
    await assert_found()


@pytest.mark.parametrize("verdict", [None, Event.CANCELLED])
@simulated
async def test_a_delayed_messages_offset_finds_it_while_it_waits_and_after_it_has_come(verdict):
    broker = await broker_with_topic()
    await send(broker, b"other", Hold(delay_ms=60_000), partition=1)
    physical = await send(broker, b"late", Hold(delay_ms=60_000))
    await send(broker, b"next")
    assert (await finding.message_sent_to(broker, admin_of(broker), physical)).is_held
    assert await finding.message_at(broker, admin_of(broker), physical) is None
    assert await bodies_with(broker, b"late") == []
    if verdict:
        assert await broker.holding.cancel_key("t", b"late") == 1
    await asyncio.sleep(61)
    assert await body_at(broker, physical) == (None if verdict else b"late")
    assert await bodies_with(broker, b"late") == ([] if verdict else [b"late"])


@pytest.mark.parametrize(("verdict", "body"), [(Event.COMMITTED, b"h"), (Event.ROLLED_BACK, None)])
@simulated
async def test_a_half_message_is_found_only_once_it_is_committed(verdict, body):
    broker = await broker_with_topic()
    physical = await send(broker, b"h", Hold(half_group="shop"))
    assert (await body_at(broker, physical), await bodies_with(broker, b"h")) == (None, [])
    await broker.holding.resolve("t", 0, 0, verdict)
    assert await body_at(broker, physical) == body
    assert await bodies_with(broker, b"h") == ([body] if body else [])


@simulated
async def test_a_view_has_physical_offsets_of_its_own_and_finds_only_its_matches():
    broker = await broker_with_topic()
    await broker.topics.create("v", None, None, {"view.source": "t", "view.filter": "paid"})
    await send(broker, b"no")
    await send(broker, b"yes", tag="paid")
    await send(broker, b"waits", Hold(delay_ms=60_000))
    topic, view = map(broker.topics.require, "tv")
    offsets = [ids.physical_offset(view.queue_id(0), offset) for offset in range(3)]
    assert [await body_at(broker, each) for each in offsets] == [None, b"yes", None]
    assert (await finding.message_at(broker, admin_of(broker), offsets[1])).topic.name == "v"
    assert ids.derived_id(view, 0, 1) == ids.derived_id(topic, 0, 1)


@simulated
async def test_ids_of_a_deleted_topic_and_made_up_ones_find_nothing():
    broker = await broker_with_topic()
    old = await send(broker, b"old")
    derived_id = ids.derived_id(broker.topics.require("t"), 0, 0)
    await broker.topics.delete("t")
    topic = await broker.topics.create("t", 2, None, {})
    new = await send(broker, b"new")
    await send(broker, b"half", Hold(half_group="shop"))
    buckets = list(shard_of(broker, "t").state.buckets.by_queue)
    assert buckets
    made_up = [ids.physical_offset(queue % 2**31, 0) for queue in (0, 2**31 - 1, *buckets)]
    for physical in old, new + 2, new + 2**49, -1, 2**63 - 1, *made_up:
        assert await body_at(broker, physical) is None
    for each in derived_id, ids.derived_id(topic, 0, 2**63 - 1), ids.derived_id(topic, 0, 2**63):
        assert await finding.message_with_derived_id(broker, topic, each) is None
