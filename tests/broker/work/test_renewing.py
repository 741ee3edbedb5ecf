"""Leases that the broker renews."""

import asyncio

import pytest

from tests.support.direct import produce
from tests.support.simulation import simulated
from tests.support.work import keyed, receive, settle, values, working


def always():
    return asyncio.get_running_loop().time()


async def kept(broker, heard_s=always, attempt=""):
    await produce(broker, "t", keyed("a1 b1"))
    deliveries, tenure = await receive(broker), broker.work.tenure(heard_s)
    tenure.keep("g", [each.receipt for each in deliveries], attempt)
    return tenure, deliveries


@simulated
async def test_leases_are_renewed_until_they_are_dropped():
    broker = await working()
    tenure, (first, second) = await kept(broker)
    await asyncio.sleep(100)
    assert values(await receive(broker)) == ""
    tenure.drop("g", [first.receipt])
    await asyncio.sleep(31)
    assert values(await receive(broker)) == "a1"
    await settle(broker, [second])


@simulated
async def test_a_silent_consumer_loses_its_leases():
    broker, last_heard_s = await working(), always()
    await kept(broker, lambda: last_heard_s)
    await asyncio.sleep(60)
    assert values(await receive(broker)) == ""
    await asyncio.sleep(20)
    assert values(await receive(broker)) == "a1 b1"


@pytest.mark.parametrize(("is_ordered", "minutes"), [(False, 3), (True, 5)])
@simulated
async def test_a_stuck_consumer_loses_its_leases_in_the_end(monkeypatch, is_ordered, minutes):
    monkeypatch.setattr("siltmq._broker.work.renewing.MAX_TENURE_MS", 3 * 60_000)
    tries = {"share.delivery.count.limit": 3, "share.retry.backoff.ms": 60_000}
    broker = await working({"share.ordered": is_ordered} | tries)
    await kept(broker)
    await asyncio.sleep(minutes * 60)
    assert values(await receive(broker)) == ""
    await asyncio.sleep(31)
    assert values(await receive(broker)) == "a1 b1"


@simulated
async def test_a_consumer_that_leaves_has_used_a_try_and_one_that_lost_a_reply_has_not():
    broker = await working()
    tenure, _ = await kept(broker, attempt="first")
    await tenure.recall("g", "second")
    assert values(await receive(broker)) == ""
    await tenure.recall("g", "first")
    again = await receive(broker)
    tenure.keep("g", [each.receipt for each in again])
    await tenure.release()
    assert [each.deliveries for each in again + await receive(broker)] == [1, 1, 2, 2]


@simulated
async def test_a_doubted_lease_runs_out_and_can_be_recalled_until_then():
    broker = await working()
    tenure, (first, _) = await kept(broker, attempt="lost")
    tenure.doubt("g", [first.receipt])
    await asyncio.sleep(31)
    [again] = await receive(broker)
    tenure.keep("g", [again.receipt], "lost too")
    tenure.doubt("g", [again.receipt])
    await asyncio.sleep(20)
    await tenure.recall("g", "lost too")
    assert [(each.value, each.deliveries) for each in await receive(broker)] == [(first.value, 2)]
