import asyncio

import pytest

from siltmq._broker.upkeep.check import check_directory
from siltmq._errors import ErrorCode, RefusedError, StartupError
from siltmq._storage.log.frames import FrameKind
from tests.storage.stories import (
    COUNT,
    SETTINGS,
    SHARD,
    disk_after,
    flip,
    history,
    locate,
    segments,
    value,
)
from tests.support.direct import (
    bounds,
    commit_offset,
    committed_offset,
    fetch,
    partition_of,
    produce,
    send,
    shard_of,
    values_of,
)
from tests.support.simulation import SimulatedDisk, open_broker, simulated

either_ending = pytest.mark.parametrize("ending", ["stop", "kill"])
# From a value back to the start of its frame: a frame header, a batch header, a record's fields.
VALUE_IN_FRAME = 48 + 61 + 6


async def damage_found(disk):
    return (await check_directory(disk, SHARD.parent)).damage


@either_ending
@pytest.mark.parametrize("tail", [b"\0" * 500, b"garbage", bytes(range(256)) * 3])
@simulated
async def test_a_torn_tail_is_cut_off_and_logged(ending, tail, caplog):
    disk = await disk_after(ending)
    path = [path for path in segments(disk) if disk.files()[path]][-1]
    disk.tamper(path, disk.files()[path] + tail)
    report = await check_directory(disk, SHARD.parent)
    assert (report.damage, len(report.notices)) == ([], 1)

    broker = await open_broker(disk, SETTINGS)
    assert f"torn tail of {len(tail)} bytes: {path}" in caplog.text
    assert await produce(broker, "a", [b"next"]) == COUNT
    assert await values_of(broker, "a") == [*history("a"), b"next"]
    assert broker.problems() == []


@simulated
async def test_a_sound_frame_after_a_torn_one_goes_with_it_if_neither_was_synced():
    disk = SimulatedDisk()
    broker = await open_broker(disk, {"flush.mode": "async"})
    await broker.topics.create("a", 1, None, {})
    for name in (b"<first>", b"<torn>", b"<sound>"):
        await produce(broker, "a", [name])
    disk = disk.after_kill()
    flip(disk, *locate(disk, b"<torn>"))

    broker = await open_broker(disk)
    assert await values_of(broker, "a") == [b"<first>"]
    assert broker.problems() == []


@simulated
async def test_a_message_that_holds_a_frame_of_another_shard_is_never_taken_for_one():
    other = await disk_after("kill")
    disk = SimulatedDisk(seed=99)
    broker = await open_broker(disk, {"flush.mode": "async"})
    await broker.topics.create("a", 1, None, {})
    await produce(broker, "a", [b"x"])
    start = len(disk.files()[segments(disk)[0]])
    # Its frames lie at their own positions, and claim that much is synced.
    await produce(broker, "a", [other.files()[segments(other)[0]][start + VALUE_IN_FRAME + 2 :]])
    disk = disk.after_kill()
    assert locate(disk, value("b", 4)) == locate(other, value("b", 4))
    flip(disk, segments(disk)[0], start)

    broker = await open_broker(disk)
    assert (await values_of(broker, "a"), broker.problems()) == ([b"x"], [])


@simulated
async def test_an_empty_last_segment_is_used_when_its_turn_comes():
    disk = SimulatedDisk()
    broker = await open_broker(disk, SETTINGS)
    await broker.topics.create("a", 1, None, {})
    await produce(broker, "a", [bytes(1200)])
    await asyncio.sleep(1)
    disk = disk.after_power_cut()
    assert disk.files()[segments(disk)[1]] == b""

    broker = await open_broker(disk, SETTINGS)
    for _ in range(2):
        await produce(broker, "a", [b"y" * 1200])
    assert b"y" * 1200 in disk.files()[segments(disk)[1]]
    assert len(await values_of(broker, "a")) == 3


@either_ending
@pytest.mark.parametrize("offset", [3, COUNT - 1])
@simulated
async def test_a_flipped_bit_in_a_message_fails_that_batch_alone(ending, offset):
    disk = await disk_after(ending)
    path, byte = locate(disk, value("b", offset))
    flip(disk, path, byte)
    place = f"{path} at byte {byte - VALUE_IN_FRAME + 48} "
    assert [place in finding for finding in await damage_found(disk)] == [True]

    broker = await open_broker(disk, SETTINGS)
    error, records = await fetch(broker, "b", 0)
    assert (error, [record.value for record in records]) == (0, history("b")[:offset])
    assert await fetch(broker, "b", offset) == (ErrorCode.CORRUPT_MESSAGE, [])
    assert place in broker.problems()[0]
    assert await produce(broker, "b", [b"next"]) == COUNT
    _, records = await fetch(broker, "b", offset + 1)
    assert [record.value for record in records] == [*history("b")[offset + 1 :], b"next"]
    assert await values_of(broker, "a") == history("a")


