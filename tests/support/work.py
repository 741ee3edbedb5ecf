"""A broker with a topic `t`, and a group `g` that works on it from the start."""

import asyncio

from siltmq._broker.work import Acknowledgement, Verdict
from siltmq._errors import RefusedError
from tests.support.batches import Record
from tests.support.direct import fetch
from tests.support.simulation import SimulatedDisk, open_broker, virtual_clock

T0 = ("t", 0)


async def configure(broker, settings, group="g"):
    given = {key: str(value) for key, value in settings.items()}
    await broker.configure_group(group, lambda old: {**old, **given}, False)


async def working(settings=None, *, partitions=1, topic=None, disk=None, broker=None):
    broker = await open_broker(disk or SimulatedDisk(seed=1), broker)
    await broker.topics.create("t", partitions, None, topic or {})
    await configure(broker, {"share.auto.offset.reset": "earliest", **(settings or {})})
    await broker.groups.membership.open_share("g")
    return broker


async def leap(seconds):
    """As a sleep, but periodic work runs once and not thousands of times."""
    asyncio.get_running_loop()._skipping.now += seconds
    await asyncio.sleep(0.1)


def keyed(text):
    """Records from words such as `a1`, whose key is the first letter."""
    return [Record(w.encode(), key=w[:1].encode(), timestamp=virtual_clock()) for w in text.split()]


def numbered(count):
    return [b"%d" % number for number in range(count)]


async def receive(broker, count=100, topic="t", group="g", **options):
    return await broker.work.receive(group, topic, max_messages=count, **options)


def values(deliveries):
    return " ".join(each.value.decode() for each in deliveries)


async def outcomes(broker, deliveries, verdict=Verdict.ACCEPT, group="g", **options):
    receipts = [getattr(each, "receipt", each) for each in deliveries]
    answers = await broker.work.settle(group, receipts, verdict, **options)
    return [answer and answer.code for answer in answers]


async def settle(broker, deliveries, verdict=Verdict.ACCEPT, **options):
    assert deliveries
    assert not any(await outcomes(broker, deliveries, verdict, **options))


async def acquire(broker, holder="m", count=500, partition=T0, **options):
    """The ranges, as a share consumer gets them."""
    options = {"max_bytes": 1 << 20, **options}
    found = await broker.work.acquire("g", holder, [partition], max_records=count, **options)
    if isinstance(acquired := found.get(partition), RefusedError):
        raise acquired
    return acquired.ranges if acquired else []


async def acknowledge(broker, holder, *ranges):
    """Returns the code of a refusal."""
    wanted = {T0: [Acknowledgement(*each) for each in ranges]}
    refusal = (await broker.work.acknowledge("g", holder, wanted)).get(T0)
    return refusal and refusal.code


async def records_in(broker, topic):
    return (await fetch(broker, topic, 0))[1] if broker.topics.get(topic) else []
