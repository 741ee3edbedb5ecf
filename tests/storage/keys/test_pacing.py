import asyncio

import pytest

from siltmq._storage.keys.pacing import FLOOD_KEYS
from tests.support.batches import Record
from tests.support.direct import produce, shard_of
from tests.support.lookups import found
from tests.support.simulation import SimulatedDisk, open_broker, simulated


@pytest.fixture(autouse=True)
def tables_of_two_floods(monkeypatch):
    monkeypatch.setattr("siltmq._storage.keys.index.TABLE_ENTRIES", 2 * FLOOD_KEYS)


async def broker_whose_syncs_take(latency_s):
    broker = await open_broker(disk := SimulatedDisk())
    await broker.topics.create("t", 1, None, {"flush.mode": "async"})
    await write(broker, 0, 1)
    disk.sync_latency_s = latency_s
    return broker


async def write(broker, number, keys=FLOOD_KEYS):
    """Returns the seconds that it waited."""
    start_s = asyncio.get_running_loop().time()
    await produce(broker, "t", [Record(b"v", b"%d-%d" % (number, n)) for n in range(keys)])
    return asyncio.get_running_loop().time() - start_s


@simulated
async def test_a_flood_of_keys_waits_for_the_disk_and_leaves_no_arrears():
    broker = await broker_whose_syncs_take(0.02)
    for number in range(1, 20):
        assert await write(broker, number) < 0.2
        assert len(shard_of(broker, "t").keys.arrears) == 0
    assert await found(broker, "t", b"19-0") == [b"v"]


@simulated
async def test_a_stuck_index_holds_a_flood_only_briefly_and_a_small_writer_not_at_all():
    broker = await broker_whose_syncs_take(60)
    for number in range(1, 5):
        assert await write(broker, number) == 0
    assert shard_of(broker, "t").keys.pacing.is_on
    assert await write(broker, 5, FLOOD_KEYS - 1) == 0
    waits = [await write(broker, number) for number in range(6, 20)]
    assert 0 < sum(waits) <= 0.51
    assert len(shard_of(broker, "t").keys.arrears) == 1
