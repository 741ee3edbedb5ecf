import asyncio
import random

import pytest

from siltmq._broker.holding import Event, HeldQuery, Kind
from siltmq._errors import ErrorCode, RefusedError
from siltmq._storage.holding.buckets import Shelf
from tests.support import direct, transactions
from tests.support.batches import CODECS, Record
from tests.support.holding import (
    DAY_MS,
    DELAYS,
    HOUR_MS,
    MINUTE_MS,
    answer_in_transaction,
    delayed,
    delaying_broker,
    delivered,
    header,
    held,
    held_values,
    records_of,
    sleep_until,
    step_clock,
)
from tests.support.simulation import SimulatedDisk, open_broker, simulated, virtual_clock

YEAR_MS = 366 * DAY_MS
# A simulated disk takes its time, and a message needs up to three moves after a step of the clock.
SOON_S = 2


@simulated
async def test_a_delayed_message_comes_at_its_time_and_holds_up_none_behind_it():
    broker = await delaying_broker()
    sent_ms, headers = virtual_clock(), (("silt-tag", b"x"), ("empty", None))
    batch = [b"before", delayed(b"late", 5000, key=b"k", headers=headers), b"after"]
    assert await direct.produce(broker, "t", batch) == 0
    await sleep_until(sent_ms + 4999)
    assert [(r.offset, r.value) for r in await records_of(broker)] == [
        (0, b"before"),
        (2, b"after"),
    ]
    await asyncio.sleep(0.05)
    late = (await records_of(broker))[-1]
    assert (late.offset, late.key, late.value) == (3, b"k", b"late")
    assert sent_ms + 5000 <= late.timestamp <= sent_ms + 5020
    assert late.headers == (
        *headers,
        ("silt-deliver-at", b"%d" % (sent_ms + 5000)),
        ("silt-origin-offset", b"1"),
        ("silt-sent-at", b"%d" % sent_ms),
    )
    assert not direct.shard_of(broker, "t").state.buckets


@simulated
async def test_a_view_finds_a_delivered_message_by_its_tag():
    broker = await delaying_broker()
    await broker.topics.create("paid", 1, None, {"view.source": "t", "view.filter": "paid"})
    tags = [b"paid", b"lost"]
    await direct.produce(broker, "t", [delayed(t, 9, headers=(("silt-tag", t),)) for t in tags])
    await asyncio.sleep(1)
    assert await transactions.read(transactions.OneBroker(broker), "paid") == [b"paid"]


@simulated
async def test_the_headers_mean_nothing_on_a_topic_that_takes_no_delays():
    broker = await delaying_broker(topic_settings={"delay.enable": "false"})
    await direct.produce(
        broker, "t", [delayed(b"now", 5000), Record(b"x", headers=(("silt-delay-ms", b"?"),))]
    )
    assert await delivered(broker) == [b"now", b"x"]


@simulated
async def test_a_time_that_has_come_needs_no_wait_so_a_delivered_record_can_be_sent_on():
    broker = await delaying_broker()
    await direct.produce(broker, "t", [delayed(b"a", 0), delayed(b"b", at_ms=virtual_clock() - 5)])
    await direct.produce(broker, "t", [delayed(b"c", 10)])
    await asyncio.sleep(1)
    await direct.produce(broker, "t", (await records_of(broker))[-1:])
    assert await delivered(broker) == [b"a", b"b", b"c", b"c"]


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("stored", ["producer", "lz4", "uncompressed"])
@simulated
async def test_a_compressed_batch_is_split_too(codec, stored):
    broker = await delaying_broker(topic_settings={"compression.type": stored})
    await direct.produce(broker, "t", [delayed(b"1", 20), b"2", delayed(b"3", 10)], codec=codec)
    await direct.produce(broker, "t", [delayed(b"4", 30)], codec=codec)
    await asyncio.sleep(1)
    assert await delivered(broker) == [b"2", b"3", b"1", b"4"]


@simulated
async def test_times_up_to_a_year_come_in_order_and_to_the_millisecond(monkeypatch):
    broker, step, rng = await delaying_broker(), step_clock(monkeypatch), random.Random(1)
    start_ms = virtual_clock()
    delays = [YEAR_MS, *(rng.randrange(100, 1 << bits) for bits in range(8, 35))]
    await direct.produce(broker, "t", [delayed(b"%d" % each, each) for each in delays])
    for delay_ms in sorted(delays):
        step(max(0, start_ms + delay_ms - 3000 - virtual_clock()))
        await sleep_until(start_ms + delay_ms + 50)
    records = await records_of(broker)
    assert [int(record.value) for record in records] == sorted(delays)
    assert all(0 <= r.timestamp - start_ms - int(r.value) < 50 for r in records)


