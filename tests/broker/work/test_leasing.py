"""As a share consumer: whole batches, and ranges of offsets."""

import asyncio

import pytest

from siltmq._broker.work import Verdict, worklist
from siltmq._errors import ErrorCode, RefusedError
from tests.support.batches import Record
from tests.support.direct import partition_of, produce, shard_of
from tests.support.simulation import SimulatedDisk, open_broker, simulated, virtual_clock
from tests.support.transactions import OneBroker, started
from tests.support.work import (
    T0,
    acknowledge,
    acquire,
    configure,
    keyed,
    numbered,
    receive,
    records_in,
    settle,
    values,
    working,
)

GAP, ACCEPT, RELEASE, REJECT, RENEW = Verdict
STALE = ErrorCode.INVALID_RECORD_STATE


async def with_batches(*sizes, settings=None, **options):
    broker = await working(settings, **options)
    for size in sizes:
        await produce(broker, "t", numbered(size), codec="gzip")
    return broker


@simulated
async def test_it_goes_on_to_the_end_of_a_batch_unless_it_is_strict():
    broker = await with_batches(10, 10, 10, 10)
    found = await broker.work.acquire("g", "m", [T0], max_records=15, max_bytes=1 << 20)
    assert [batch.header.base_offset for batch in found[T0].batches] == [0, 10]
    assert found[T0].ranges == [(0, 20, 1)]
    assert await acquire(broker, count=13, is_strict=True) == [(20, 33, 1)]
    assert await acquire(broker, max_bytes=1) == [(33, 40, 1)]


@simulated
async def test_the_limits_are_for_all_partitions_together_in_their_order():
    broker = await working(partitions=3)
    for partition in range(3):
        await produce(broker, "t", [bytes(1000)], partition)
    wanted = [("t", 2), ("t", 9), ("t", 0), ("t", 1)]
    found = await broker.work.acquire("g", "m", wanted, max_records=100, max_bytes=2500)
    assert found.pop(("t", 9)).code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert sorted(found) == [("t", 0), ("t", 2)]


@simulated
async def test_bulk_work_takes_one_note_whatever_its_size():
    broker = await with_batches(500, 500, 500)
    notes = shard_of(broker, "t").state.notes
    await acquire(broker, count=1500)
    assert len(notes.of(partition_of(broker, "t").queue)) == 2
    assert not await acknowledge(broker, "m", (0, 1500, ACCEPT))
    assert len(notes.of(partition_of(broker, "t").queue)) == 1


@simulated
async def test_each_range_gets_its_own_verdict():
    broker = await with_batches(10)
    await acquire(broker)
    await asyncio.sleep(20)
    verdicts = (0, 2, ACCEPT), (2, 4, RELEASE), (4, 5, REJECT), (5, 6, GAP), (6, 8, RENEW)
    assert not await acknowledge(broker, "m", *verdicts)
    assert await acquire(broker, "n") == [(2, 4, 2)]
    await asyncio.sleep(15)
    assert await acquire(broker, "n") == [(8, 10, 2)]
    assert not await acknowledge(broker, "m", (6, 8, ACCEPT))
    assert [each.value for each in await records_in(broker, "dlq.g")] == [b"4"]


@simulated
async def test_one_bad_range_refuses_all_of_its_partition():
    broker = await with_batches(5, 5, 5)
    await acquire(broker, "m", 5)
    await acquire(broker, "n", 5)
    await receive(broker, 1, client="m")
    for start, end in ((4, 6), (10, 11), (11, 12), (99, 1 << 62)):
        assert await acknowledge(broker, "m", (0, 2, ACCEPT), (start, end, ACCEPT)) == STALE
    for bad in ((1, 3), (4, 4), (-1, 0)):
        code = await acknowledge(broker, "m", (0, 2, ACCEPT), (*bad, ACCEPT))
        assert code == ErrorCode.INVALID_REQUEST
    assert not await acknowledge(broker, "m", (0, 5, ACCEPT))


