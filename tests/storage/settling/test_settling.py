import asyncio
import errno
import random
from pathlib import Path

import pytest

from siltmq._broker.upkeep.check import check_directory
from siltmq._errors import ErrorCode
from siltmq._priority.scheduler import Scheduler
from siltmq._storage.index.shares import ShareIndex
from siltmq._storage.settling import inputs, rewriting, slabs
from siltmq._storage.tools.dump import dump_file
from tests.storage.stories import SHARD, flip, locate, message_files, segments
from tests.support.batches import Record
from tests.support.direct import bounds, fetch, partition_of, produce, send, shard_of, values_of
from tests.support.simulation import SimulatedDisk, open_broker, simulated, virtual_clock

SETTINGS = {"log.segment.bytes": 16_384, "log.cleaner.backoff.ms": 1000}
HELD = SETTINGS | {"settle.after.ms": "1w"}
PARTITIONS = 4


def value(partition, offset):
    return b"<%d/%04d>" % (partition, offset) + bytes(20)


def history(partition, count):
    return [value(partition, offset) for offset in range(count)]


def settled_files(disk):
    return [path for path in message_files(disk) if path.suffix == ".silt"]


async def interleaved(settings, count=100, overrides=None, disk=None):
    disk = disk or SimulatedDisk()
    broker = await open_broker(disk, settings)
    await broker.topics.create("t", PARTITIONS, None, overrides or {})
    for offset in range(count):
        record = [Record(value(n, offset), timestamp=virtual_clock()) for n in range(PARTITIONS)]
        await asyncio.gather(*(send(broker, "t", [record[n]], n) for n in range(PARTITIONS)))
    return disk, broker


async def unsettled_disk():
    disk, broker = await interleaved(HELD)
    await shard_of(broker, "t").rolling.roll()
    await broker.close()
    return disk


async def assert_whole(broker, count=100):
    for partition in range(PARTITIONS):
        assert await values_of(broker, "t", partition) == history(partition, count)
    assert broker.problems() == []


async def items_of(disk, path, kind):
    return [item async for item in dump_file(disk, path) if item["item"] == kind]


@pytest.fixture(params=["many slabs", "one slab", "by index"])
def way(request, monkeypatch):
    if request.param == "many slabs":
        monkeypatch.setattr(slabs, "SLAB_BYTES", 10_000)
    if request.param == "by index":
        monkeypatch.setattr(rewriting, "COARSE_BYTES", 1)
    return request.param


@simulated
async def test_segments_become_one_file_in_queue_order_with_a_sparse_index(way):
    disk = await unsettled_disk()
    assert len(segments(disk)) > 3
    broker = await open_broker(disk, SETTINGS)
    await asyncio.sleep(10)

    [path], [_active] = settled_files(disk), segments(disk)
    batches = await items_of(disk, path, "batch")
    places = [(batch["queue"], batch["base_offset"]) for batch in batches]
    assert (places, len(places)) == (sorted(places), 100 * PARTITIONS)
    assert await items_of(disk, path, "settled") == [
        {"item": "settled", "shares": PARTITIONS, "entries": 3 * PARTITIONS}
    ]
    await assert_whole(broker)
    assert broker.statistics().unsettled_bytes == 0
    assert broker.statistics().settle_write_bytes == len(disk.files()[path])
    assert (broker.statistics().settle_scratch_bytes == 0) == (way == "by index")


@simulated
async def test_a_seek_finds_the_same_record_before_and_after():
    disk = await unsettled_disk()
    answers = []
    for settings in (HELD, SETTINGS):
        broker = await open_broker(disk, settings)
        await asyncio.sleep(10)
        partition = partition_of(broker, "t", 2)
        newest = await partition.newest()
        times = range(newest.timestamp - 500, newest.timestamp + 2, 7)
        answers.append([newest, *[await partition.first_at_or_after(ms) for ms in times]])
        await broker.close()
    assert settled_files(disk)
    assert answers[0] == answers[1]
    assert len({found and found.offset for found in answers[0]}) > 20


