"""Reading one partition a few messages at a time."""

import asyncio
from functools import partial

import pytest

from siltmq._broker.messages import read_ahead
from siltmq._broker.messages.reading import Consumer, Selection, Want
from siltmq._errors import ErrorCode, RefusedError
from siltmq._storage.reading import filtering
from tests.support.batches import Record, parse_records
from tests.support.cluster import world as clustered
from tests.support.direct import partition_of, produce
from tests.support.holding import delayed, delaying_broker
from tests.support.simulation import SimulatedDisk, open_broker, simulated, virtual_clock
from tests.support.traces import keyed, told, traced_broker
from tests.support.transactions import OneBroker, started
from tests.support.views import create_view, tagged


async def broker_with_topic():
    broker = await open_broker(SimulatedDisk())
    await broker.topics.create("t", 1, None, {})
    return broker


def read(broker, offset, max_records=32, max_bytes=1 << 20, topic="t", **more):
    want = Want(offset, max_records, max_bytes, **more)
    return broker.reader.read(broker.topics.require(topic), 0, want)


def values(excerpt):
    records = parse_records(excerpt.batches)
    assert len(records) == excerpt.records
    return [record.value for record in records]


async def pages(broker, offset=0, **options):
    found = []
    while (excerpt := await read(broker, offset, **options)).next_offset > offset:
        found, offset = [*found, values(excerpt)], excerpt.next_offset
    assert offset == excerpt.end_offset
    return found


def numbered(count):
    return [b"%d" % n for n in range(count)]


@pytest.mark.parametrize("codec", ["none", "zstd"])
@simulated
async def test_a_large_batch_is_read_once_for_all_its_pages(codec, monkeypatch):
    broker, reads, read_one = await broker_with_topic(), [], filtering.read_one
    await produce(broker, "t", numbered(1000), codec=codec)
    monkeypatch.setattr(filtering, "read_one", lambda *a: reads.append(a) or read_one(*a))

    found = await pages(broker, 5)

    assert [len(page) for page in found] == [32] * 31 + [3]
    assert [value for page in found for value in page] == numbered(1000)[5:]
    assert (len(reads), broker.reader.windows.size_bytes) == (1, 0)


@simulated
async def test_what_readers_leave_behind_is_bounded_and_then_forgotten(monkeypatch):
    monkeypatch.setattr(read_ahead, "MAX_BYTES", 50_000)
    broker = await broker_with_topic()
    for _ in range(6):
        await produce(broker, "t", [bytes(200)] * 100)
    for offset in range(0, 600, 100):
        await read(broker, offset, 2, 1000)
        assert 0 < broker.reader.windows.size_bytes < 52_000
    await asyncio.sleep(11)
    assert broker.reader.windows.size_bytes == 0


@simulated
async def test_many_backlogs_at_once_do_not_push_out_each_others_reads(monkeypatch):
    monkeypatch.setattr(read_ahead, "MAX_BYTES", 400_000)
    broker, sizes, read_one = await open_broker(SimulatedDisk()), [], filtering.read_one
    names = [f"t{n}" for n in range(10)]
    for name in names:
        await broker.topics.create(name, 1, None, {})
        for _ in range(32):
            await produce(broker, name, [bytes(1000)] * 10)

    async def measured(*arguments):
        plan, stored = await read_one(*arguments)
        sizes.append(len(stored))
        return plan, stored

    monkeypatch.setattr(filtering, "read_one", measured)
    for offset in range(0, 320, 10):
        await asyncio.gather(*(read(broker, offset, 10, topic=name) for name in names))

    assert sum(sizes) < 1.4 * 10 * 320 * 1000
    assert len(sizes) < 32 * 10 / 2


def test_very_many_readers_that_hold_on_to_their_windows_get_about_equal_shares():
    kept, readers = read_ahead.Windows(), 1000
    sizes = [0] * readers
    for reader in list(range(readers)) * 20:
        kept.size_bytes -= sizes[reader]
        sizes[reader] = kept.share_bytes(readers)
        kept.size_bytes += sizes[reader]
        assert kept.size_bytes <= read_ahead.MAX_BYTES
    assert min(sizes) > 0.7 * read_ahead.MAX_BYTES / readers


@simulated
async def test_what_was_read_ahead_is_at_hand_until_it_is_trimmed():
    broker = await broker_with_topic()
    await produce(broker, "t", numbered(100))
    at_hand = partial(broker.reader.read_at_hand, broker.topics.require("t"), 0)
    assert at_hand(Want(2, 2, 1000)) is None
    await read(broker, 0, 2)
    assert at_hand(Want(2, 2, 1000)) == await read(broker, 2, 2)
    assert at_hand(Want(2, 2, 1000, selection=Selection("tags", "a"))) is None
    await partition_of(broker, "t").delete_before(4)
    assert at_hand(Want(2, 2, 1000)) is None


@simulated
async def test_the_byte_limit_holds_for_all_but_a_first_message():
    broker, sent = await broker_with_topic(), [bytes(3000), bytes(400), bytes(400), bytes(400)]
    await produce(broker, "t", sent)
    assert await pages(broker, max_bytes=1000) == [sent[:1], sent[1:3], sent[3:]]


