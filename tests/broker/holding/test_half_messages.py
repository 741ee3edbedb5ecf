import asyncio
from itertools import pairwise

import pytest

from siltmq._broker.holding import Event, Kind
from siltmq._errors import ErrorCode, RefusedError
from siltmq._storage.holding import courier
from tests.support import direct
from tests.support.holding import (
    DAY_MS,
    answer_in_transaction,
    delayed,
    delaying_broker,
    delivered,
    half,
    held,
    held_values,
    records_of,
    step_clock,
)
from tests.support.simulation import SimulatedDisk, open_broker, simulated, virtual_clock


async def checks(broker, group=b"shop", wait_ms=0, limit=10):
    return [(m.value, m.checks) for m in await broker.holding.take_checks(group, limit, wait_ms)]


async def refusal_of(broker, offset, verdict):
    with pytest.raises(RefusedError) as refusal:
        await broker.holding.resolve("t", 0, offset, verdict)
    return refusal.value.code, str(refusal.value)


@simulated
async def test_it_is_unseen_until_its_commit_and_gone_after_a_rollback():
    broker = await delaying_broker()
    await direct.produce(broker, "t", [half(b"yes", key=b"k"), half(b"no"), b"plain"])
    assert await delivered(broker) == [b"plain"]
    assert await held_values(broker, Kind.HALF) == [b"yes", b"no"]
    assert await held(broker, Kind.DELAYED) == []
    await broker.holding.resolve("t", 0, 1, Event.ROLLED_BACK)
    await broker.holding.resolve("t", 0, 0, Event.COMMITTED)
    _, record = await records_of(broker)
    assert (record.offset, record.key, record.value) == (3, b"k", b"yes")
    assert "silt-half-group" not in dict(record.headers)
    assert await checks(broker, wait_ms=60_000) == []


@simulated
async def test_a_verdict_can_be_repeated_and_not_reversed():
    broker = await delaying_broker(disk=(disk := SimulatedDisk(seed=1)))
    await direct.produce(
        broker, "t", [half(b"yes"), half(b"no"), half(b"open"), delayed(b"d", DAY_MS)]
    )
    verdicts = [(0, Event.COMMITTED), (1, Event.ROLLED_BACK)]
    await asyncio.gather(*(broker.holding.resolve("t", 0, *each) for each in verdicts * 3))
    broker = await open_broker(disk.after_power_cut())
    for each in verdicts:
        await broker.holding.resolve("t", 0, *each)
    for offset, verdict, why in [
        (0, Event.ROLLED_BACK, "the message has been committed"),
        (1, Event.COMMITTED, "the message has been rolled back"),
        (2, Event.CANCELLED, "it is a half message; commit it or roll it back"),
        (3, Event.COMMITTED, "it is a delayed message, which can only be cancelled"),
    ]:
        assert await refusal_of(broker, offset, verdict) == (ErrorCode.INVALID_TXN_STATE, why)
    assert (await refusal_of(broker, 77, Event.COMMITTED))[0] == ErrorCode.RESOURCE_NOT_FOUND
    assert await delivered(broker) == [b"yes"]


@simulated
async def test_a_quiet_producers_group_is_asked_15_times_and_then_the_message_is_parked():
    broker = await delaying_broker()
    sent_ms, asked_s = virtual_clock(), []
    await direct.produce(broker, "t", [half(b"x")])
    while found := await checks(broker, wait_ms=60_000):
        assert found == [(b"x", len(asked_s) + 1)]
        asked_s.append((virtual_clock() - sent_ms) / 1000)
    assert len(asked_s) == 15
    assert 6 <= asked_s[0] < 6.5
    assert all(30 <= later - each < 30.5 for each, later in pairwise(asked_s))
    assert await held(broker, Kind.HALF) == []
    assert [(m.value, m.checks) for m in await held(broker, Kind.PARKED)] == [(b"x", 15)]
    await broker.holding.resolve("t", 0, 0, Event.COMMITTED)
    assert (await delivered(broker), await held(broker, Kind.PARKED)) == ([b"x"], [])


@simulated
async def test_none_is_given_up_while_its_group_has_nobody_to_ask(monkeypatch):
    broker = await delaying_broker({"half.max.checks": 1}, {"retention.ms": "1h"})
    await direct.produce(
        broker, "t", [half(b"a"), half(b"theirs", b"bank"), half(b"b"), half(b"c")]
    )
    for _ in range(3):
        step_clock(monkeypatch)(200 * DAY_MS)
        await asyncio.sleep(40)
    await broker.holding.resolve("t", 0, 2, Event.ROLLED_BACK)
    assert await checks(broker, limit=1) == [(b"a", 1)]
    assert await checks(broker) == [(b"c", 1)]
    assert await checks(broker) == []
    assert await checks(broker, b"bank") == [(b"theirs", 1)]


@simulated
async def test_a_first_check_that_is_far_ahead_is_waited_for_and_then_made(monkeypatch):
    broker, step = await delaying_broker({"half.max.checks": 1}), step_clock(monkeypatch)
    far = (("silt-half-check-ms", b"%d" % (100 * DAY_MS)),)
    await direct.produce(broker, "t", [half(b"x", headers=far)])
    step(100 * DAY_MS - 20_000)
    assert await checks(broker, wait_ms=19_000) == []
    assert await checks(broker, wait_ms=2000) == [(b"x", 1)]


@simulated
async def test_two_producers_that_ask_at_once_never_get_the_same_message():
    broker = await delaying_broker()
    await direct.produce(broker, "t", [half(b"%d" % n) for n in range(9)])
    answers = await asyncio.gather(*(checks(broker, wait_ms=9000, limit=3) for _ in range(4)))
    assert sorted(int(value) for answer in answers for value, _ in answer) == list(range(9))


@simulated
async def test_a_committed_message_still_waits_for_its_delay_and_can_be_cancelled():
    broker, later = await delaying_broker(), (("silt-delay-ms", b"60000"),)
    await direct.produce(broker, "t", [half(b"a", headers=later), half(b"b", headers=later)])
    for offset in (0, 1, 1):
        await broker.holding.resolve("t", 0, offset, Event.COMMITTED)
    await broker.holding.resolve("t", 0, 1, Event.CANCELLED)
    await asyncio.sleep(59)
    assert (await delivered(broker), await held_values(broker)) == ([], [b"a"])
    await asyncio.sleep(2)
    assert await delivered(broker) == [b"a"]


@simulated
async def test_past_the_limit_on_groups_a_message_is_parked_and_not_lost(monkeypatch):
    monkeypatch.setattr(courier, "MAX_ASKED_GROUPS", 1)
    broker = await delaying_broker()
    for value, group in [(b"a", b"one"), (b"b", b"two"), (b"c", b"one")]:
        await direct.produce(broker, "t", [half(value, group)])
        await asyncio.sleep(7)
    assert await held_values(broker, Kind.PARKED) == [b"b"]
    assert await checks(broker, b"one") == [(b"a", 1), (b"c", 1)]


@simulated
async def test_a_transaction_cannot_have_one():
    answer = await answer_in_transaction(await delaying_broker(), [half(b"x")])
    assert answer.error_message == "a transaction can't have a half message"