@simulated
async def test_a_share_consumer_gets_five_tries_with_no_back_off_and_the_last_one_alone():
    broker = await with_batches(3)
    for count in range(1, 5):
        assert await acquire(broker) == [(0, 3, count)]
        assert not await acknowledge(broker, "m", (0, 3, RELEASE))
    for offset, verdict in enumerate((ACCEPT, RELEASE, ACCEPT)):
        assert await acquire(broker) == [(offset, offset + 1, 5)]
        assert not await acknowledge(broker, "m", (offset, offset + 1, verdict))
    await asyncio.sleep(1)
    assert await acquire(broker) == []
    assert [(m.offset, m.deliveries) for m in await broker.work.dead_letters("g")] == [(1, 5)]


@simulated
async def test_a_holder_that_leaves_frees_only_its_own():
    broker = await with_batches(5, 5, 5)
    for holder in "mnm":
        await acquire(broker, holder, 5)
    await broker.work.release_all("g", "m", [T0, ("none", 0)])
    assert await acquire(broker, "o") == [(0, 5, 2), (10, 15, 2)]


@simulated
async def test_a_waiter_wakes_for_a_new_message_a_release_an_expiry_and_room():
    broker = await working({"share.partition.max.record.locks": 100})
    await acquire(broker)

    async def seconds_waited(work):
        began_ms = virtual_clock()
        waiting = asyncio.create_task(broker.work.wait("g", [T0], 50))
        await asyncio.sleep(3)
        await work
        await waiting
        waited_ms = virtual_clock() - began_ms
        await acquire(broker, is_strict=True)
        return round(waited_ms / 1000)

    assert await seconds_waited(asyncio.sleep(0)) == 50
    assert await seconds_waited(produce(broker, "t", numbered(1))) == 3
    assert await seconds_waited(acknowledge(broker, "m", (0, 1, RELEASE))) == 3
    assert await seconds_waited(asyncio.sleep(0)) == 30
    await produce(broker, "t", numbered(200))
    assert await acquire(broker, is_strict=True) == [(1, 100, 1)]
    assert await seconds_waited(acknowledge(broker, "m", (0, 9, ACCEPT))) == 3


@simulated
async def test_nothing_new_is_delivered_while_too_many_are_outstanding(monkeypatch):
    monkeypatch.setattr(worklist, "MAX_WAITING", 50)
    broker = await with_batches(400, settings={"share.partition.max.record.locks": 100})
    for count in (100, 50):
        found = await receive(broker, 1000)
        assert len(found) == count
        await settle(broker, found, RELEASE)
    assert await receive(broker) == []


@simulated
async def test_markers_and_aborted_and_open_transactions_are_not_delivered():
    broker = await working()
    producer = await started(OneBroker(broker))
    for value, end in ((b"no", producer.abort), (b"yes", producer.commit)):
        await producer.send("t", [value])
        await end()
    await producer.send("t", [b"open"])
    await produce(broker, "t", [b"behind"])
    await asyncio.sleep(1)
    assert await acquire(broker) == [(2, 3, 1)]
    waiting = asyncio.create_task(receive(broker, wait_ms=10_000))
    await producer.commit()
    assert values(await waiting) == "open behind"

    await configure(broker, {"share.isolation.level": "read_uncommitted"}, "bold")
    assert values(await receive(broker, group="bold", start="earliest")) == "no yes open behind"


@simulated
async def test_what_retention_deletes_is_counted_and_a_lease_on_it_can_still_be_settled(caplog):
    broker = await with_batches(10)
    held, retried = await receive(broker, 2)
    await settle(broker, [retried], RELEASE)
    await partition_of(broker, "t").delete_before(7)
    assert values(await receive(broker)) == "7 8 9"
    await settle(broker, [held])
    assert broker.work.figures().totals["outlived"] == 6
    assert "were deleted before group 'g' was done" in caplog.text


