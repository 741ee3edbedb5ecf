import asyncio
import errno

import pytest

from siltmq._errors import ErrorCode, RefusedError
from siltmq._storage.log import writer
from tests.support.direct import bounds, commit_offset, produce, send, shard_of, values_of
from tests.support.simulation import SimulatedDisk, open_broker, simulated

CAPACITY = 8 << 20
VALUE = bytes(10_000)
FULL = (ErrorCode.KAFKA_STORAGE_ERROR, -1)
SETTINGS = {"log.cleaner.backoff.ms": 1000, "log.retention.check.interval.ms": 1000}


async def small_broker(settings=None, **topics):
    disk = SimulatedDisk()
    disk.capacity = CAPACITY
    broker = await open_broker(disk, SETTINGS | (settings or {}))
    for name, overrides in topics.items():
        await broker.topics.create(name, 1, None, overrides)
    return disk, broker


async def fill(broker, *topics):
    """Until producers are refused for good, and not only while settling has the room."""
    refusals = 0
    while refusals < 3:
        for topic in topics:
            refused = await send(broker, topic, [VALUE]) == FULL
        refusals = refusals + 1 if refused else 0
        await asyncio.sleep(refused)


@pytest.mark.parametrize("flush_mode", ["sync", "async"])
@simulated
async def test_producers_stop_short_of_the_reserve_and_all_else_goes_on(flush_mode):
    disk, broker = await small_broker({"flush.mode": flush_mode}, t={})
    await fill(broker, "t")
    count = bounds(broker, "t")[1]
    assert 0.7 * CAPACITY < count * len(VALUE) < 0.9 * CAPACITY
    assert broker.problems() == ["the disk of /data is full"]
    assert await values_of(broker, "t") == [VALUE] * count
    assert await commit_offset(broker, "g", "t", 5) == {}

    disk.capacity *= 2
    assert await produce(broker, "t", [b"more"]) == count
    assert broker.problems() == []


async def growing_segments(monkeypatch):
    monkeypatch.setattr(writer, "_RESERVE_FROM_BYTES", 50_000)
    disk = SimulatedDisk()
    disk.capacity = 16 * CAPACITY
    broker = await open_broker(disk, {"disk.reserve.bytes": 256 << 10})
    for name in (names := [f"t{number}" for number in range(8)]):
        await broker.topics.create(name, 1, None, {"storage.layout": "dedicated"})
    await asyncio.sleep(2)
    for name in names:
        await produce(broker, name, [VALUE] * 4)
    return disk, broker, names


@simulated
async def test_blocks_that_are_reserved_ahead_never_come_from_the_reserve(monkeypatch):
    disk, broker, names = await growing_segments(monkeypatch)
    space = shard_of(broker, names[0]).log.space
    disk.taken_by_others = space.free_bytes() - space.reserve_bytes - 300_000
    await asyncio.sleep(2)
    await asyncio.gather(*(produce(broker, name, [VALUE] * 3) for name in names))
    assert space.free_bytes() >= space.reserve_bytes


@simulated
async def test_a_full_disk_gets_back_the_blocks_that_were_reserved_ahead(monkeypatch):
    disk, broker, names = await growing_segments(monkeypatch)
    for name in names:
        await produce(broker, name, [VALUE] * 20)
    await asyncio.sleep(2)
    space = shard_of(broker, names[0]).log.space
    disk.taken_by_others = space.free_bytes() - space.reserve_bytes + 1
    await asyncio.sleep(5)
    assert await produce(broker, names[0], [b"more"]) == 24
    restarted = await open_broker(disk.after_power_cut())
    assert [len(await values_of(restarted, name)) for name in names] == [25] + [24] * 7