@simulated
async def test_small_files_are_merged():
    disk, broker = await interleaved(SETTINGS | {"log.segment.bytes": 1024}, count=400)
    await asyncio.sleep(10)
    assert segments(disk)[-1].stem > "0000000100"
    assert len(settled_files(disk)) <= 8
    assert len(disk.files(SHARD / "index")) <= 16
    await assert_whole(broker, 400)


@simulated
async def test_files_that_were_cut_short_are_not_merged_again_and_again(monkeypatch):
    monkeypatch.setattr(rewriting, "MAX_FILE_ENTRIES", 2)
    monkeypatch.setattr("siltmq._storage.settling.inputs.STEP_BYTES", 1000)
    disk = await unsettled_disk()
    broker = await open_broker(disk, SETTINGS)
    await asyncio.sleep(10)
    files = settled_files(disk)
    await asyncio.sleep(10)
    assert (settled_files(disk), len(files) >= 4) == (files, True)
    await assert_whole(broker)


@simulated
async def test_a_segment_that_is_well_clustered_stays_where_it_lies():
    disk = SimulatedDisk()
    broker = await open_broker(disk, SETTINGS | {"log.segment.bytes": "300k"})
    await broker.topics.create("t", 2, None, {})
    for number in range(12):
        await produce(broker, "t", [bytes(80_000)], number % 2)
    await asyncio.sleep(10)
    assert (len(segments(disk)) > 2, settled_files(disk)) == (True, [])


@simulated
async def test_a_segment_that_is_about_to_expire_is_left_to_expire():
    settings = SETTINGS | {"log.retention.check.interval.ms": 1000}
    disk, broker = await interleaved(settings, overrides={"retention.ms": "5s"})
    await asyncio.sleep(10)
    assert (bounds(broker, "t"), len(segments(disk))) == ((100, 100), 1)
    assert broker.statistics().settle_write_bytes == 0


@simulated
async def test_batches_of_one_queue_share_an_entry_across_frames():
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    await broker.topics.create("t", 1, None, {})
    for offset in range(300):
        await produce(broker, "t", [value(0, offset)])
    await broker.close()
    broker = await open_broker(disk)
    assert sum(run.count for run in shard_of(broker, "t").index.log_runs.runs) == 12
    for offset in range(0, 300, 7):
        assert (await fetch(broker, "t", offset, max_bytes=1))[1][0].value == value(0, offset)
    assert await values_of(broker, "t") == history(0, 300)


@simulated
async def test_readers_in_mid_fetch_get_every_message_once():
    disk = await unsettled_disk()
    broker = await open_broker(disk, SETTINGS | {"settle.bytes.per.second": "20k"})

    async def read_until_settled(seed):
        rng, reads = random.Random(seed), 0
        while len(segments(disk)) > 1 or reads < 50:
            partition, offset = rng.randrange(PARTITIONS), rng.randrange(100)
            error, records = await fetch(broker, "t", offset, partition, max_bytes=2000)
            assert (error, bool(records)) == (ErrorCode.NONE, True)
            expected = history(partition, 100)[offset : offset + len(records)]
            assert [record.value for record in records] == expected
            reads += 1
            await asyncio.sleep(0.001)

    await asyncio.gather(*map(read_until_settled, range(8)))
    assert broker.problems() == []


@simulated
async def test_a_crash_at_any_step_loses_doubles_and_brings_back_nothing(way):
    disk = await unsettled_disk()
    broker = await open_broker(disk, HELD)
    await partition_of(broker, "t", 0).delete_before(40)
    await broker.close()

    wrecks = []
    disk.before_step = lambda *_: wrecks.extend((disk.after_kill(), disk.after_power_cut()))
    await open_broker(disk, SETTINGS)
    del wrecks[:]
    await asyncio.sleep(5)
    assert len(wrecks) > 30
    for wreck in wrecks:
        broker = await open_broker(wreck, SETTINGS)
        for _ in range(2):
            assert await values_of(broker, "t", 0) == history(0, 100)[40:]
            assert await values_of(broker, "t", 3) == history(3, 100)
            await asyncio.sleep(3)
        await broker.close()
        content = b"".join(wreck.files(SHARD).values())
        assert [content.count(value(0, offset)) for offset in (39, 40)] == [0, 1]


