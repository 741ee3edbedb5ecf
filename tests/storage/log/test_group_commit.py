import asyncio
import errno
from itertools import pairwise

import pytest

from siltmq._errors import ErrorCode, RefusedError
from siltmq._storage.log import writer
from tests.support.direct import bounds, fetch, produce, send, shard_of, values_of
from tests.support.simulated_disk import SimulatedFile
from tests.support.simulation import SimulatedDisk, open_broker, simulated

SYNC_S = 0.01


async def broker_with_topic(settings=None):
    disk = SimulatedDisk()
    broker = await open_broker(disk, settings)
    await broker.topics.create("orders", 50, None, {})
    await asyncio.sleep(2)
    disk.sync_latency_s = SYNC_S
    disk.history.clear()
    return disk, broker


def log_steps(disk, operation):
    return sum(step == operation and path.match("shard-*/*.log") for step, path in disk.history)


@simulated
async def test_batches_of_one_turn_share_one_write_and_one_sync():
    disk, broker = await broker_with_topic()
    await asyncio.gather(*(send(broker, "orders", [b"x"], partition) for partition in range(50)))
    assert (log_steps(disk, "write"), log_steps(disk, "sync")) == (1, 1)


@simulated
async def test_the_next_group_fills_while_the_last_one_syncs():
    disk, broker = await broker_with_topic()
    answers = []
    for _ in range(5):
        answers.append(send(broker, "orders", [b"x"]))
        await asyncio.sleep(SYNC_S / 10)
    assert (log_steps(disk, "write"), log_steps(disk, "sync")) == (5, 0)
    await asyncio.gather(*answers)
    assert log_steps(disk, "sync") == 2


@simulated
async def test_in_sync_mode_nobody_hears_of_a_message_before_its_sync():
    disk, broker = await broker_with_topic()
    waiting = asyncio.create_task(fetch(broker, "orders", 0, wait_ms=60_000))
    answer = send(broker, "orders", [b"x"])
    await asyncio.sleep(SYNC_S / 2)
    assert log_steps(disk, "write") == 1
    assert (answer.done(), waiting.done(), bounds(broker, "orders")) == (False, False, (0, 0))
    await asyncio.sleep(SYNC_S)
    assert answer.result() == (0, 0)
    assert [record.value for record in waiting.result()[1]] == [b"x"]


@simulated
async def test_a_duplicate_is_not_answered_before_its_first_copy_is_synced():
    _, broker = await broker_with_topic()
    identity = {"producer_id": 1, "producer_epoch": 0, "base_sequence": 0}
    send(broker, "orders", [b"x"], **identity)
    await asyncio.sleep(SYNC_S / 4)
    retry = send(broker, "orders", [b"x"], **identity)
    await asyncio.sleep(SYNC_S / 4)
    assert not retry.done()
    assert await retry == (0, 0)


@simulated
async def test_async_mode_answers_after_the_write_and_syncs_within_the_interval():
    disk, broker = await broker_with_topic({"flush.mode": "async"})
    await produce(broker, "orders", [b"x"])
    assert await values_of(broker, "orders") == [b"x"]
    await asyncio.sleep(0.45)
    assert log_steps(disk, "sync") == 0
    await asyncio.sleep(0.1)
    assert log_steps(disk, "sync") == 1


@simulated
async def test_async_mode_waits_for_a_sync_every_so_many_messages():
    settings = {"flush.mode": "async", "log.flush.interval.messages": 3}
    disk, broker = await broker_with_topic(settings)
    syncs = []
    for _ in range(6):
        await produce(broker, "orders", [b"x"])
        syncs.append(log_steps(disk, "sync"))
    assert syncs == [0, 0, 1, 1, 1, 2]


@simulated
async def test_async_writers_wait_for_a_disk_that_falls_far_behind():
    disk, broker = await broker_with_topic({"flush.mode": "async"})
    object.__setattr__(shard_of(broker, "orders").options, "max_unsynced_bytes", 2500)
    disk.sync_latency_s = 60
    for _ in range(2):
        await produce(broker, "orders", [bytes(1000)])
    held = send(broker, "orders", [bytes(1000)])
    await asyncio.sleep(30)
    assert not held.done()
    assert await held == (0, 2)


