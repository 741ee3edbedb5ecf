import asyncio

import pytest

from siltmq._broker.work import Verdict, receiving
from siltmq._broker.work.places import place_of
from siltmq._broker.work.receipts import Receipt
from siltmq._errors import ErrorCode, RefusedError
from tests.support.batches import Record
from tests.support.direct import partition_of, produce, shard_of
from tests.support.simulation import SimulatedDisk, open_broker, simulated, virtual_clock
from tests.support.views import create_view, tagged
from tests.support.work import acquire, leap, numbered, outcomes, receive, settle, values, working

STALE = ErrorCode.INVALID_RECORD_STATE


@simulated
async def test_more_consumers_than_partitions_each_get_their_own_messages():
    broker = await working()
    await produce(broker, "t", numbered(10))
    shares = await asyncio.gather(*(receive(broker, 3) for _ in range(5)))
    assert sorted(map(values, shares)) == ["", "0 1 2", "3 4 5", "6 7 8", "9"]
    await settle(broker, [each for share in shares for each in share])
    await leap(3600)
    assert await receive(broker) == []


@simulated
async def test_a_delivery_has_all_of_its_message():
    broker = await working(partitions=3)
    await produce(broker, "t", [Record(None, b"k", 77, [("h", b"1"), ("h", None)])], 2)
    (found,) = await receive(broker, lease_ms=5000)
    assert found[:7] == (2, 0, 77, b"k", None, [(b"h", b"1"), (b"h", None)], 1)
    assert 4900 < found.leased_until_ms - virtual_clock() <= 5000


@simulated
async def test_a_message_comes_again_when_its_lease_ends_and_the_old_receipt_is_void():
    broker = await working()
    await produce(broker, "t", [b"a"])
    (first,) = await receive(broker, lease_ms=5000)
    (second,) = await receive(broker, wait_ms=60_000)
    assert 0 <= virtual_clock() - first.leased_until_ms < 50
    assert second.deliveries == 2
    assert await outcomes(broker, [first, second]) == [STALE, None]
    assert await outcomes(broker, [second]) == [STALE]


@simulated
async def test_an_extended_lease_keeps_its_receipt():
    broker = await working()
    await produce(broker, "t", [b"a", b"b"])
    a, _ = await receive(broker, lease_ms=5000)
    await settle(broker, [a], Verdict.RENEW, delay_ms=60_000)
    await asyncio.sleep(50)
    assert values(await receive(broker)) == "b"
    await settle(broker, [a])


@simulated
async def test_a_forged_receipt_is_refused():
    broker = await working()
    await produce(broker, "t", [b"a", b"b"])
    (mine,), _ = await receive(broker, 1), await receive(broker, 1)
    real = Receipt.parse(mine.receipt)
    changes = {"offset": 1}, {"offset": (1 << 63) - 1}, {"token": 1}, {"queue": real.queue + 1}
    assert await outcomes(broker, [str(real._replace(**each)) for each in changes]) == [STALE] * 4
    garbage = ["", "é" * 28, "!" * 28, mine.receipt + "A", str(real._replace(token=0))]
    assert await outcomes(broker, garbage) == [ErrorCode.INVALID_REQUEST] * 5
    assert await outcomes(broker, [mine], group="other") == [STALE]
    await settle(broker, [mine])


@simulated
async def test_a_released_message_backs_off_as_in_rocketmq_and_dies_after_16_retries():
    broker = await working()
    await produce(broker, "t", [b"a"])
    found = await receive(broker)
    for wait_s in (10, 30, *range(60, 601, 60), 1200, 1800, 3600, 7200):
        await settle(broker, found, Verdict.RELEASE)
        await leap(wait_s - 1)
        assert await receive(broker) == []
        found = await receive(broker, wait_ms=2000)
    await settle(broker, found, Verdict.RELEASE)
    await asyncio.sleep(1)
    assert [each.deliveries for each in await broker.work.dead_letters("g")] == [17]