@pytest.mark.parametrize("way", ["deletion", "retention"])
@simulated
async def test_a_full_disk_can_be_emptied_though_its_topics_are_interleaved(way):
    _, broker = await small_broker(junk={}, orders={})
    await fill(broker, "junk", "orders")
    count = bounds(broker, "orders")[1]
    if way == "deletion":
        await broker.topics.delete("junk")
    else:
        await broker.topics.configure(
            "junk", lambda _: {"retention.ms": "0", "retention.bytes": "0"}
        )
    await asyncio.sleep(30)
    for _ in range(count // 2):
        await produce(broker, "orders", [VALUE])
    assert await values_of(broker, "orders") == [VALUE] * (count + count // 2)


@simulated
async def test_the_ballast_lets_a_topic_be_deleted_when_another_program_took_every_byte():
    disk, broker = await small_broker(t={}, other={})
    for _ in range(300):
        await produce(broker, "t", [VALUE])
    await asyncio.sleep(5)
    disk.taken_by_others = disk.space(broker.settings.log_dirs[0])[1]
    await asyncio.sleep(2)
    assert await send(broker, "other", [b"x"]) == FULL
    await broker.topics.delete("t")
    await asyncio.sleep(10)
    assert await produce(broker, "other", [b"x"]) == 0


@pytest.mark.parametrize("flush_mode", ["sync", "async"])
@simulated
async def test_a_write_that_finds_no_room_is_refused_and_its_retry_is_stored_once(flush_mode):
    disk, broker = await small_broker({"flush.mode": flush_mode}, t={})
    identity = {"producer_id": 1, "producer_epoch": 0}
    await produce(broker, "t", [b"before"], base_sequence=0, **identity)
    disk.taken_by_others = CAPACITY
    for _ in range(3):
        assert await send(broker, "t", [VALUE], base_sequence=1, **identity) == FULL
        assert await values_of(broker, "t") == [b"before"]
        await asyncio.sleep(1)
    assert "No space left" in broker.problems()[-1]
    assert await values_of(await open_broker(disk.after_kill()), "t") == [b"before"]

    disk.taken_by_others = 0
    await asyncio.sleep(2)
    assert await produce(broker, "t", [VALUE], base_sequence=1, **identity) == 1
    await asyncio.sleep(1)
    assert await values_of(await open_broker(disk.after_power_cut()), "t") == [b"before", VALUE]
    assert broker.problems() == []


@simulated
async def test_a_broker_stops_and_starts_on_a_disk_without_a_free_byte():
    disk, broker = await small_broker(t={})
    await produce(broker, "t", [b"before"])
    disk.taken_by_others = CAPACITY
    commit = asyncio.create_task(commit_offset(broker, "g", "t", 1))
    await asyncio.sleep(5)
    async with asyncio.timeout(5):
        await broker.close()
        assert await commit == {("t", 0): ErrorCode.NOT_COORDINATOR}
        broker = await open_broker(disk, SETTINGS)
    assert await values_of(broker, "t") == [b"before"]
    assert await send(broker, "t", [b"x"]) == FULL

    disk.taken_by_others = 0
    await asyncio.sleep(2)
    assert await produce(broker, "t", [b"after"]) == 1


@pytest.mark.parametrize("part", [".snapshot", ".run", "manifest", "0000000001.log"])
@simulated
async def test_no_room_for_another_kind_of_file_stops_no_shard(part):
    disk, broker = await small_broker(t={}, u={})
    disk.fail("create", errno.ENOSPC, path_part=part)
    for number in range(100):
        await produce(broker, "tu"[number % 2], [VALUE])
    await asyncio.sleep(5)
    assert (broker.problems(), broker.statistics().unsettled_bytes) == ([], 0)
    assert await values_of(broker, "t") == [VALUE] * 50


@simulated
async def test_files_that_need_no_snapshot_go_first_and_make_room_for_one():
    disk, broker = await small_broker({"log.retention.check.interval.ms": 60_000}, other={})
    disk.capacity *= 8
    await broker.topics.create("t", 100, None, {})
    for _ in range(200):
        await produce(broker, "t", [VALUE])
    await shard_of(broker, "t").checkpoint()
    await asyncio.gather(*(send(broker, "t", [b"x"], n % 100) for n in range(8000)))
    await asyncio.sleep(5)
    disk.taken_by_others = disk.space(broker.settings.log_dirs[0])[1]
    await broker.topics.delete("t")
    await asyncio.sleep(20)
    assert shard_of(broker, "other").size_bytes() < 10_000


@simulated
async def test_a_disk_that_others_have_nearly_filled_gets_files_that_can_still_be_settled():
    disk = SimulatedDisk()
    disk.capacity, disk.taken_by_others = 64 << 20, 54 << 20
    broker = await open_broker(disk, SETTINGS | {"disk.reserve.bytes": 128 << 10})
    for name in ("junk", "orders"):
        await broker.topics.create(name, 1, None, {})
    await fill(broker, "junk", "orders", "orders")
    before = shard_of(broker, "orders").size_bytes()
    await broker.topics.delete("junk")
    await asyncio.sleep(40)
    assert shard_of(broker, "orders").size_bytes() < 0.7 * before


@simulated
async def test_a_stalled_shard_holds_up_no_work_on_another_disk_and_no_start():
    settings = {"log.dirs": "/other,/data", "log.retention.ms": 5000}
    disk, broker = await small_broker(settings, a={}, b={})
    stalled, healthy = sorted("ab", key=lambda name: shard_of(broker, name).files.directory)
    disk.taken_by_others = CAPACITY
    assert await send(broker, stalled, [VALUE]) == FULL
    await produce(broker, healthy, [VALUE])
    await asyncio.sleep(10)
    assert bounds(broker, healthy) == (1, 1)
    async with asyncio.timeout(5):
        await broker.topics.delete(stalled)
        await broker.topics.delete(healthy)
        await open_broker(disk.after_kill(), settings)


@simulated
async def test_a_disk_with_bytes_and_no_room_for_a_file_refuses_writes_until_it_has():
    disk, broker = await small_broker({"log.segment.bytes": 50_000}, t={})

    def refuse_new_files(operation, path):
        if operation == "create":
            raise OSError(errno.ENOSPC, "No space left on device")

    disk.before_step = refuse_new_files
    async with asyncio.timeout(10):
        outcomes = [await send(broker, "t", [VALUE]) for _ in range(10)]
    assert (outcomes[-1], "No space left" in broker.problems()[0]) == (FULL, True)
    disk.before_step = lambda operation, path: None
    await asyncio.sleep(2)
    await produce(broker, "t", [VALUE])
    assert broker.problems() == []


@simulated
async def test_a_snapshot_that_no_manifest_could_list_is_removed():
    disk, broker = await small_broker(t={})
    await produce(broker, "t", [VALUE])
    disk.fail("create", errno.ENOSPC, path_part="manifest")
    with pytest.raises(RefusedError):
        await shard_of(broker, "t").checkpoint()
    assert [path for path in disk.files() if path.suffix == ".snapshot"] == []
