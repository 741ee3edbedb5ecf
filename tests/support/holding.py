"""Delayed and half messages in stories."""

import asyncio

from siltmq._broker.holding import HeldQuery, Kind
from siltmq._errors import RefusedError
from tests.support import direct, handlers, simulation, transactions
from tests.support.batches import Record
from tests.support.simulation import SimulatedDisk, open_broker, virtual_clock

DELAYS = {"delay.enable": "true"}
MINUTE_MS, HOUR_MS, DAY_MS = 60_000, 3_600_000, 86_400_000


def delayed(value, delay_ms=None, *, at_ms=None, key=None, headers=()):
    wish = ("silt-deliver-at", at_ms) if delay_ms is None else ("silt-delay-ms", delay_ms)
    return Record(value, key, virtual_clock(), (*headers, (wish[0], b"%d" % wish[1])))


def half(value, group=b"shop", *, key=None, headers=()):
    return Record(value, key, virtual_clock(), (*headers, ("silt-half-group", group)))


async def delaying_broker(settings=None, topic_settings=None, partitions=1, disk=None):
    broker = await open_broker(disk or SimulatedDisk(seed=1), settings)
    await broker.topics.create("t", partitions, None, DELAYS | (topic_settings or {}))
    return broker


async def answer_in_transaction(broker, records, codec="none"):
    producer = await transactions.started(transactions.OneBroker(broker))
    reply = await handlers.call(broker, producer.produce_request("t", records, codec=codec))
    return reply.responses[0].partition_responses[0]


async def records_of(broker, topic="t", partition=0, offset=0):
    """What a consumer gets. Batches may be empty."""
    start, end = direct.bounds(broker, topic, partition)
    offset, records = max(offset, start), []
    while offset < end:
        error, batches = await direct.fetch_batches(broker, topic, offset, partition)
        if error:
            raise RefusedError(error)
        records += [r for batch in batches for r in batch.records if r.offset >= offset]
        offset = batches[-1].last_offset + 1
    return records


async def delivered(broker, topic="t", partition=0):
    return [record.value for record in await records_of(broker, topic, partition)]


async def held(broker, *kinds, topic="t", **selection):
    listing, _ = await broker.holding.select(topic, HeldQuery(kinds or [Kind.DELAYED], **selection))
    return listing.messages


async def held_values(broker, *kinds, **selection):
    return [message.value for message in await held(broker, *kinds, **selection)]


def header(record, name):
    return int(dict(record.headers)[name])


def step_clock(monkeypatch):
    """Returns a function that moves the wall clock, while the loop's own time goes on as it was."""

    def step(ms):
        monkeypatch.setattr(simulation, "EPOCH_MS", simulation.EPOCH_MS + ms)

    return step


async def sleep_until(time_ms):
    await asyncio.sleep(max(0, time_ms - virtual_clock()) / 1000)