@pytest.mark.parametrize("step", ["create", "write", "sync"])
@simulated
async def test_a_failure_to_write_the_new_file_changes_nothing_and_is_tried_again(step):
    disk = await unsettled_disk()
    disk.fail(step, errno.EIO, path_part=".silt")
    broker = await open_broker(disk, SETTINGS)
    await asyncio.sleep(10)
    assert [path.name for path in settled_files(disk)] == ["0000000001.silt"]
    await assert_whole(broker)


@simulated
async def test_a_damaged_segment_is_reported_and_left_while_the_others_settle(way):
    disk = await unsettled_disk()
    path, at = locate(disk, value(1, 50))
    flip(disk, path, at)
    broker = await open_broker(disk, SETTINGS)
    await asyncio.sleep(10)
    assert (segments(disk)[:-1], str(path) in broker.problems()[0]) == ([path], True)
    assert await values_of(broker, "t", 2) == history(2, 100)
    assert (await fetch(broker, "t", 50, 1))[0] == ErrorCode.CORRUPT_MESSAGE
    assert len((await fetch(broker, "t", 51, 1))[1]) == 49


@simulated
async def test_a_segment_is_not_settled_by_an_index_that_lacks_a_lost_frame(way):
    disk = await unsettled_disk()
    path = segments(disk)[1]
    flip(disk, path, 20)
    disk.tamper(SHARD / "index", None)
    broker = await open_broker(disk, SETTINGS)
    await asyncio.sleep(10)
    assert segments(disk)[:-1] == [path]
    assert f"{path} at byte 0 is damaged" in broker.problems()


async def settled_disk():
    disk = await unsettled_disk()
    broker = await open_broker(disk, SETTINGS)
    await asyncio.sleep(10)
    await broker.close()
    return disk, settled_files(disk)[0]


@simulated
async def test_a_flipped_bit_in_a_settled_file_is_never_served():
    disk, path = await settled_disk()
    flip(disk, path, disk.files()[path].index(value(1, 50)))
    assert path.name in (await check_directory(disk, Path("/data"))).damage[0]
    broker = await open_broker(disk, SETTINGS)
    assert [r.value for r in (await fetch(broker, "t", 0, 1))[1]] == history(1, 50)
    assert await fetch(broker, "t", 50, 1) == (ErrorCode.CORRUPT_MESSAGE, [])
    assert len((await fetch(broker, "t", 51, 1))[1]) == 49
    assert f"{path} at byte" in broker.problems()[0]


@pytest.mark.parametrize("lose_index", [False, True])
@pytest.mark.parametrize("harm", ["removed", "trailer flipped"])
@simulated
async def test_a_lost_settled_file_is_damage_and_stays_listed(harm, lose_index):
    disk, path = await settled_disk()
    if harm == "removed":
        disk.tamper(path, None)
    else:
        flip(disk, path, -20)
    if lose_index:
        disk.tamper(SHARD / "index", None)
    assert path.name in (await check_directory(disk, Path("/data"))).damage[0]

    broker = await open_broker(disk, SETTINGS | {"log.retention.check.interval.ms": 1000})
    assert await fetch(broker, "t", 0) == (ErrorCode.CORRUPT_MESSAGE, [])
    assert await produce(broker, "t", [b"new"]) == 100
    await asyncio.sleep(10)
    assert path.name in broker.problems()[0]
    assert len(shard_of(broker, "t").files.manifest.settled) == 1


@pytest.mark.parametrize("harm", ["removed", "flipped"])
@simulated
async def test_the_share_index_is_rebuilt_from_the_settled_files(harm):
    disk, _ = await settled_disk()
    [run] = disk.files(SHARD / "index/shares")
    if harm == "removed":
        disk.tamper(run, None)
    else:
        flip(disk, run, 3)
    await assert_whole(await open_broker(disk, SETTINGS))


