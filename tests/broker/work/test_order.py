import asyncio

from siltmq._broker.work import Verdict
from tests.support.direct import produce
from tests.support.simulation import SimulatedDisk, open_broker, simulated
from tests.support.work import acknowledge, acquire, keyed, receive, settle, values, working

ORDERED = {"share.ordered": "true"}


@simulated
async def test_a_key_waits_through_a_retry_and_a_restart_while_others_go_on():
    disk = SimulatedDisk(seed=1)
    broker = await working(ORDERED, disk=disk)
    await produce(broker, "t", [*keyed("a1 a2 b1 a3 b2"), b"-", b"-"])
    a1, b1, *keyless = await receive(broker)
    assert values([a1, b1, *keyless]) == "a1 b1 - -"
    await settle(broker, [a1], Verdict.RELEASE, delay_ms=9000)
    await settle(broker, [b1, *keyless])
    broker, order = await open_broker(disk.after_power_cut()), []
    for _ in range(4):
        order.append(values(found := await receive(broker, wait_ms=20_000)))
        await settle(broker, found)
    assert order == ["b2", "a1", "a2", "a3"]


@simulated
async def test_a_share_consumer_gets_one_offset_of_each_key():
    broker = await working(ORDERED)
    await produce(broker, "t", keyed("a1 b1 a2 c1 b2"))
    assert await acquire(broker) == [(0, 2, 1), (3, 4, 1)]
    assert not await acknowledge(broker, "m", (0, 1, Verdict.RELEASE), (1, 2, Verdict.ACCEPT))
    assert await acquire(broker) == [(0, 1, 2), (4, 5, 1)]


@simulated
async def test_a_key_is_found_behind_thousands_of_a_busy_one():
    broker = await working(ORDERED)
    await produce(broker, "t", keyed("a " * 2500 + "b"))
    assert values(await receive(broker) + await receive(broker)) == "a b"


@simulated
async def test_a_dead_letter_frees_its_key_and_comes_back_behind_the_one_in_flight():
    broker = await working(ORDERED)
    await produce(broker, "t", keyed("a1 a2 a3"))
    await settle(broker, await receive(broker), Verdict.REJECT)
    second = await receive(broker, wait_ms=5000)
    assert values(second) == "a2"
    await broker.work.resend("g")
    await asyncio.sleep(1)
    assert await receive(broker) == []
    await settle(broker, second)
    assert values(await receive(broker)) == "a1"