@simulated
async def test_a_release_may_name_its_delay_and_settings_replace_the_back_off():
    broker = await working({"share.retry.backoff.ms": "1s,3s"})
    await produce(broker, "t", [b"a"])
    found, waits_s = await receive(broker), []
    for delay_ms in (None, 0, None, 20_000, None):
        await settle(broker, found, Verdict.RELEASE, delay_ms=delay_ms)
        began_ms = virtual_clock()
        found = await receive(broker, wait_ms=60_000)
        waits_s.append(round((virtual_clock() - began_ms) / 1000))
    assert waits_s == [1, 0, 3, 20, 3]


@simulated
async def test_a_message_in_a_long_back_off_does_not_stall_its_partition():
    broker = await working()
    await produce(broker, "t", [b"slow"])
    await settle(broker, await receive(broker), Verdict.RELEASE, delay_ms=7_200_000)
    await produce(broker, "t", numbered(13_000))
    for _ in range(13):
        await settle(broker, await receive(broker, 1000))
    (progress,) = await broker.work.progress("g")
    assert (*progress[2:], progress.lag) == (0, 13_001, 13_001, 0, 1, 0, 1)


@simulated
async def test_waiting_receivers_are_woken_one_for_each_message():
    broker = await working(partitions=4)
    waiting = [asyncio.create_task(receive(broker, 1, wait_ms=20_000)) for _ in range(5)]
    await asyncio.sleep(7)
    await produce(broker, "t", numbered(3), 2)
    await asyncio.sleep(0.2)
    assert [each.done() for each in waiting].count(True) == 3
    assert sorted(map(values, await asyncio.gather(*waiting))) == ["", "", "0", "1", "2"]


@simulated
async def test_a_receive_that_is_cancelled_at_any_moment_keeps_nothing():
    broker = await working()
    await receive(broker)
    for turns in range(12):
        await produce(broker, "t", [b"%d" % turns])
        receiving = asyncio.create_task(receive(broker, wait_ms=1000))
        for _ in range(turns):
            await asyncio.sleep(0)
        receiving.cancel()
        await asyncio.sleep(1)
        found = await receive(broker) if receiving.cancelled() else receiving.result()
        assert [(each.offset, each.deliveries) for each in found] == [(turns, 1)]
        await settle(broker, found)


@simulated
async def test_the_limit_of_bytes_holds_but_for_the_first_message():
    broker = await working()
    await produce(broker, "t", [bytes(5000), bytes(400), bytes(400), bytes(400)])
    assert [len(await receive(broker, max_bytes=1000)) for _ in range(4)] == [1, 2, 1, 0]


@simulated
async def test_the_group_passes_over_what_its_filter_does_not_match():
    broker = await working()
    for tags in ("aab", "bbb", "bacca"):
        records = [Record(tag.encode(), headers=[("silt-tag", tag.encode())]) for tag in tags]
        await produce(broker, "t", records)
    found = await receive(broker, 3, matching="a") + await receive(broker, matching="TAGS = 'a'")
    assert [each.offset for each in found] == [0, 1, 7, 10]
    await settle(broker, found)
    assert await receive(broker) == []
    assert (await broker.work.progress("g"))[0].lag == 0


@simulated
async def test_leases_retries_and_receipts_outlast_a_power_cut():
    disk = SimulatedDisk(seed=1)
    broker = await working(disk=disk)
    await produce(broker, "t", numbered(5))
    done, held, lapsing, retried = await receive(broker, 4)
    await settle(broker, [done])
    await settle(broker, [retried], Verdict.RELEASE, delay_ms=100_000)
    broker = await open_broker(disk.after_power_cut())
    await settle(broker, [held, *await receive(broker)])
    (again,) = await receive(broker, wait_ms=60_000, lease_ms=1_000_000)
    assert (again.offset, again.deliveries) == (lapsing.offset, 2)
    assert values(await receive(broker, wait_ms=100_000)) == "3"


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"count": 0}, ErrorCode.INVALID_REQUEST),
        ({"count": 1001}, ErrorCode.INVALID_REQUEST),
        ({"lease_ms": 0}, ErrorCode.INVALID_REQUEST),
        ({"lease_ms": 1 << 63}, ErrorCode.INVALID_REQUEST),
        ({"matching": "a >"}, ErrorCode.INVALID_REQUEST),
        ({"start": "soon"}, ErrorCode.INVALID_REQUEST),
        ({"group": ""}, ErrorCode.INVALID_GROUP_ID),
        ({"group": "g" * 513}, ErrorCode.INVALID_GROUP_ID),
        ({"topic": "none"}, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
    ],
)
@simulated
async def test_a_bad_receive_is_refused_at_once(options, code):
    broker = await working()
    began_ms = virtual_clock()
    with pytest.raises(RefusedError) as refusal:
        await receive(broker, wait_ms=20_000, **options)
    assert (refusal.value.code, virtual_clock()) == (code, began_ms)