@simulated
async def test_a_reader_that_misses_the_share_index_being_completed_sees_no_damage(monkeypatch):
    disk, _ = await settled_disk()
    disk.tamper(SHARD / "index/shares", None)
    look_up = ShareIndex.first

    async def look_up_just_too_early(index, *arguments):
        share = await look_up(index, *arguments)
        await index.complete()
        return share

    monkeypatch.setattr(ShareIndex, "first", look_up_just_too_early)
    await assert_whole(await open_broker(disk, SETTINGS))


@simulated
async def test_settling_keeps_to_its_rate():
    disk = await unsettled_disk()
    size = sum(len(disk.files()[path]) for path in segments(disk))
    broker = await open_broker(disk, SETTINGS | {"settle.bytes.per.second": size // 20})
    await asyncio.sleep(15)
    assert broker.statistics().unsettled_bytes == size
    await asyncio.sleep(10)
    assert broker.statistics().unsettled_bytes == 0


@pytest.fixture
def outranked(monkeypatch):
    monkeypatch.setattr(Scheduler, "is_upkeep_outranked", True)


@pytest.mark.parametrize(("backlog_part", "takes_s"), [(0.2, 80), (0.3, 20)])
@pytest.mark.usefixtures("outranked")
@simulated
async def test_settling_slows_down_for_tenants_only_while_it_has_time(backlog_part, takes_s):
    disk = await unsettled_disk()
    size = sum(len(disk.files()[path]) for path in segments(disk))
    limits = {
        "settle.bytes.per.second": size // 20,
        "settle.max.backlog.bytes": int(size / backlog_part),
    }
    broker = await open_broker(disk, SETTINGS | limits)
    await asyncio.sleep(takes_s * 0.75)
    assert broker.statistics().unsettled_bytes == size
    await asyncio.sleep(takes_s * 0.5)
    assert broker.statistics().unsettled_bytes == 0


@pytest.mark.usefixtures("outranked")
@simulated
async def test_among_tenants_a_rewrite_writes_and_syncs_in_small_parts(way, monkeypatch):
    monkeypatch.setattr(inputs, "_OUTRANKED_STEP_BYTES", 1000)
    monkeypatch.setattr(rewriting, "_OUTRANKED_SYNC_BYTES", 4000)
    disk = await unsettled_disk()
    broker = await open_broker(disk, SETTINGS)
    await asyncio.sleep(10)
    [path] = settled_files(disk)
    assert disk.history.count(("sync", path)) >= 100 * PARTITIONS * 100 // 4000
    await assert_whole(broker)


@simulated
async def test_a_segment_that_is_mostly_dead_is_not_read_whole(monkeypatch):
    monkeypatch.setattr(rewriting, "COARSE_BYTES", 1)
    disk = SimulatedDisk()
    broker = await open_broker(disk, HELD | {"log.segment.bytes": "1MiB"})
    await broker.topics.create("t", 1, None, {})
    await broker.topics.create("flood", 1, None, {})
    for offset in range(10):
        await send(broker, "t", [Record(value(0, offset), timestamp=virtual_clock())])
        await send(broker, "flood", [Record(bytes(50_000), timestamp=virtual_clock())])
    await shard_of(broker, "t").rolling.roll()
    sealed = segments(disk)[0]
    disk.reads.clear()
    await broker.topics.delete("flood")
    await asyncio.sleep(10)
    assert sealed not in segments(disk)
    assert 0 < sum(size for path, _, size in disk.reads if path == sealed) < 50_000
    assert await values_of(broker, "t", 0) == history(0, 10)


@simulated
async def test_producers_that_outrun_settling_are_slowed_and_lose_nothing():
    disk = SimulatedDisk()
    settings = SETTINGS | {"settle.max.backlog.bytes": "50k", "settle.bytes.per.second": "2k"}
    # The log's own syncs are quick, and all that settling does is slow.
    disk.sync_latency_s, disk.latency_s = 0.0002, lambda: 0.05
    backlogs = []
    disk.before_step = lambda *_: backlogs.append(sum(".log" in n for n in disk.names(SHARD)))
    _, broker = await interleaved(settings, count=3000, disk=disk)
    assert int(segments(disk)[-1].stem) > 70
    assert max(backlogs) < 15
    await assert_whole(broker, 3000)