@simulated
async def test_messages_with_one_time_keep_their_order_however_early_they_were_sent(monkeypatch):
    broker, step = await delaying_broker(), step_clock(monkeypatch)
    at_ms, lefts = virtual_clock() + DAY_MS, [DAY_MS, 5 * HOUR_MS, HOUR_MS, MINUTE_MS, 9000, 500]
    for left_ms in lefts:
        step(at_ms - left_ms - virtual_clock())
        await direct.produce(broker, "t", [delayed(b"%d" % left_ms, at_ms=at_ms)])
    await asyncio.sleep(SOON_S)
    assert list(map(int, await delivered(broker))) == lefts


@pytest.mark.parametrize(
    ("name", "value", "why"),
    [
        ("silt-delay-ms", b"soon", "decimal digits"),
        ("silt-delay-ms", b"-5", "decimal digits"),
        ("silt-delay-ms", b"1.5", "decimal digits"),
        ("silt-delay-ms", b"", "decimal digits"),
        ("silt-delay-ms", None, "decimal digits"),
        ("silt-delay-ms", b"9" * 30, "decimal digits"),
        ("silt-delay-ms", b"%d" % (YEAR_MS + 1), "more than a year"),
        ("silt-deliver-at", b"2027-01-01", "decimal digits"),
        ("silt-deliver-at", b"1800000100", "looks like seconds"),
        ("silt-deliver-at", b"1900000000000", "more than a year"),
        ("silt-half-group", b"", "1 to 512 bytes"),
        ("silt-half-group", b"g" * 513, "1 to 512 bytes"),
        ("silt-half-check-ms", b"5", "needs silt-half-group"),
    ],
)
@simulated
async def test_a_bad_wish_refuses_its_whole_batch_and_says_why(name, value, why):
    broker = await delaying_broker()
    batch = [delayed(b"fine", 10), b"plain", Record(b"bad", headers=((name, value),))]
    answer = await answer_in_transaction(broker, batch)
    assert answer.error_code == ErrorCode.INVALID_RECORD
    assert name in answer.error_message
    assert why in answer.error_message
    assert [fault.batch_index for fault in answer.record_errors] == [2]
    await asyncio.sleep(1)
    assert direct.bounds(broker, "t") == (0, 0)


@simulated
async def test_a_message_of_the_largest_size_is_delivered_and_blocks_no_other():
    broker = await delaying_broker(topic_settings={"max.message.bytes": "4194304"})
    large = random.Random(1).randbytes(4194304 - 61 - 50)
    await direct.produce(broker, "t", [delayed(large, 30_000)])
    await direct.produce(broker, "t", [delayed(b"small", 30_000)])
    answer = await answer_in_transaction(broker, [delayed(bytes(5 << 20), 10)], codec="zstd")
    assert answer.error_message == "inflated, it exceeds max.message.bytes"
    await asyncio.sleep(100)  # until no fetch would use sendfile
    assert await delivered(broker) == [large, b"small"]