@simulated
async def test_open_and_aborted_transactions_and_markers_are_never_shown():
    broker = await broker_with_topic()
    producer = await started(OneBroker(broker))
    await producer.send("t", [b"aborted"])
    await producer.abort()
    await producer.send("t", [b"open"])
    await produce(broker, "t", [b"plain"])

    assert await pages(broker) == [[]]
    assert await broker.reader.bounds(broker.topics.require("t"), 0) == (0, 2)
    assert not (await read(broker, 4)).is_out_of_range
    waiting = asyncio.create_task(read(broker, 0, wait_ms=30_000))
    await asyncio.sleep(1)
    await producer.commit()
    assert values(await waiting) == [b"open", b"plain"]


@simulated
async def test_a_long_poll_passes_what_does_not_match_and_ends_at_the_first_match():
    broker = await delaying_broker()
    waiting = asyncio.create_task(read(broker, 0, wait_ms=30_000, selection=Selection("tags", "a")))
    for _ in range(40):
        await produce(broker, "t", [tagged("b")])
    await produce(broker, "t", [delayed(b"due", 5000, headers=[("silt-tag", b"a")])])
    began_ms, excerpt = virtual_clock(), await waiting
    assert (values(excerpt), excerpt.next_offset) == ([b"due"], 42)
    assert 5000 - 100 < virtual_clock() - began_ms < 6000


@simulated
async def test_a_long_poll_that_finds_nothing_tells_how_far_it_looked():
    broker = await broker_with_topic()
    await produce(broker, "t", [tagged("b")] * 3)
    began_ms = virtual_clock()
    excerpt = await read(broker, 0, wait_ms=15_000, selection=Selection("tags", "a"))
    assert (excerpt.records, excerpt.next_offset) == (0, 3)
    assert virtual_clock() - began_ms == pytest.approx(15_000, abs=5)


@simulated
async def test_a_filter_adds_to_a_views_and_may_rename_headers():
    broker = await broker_with_topic()
    await create_view(broker)
    await produce(broker, "t", [tagged(t, b"%d" % n, size=n) for n, t in enumerate("abab" * 2)])
    selection = Selection("sql", "SIZE > 1 AND SIZE < 6", ((b"SIZE", b"size"),))
    assert await pages(broker, topic="v", selection=selection) == [[b"2", b"4"]]


@simulated
async def test_an_offset_out_of_range_is_told_the_nearer_bound():
    broker = await broker_with_topic()
    await produce(broker, "t", numbered(100))
    await read(broker, 0, 2)
    await partition_of(broker, "t").delete_before(4)
    assert await read(broker, 2, wait_ms=9000) == (b"", 0, 4, 4, 100, True)
    assert await read(broker, 101, wait_ms=9000) == (b"", 0, 100, 4, 100, True)


@simulated
async def test_a_time_gives_the_first_offset_at_or_after_it_or_the_end():
    broker = await broker_with_topic()
    await produce(broker, "t", [Record(b"", timestamp=virtual_clock() + n) for n in (0, 10, 20)])
    topic, first_ms = broker.topics.require("t"), parse_records((await read(broker, 0)).batches)[0]
    times = [first_ms.timestamp + n for n in (-1, 0, 1, 20, 21)]
    assert [await broker.reader.offset_at(topic, 0, each) for each in times] == [0, 0, 1, 2, 3]


@simulated
async def test_only_what_is_delivered_is_traced():
    broker = await traced_broker()
    await produce(broker, "orders", [keyed(b"x", silt_tag="a"), keyed(b"y", silt_tag="b")])
    options = {"selection": Selection("tags", "a"), "consumer": Consumer("g", "c", "h")}
    await read(broker, 0, topic="orders", **options)
    assert await told(broker, b"x") == ["stored", "delivered g"]
    assert await told(broker, b"y") == ["stored"]


@simulated
async def test_what_is_delivered_from_a_window_is_traced_too():
    broker = await traced_broker()
    await produce(broker, "orders", [keyed(key) for key in (b"x", b"y", b"z")])
    await read(broker, 0, 1, topic="orders")
    want = Want(1, 1, 1000, consumer=Consumer("g", "c", "h"))
    assert broker.reader.read_at_hand(broker.topics.require("orders"), 0, want).records == 1
    assert await told(broker, b"y") == ["stored", "delivered g"]
    assert await told(broker, b"z") == ["stored"]


@clustered.simulated
async def test_any_node_reads_through_the_leader_and_lets_go_when_that_changes():
    world = await clustered.World().start(1, 2, 3)
    await world.create("t", partitions=1)
    leader = world.leader_of("t")
    other = next(broker for node, broker in world.brokers.items() if node != leader)
    selection = Selection("sql", "N = 1", ((b"N", b"n"),))
    options = {"wait_ms": 30_000, "selection": selection, "consumer": Consumer("g", "c", "h")}
    waiting = asyncio.create_task(read(other, 0, **options))
    await world.produce("t", [tagged("a", b"no", n=0), tagged("a", b"yes", n=1)])
    assert values(await waiting) == [b"yes"]

    waiting, began_s = asyncio.create_task(read(other, 2, wait_ms=30_000)), clustered.now_s()
    await asyncio.sleep(1)
    world.kill(leader)
    with pytest.raises(RefusedError) as caught:
        await waiting
    assert caught.value.code in clustered.RETRIABLE - {ErrorCode.KAFKA_STORAGE_ERROR}
    assert clustered.now_s() - began_s < 10
    assert values(await read(other, 0)) == [b"no", b"yes"]
