import asyncio

import pytest

from siltmq._errors import ErrorCode
from tests.storage.stories import SHARD, broker_of, message_files, segments
from tests.support.batches import Record
from tests.support.direct import (
    bounds,
    commit_offset,
    fetch,
    partition_of,
    produce,
    read_all,
    send,
    shard_of,
    values_of,
)
from tests.support.simulation import open_broker, simulated, virtual_clock

SETTINGS = {"log.segment.bytes": 4096, "log.retention.check.interval.ms": 1000}
VALUE = bytes(400)


def broker_with(settings=None, **topics):
    return broker_of(SETTINGS | (settings or {}), topics)


async def fill(broker, *topics, count=30):
    for _ in range(count):
        for topic in topics:
            await produce(broker, topic, [VALUE])


def stored(disk):
    return sum(disk.files()[path].count(VALUE) for path in message_files(disk))


@simulated
async def test_a_brief_topic_gives_its_space_back_though_a_lasting_one_is_interleaved():
    disk, broker = await broker_with(brief={"retention.ms": "10s"}, lasting={"retention.ms": "60s"})
    await fill(broker, "brief", "lasting")
    await asyncio.sleep(5)
    assert bounds(broker, "brief") == (0, 30)

    await asyncio.sleep(10)
    assert bounds(broker, "brief") == (30, 30)
    assert await fetch(broker, "brief", 0) == (ErrorCode.OFFSET_OUT_OF_RANGE, [])
    assert (len(await values_of(broker, "lasting")), stored(disk)) == (30, 30)

    await asyncio.sleep(60)
    assert (bounds(broker, "lasting"), stored(disk)) == ((30, 30), 0)


@simulated
async def test_an_old_lasting_segment_does_not_hold_up_later_ones():
    disk, broker = await broker_with(brief={"retention.ms": "10s"}, lasting={"retention.ms": "-1"})
    await produce(broker, "lasting", [b"kept"])
    await fill(broker, "brief", count=60)
    await asyncio.sleep(20)
    assert stored(disk) < 10
    assert await values_of(await open_broker(disk.after_power_cut()), "lasting") == [b"kept"]


@simulated
async def test_a_queue_never_loses_a_message_that_follows_one_it_keeps():
    _, broker = await broker_with(t={"retention.ms": "10s"})
    await produce(broker, "t", [Record(b"young", timestamp=virtual_clock() + 3_600_000)])
    await fill(broker, "t")
    await asyncio.sleep(60)
    assert len(await values_of(broker, "t")) == 31


@simulated
async def test_a_message_without_a_timestamp_ages_from_its_arrival():
    _, broker = await broker_with(t={"retention.ms": "10s"})
    await produce(broker, "t", [Record(b"x", timestamp=-1)])
    await asyncio.sleep(5)
    assert bounds(broker, "t") == (0, 1)
    await asyncio.sleep(10)
    assert bounds(broker, "t") == (1, 1)


@simulated
async def test_size_retention_keeps_at_least_its_bytes_for_each_partition():
    disk, broker = await broker_with(t={"retention.bytes": "6000"})
    await fill(broker, "t", count=100)
    await asyncio.sleep(5)
    kept = await read_all(broker, "t")
    batch_bytes = broker.partitions.placement(broker.topics.require("t"), 0)[1] / len(kept)
    assert 6000 <= len(kept) * batch_bytes < 6000 + 4096
    assert (max(kept), stored(disk), batch_bytes) == (99, len(kept), 470)


@simulated
async def test_each_topic_has_its_own_limit_and_a_change_takes_effect():
    names = {"before": {}, "own": {"retention.ms": "-1"}, "after": {}}
    _, broker = await broker_with({"log.retention.ms": 10_000}, **names)
    await broker.topics.grow("own", 2)
    await fill(broker, *names, count=1)
    await produce(broker, "own", [VALUE], partition=1)
    await asyncio.sleep(20)
    assert [bounds(broker, name)[0] for name in names] == [1, 0, 1]
    assert bounds(broker, "own", 1) == (0, 1)

    await broker.topics.configure("own", lambda overrides: {})
    await asyncio.sleep(2)
    assert (bounds(broker, "own"), bounds(broker, "own", 1)) == ((1, 1), (1, 1))


@simulated
async def test_offsets_go_on_after_everything_expired_and_the_index_is_lost():
    disk, broker = await broker_with(t={"retention.ms": "10s"})
    await fill(broker, "t")
    await asyncio.sleep(20)
    assert stored(disk) == 0
    disk = disk.after_power_cut()
    disk.tamper(SHARD / "index", None)

    broker = await open_broker(disk, SETTINGS)
    assert await produce(broker, "t", [b"next"]) == 30
    assert await read_all(broker, "t") == {30: b"next"}


