"""Tagged messages, and views that are read as a Kafka consumer reads them."""

from tests.support.batches import Record
from tests.support.direct import bounds, fetch_batches
from tests.support.simulation import virtual_clock


def tagged(tag, value=b"", key=None, **headers):
    pairs = {"silt-tag": tag, **headers}.items()
    encoded = tuple((name, str(text).encode()) for name, text in pairs if text is not None)
    return Record(value, key, virtual_clock(), encoded)


async def create_view(broker, name="v", source="t", wanted="a"):
    overrides = {"view.source": source, "view.filter": wanted}
    return await broker.topics.create(name, None, None, overrides)


async def fetches(broker, topic, partition=0, offset=None, max_bytes=1 << 20):
    """The batches of each fetch that brought any, up to the partition's end."""
    start, end = bounds(broker, topic, partition)
    offset, found, idle = start if offset is None else offset, [], 0
    while offset < end:
        error, batches = await fetch_batches(broker, topic, offset, partition, max_bytes)
        assert not error, error
        if batches:
            assert batches[0].last_offset >= offset
            found.append(batches)
            offset = batches[-1].last_offset + 1
        assert (idle := 0 if batches else idle + 1) < 20, f"no progress at offset {offset}"
    assert offset == end
    return found


async def offsets_in(broker, topic, partition=0, **options):
    replies = await fetches(broker, topic, partition, **options)
    return [record.offset for batches in replies for batch in batches for record in batch.records]
