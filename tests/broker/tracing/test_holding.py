import asyncio

from siltmq._broker.holding import Event
from tests.support import direct
from tests.support.cluster.world import World
from tests.support.cluster.world import simulated as simulated_cluster
from tests.support.data_requests import fetch_request
from tests.support.handlers import call
from tests.support.holding import DELAYS, delayed, delaying_broker, half
from tests.support.simulation import simulated, virtual_clock
from tests.support.traces import TRACED, journey_of, keyed, lines, told


async def consume(broker, end):
    await call(broker, fetch_request({0: 0}, "t"))
    await direct.commit_offset(broker, "g", "t", end)


@simulated
async def test_a_delayed_message_is_followed_from_either_offset_and_not_read_while_it_is_held():
    broker, due_ms = await delaying_broker(None, TRACED), virtual_clock() + 5000
    await direct.produce(broker, "t", [delayed(b"v", at_ms=due_ms, key=b"k"), keyed(b"other")])
    await consume(broker, 2)
    journey = await journey_of(broker, b"k", "t")
    assert (lines(journey), journey.key, journey.notes) == (["stored", "delayed"], b"k", [])
    assert journey.happenings[1].detail.until_ms == due_ms
    assert await told(broker, b"other", "t") == ["stored", "delivered", "acknowledged g"]

    await asyncio.sleep(6)
    await consume(broker, 3)
    journey = await journey_of(broker, b"k", "t")
    assert lines(journey) == ["stored", "delayed", "due -> t/0-2", "delivered", "acknowledged g"]
    assert (journey.start.id, journey.notes) == ("0-0", [])
    assert 0 <= journey.happenings[2].time_ms - due_ms < 50
    assert [await journey_of(broker, each, "t") for each in ("0-0", "0-2")] == [journey] * 2


@simulated
async def test_a_cancelled_message_is_still_found_by_each_of_its_keys():
    broker = await delaying_broker(None, TRACED)
    message = delayed(b"v", 60_000, key=b"k", headers=[("silt-keys", b"ann bob")])
    await direct.produce(broker, "t", [message])
    assert await broker.holding.cancel_key("t", b"k") == 1
    for key in (b"k", b"ann", b"bob"):
        assert await told(broker, key, "t") == ["stored", "delayed", "cancelled"]


@simulated
async def test_half_messages_are_checked_parked_committed_and_rolled_back():
    broker = await delaying_broker({"half.max.checks": 2}, TRACED)
    await direct.produce(broker, "t", [half(b"v", key=key) for key in (b"yes", b"no", b"quiet")])
    await broker.holding.resolve("t", 0, 0, Event.COMMITTED)
    await broker.holding.resolve("t", 0, 1, Event.ROLLED_BACK)
    for _ in range(2):
        assert len(await broker.holding.take_checks(b"shop", 10, 120_000)) == 1
    await asyncio.sleep(300)
    assert [(await told(broker, key, "t"))[1:] for key in (b"yes", b"no", b"quiet")] == [
        ["prepared shop", "committed shop -> t/0-3"],
        ["prepared shop", "rolled-back"],
        ["prepared shop", "checked shop #1", "checked shop #2", "parked shop #2"],
    ]


@simulated
async def test_a_message_that_was_held_before_tracing_began_is_found_and_followed():
    broker = await delaying_broker()
    await direct.produce(broker, "t", [delayed(b"v", 5000, key=b"k"), keyed(b"other")])
    await broker.topics.configure("t", lambda old: old | TRACED)
    await consume(broker, 2)
    journey = await journey_of(broker, b"k", "t")
    assert (journey.start.id, lines(journey)) == ("0-0", [])
    assert journey.notes[-1] == "it is still held"
    await asyncio.sleep(6)
    assert await told(broker, b"k", "t") == ["due -> t/0-2"]


@simulated
async def test_the_origin_header_joins_a_journey_whose_link_was_lost():
    broker = await delaying_broker(None, TRACED)
    await direct.produce(broker, "t", [delayed(b"v", 5000, key=b"k")])
    await broker.topics.configure("t", lambda old: DELAYS)
    await asyncio.sleep(6)
    await broker.topics.configure("t", lambda old: old | TRACED)
    await consume(broker, 2)
    assert await told(broker, b"k", "t") == ["stored", "delayed", "delivered", "acknowledged g"]


@simulated_cluster
async def test_a_message_that_comes_due_after_a_failover_has_one_journey_over_two_nodes():
    world = await World().start(1, 2, 3)
    await world.create("t", settings=TRACED | DELAYS)
    await world.produce("t", [delayed(b"v", 10_000, key=b"k")])
    await asyncio.sleep(1)
    world.cut_power(first := world.leader_of("t"))
    await asyncio.sleep(15)
    journey = await world.on(world.any_node(), lambda broker: journey_of(broker, b"k", "t"), 40)
    assert lines(journey) == ["stored", "delayed", "due -> t/0-1"]
    assert [each.node for each in journey.happenings] == [first, first, world.leader_of("t")]
