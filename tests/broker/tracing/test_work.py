import asyncio

from siltmq._broker.work import Verdict
from tests.support import direct
from tests.support.group_stories import story
from tests.support.share_requests import ACCEPT, FROM_THE_START, member_of
from tests.support.share_requests import configure as configure_share
from tests.support.simulation import simulated, virtual_clock
from tests.support.traces import TRACED, journey_of, keyed, lines, told
from tests.support.views import tagged
from tests.support.work import receive, settle, working

TRIES = {"share.delivery.count.limit": 3, "share.retry.backoff.ms": "5s"}


@simulated
async def test_a_message_is_retried_dead_lettered_resent_and_acknowledged():
    broker = await working(TRIES, topic=TRACED)
    await direct.produce(broker, "t", [keyed(b"k")])
    await settle(broker, await receive(broker, client="till"), Verdict.RELEASE, reason="no funds")
    retry_ms = virtual_clock() + 5000
    leased = await receive(broker, wait_ms=10_000, lease_ms=1000)
    await settle(broker, leased, Verdict.RENEW, delay_ms=2000)
    await asyncio.sleep(3)
    await settle(broker, await receive(broker, wait_ms=10_000), Verdict.RELEASE)
    await asyncio.sleep(1)
    assert (await broker.work.resend("g")).resent == 1
    await settle(broker, await receive(broker))

    journey = await journey_of(broker, b"k", "t")
    assert lines(journey) == [
        "stored",
        *("delivered g #1", "retried g #1"),
        *("delivered g #2", "extended g #2", "retried g #2"),
        *("delivered g #3", "dead-lettered g #3 -> dlq.g/0-0"),
        *("resent g", "delivered g #1", "acknowledged g #1"),
    ]
    retried = journey.happenings[2].detail
    assert (retried.client, retried.reason) == ("till", "released: no funds")
    assert abs(retried.until_ms - retry_ms) < 100
    assert await journey_of(broker, b"k", "dlq.g") == journey


@simulated
async def test_a_dead_letter_whose_original_is_gone_goes_on_where_it_is_published_again():
    broker = await working(topic=TRACED | {"retention.ms": "10m"})
    await direct.produce(broker, "t", [keyed(b"k")])
    await settle(broker, await receive(broker), Verdict.REJECT)
    await asyncio.sleep(1000)
    assert (await broker.work.resend("g", republish=True)).republished == 1
    await settle(broker, await receive(broker))
    assert await told(broker, b"k", "t") == [
        *("stored", "delivered g #1", "dead-lettered g #1 -> dlq.g/0-0"),
        *("resent g -> t/0-1", "delivered g #1", "acknowledged g #1"),
    ]


@simulated
async def test_what_a_receivers_filter_passes_over_is_neither_delivered_nor_acknowledged():
    broker = await working(topic=TRACED)
    await direct.produce(broker, "t", [tagged(tag) for tag in "aba"])
    await settle(broker, await receive(broker, matching="a"))
    await asyncio.sleep(60)  # and the group's progress is saved
    done = ["stored", "delivered g #1", "acknowledged g #1"]
    assert [await told(broker, f"0-{n}", "t") for n in range(3)] == [done, ["stored"], done]


@story()
async def test_a_share_consumer_is_shown_with_its_group_and_host(scene):
    await scene.core.topics.configure("orders", lambda old: TRACED)
    await configure_share(scene.core, FROM_THE_START)
    await direct.produce(scene.core, "orders", [b"v"])
    member = await member_of(scene, "ann").join()
    await member.beat()
    assert await member.take() == {b"v": 1}
    assert await member.settle((0, 0, ACCEPT)) == "none"
    details = [each.detail for each in (await journey_of(scene.core, "0-0")).happenings]
    assert [(each.step, each.group, each.host) for each in details[1:]] == [
        ("delivered", "billing", "client"),
        ("acknowledged", "billing", ""),
    ]