@either_ending
@simulated
async def test_no_flipped_bit_in_a_frame_is_served_or_cut(ending):
    intact = await disk_after(ending)
    path, byte = locate(intact, value("b", 20))
    start = byte - VALUE_IN_FRAME
    for flipped in range(start, byte + len(value("b", 20)) + 5):
        disk = intact.after_kill()
        flip(disk, path, flipped)
        assert await damage_found(disk), flipped
        before = disk.files()[path]

        broker = await open_broker(disk, SETTINGS)
        error, records = await fetch(broker, "b", 20, max_bytes=1)
        # The frame's own fields are not part of what a reader gets.
        assert [record.value for record in records] == ([] if error else [value("b", 20)])
        assert error or not start + 48 <= flipped <= byte + 40
        assert await values_of(broker, "a") == history("a")
        assert bounds(broker, "b") == (0, COUNT)
        assert disk.files()[path].startswith(before)
        await broker.close()


@simulated
async def test_a_shard_that_lost_a_frame_of_its_tail_gives_out_no_offset_twice():
    disk = await disk_after("kill")
    path, byte = locate(disk, value("b", COUNT - 1))
    flip(disk, path, byte - VALUE_IN_FRAME)

    broker = await open_broker(disk, SETTINGS)
    assert await send(broker, "b", [b"next"]) == (ErrorCode.KAFKA_STORAGE_ERROR, -1)
    assert f"{path} at byte {byte - VALUE_IN_FRAME} " in broker.problems()[0]
    assert await values_of(broker, "a") == history("a")
    await broker.topics.create("copy", 1, None, {})
    assert await produce(broker, "copy", [b"a new topic gets a new shard"]) == 0


@either_ending
@pytest.mark.parametrize("harm", ["removed", "shortened"])
@simulated
async def test_a_lost_segment_fails_its_readers_and_the_rest_is_served(ending, harm):
    disk = await disk_after(ending)
    path, _ = locate(disk, value("a", 12))
    lost = [n for n in range(COUNT) if value("a", n) in disk.files()[path]]
    disk.tamper(path, None if harm == "removed" else disk.files()[path][:100])
    assert str(path) in (await damage_found(disk))[0]

    broker = await open_broker(disk, SETTINGS)
    assert str(path) in broker.problems()[0]
    for offset in range(COUNT):
        error, records = await fetch(broker, "a", offset, max_bytes=1)
        expected = (ErrorCode.CORRUPT_MESSAGE, []) if offset in lost else (0, [value("a", offset)])
        assert (error, [record.value for record in records]) == expected


@either_ending
@simulated
async def test_a_missing_last_segment_stops_writes(ending):
    disk = await disk_after(ending)
    disk.tamper(locate(disk, value("b", COUNT - 1))[0], None)
    broker = await open_broker(disk, SETTINGS)
    assert await send(broker, "b", [b"next"]) == (ErrorCode.KAFKA_STORAGE_ERROR, -1)
    assert (await fetch(broker, "b", 0))[1][0].value == value("b", 0)


@pytest.mark.parametrize("harm", ["removed", "flipped"])
@simulated
async def test_a_lost_manifest_stops_its_shard_and_deletes_nothing(harm):
    disk = await disk_after("stop")
    if harm == "removed":
        disk.tamper(SHARD / "manifest", None)
    else:
        flip(disk, SHARD / "manifest", 30)
    before = disk.files(SHARD)
    assert "manifest" in (await damage_found(disk))[0]

    broker = await open_broker(disk, SETTINGS)
    assert await fetch(broker, "a", 0) == (ErrorCode.KAFKA_STORAGE_ERROR, [])
    assert await send(broker, "a", [b"x"]) == (ErrorCode.KAFKA_STORAGE_ERROR, -1)
    replicas = broker.nodes.replicas_of(broker.topics.require("a").shard_id(0))
    assert (replicas.leader, replicas.epoch) == (-1, -1)
    await broker.close()
    assert disk.files(SHARD) == before


@simulated
async def test_a_shard_whose_directory_is_gone_is_damage_and_not_an_empty_shard():
    disk = await disk_after("stop")
    disk.tamper(SHARD, None)
    assert await damage_found(disk) == [f"{SHARD}/manifest is missing"]
    broker = await open_broker(disk, SETTINGS)
    assert await fetch(broker, "a", 0) == (ErrorCode.KAFKA_STORAGE_ERROR, [])


