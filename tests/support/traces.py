"""Traced topics, and their journeys as lines that a test can compare."""

from tests.support.batches import Record
from tests.support.simulation import SimulatedDisk, open_broker, virtual_clock

TRACED = {"trace.enable": "true"}


async def traced_broker(settings=None, disk=None, partitions=1, **overrides):
    """Its topic "orders" is traced."""
    broker = await open_broker(disk or SimulatedDisk(), settings)
    await broker.topics.create("orders", partitions, None, TRACED | overrides)
    return broker


def keyed(key, value=b"v", **headers):
    pairs = tuple((name.replace("_", "-"), str(data).encode()) for name, data in headers.items())
    return Record(value, key, virtual_clock(), pairs)


def queue_of(broker, topic="orders", partition=0):
    return broker.topics.require(topic).queue_id(partition)


def lines(journey):
    """Each event as its step, then any group, attempt and next place."""
    told = []
    for happening in journey.happenings:
        detail, to = happening.detail, happening.to
        words = detail.step, detail.group, detail.attempt and f"#{detail.attempt}"
        told.append(" ".join(filter(None, (*words, to and f"-> {to.topic}/{to.id}"))))
    return told


async def journey_of(broker, subject, topic="orders"):
    """`subject` is a key as bytes or an id as text, and must name one message."""
    key, message_id = (subject, None) if isinstance(subject, bytes) else (None, subject)
    (journey,) = (await broker.traces.find(topic, key, message_id)).journeys
    return journey


async def told(broker, subject, topic="orders"):
    return lines(await journey_of(broker, subject, topic))
