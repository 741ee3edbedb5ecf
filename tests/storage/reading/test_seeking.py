import asyncio

import pytest

from siltmq._errors import DamageError
from tests.storage.stories import flip, locate
from tests.support.batches import Record
from tests.support.direct import partition_of, send
from tests.support.simulation import SimulatedDisk, open_broker, simulated


async def one_span(*timestamps):
    """A batch for each timestamp, all under one index entry."""
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    await broker.topics.create("t", 1, None, {})
    records = [Record(b"<%d>" % n, timestamp=time_ms) for n, time_ms in enumerate(timestamps)]
    await asyncio.gather(*(send(broker, "t", [record]) for record in records))
    return disk, broker


@simulated
async def test_a_seek_that_meets_damage_says_so_and_skips_nothing():
    disk, broker = await one_span(10, 20, 30)
    await send(broker, "t", [Record(b"later", timestamp=40)])
    flip(disk, *locate(disk, b"<1>"))
    partition = partition_of(broker, "t")
    assert (await partition.first_at_or_after(10)).offset == 0
    with pytest.raises(DamageError):
        await partition.first_at_or_after(30)


@simulated
async def test_the_newest_record_may_have_the_largest_timestamp_of_all():
    _, broker = await one_span(5, 2**63 - 1, 2**63 - 1)
    await send(broker, "t", [Record(b"later", timestamp=2**63 - 1)])
    assert (await partition_of(broker, "t").newest())[:2] == (1, 2**63 - 1)