@simulated
async def test_a_damaged_snapshot_is_replaced_from_a_whole_log():
    disk = await disk_after("stop")
    for path in disk.files():
        if path.suffix == ".snapshot":
            flip(disk, path, 50)
    broker = await open_broker(disk, SETTINGS)
    assert await values_of(broker, "a") == history("a")
    assert committed_offset(broker, "g", "a") == 7
    assert await produce(broker, "a", [b"next"]) == COUNT
    await broker.close()
    assert await damage_found(disk) == []


@simulated
async def test_a_damaged_catalog_refuses_to_start():
    disk = await disk_after("kill")
    flip(disk, *locate(disk, b"topic/a", SHARD.with_name("catalog")))
    with pytest.raises(StartupError, match=r"catalog/0000000000.log at byte \d+ is damaged"):
        await open_broker(disk, SETTINGS)


@simulated
async def test_damaged_group_offsets_stop_groups_and_not_messages():
    disk = await disk_after("kill")
    flip(disk, SHARD.with_name("coordinator") / "0000000000.log", 180)
    broker = await open_broker(disk, SETTINGS)
    with pytest.raises(RefusedError, match="COORDINATOR_NOT_AVAILABLE"):
        committed_offset(broker, "g", "a")
    assert await values_of(broker, "a") == history("a")


@simulated
async def test_files_that_the_manifest_does_not_list_are_removed():
    disk = await disk_after("stop")
    rubbish = [SHARD / name for name in ("0000000099.log", "manifest.tmp", "00ff.snapshot")]
    for path in (*rubbish, SHARD / "notes.txt"):
        disk.tamper(path, b"left behind")
    await open_broker(disk, SETTINGS)
    assert [path.name for path, data in disk.files().items() if data == b"left behind"] == [
        "notes.txt"
    ]


@simulated
async def test_recovery_reads_only_what_follows_the_snapshot():
    disk = await disk_after("stop")
    broker = await open_broker(disk, SETTINGS)
    snapshot = shard_of(broker, "a").files.manifest.snapshot
    await produce(broker, "a", [b"tail"])

    disk = disk.after_power_cut()
    broker = await open_broker(disk, SETTINGS)
    read_from = {(int(p.stem), at) for p, at, _ in disk.reads if p.match("shard-2/*.log")}
    assert min(read_from) == divmod(snapshot, 2**32)
    assert await values_of(broker, "a") == [*history("a"), b"tail"]


@pytest.mark.parametrize("seed", range(8))
@simulated
async def test_what_a_consumer_saw_after_a_kill_survives_a_power_cut(seed):
    disk = SimulatedDisk(seed)
    broker = await open_broker(disk)
    await broker.topics.create("a", 1, None, {})
    disk.sync_latency_s = 10
    answer = send(broker, "a", [b"written, not synced"])
    await asyncio.sleep(1)
    assert not answer.done()

    disk = disk.after_kill()
    assert await values_of(await open_broker(disk), "a") == [b"written, not synced"]
    assert await values_of(await open_broker(disk.after_power_cut()), "a") == [
        b"written, not synced"
    ]


@simulated
async def test_a_lost_async_tail_shows_in_the_epoch_and_pulls_groups_back():
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    await broker.topics.create("a", 1, None, {"flush.mode": "async"})
    await produce(broker, "a", [b"synced"])
    await asyncio.sleep(2)
    synced = disk.files(SHARD)
    await produce(broker, "a", [b"lost", b"lost too"])
    await commit_offset(broker, "g", "a", 3)
    disk = disk.after_kill()
    for path, content in synced.items():
        disk.tamper(path, content)

    broker = await open_broker(disk)
    await produce(broker, "a", [b"new", b"new too", b"and more"])
    partition = partition_of(broker, "a")
    assert (partition.epoch, await partition.end_of_epoch(0)) == (1, 1)
    assert committed_offset(broker, "g", "a") == 1


@pytest.mark.parametrize(("flush_mode", "ending"), [("sync", "kill"), ("async", "stop")])
@simulated
async def test_an_offset_past_the_end_stays_if_nothing_can_have_been_lost(flush_mode, ending):
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    await broker.topics.create("a", 1, None, {"flush.mode": flush_mode})
    await commit_offset(broker, "g", "a", 42)
    if ending == "stop":
        await broker.close()
    assert committed_offset(await open_broker(disk.after_kill()), "g", "a") == 42


@pytest.mark.parametrize("kind", [max(FrameKind) + 1, 1 << 24 | FrameKind.MARK])
@simulated
async def test_a_frame_of_an_unknown_kind_is_refused_and_its_shard_left_as_it_is(kind):
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    await broker.topics.create("a", 1, None, {})
    shard_of(broker, "a").change(kind, b"new")
    disk = disk.after_kill()
    before = disk.files(SHARD)
    with pytest.raises(StartupError, match=rf"0.log has a frame of kind {kind} .* upgrade siltmq"):
        await open_broker(disk)
    assert disk.files(SHARD) == before
