import asyncio
import errno
import random
from itertools import accumulate

import pytest

from siltmq._errors import ErrorCode
from siltmq._kernels.writes import Writes
from siltmq._storage.options import ShardOptions
from tests.storage.stories import SETTINGS, broker_of, disk_after, flip
from tests.support.batches import Record, build_batch
from tests.support.direct import fetch, produce, send, shard_of, values_of
from tests.support.simulation import SimulatedDisk, open_broker, simulated, virtual_clock


@simulated
async def test_the_tail_stays_short_when_no_life_writes_enough_for_a_checkpoint(monkeypatch):
    monkeypatch.setattr(ShardOptions, "checkpoint_bytes", 10_000)
    disk = SimulatedDisk()
    for _ in range(8):
        broker = await open_broker(disk)
        await broker.topics.auto_create("t")
        await produce(broker, "t", [bytes(4000)])
        await asyncio.sleep(1)
        shard = shard_of(broker, "t")
        assert shard.log.end - shard.files.manifest.snapshot < 10_000
        disk = disk.after_kill()


@pytest.mark.parametrize("name", [".run", ".snapshot", "manifest", "0000000001.log"])
@simulated
async def test_running_out_of_descriptors_for_a_moment_does_not_stop_writes(name):
    disk = SimulatedDisk()
    broker = await open_broker(disk, SETTINGS)
    await broker.topics.create("t", 1, None, {})
    untouched = disk.before_step
    disk.fail("create", errno.EMFILE, path_part=name)
    failing = disk.before_step
    for _ in range(4):
        await produce(broker, "t", [bytes(1000)])
        await shard_of(broker, "t").checkpoint()
    assert disk.before_step not in (untouched, failing)
    assert (len(await values_of(broker, "t")), broker.problems()) == (4, [])


@pytest.mark.parametrize("cause", ["a failed sync", "age"])
@simulated
async def test_a_large_batch_is_verified_again_once_the_page_cache_may_have_lost_it(cause):
    disk = SimulatedDisk()
    broker = await open_broker(disk, {"flush.mode": "async"})
    await broker.topics.create("t", 1, None, {})
    await produce(broker, "t", [bytes(100_000)])
    with pytest.raises(IndexError):  # it is planned as a slice of its file, and not read
        await fetch(broker, "t", 0)
    if cause == "a failed sync":
        disk.fail("sync", path_part="shard-2")
    await asyncio.sleep(61 if cause == "age" else 1)
    flip(disk, shard_of(broker, "t").files.segment_path(0), 50_000)
    assert (await fetch(broker, "t", 0))[0].name == "CORRUPT_MESSAGE"


@simulated
async def test_nothing_touches_the_disk_after_a_stop_that_interrupts_an_index_repair():
    disk = await disk_after("stop")
    flip(disk, next(path for path in disk.files() if path.match("shard-2/index/*")), 100)
    broker = await open_broker(disk, SETTINGS)
    reader = asyncio.create_task(fetch(broker, "a", 0))
    await asyncio.sleep(0.011)
    reader.cancel()
    await broker.close()
    disk.history.clear()
    await asyncio.sleep(10)
    assert disk.history == []


@simulated
async def test_a_write_after_a_stop_is_refused():
    broker = await open_broker(await disk_after("stop"), SETTINGS)
    await broker.close()
    assert (await send(broker, "a", [b"late"]))[1] == -1


@pytest.mark.parametrize("timestamps", ["CreateTime", "LogAppendTime"])
@simulated
async def test_large_batches_among_small_ones_are_stored_before_their_buffer_is_reused(timestamps):
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    await broker.topics.create("t", 1, None, {"message.timestamp.type": timestamps})
    values = [random.Random(size).randbytes(size) for size in (5, 200_000, 9, *[400_000] * 3, 7)]
    batches = [build_batch([value]) for value in values]
    buffer = bytearray(b"".join(batches))
    writes = Writes(buffer)
    for end, batch in zip(accumulate(map(len, batches)), batches, strict=True):
        writes.add("t", 0, end - len(batch), len(batch))
    assert broker.messages.append(writes, True, lambda: None)
    buffer[:] = bytes(len(buffer))
    await asyncio.sleep(1)
    assert await values_of(await open_broker(disk.after_power_cut()), "t") == values


@pytest.mark.parametrize("policy", ["delete", "compact"])
@simulated
async def test_a_reader_whose_shard_is_closed_under_it_skips_nothing_and_sees_no_damage(policy):
    settings = {"log.segment.bytes": 1024, "log.cleaner.backoff.ms": 100, "cache.bytes": 0}
    disk, broker = await broker_of(settings, {"t": {"cleanup.policy": policy}})
    for number in range(40):
        await produce(broker, "t", [Record(bytes(50), b"%d" % number, virtual_clock())])
        await asyncio.sleep(0.1)
    await broker.close()
    outcomes = set()
    for delay_s in (0, 0.0001, 0.001, 0.003, 0.01, 0.03, 1):
        broker = await open_broker(disk.after_kill(), settings)
        await produce(broker, "t", [Record(b"last", b"last", virtual_clock())])
        shard, reading = shard_of(broker, "t"), asyncio.create_task(fetch(broker, "t", 0))
        await asyncio.sleep(delay_s)
        await shard.close(clean=False)
        for error, records in (await reading, await fetch(broker, "t", 0)):
            outcomes.add((error, records[0].offset if records else None))
        assert list(shard.damage) == []
    assert outcomes == {(ErrorCode.NOT_LEADER_OR_FOLLOWER, None), (ErrorCode.NONE, 0)}