@simulated
async def test_a_long_stretch_without_a_match_is_crossed_in_one_receive():
    broker = await working()
    for _ in range(40):
        await produce(broker, "t", [tagged("a", bytes(300_000), kind="x")])
    await produce(broker, "t", [tagged("b", b"found", kind="y")])
    for group, matching in (("by tag", "b"), ("by header", "kind = 'y'")):
        found = await receive(broker, group=group, matching=matching, start="earliest")
        assert values(found) == "found"


@simulated
async def test_a_group_works_on_a_view_apart_from_its_source():
    broker = await working()
    await create_view(broker, "v", "t", "a||b")
    await produce(broker, "t", [tagged(tag, tag.encode()) for tag in "acbcaa"])
    assert await acquire(broker, count=2, partition=("v", 0), is_strict=True) == [
        (0, 1, 1),
        (2, 3, 1),
    ]
    waiting = asyncio.create_task(receive(broker, topic="v", matching="b||c", wait_ms=9000))
    await asyncio.sleep(1)
    await produce(broker, "t", [tagged(tag, tag.encode()) for tag in "cb"])
    await settle(broker, await waiting, Verdict.REJECT)
    await settle(broker, of_source := await receive(broker))
    assert values(of_source) == "a c b c a a c b"
    await asyncio.sleep(1)
    assert [each[5:8] for each in await broker.work.dead_letters("g")] == [("v", 0, 7)]
    await broker.work.resend("g")
    assert (values(await receive(broker, topic="v")), await receive(broker)) == ("b", [])

    await broker.topics.delete("v")
    await asyncio.sleep(31)
    assert len(shard_of(broker, "t").state.notes.of(partition_of(broker, "t").queue)) == 1


@simulated
async def test_a_message_in_any_partition_of_a_wide_topic_ends_the_wait():
    broker = await working(partitions=300)
    for partition in (0, 128, 299):
        waiting = asyncio.create_task(receive(broker, wait_ms=9000))
        await asyncio.sleep(0.5)
        began_ms = virtual_clock()
        await produce(broker, "t", [b"a"], partition)
        assert [each.partition for each in await waiting] == [partition]
        assert virtual_clock() - began_ms < 100


@simulated
async def test_the_figures_count_states_and_events():
    broker = await working()
    await produce(broker, "t", numbered(10))
    found = await receive(broker)
    await settle(broker, found[:1], Verdict.REJECT)
    await settle(broker, found[1:3], Verdict.RELEASE)
    await settle(broker, found[3:6])
    await asyncio.sleep(1)
    outstanding, totals = broker.work.figures()
    assert outstanding == {"leased": 4, "waiting": 2, "dying": 0}
    wanted = {"delivered": 10, "acknowledged": 3, "retried": 2, "dead-lettered": 1}
    assert {name: count for name, count in totals.items() if count} == wanted


@simulated
async def test_a_receive_from_a_backlog_looks_at_few_of_many_partitions(monkeypatch):
    broker = await working(partitions=500)
    assert await receive(broker) == []
    await asyncio.gather(*(produce(broker, "t", [b"x"], partition) for partition in range(500)))
    looked_at = []

    def noting(topic, partition):
        looked_at.append(partition)
        return place_of(topic, partition)

    monkeypatch.setattr(receiving, "place_of", noting)
    assert len(await receive(broker, 1)) == 1
    assert len(looked_at) <= 2
    assert len(await receive(broker, 1000)) == 499