@simulated
async def test_a_deleted_topic_gives_its_segments_and_its_index_back():
    disk, broker = await broker_with(t={})
    for _ in range(3):
        await fill(broker, "t")
        await shard_of(broker, "t").checkpoint()
    await broker.topics.delete("t")
    await asyncio.sleep(5)
    assert stored(disk) < 10  # what the active segment holds waits for the next roll
    assert len(disk.files(SHARD / "index")) <= 2


@simulated
async def test_a_quiet_segment_is_sealed_when_it_is_old():
    _, broker = await broker_with({"log.roll.ms": 30_000}, t={})
    await asyncio.sleep(60)
    await produce(broker, "t", [VALUE])
    await asyncio.sleep(25)
    assert len(shard_of(broker, "t").state.seals) == 0
    await asyncio.sleep(600)
    assert len(shard_of(broker, "t").state.seals) == 1


@simulated
async def test_retention_never_touches_the_catalog():
    disk, broker = await broker_with({"log.retention.ms": 1, "log.retention.bytes": 1})
    for number in range(40):
        await broker.topics.create(f"t{number}", 1, None, {})
    await asyncio.sleep(60)
    assert len((await open_broker(disk.after_power_cut())).topics) == 40


@simulated
async def test_a_reader_that_retention_overtakes_is_told_out_of_range_and_no_damage():
    disk, broker = await broker_with(t={"retention.ms": "10s"})
    await fill(broker, "t")
    disk.latency_s = lambda: 0.3
    errors = set()
    while bounds(broker, "t") != (30, 30) or stored(disk):
        errors.add((await fetch(broker, "t", 0))[0])
        await asyncio.sleep(0.01)
    assert errors == {ErrorCode.NONE, ErrorCode.OFFSET_OUT_OF_RANGE}
    assert broker.problems() == []


@simulated
async def test_an_idle_producer_is_forgotten_and_makes_room_for_another():
    settings = {"producer.id.expiration.ms": 10_000, "max.producer.states": 1}
    disk, broker = await broker_with(settings, t={})
    first = {"producer_epoch": 0, "base_sequence": 0}
    await produce(broker, "t", [b"x"], producer_id=1, **first)
    assert (await send(broker, "t", [b"y"], producer_id=2, **first))[
        0
    ] == ErrorCode.POLICY_VIOLATION
    await asyncio.sleep(25)

    broker = await open_broker(disk.after_power_cut(), settings)
    assert await produce(broker, "t", [b"y"], producer_id=2, **first) == 1


def harm_first_seal(disk, harm):
    path = segments(disk)[0]
    disk.tamper(path, None if harm == "removed" else disk.files()[path][:-1] + b"?")


@pytest.mark.parametrize("harm", ["flipped", "removed"])
@pytest.mark.parametrize("limit", [{"retention.ms": "60s"}, {"retention.bytes": "12000"}])
@simulated
async def test_retention_gets_past_a_segment_whose_seal_is_lost(harm, limit):
    disk, broker = await broker_with(
        {"settle.after.ms": "1w"}, t=limit, other={"retention.ms": "30s"}
    )
    await fill(broker, "t", "other", count=15)
    await broker.close()
    harm_first_seal(disk, harm)

    broker = await open_broker(disk, SETTINGS)
    await asyncio.sleep(5)
    assert (bounds(broker, "t")[0], bounds(broker, "other")[0]) == (0, 0)
    assert "0000000000.log" in broker.problems()[0]
    await fill(broker, "t")
    await asyncio.sleep(90)
    assert bounds(broker, "t")[0] >= 15
    assert (0 in shard_of(broker, "t").files.manifest.segments, broker.problems()) == (False, [])


@simulated
async def test_a_lost_segment_that_nothing_describes_stays_listed_until_it_is_trimmed_away():
    disk, broker = await broker_with(t={"retention.ms": "60s"})
    await fill(broker, "t")
    await broker.close()
    harm_first_seal(disk, "removed")
    disk.tamper(SHARD / "index", None)

    broker = await open_broker(disk, SETTINGS)
    await asyncio.sleep(90)
    assert "0000000000.log is missing" in broker.problems()[0]
    await partition_of(broker, "t").delete_before(12)
    await asyncio.sleep(5)
    assert (stored(disk), broker.problems()) == (0, [])


