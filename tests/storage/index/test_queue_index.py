import asyncio
import random

import pytest

from siltmq._broker.upkeep.check import check_directory
from tests.storage.stories import COUNT, SETTINGS, SHARD, TOPICS, disk_after, flip, history
from tests.support.batches import Record
from tests.support.direct import (
    bounds,
    committed_offset,
    fetch,
    partition_of,
    produce,
    send,
    shard_of,
    values_of,
)
from tests.support.simulation import SimulatedDisk, open_broker, simulated

HARM = {
    "deleted": lambda content: None,
    "empty": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "garbled": lambda content: random.Random(1).randbytes(len(content)),
    "first entry flipped": lambda content: bytes([content[0] ^ 1]) + content[1:],
}


def index_files(disk):
    return {path: data for path, data in disk.files().items() if path.parent.name == "index"}


async def assert_whole(disk, extra=()):
    broker = await open_broker(disk, SETTINGS)
    assert [topic.name for topic in broker.topics] == list(TOPICS)
    assert await values_of(broker, "a") == [*history("a"), *extra]
    assert await values_of(broker, "b") == history("b")
    assert committed_offset(broker, "g", "a") == 7
    assert broker.problems() == []
    await broker.close()


@pytest.mark.parametrize("harm", HARM)
@simulated
async def test_a_harmed_index_is_rebuilt(harm):
    disk = await disk_after("stop")
    for path, content in index_files(disk).items():
        disk.tamper(path, HARM[harm](content))
    report = await check_directory(disk, SHARD.parent)
    assert (report.damage, bool(report.notices)) == ([], harm != "deleted")

    await assert_whole(disk)
    disk.reads.clear()
    await open_broker(disk, SETTINGS)
    assert not [path for path, _, size in disk.reads if path.suffix == ".log" and size]


@simulated
async def test_an_index_that_is_behind_the_log_catches_up():
    disk = await disk_after("stop")
    old = index_files(disk)
    broker = await open_broker(disk, SETTINGS)
    await produce(broker, "a", [b"newer"])
    await broker.close()
    for path in index_files(disk):
        disk.tamper(path, old.get(path))
    await assert_whole(disk, [b"newer"])


@simulated
async def test_an_index_that_is_ahead_of_the_log_is_not_believed_later_either():
    disk = await disk_after("stop")
    restored = disk.after_kill()
    broker = await open_broker(disk, SETTINGS)
    await produce(broker, "b", [b"only in the future"])
    await broker.close()
    for path, content in index_files(disk).items():
        restored.tamper(path, content)

    broker = await open_broker(restored, SETTINGS)
    await produce(broker, "a", [b"another future" * 20])
    await assert_whole(restored.after_power_cut(), [b"another future" * 20])


@simulated
async def test_the_index_of_another_shard_is_not_used():
    disk = await disk_after("stop")
    for path, content in index_files(disk).items():
        if path.is_relative_to(SHARD):
            disk.tamper(path, None)
        else:
            disk.tamper(SHARD / "index" / path.name, content)
    await assert_whole(disk)


@simulated
async def test_the_index_may_be_deleted_under_a_running_broker():
    disk = await disk_after("stop")
    broker = await open_broker(disk, SETTINGS)
    disk.tamper(SHARD / "index", None)
    await produce(broker, "a", [b"newer"])
    await broker.close()
    assert broker.shards.offline == {}
    await assert_whole(disk, [b"newer"])


@simulated
async def test_readers_that_meet_the_same_damaged_block_all_get_their_messages():
    disk = await disk_after("stop")
    [run] = [path for path in index_files(disk) if path.is_relative_to(SHARD)]
    flip(disk, run, 100)
    broker = await open_broker(disk, SETTINGS)
    found = await asyncio.gather(*(values_of(broker, topic) for topic in TOPICS * 3))
    assert found == [history(topic) for topic in TOPICS * 3]
    assert bounds(broker, "a") == (0, COUNT)


@simulated
async def test_runs_stay_few_and_exact_as_the_log_grows():
    rng, partitions = random.Random(5), 7
    broker = await open_broker(SimulatedDisk(), {"log.index.interval.bytes": 0})
    await broker.topics.create("t", partitions, None, {})
    shard, times = shard_of(broker, "t"), [[] for _ in range(partitions)]
    for checkpoint in range(70):
        for _ in range(300):
            partition = min(rng.randrange(partitions), rng.randrange(partitions))
            time_ms = 1000 * checkpoint + rng.randrange(5000)
            send(broker, "t", [Record(b"%d" % len(times[partition]), timestamp=time_ms)], partition)
            times[partition].append(time_ms)
        await shard.checkpoint()
    await asyncio.sleep(10)
    assert len(shard.index.log_runs.runs) <= 8
    assert sum(run.count for run in shard.index.log_runs.runs) == 70 * 300

    for partition, stamps in enumerate(times):
        assert await values_of(broker, "t", partition) == [b"%d" % n for n in range(len(stamps))]
        found = partition_of(broker, "t", partition)
        for time_ms in rng.sample(range(75_000), 20):
            expected = next((n for n, stamp in enumerate(stamps) if stamp >= time_ms), None)
            record = await found.first_at_or_after(time_ms)
            assert (record and record.offset) == expected
        assert (await found.newest())[:2] == (stamps.index(max(stamps)), max(stamps))


@simulated
async def test_neighbouring_batches_share_an_entry_and_are_still_read_one_by_one():
    broker = await open_broker(SimulatedDisk())
    await broker.topics.create("t", 1, None, {})
    await asyncio.gather(*(send(broker, "t", [b"%03d" % n + bytes(329)]) for n in range(100)))
    assert len(shard_of(broker, "t").index.tables[-1]) == 10
    for offset in range(100):
        _, [record] = await fetch(broker, "t", offset, max_bytes=1)
        assert record.value.startswith(b"%03d" % offset)