@simulated
async def test_a_flood_that_is_due_at_once_delays_neither_another_topics_timer_nor_its_own_order():
    broker = await delaying_broker()
    await broker.topics.create("other", 1, None, DELAYS)
    at_ms, count = virtual_clock() + 10_000, 4000
    for first in range(0, count, 500):
        flood = [delayed(b"%01000d" % n, at_ms=at_ms) for n in range(first, first + 500)]
        await direct.produce(broker, "t", flood)
    await direct.produce(broker, "t", [delayed(b"%d" % count, at_ms=at_ms + 1)])
    await direct.produce(broker, "other", [delayed(b"x", at_ms=at_ms + 2)])
    await sleep_until(at_ms + 5000)
    records, [other] = await records_of(broker), await records_of(broker, "other")
    assert [int(record.value) for record in records] == list(range(count + 1))
    assert other.timestamp < records[count // 4].timestamp


@simulated
async def test_a_retry_of_an_idempotent_producer_is_held_once_even_after_a_restart():
    disk = SimulatedDisk(seed=1)
    broker = await delaying_broker(disk=disk)
    batch, sender = [delayed(b"once", 5000), b"plain"], {"producer_id": 7, "producer_epoch": 0}
    for _ in range(2):
        assert await direct.produce(broker, "t", batch, base_sequence=0, **sender) == 0
    broker = await open_broker(disk.after_kill())
    assert await direct.produce(broker, "t", batch, base_sequence=0, **sender) == 0
    assert await direct.produce(broker, "t", [b"next"], base_sequence=2, **sender) == 2
    await asyncio.sleep(6)
    assert await delivered(broker) == [b"plain", b"next", b"once"]


@pytest.mark.parametrize("restarts", [False, True])
@simulated
async def test_a_transactions_message_waits_for_the_commit_and_goes_with_an_abort(restarts):
    broker = await delaying_broker(disk=(disk := SimulatedDisk(seed=1)))
    site = transactions.OneBroker(broker)
    kept, lost = [await transactions.started(site, name) for name in ("kept", "lost")]
    await kept.send("t", [delayed(b"due early", 100), delayed(b"due late", 20_000), b"plain"])
    await lost.send("t", [delayed(b"aborted", 100)])
    await asyncio.sleep(1)
    assert (await delivered(broker), await held(broker)) == ([b"plain"], [])
    if restarts:
        await broker.close()
        site.broker = broker = await open_broker(disk)
    await lost.abort()
    await kept.commit()
    await lost.send("t", [b"next"])
    await lost.commit()
    await asyncio.sleep(1)
    assert sorted(await transactions.read(site, "t")) == [b"due early", b"next", b"plain"]
    # The queue forgets its transactions with their records.
    await direct.partition_of(broker, "t").delete_before(-1)
    await asyncio.sleep(20)
    assert await transactions.read(site, "t", offset=direct.bounds(broker, "t")[0]) == [b"due late"]
    assert direct.shard_of(broker, "t").state.buckets.tallies == {}


@simulated
async def test_a_clock_that_steps_back_delivers_nothing_early_or_twice(monkeypatch):
    broker, step = await delaying_broker(), step_clock(monkeypatch)
    await direct.produce(broker, "t", [delayed(b"first", 1000), delayed(b"second", 3000)])
    await asyncio.sleep(2)
    step(-HOUR_MS)
    await direct.produce(broker, "t", [delayed(b"meanwhile", 1000)])
    await asyncio.sleep(10)
    assert await delivered(broker) == [b"first", b"meanwhile"]
    step(YEAR_MS)
    await asyncio.sleep(SOON_S)
    step(-YEAR_MS)
    await direct.produce(broker, "t", [delayed(b"afterwards", 1000)])
    await asyncio.sleep(SOON_S)
    records = await records_of(broker)
    assert [each.value for each in records] == [b"first", b"meanwhile", b"second", b"afterwards"]
    assert all(each.timestamp >= header(each, "silt-deliver-at") for each in records)


@simulated
async def test_it_outlives_its_topics_retention_and_a_lost_index_and_then_frees_its_space(
    monkeypatch,
):
    settings = {"log.segment.bytes": "64KiB", "log.retention.check.interval.ms": "1s"}
    disk, step = SimulatedDisk(seed=1), step_clock(monkeypatch)
    broker = await delaying_broker(settings, {"retention.ms": "1m"}, disk=disk)
    await direct.produce(broker, "t", [delayed(b"far", 300 * DAY_MS, key=b"k")])
    for number in range(100):
        await direct.produce(broker, "t", [delayed(bytes(4000), HOUR_MS + number), bytes(100)])
    for _ in range(3):
        step(DAY_MS)
        await asyncio.sleep(20)
    shard = direct.shard_of(broker, "t")
    assert direct.bounds(broker, "t") == (301, 301)
    assert shard.size_bytes() < 40_000
    await broker.close()
    for path in disk.files():
        if "index" in path.parts:
            disk.tamper(path, None)
    broker = await open_broker(disk, settings)
    assert await held_values(broker, key=b"k") == [b"far"]
    step(300 * DAY_MS)
    await asyncio.sleep(SOON_S)
    assert await delivered(broker) == [b"far"]


@simulated
async def test_a_deleted_topics_messages_go_with_it_and_never_reach_its_successor():
    broker = await delaying_broker()
    await broker.topics.create("other", 1, None, DELAYS)
    for topic in ("t", "other", "t"):
        await direct.produce(broker, topic, [delayed(b"soon", 300), delayed(b"far", DAY_MS)])
    await broker.topics.delete("t")
    await broker.topics.create("t", 1, None, DELAYS)
    await asyncio.sleep(SOON_S)
    assert (await delivered(broker), await held(broker)) == ([], [])
    assert await held_values(broker, topic="other") == [b"far"]
    assert broker.statistics().held_messages == {"delayed": 1, "prepared": 0, "parked": 0}
    assert sum(b.live for b in direct.shard_of(broker, "t").state.buckets.by_queue.values()) == 1


@simulated
async def test_a_listing_goes_by_time_in_pages_and_by_key():
    broker, rng = await delaying_broker(partitions=3), random.Random(2)
    now_ms, sent = virtual_clock(), []
    for number in range(120):
        at_ms, partition = (
            now_ms + rng.choice([9, 90, 9000, 900_000]) * rng.randrange(1000, 1003),
            number % 3,
        )
        words = (("silt-keys", b"all n%d" % number),)
        record = delayed(b"v", at_ms=at_ms, key=b"k%d" % (number % 2), headers=words)
        sent.append((at_ms, partition, await direct.produce(broker, "t", [record], partition)))
    listed, selection = [], HeldQuery([Kind.DELAYED], limit=7)
    while True:
        page, counts = await broker.holding.select("t", selection)
        listed += [each.rank for each in page.messages]
        if not page.has_more:
            break
        selection = selection._replace(after=listed[-1])
    assert (listed, counts[Kind.DELAYED]) == (sorted(sent), 120)
    assert [each.rank for each in await held(broker, key=b"k1")] == sorted(sent[1::2])
    assert [each.rank for each in await held(broker, key=b"n7")] == [sent[7]]
    soon = [rank for rank in sorted(sent) if rank[0] <= now_ms + 100_000]
    assert [each.rank for each in await held(broker, key=b"all", to_ms=now_ms + 100_000)] == soon


@simulated
async def test_a_cancelled_message_never_comes_and_a_delivered_one_cannot_be_cancelled():
    broker = await delaying_broker(disk=(disk := SimulatedDisk(seed=1)))
    await direct.produce(broker, "t", [delayed(b"%d" % n, 60_000) for n in range(5)])
    for offset in (3, 0, 3):
        await broker.holding.resolve("t", 0, offset, Event.CANCELLED)
    await asyncio.sleep(55)  # the others have moved by now
    await broker.holding.resolve("t", 0, 2, Event.CANCELLED)
    await broker.close()
    broker = await open_broker(disk)
    assert await held_values(broker) == [b"1", b"4"]
    await asyncio.sleep(10)
    assert await delivered(broker) == [b"1", b"4"]
    for offset in (1, 99):
        with pytest.raises(RefusedError, match="no such message is held"):
            await broker.holding.resolve("t", 0, offset, Event.CANCELLED)


@simulated
async def test_cancelling_by_key_takes_all_that_have_it_in_that_topic_alone():
    broker = await delaying_broker(partitions=2)
    await broker.topics.create("other", 1, None, DELAYS)
    await direct.produce(broker, "t", [delayed(b"x", DAY_MS, key=b"k")] * 1500)
    await direct.produce(broker, "t", [delayed(b"y", 9000, headers=(("silt-keys", b"j k"),))], 1)
    await direct.produce(broker, "t", [delayed(b"kept", 9000, key=b"kk")], 1)
    await direct.produce(broker, "other", [delayed(b"kept", 9000, key=b"k")])
    assert await held_values(broker, key=b"k", limit=2) == [b"y", b"x"]
    assert [await broker.holding.cancel_key("t", b"k") for _ in range(2)] == [1501, 0]
    assert await held_values(broker) == await held_values(broker, topic="other") == [b"kept"]


@pytest.mark.parametrize("seed", range(3))
@simulated
async def test_a_cancellation_that_races_with_the_moves_either_wins_or_says_so(seed, monkeypatch):
    broker, step, rng = await delaying_broker(), step_clock(monkeypatch), random.Random(seed)
    await direct.produce(broker, "t", [delayed(b"%d" % n, DAY_MS + n) for n in range(60)])
    await direct.produce(broker, "t", [delayed(b"%d" % n, DAY_MS + 9000) for n in range(60, 120)])
    step(DAY_MS - 500)

    async def cancel(offset):
        await asyncio.sleep(rng.random() * 0.7)
        try:
            await broker.holding.resolve("t", 0, offset, Event.CANCELLED)
        except RefusedError:
            return offset

    too_late = [each for each in await asyncio.gather(*map(cancel, range(120))) if each is not None]
    await asyncio.sleep(10)
    assert list(map(int, await delivered(broker))) == too_late
    assert 0 <= too_late[0] <= too_late[-1] < 60


@simulated
async def test_receipts_and_buckets_leave_nothing_behind(monkeypatch):
    broker, step = await delaying_broker(), step_clock(monkeypatch)
    buckets = direct.shard_of(broker, "t").state.buckets
    for _ in range(20):
        offset = await direct.produce(broker, "t", [delayed(b"x", 200), delayed(b"y", 201)])
        await broker.holding.resolve("t", 0, offset, Event.CANCELLED)
        await asyncio.sleep(0.3)
    assert {slot[0] for slot in buckets.by_slot} == {Shelf.RECEIPTS}
    assert len(buckets.queues) <= 4
    step(2 * HOUR_MS)
    await asyncio.sleep(1)
    assert not buckets