@simulated
async def test_a_segment_that_cannot_be_unlinked_is_no_damage_and_goes_at_the_next_start():
    disk, broker = await broker_with(t={"retention.ms": "10s"})
    await fill(broker, "t")
    disk.fail("remove", path_part="0000000000.log")
    await asyncio.sleep(20)
    assert (stored(disk) > 0, broker.problems()) == (True, [])
    await broker.close()
    await open_broker(disk, SETTINGS)
    assert stored(disk) == 0


async def one_a_second(broker, count):
    """Two interleaved topics, so that they settle."""
    for _ in range(count):
        await fill(broker, "t", "other", count=1)
        await asyncio.sleep(1)


@pytest.mark.parametrize("settle_after", ["0", "1w"])
@simulated
async def test_time_retention_is_exact_wherever_the_messages_lie(settle_after):
    settings = {"settle.after.ms": settle_after, "log.segment.bytes": 40_000}
    _, broker = await broker_with(settings, t={"retention.ms": "200s"}, other={})
    await one_a_second(broker, 100)
    times = [record.timestamp for record in (await fetch(broker, "t", 0))[1]]
    assert bool(shard_of(broker, "t").files.manifest.settled) == (settle_after == "0")
    await asyncio.sleep(90)
    for _ in range(40):
        await asyncio.sleep(3)
        ages = [virtual_clock() - time_ms for time_ms in times]
        start = bounds(broker, "t")[0]
        assert sum(age > 202_000 for age in ages) <= start <= sum(age > 200_000 for age in ages)
    assert start == 100


@pytest.mark.parametrize("settle_after", ["0", "1w"])
@simulated
async def test_size_retention_is_exact_to_an_index_entry_for_each_partition(settle_after):
    settings = {"settle.after.ms": settle_after, "log.index.interval.bytes": 0}
    _, broker = await broker_with(settings, t={"retention.bytes": str(470 * 25)})
    await broker.topics.grow("t", 3)
    for total in range(10, 90, 10):
        for partition in (0, 1, 0) * 10:
            await produce(broker, "t", [VALUE], partition)
        await asyncio.sleep(3)
        assert bounds(broker, "t", 0) == (max(0, 2 * total - 25), 2 * total)
        assert bounds(broker, "t", 1) == (max(0, total - 25), total)


@pytest.mark.parametrize("share", [1, 5])
@simulated
async def test_a_deleted_topic_gives_its_space_back_though_another_is_interleaved(share):
    disk, broker = await broker_with({"log.cleaner.backoff.ms": 1000}, t={}, other={})
    await fill(broker, "t", *["other"] * share)
    await asyncio.sleep(5)
    await broker.topics.delete("t")
    await asyncio.sleep(5)
    assert stored(disk) == 30 * share
    assert await values_of(broker, "other") == [VALUE] * 30 * share


@simulated
async def test_keep_holds_expired_messages_until_every_group_has_read_them():
    _, broker = await broker_with(t={"retention.ms": "5s", "retention.consumed": "keep"})
    await fill(broker, "t")
    await asyncio.sleep(20)
    assert bounds(broker, "t") == (0, 30), "a topic with no group is not consumed"
    await asyncio.gather(commit_offset(broker, "a", "t", 30), commit_offset(broker, "b", "t", 12))
    await asyncio.sleep(2)
    assert bounds(broker, "t") == (12, 30)

    await fill(broker, "t", count=5)
    await asyncio.gather(commit_offset(broker, "a", "t", 35), commit_offset(broker, "b", "t", 35))
    await asyncio.sleep(2)
    assert bounds(broker, "t") == (30, 35), "what is read but not expired stays"


@simulated
async def test_delete_frees_messages_once_every_group_has_read_them():
    disk, broker = await broker_with(t={"retention.ms": "60s", "retention.consumed": "delete"})
    await fill(broker, "t")
    await asyncio.sleep(5)
    assert bounds(broker, "t") == (0, 30), "a topic with no group is not consumed"
    await asyncio.gather(commit_offset(broker, "a", "t", 30), commit_offset(broker, "b", "t", 25))
    await asyncio.sleep(5)
    assert (bounds(broker, "t"), stored(disk) < 15) == ((25, 30), True)
    await asyncio.sleep(60)
    assert bounds(broker, "t") == (30, 30), "unread messages still expire"


@pytest.mark.parametrize(
    "policy",
    [{"retention.consumed": "delete"}, {"retention.consumed": "keep", "retention.ms": "1"}],
)
@simulated
async def test_an_offset_past_the_end_consumes_nothing(policy):
    _, broker = await broker_with(t=policy)
    await commit_offset(broker, "g", "t", 1000)
    await fill(broker, "t")
    await asyncio.sleep(5)
    assert bounds(broker, "t") == (0, 30)