@pytest.mark.parametrize("flush_mode", ["sync", "async"])
@simulated
async def test_a_failed_write_is_an_error_and_reads_go_on(flush_mode):
    disk, broker = await broker_with_topic({"flush.mode": flush_mode})
    await produce(broker, "orders", [b"before"])
    disk.fail("write", errno.EIO)
    assert await send(broker, "orders", [b"lost"]) == (ErrorCode.KAFKA_STORAGE_ERROR, -1)
    assert await send(broker, "orders", [b"later"]) == (ErrorCode.KAFKA_STORAGE_ERROR, -1)
    assert await values_of(broker, "orders") == [b"before"]
    assert "Input/output error" in broker.problems()[0]

    await broker.close()
    broker = await open_broker(disk)
    assert await produce(broker, "orders", [b"after"]) == 1


@simulated
async def test_a_failed_sync_is_never_acknowledged_or_retried():
    disk, broker = await broker_with_topic()
    await produce(broker, "orders", [b"before"])
    disk.history.clear()
    disk.fail("sync")
    first = send(broker, "orders", [b"unsafe"])
    await asyncio.sleep(SYNC_S / 2)
    second = send(broker, "orders", [b"next group"])
    refused = (ErrorCode.KAFKA_STORAGE_ERROR, -1)
    assert [await first, await second, await send(broker, "orders", [b"later"])] == [refused] * 3
    assert await values_of(broker, "orders") == [b"before"]
    await asyncio.sleep(3600)
    await broker.close()
    assert log_steps(disk, "sync") == 1
    assert [path.name for path, *_ in disk.dropped_from_cache] == ["0000000000.log"]


@simulated
async def test_the_page_cache_is_dropped_behind_the_hot_window_only():
    disk, broker = await broker_with_topic({"log.hot.window.bytes": "4MiB"})
    for _ in range(13):
        await produce(broker, "orders", [bytes(1_000_000)])
    [(_, start, size)] = [each for each in disk.dropped_from_cache if "shard-2" in str(each[0])]
    assert start == 0
    assert size == pytest.approx(13_000_000 - 4 * 2**20, abs=5000)


@simulated
async def test_a_growing_segment_reserves_ahead_and_gives_the_rest_back_when_sealed(monkeypatch):
    monkeypatch.setattr(writer, "_RESERVE_FROM_BYTES", 4000)
    reserved = []
    monkeypatch.setattr(SimulatedFile, "reserve", lambda _, *ahead: reserved.append(ahead))
    disk, broker = await broker_with_topic()
    for number in range(2):
        reserved.clear()
        for _ in range(20):
            await produce(broker, "orders", [bytes(1000)])
        assert 4000 <= reserved[0][0] < 5200
        assert all(size == start // 4 for start, size in reserved)
        assert all(sum(last) <= start < sum(last) + 1200 for last, (start, _) in pairwise(reserved))
        await shard_of(broker, "orders").rolling.roll()
        assert log_steps(disk, "truncate") == number + 1
    restarted = await open_broker(disk.after_power_cut())
    assert (len(await values_of(restarted, "orders")), restarted.problems()) == (40, [])


@pytest.mark.parametrize(
    ("give_up", "why"),
    [
        (lambda shard: shard.step_down(), "no longer leads"),
        (lambda shard: shard.strand(True), "too few replicas"),
        (lambda shard: shard.log.fail("the disk is gone"), "takes no writes"),
    ],
)
@simulated
async def test_whoever_waits_for_a_commit_in_vain_is_told_the_true_reason(give_up, why):
    _, broker = await broker_with_topic()
    shard = shard_of(broker, "orders")
    waiting = asyncio.create_task(shard.prove_leadership())
    await asyncio.sleep(0)
    give_up(shard)
    with pytest.raises(RefusedError, match=why):
        await waiting
