import asyncio

import pytest

from siltmq._broker.messages import fetching
from siltmq._kernels.reads import Reads
from tests.support.direct import produce
from tests.support.simulated_disk import SimulatedFile
from tests.support.simulation import SimulatedDisk, open_broker, simulated


@simulated
async def test_a_long_poll_hears_of_messages_that_arrive_while_it_reads_the_index(monkeypatch):
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    await broker.topics.create("t", 1, None, {})
    await produce(broker, "t", [b"old"])
    await broker.close()
    broker = await open_broker(disk)
    monkeypatch.setattr(SimulatedFile, "read_cached", lambda *_: False)
    disk.latency_s, disk.sync_latency_s = lambda: 1, 0.001

    reads = Reads()
    reads.want("t", 0, 0, 10_000)
    limits = {"min_bytes": 1000, "max_bytes": 10_000, "max_copied_bytes": lambda: 10_000}
    poll = asyncio.create_task(broker.messages.fetcher.fetch(reads, max_wait_ms=60_000, **limits))
    await asyncio.sleep(0.5)
    await produce(broker, "t", [bytes(1000)])
    await asyncio.sleep(10)
    assert poll.result().records == 2


@pytest.mark.parametrize(("partitions", "most_plans"), [(64, 1), (65, 2), (1000, 5)])
@simulated
async def test_a_long_poll_is_soon_left_alone_by_other_topics(monkeypatch, partitions, most_plans):
    broker, reads, plans = await open_broker(SimulatedDisk()), Reads(), []
    await broker.topics.create("quiet", partitions, None, {})
    await broker.topics.create("busy", 1, None, {})
    for partition in range(partitions):
        reads.want("quiet", partition, 0, 10_000)
    make_plan = fetching.Plan
    monkeypatch.setattr(fetching, "Plan", lambda *given: plans.append(1) or make_plan(*given))

    limits = {"min_bytes": 1, "max_bytes": 10_000, "max_copied_bytes": lambda: 10_000}
    poll = asyncio.create_task(broker.messages.fetcher.fetch(reads, max_wait_ms=60_000, **limits))
    for _ in range(20):
        await produce(broker, "busy", [b"noise"])
    assert len(plans) == most_plans
    await produce(broker, "quiet", [b"wanted"], partition=partitions - 1)
    await asyncio.sleep(1)
    assert poll.result().records == 1
