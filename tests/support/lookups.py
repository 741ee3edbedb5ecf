"""Look-ups on a BrokerCore, and what they should give, worked out from every record."""

from contextlib import contextmanager

from siltmq._broker.messages.lookup import EARLIEST, LATEST, Query
from siltmq._kernels.key_hash import mask_hashes
from tests.kernels.key_model import keys_of
from tests.support.direct import bounds, fetch


@contextmanager
def colliding(kept_bits=0):
    mask_hashes(kept_bits)
    try:
        yield
    finally:
        mask_hashes(2**64 - 1)


async def found(broker, topic, key=None, **query):
    """The values on one page."""
    page = await broker.lookup.find(topic, Query(key=key, **query))
    return [message.content.value for message in page.messages]


async def all_pages(broker, topic, key=None, **query):
    """Each message as its timestamp, partition, offset and value."""
    messages, before = [], None
    while True:
        page = await broker.lookup.find(topic, Query(key=key, before=before, **query))
        messages += [(*message.place, message.content.value) for message in page.messages]
        if not page.has_more:
            return messages
        before = page.messages[-1].place


async def consumed(broker, topic):
    """All that a consumer sees, as pairs of a partition and a record."""
    records = []
    for partition in range(broker.topics.require(topic).partition_count):
        offset, end = bounds(broker, topic, partition)
        while offset < end:
            error, more = await fetch(broker, topic, offset, partition)
            assert not error
            if not more:
                break
            records += [(partition, record) for record in more]
            offset = more[-1].offset + 1
    return records


def expected(records, key=None, from_ms=EARLIEST, to_ms=LATEST, partition=None):
    matches = [
        (record.timestamp, where, record.offset, record.value)
        for where, record in records
        if (key is None or key in keys_of(record))
        and from_ms <= record.timestamp <= to_ms
        and partition in (None, where)
    ]
    return sorted(matches, reverse=True)