@simulated
async def test_what_compaction_removes_is_passed_over():
    settings = {"log.cleaner.backoff.ms": 1000, "log.roll.ms": 1000}
    broker = await working(topic={"cleanup.policy": "compact"}, broker=settings)
    await produce(broker, "t", keyed("a1 b1 c1"))
    await produce(broker, "t", keyed("d1"))
    await settle(broker, await receive(broker), RELEASE, delay_ms=100_000)
    await produce(broker, "t", keyed("b2 d2 e1"))
    await produce(broker, "t", keyed("e2"))
    await asyncio.sleep(101)
    found = await receive(broker)
    assert values(found) == "a1 c1 b2 d2 e2"
    await settle(broker, found)
    assert (await broker.work.progress("g"))[0][2:] == (8, 8, 8, 0, 0, 0)


@simulated
async def test_a_lease_that_cannot_be_stored_is_not_handed_out():
    disk = SimulatedDisk(seed=1)
    broker = await with_batches(5, disk=disk)
    await acquire(broker, count=1, is_strict=True)
    disk.fail("sync", path_part="shard-")
    for _ in range(2):
        with pytest.raises(RefusedError) as refusal:
            await acquire(broker, count=1, is_strict=True)
        assert refusal.value.code == ErrorCode.KAFKA_STORAGE_ERROR
    assert await acknowledge(broker, "m", (0, 1, ACCEPT)) == ErrorCode.KAFKA_STORAGE_ERROR


@simulated
async def test_a_first_use_of_a_shard_that_has_failed_is_refused():
    disk = SimulatedDisk(seed=1)
    broker = await with_batches(5, disk=disk)
    disk.fail("sync", path_part="shard-")
    with pytest.raises(RefusedError):
        await produce(broker, "t", [b"a"])
    with pytest.raises(RefusedError) as refusal:
        await receive(broker, wait_ms=5000)
    assert refusal.value.code == ErrorCode.KAFKA_STORAGE_ERROR


@simulated
async def test_a_damaged_batch_is_reported_and_never_passed_over():
    disk = SimulatedDisk(seed=1)
    broker = await working(disk=disk)
    for value in (b"first", b"precious", b"last"):
        await produce(broker, "t", [value])
    await broker.close()
    for path, content in disk.files().items():
        if b"precious" in content:
            disk.tamper(path, content.replace(b"precious", b"worthles"))
    broker = await open_broker(disk)
    await settle(broker, found := await receive(broker))
    assert values(found) == "first"
    for matching in (None, "x IS NULL"):
        with pytest.raises(RefusedError) as refusal:
            await receive(broker, matching=matching)
        assert refusal.value.code == ErrorCode.CORRUPT_MESSAGE
    await broker.work.reset("g", "t", {0: 2})
    assert values(await receive(broker)) == "last"


@simulated
async def test_a_delayed_message_is_delivered_once_when_it_is_due():
    broker = await working(topic={"delay.enable": "true"})
    late = Record(b"late", timestamp=virtual_clock(), headers=[("silt-delay-ms", b"5000")])
    await produce(broker, "t", [late])
    await produce(broker, "t", [b"a", late, b"b"])
    await settle(broker, found := await receive(broker))
    assert values(found) == "a b"
    await asyncio.sleep(6)
    await settle(broker, found := await receive(broker))
    assert values(found) == "late late"
    assert (await broker.work.progress("g"))[0].lag == 0


@simulated
async def test_a_fetch_that_is_cancelled_before_its_commit_uses_up_no_try():
    disk = SimulatedDisk(seed=1)
    settings = {"share.delivery.count.limit": 1}
    broker = await working(settings, topic={"flush.mode": "sync"}, disk=disk)
    await acquire(broker)
    await produce(broker, "t", [b"a"])
    disk.sync_latency_s = 2
    fetching = asyncio.create_task(acquire(broker))
    await asyncio.sleep(1)
    assert broker.work.figures().outstanding["leased"] == 1
    assert fetching.cancel()
    await asyncio.sleep(31)
    assert await acquire(broker) == [(0, 1, 1)]
