import asyncio
import random
from dataclasses import replace

import pytest

from siltmq._broker.groups.identity import Identity
from siltmq._broker.groups.offsets.position import Position
from siltmq._errors import ErrorCode
from tests.storage.stories import SHARD, flip, message_files
from tests.support.batches import CODECS, DELETE_HORIZON, Record
from tests.support.direct import (
    bounds,
    committed_offset,
    fetch_batches,
    partition_of,
    produce,
    send,
    shard_of,
)
from tests.support.simulation import SimulatedDisk, open_broker, simulated, virtual_clock

BY_HAND = {"log.cleaner.backoff.ms": "1000w", "log.retention.check.interval.ms": "1000w"}
EAGER = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"}
FEW_KEYS = {"log.cleaner.dedupe.buffer.size": "1KiB"}  # room for 31


class Story:
    """Topic "t", and all that was ever sent to it."""

    @classmethod
    async def begin(cls, overrides=None, settings=None, partitions=1):
        story = cls()
        story.settings, story.sent = BY_HAND | (settings or {}), [[] for _ in range(partitions)]
        await story.restart(SimulatedDisk())
        await story.broker.topics.create("t", partitions, None, EAGER | (overrides or {}))
        return story

    @property
    def shard(self):
        return shard_of(self.broker, "t")

    @property
    def written_bytes(self):
        return self.shard.environment.counters.settled_bytes

    async def restart(self, disk):
        self.disk, self.broker = disk, await open_broker(disk, self.settings)

    async def configure(self, overrides):
        await self.broker.topics.configure("t", lambda old: {**old, **overrides})

    async def write(self, *records, partition=0, **batch_fields):
        """One batch. "a=1" is a value, and "a" a tombstone."""
        records = [parsed(each) if isinstance(each, str) else each for each in records]
        first = await produce(self.broker, "t", records, partition, **batch_fields)
        self.sent[partition] += [replace(r, offset=first + n) for n, r in enumerate(records)]

    async def settle(self):
        upkeep = self.broker.housekeeping.upkeep
        await self.shard.rolling.roll()
        await upkeep.enforce_retention()
        while self.shard.state.seals:
            await upkeep.settle()

    async def clean(self):
        await asyncio.sleep(0.1)  # the rest after a census
        await self.broker.housekeeping.upkeep.clean()

    async def compact(self):
        await self.settle()
        await self.clean()

    async def batches(self, partition=0, max_bytes=1 << 20):
        offset, end = bounds(self.broker, "t", partition)
        batches = []
        while offset < end:
            error, some = await fetch_batches(self.broker, "t", offset, partition, max_bytes)
            assert not error
            assert some[0].last_offset >= offset
            batches += some
            offset = some[-1].last_offset + 1
        return batches

    async def records(self, partition=0):
        start = bounds(self.broker, "t", partition)[0]
        batches = await self.batches(partition)
        return [record for batch in batches for record in batch.records if record.offset >= start]

    async def texts(self):
        return [
            (r.key if r.value is None else r.key + b"=" + r.value).decode()
            for r in await self.records()
        ]


def parsed(text, time_ms=None):
    key, equals, value = text.encode().partition(b"=")
    return Record(value if equals else None, key, virtual_clock() if time_ms is None else time_ms)


def last_of_each_key(records):
    last = {record.key: record for record in records}
    return [record for record in records if last[record.key] is record]


def table_of(records):
    return {r.key: r.value for r in last_of_each_key(records) if r.value is not None}


def random_record(rng, keys):
    return Record(
        None if rng.random() < 0.2 else rng.randbytes(rng.randrange(40)),
        b"%d" % rng.randrange(keys),
        virtual_clock() - rng.randrange(3000),
        rng.choice([(), (("colour", b"red"), ("absent", None))]),
    )


# What is kept


@pytest.mark.parametrize("codec", CODECS)
@simulated
async def test_the_last_record_of_each_key_is_left_just_as_it_was_sent(codec):
    story, rng = await Story.begin(partitions=3), random.Random(1)
    await story.broker.topics.create("other", 1, None, {})
    for _ in range(3):
        for _ in range(30):
            records = [random_record(rng, 60) for _ in range(rng.randint(1, 9))]
            await story.write(*records, partition=rng.randrange(3), codec=codec)
            await produce(story.broker, "other", [parsed("same=value")])
        await story.compact()
    await story.restart(story.disk.after_power_cut())

    for partition, sent in enumerate(story.sent):
        assert await story.records(partition) == last_of_each_key(sent)
        assert bounds(story.broker, "t", partition) == (0, len(sent))
        codecs = {batch.codec for batch in await story.batches(partition) if batch.records}
        assert codecs <= {codec, codec.replace("snappy", "xerial")}
    assert len((await fetch_batches(story.broker, "other", 0))[1]) == 90


@simulated
async def test_an_empty_key_is_a_key_and_an_empty_value_is_no_tombstone():
    story = await Story.begin({"delete.retention.ms": "0"})
    await story.write("=1", "a=1", "=2", "a=")
    await story.compact()
    await story.clean()
    assert await story.texts() == ["=2", "a="]


@simulated
async def test_log_append_times_survive():
    story = await Story.begin({"message.timestamp.type": "LogAppendTime"})
    await story.write(parsed("a=1", 5), parsed("b", 6), parsed("a=2", 7))
    before = await story.records()
    await asyncio.sleep(10)
    await story.compact()
    assert await story.records() == before[1:]


@simulated
async def test_the_active_segment_is_left_alone_and_supersedes_nothing():
    story = await Story.begin()
    await story.write("a=1", "a=2")
    await story.settle()
    await story.write("a=3", "a=4")
    await story.clean()
    assert await story.texts() == ["a=2", "a=3", "a=4"]


@simulated
async def test_a_fetch_from_any_offset_makes_progress_and_skips_no_record():
    story, rng = await Story.begin({"index.interval.bytes": "200"}), random.Random(2)
    for _ in range(60):
        await story.write(*(random_record(rng, 25) for _ in range(rng.randint(1, 3))))
    await story.compact()
    left = last_of_each_key(story.sent[0])
    for offset in range(len(story.sent[0])):
        _, [batch] = await fetch_batches(story.broker, "t", offset, max_bytes=1)
        assert batch.last_offset >= offset
        expected = [r for r in left if offset <= r.offset <= batch.last_offset]
        assert [r for r in batch.records if r.offset >= offset] == expected


@simulated
async def test_a_queue_whose_records_are_all_gone_keeps_its_offsets_in_one_empty_batch():
    story = await Story.begin({"delete.retention.ms": "0"})
    for text in ["a=1", "a", "b=1", "b"] * 3:
        await story.write(text, codec="zstd")
        await story.compact()
    await story.clean()
    await story.broker.close()
    for path in story.disk.files(SHARD / "index"):
        story.disk.tamper(path, None)
    await story.restart(story.disk.after_kill())

    assert [(batch.last_offset, batch.records) for batch in await story.batches()] == [(11, [])]
    assert await produce(story.broker, "t", [parsed("c=1")]) == 12


@simulated
async def test_a_trimmed_queue_is_compacted_from_its_new_start():
    story = await Story.begin()
    await story.write("a=1", "b=1", "a=2")
    await story.write("c=1", "c=2")
    await story.settle()
    await partition_of(story.broker, "t").delete_before(2)
    await story.clean()
    assert (await story.texts(), bounds(story.broker, "t")) == (["a=2", "c=2"], (2, 5))


# Tombstones


@simulated
async def test_a_tombstone_goes_once_its_time_has_passed_since_its_first_compaction():
    story = await Story.begin({"delete.retention.ms": "60s"})
    await story.write("a=1", "b=1", "a")
    await asyncio.sleep(120)
    await story.compact()
    [batch] = await story.batches()
    assert batch.flags == DELETE_HORIZON
    assert 0 <= batch.base_timestamp - (virtual_clock() + 60_000) < 1000

    await asyncio.sleep(59)
    await story.write("c=1")
    await story.compact()
    assert await story.texts() == ["b=1", "a", "c=1"]
    await asyncio.sleep(2)
    await story.clean()
    assert await story.records() == [story.sent[0][1], story.sent[0][3]]
    assert {batch.flags for batch in await story.batches()} == {0}


@simulated
async def test_a_producer_cannot_bring_a_tombstones_end_forward():
    story = await Story.begin({"delete.retention.ms": "1h"})
    await story.write("a=1")
    await story.write(parsed("a", 5), flags=DELETE_HORIZON)
    for _ in range(3):
        await story.compact()
    assert await story.records() == story.sent[0][1:]


@simulated
async def test_a_tombstone_can_be_kept_for_ever():
    story = await Story.begin({"delete.retention.ms": str(2**63 - 1)})
    await story.write("a=1", parsed("a", -1), parsed("b=1", 0))
    await story.compact()
    await story.clean()
    assert await story.records() == story.sent[0][1:]


@simulated
async def test_after_a_slow_round_a_reader_still_has_the_whole_time_to_reach_a_tombstone():
    story = await Story.begin({"delete.retention.ms": "60s"})
    await story.write("a=1", "b=1", "a")
    await story.settle()
    story.disk.sync_latency_s = 10
    cleaning = asyncio.create_task(story.clean())
    while "a=1" in await story.texts():
        seen_ms = virtual_clock()
        await asyncio.sleep(1)
    await cleaning

    story.disk.sync_latency_s = None
    while "a" in await story.texts():
        await asyncio.sleep(1)
        await story.clean()
    assert 60_000 <= virtual_clock() - seen_ms < 600_000


@simulated
async def test_a_power_cut_at_any_step_neither_revives_a_value_nor_shortens_a_tombstones_time(
    monkeypatch,
):
    monkeypatch.setattr("siltmq._storage.settling.compaction.MAX_INPUTS", 1)
    story = await Story.begin({"delete.retention.ms": "60s"})
    for texts in (["a=1", "b=1"], ["a", "b=2"]):
        await story.write(*texts)
        await story.settle()
    # A rewritten file has a higher number, so the tombstone's is now first in its round.
    monkeypatch.setattr(
        "siltmq._storage.settling.compaction._bundles",
        lambda shard, numbers: [[number] for number in reversed(numbers)],
    )
    cuts, disk = [], story.disk
    disk.before_step = lambda *_: cuts.append(disk.after_power_cut())
    await story.clean()
    disk.before_step = lambda *_: None
    await story.broker.close()

    found = set()
    for cut in cuts:
        await asyncio.sleep(100)  # any horizon from before the cut has passed
        await story.restart(cut)
        texts = await story.texts()
        found.add(("a=1" in texts, (await story.batches())[-1].flags))
        await story.clean()
        await asyncio.sleep(59)
        await story.clean()
        assert await story.texts() == ["a", "b=2"]
        await asyncio.sleep(2)
        await story.clean()
        assert await story.texts() == ["b=2"]
        await story.broker.close()
    assert found == {(True, 0), (True, DELETE_HORIZON), (False, DELETE_HORIZON)}


@simulated
async def test_expired_tombstones_cost_only_the_files_that_hold_them(monkeypatch):
    monkeypatch.setattr("siltmq._storage.settling.compaction.MAX_INPUTS", 1)
    story = await Story.begin({"delete.retention.ms": "60s", "min.cleanable.dirty.ratio": "0.5"})
    for text in ("large=" + "." * 50_000, "gone"):
        await story.write(text)
        await story.settle()
    await story.clean()
    await story.write("a=1", "a=2")
    await story.settle()
    await asyncio.sleep(61)
    before = story.written_bytes
    await story.clean()
    assert (await story.texts())[1:] == ["a=1", "a=2"]
    assert story.written_bytes - before < 1000


# When


@simulated
async def test_a_record_younger_than_the_least_lag_is_kept_and_supersedes_nothing():
    story = await Story.begin({"min.compaction.lag.ms": "100s"})
    for text in ("a=1", "a=2", "a=3", "a=4"):
        await story.write(text)
        await asyncio.sleep(30)
    await story.compact()
    assert await story.texts() == ["a=1", "a=2", "a=3", "a=4"]
    for left in (["a=2", "a=3", "a=4"], ["a=3", "a=4"], ["a=4"]):
        await asyncio.sleep(30)
        await story.clean()
        assert await story.texts() == left


@simulated
async def test_a_young_record_shields_the_old_ones_after_it():
    story = await Story.begin({"min.compaction.lag.ms": "1h"})
    for text, time_ms in (("a=1", 0), ("a=2", 0), ("b=1", None), ("a=3", 0), ("a=4", 0)):
        await story.write(parsed(text, time_ms))
    await story.compact()
    assert await story.texts() == ["a=2", "b=1", "a=3", "a=4"]


@simulated
async def test_a_queue_waits_until_enough_of_it_is_dirty():
    story = await Story.begin({"min.cleanable.dirty.ratio": "0.5"})
    for count, left in ((10, 10), (4, 14), (4, 18), (4, 10)):
        for key in range(count):
            await story.write(f"{key}=value")
        await story.compact()
        assert len(await story.records()) == left


@simulated
async def test_the_greatest_lag_seals_and_compacts_a_queue_that_is_hardly_dirty():
    story = await Story.begin(
        {"min.cleanable.dirty.ratio": "0.9", "max.compaction.lag.ms": "200s"},
        {"log.cleaner.backoff.ms": "15s"},
    )
    await story.write(*(f"{key}=old" for key in range(100)))
    await story.compact()
    await story.write("7=new")
    await asyncio.sleep(190)
    assert "7=old" in await story.texts()
    await asyncio.sleep(45)
    assert await story.records() == last_of_each_key(story.sent[0])


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"delete.retention.ms": "0"},
        {"max.compaction.lag.ms": "1"},
        {"min.compaction.lag.ms": "10s", "max.compaction.lag.ms": "10s"},
        {"cleanup.policy": "compact,delete", "delete.retention.ms": "5s"},
    ],
)
@simulated
async def test_nothing_is_written_once_nothing_changes(overrides):
    settings = FEW_KEYS | {"log.cleaner.backoff.ms": "1s", "log.segment.bytes": 2048}
    story, rng = await Story.begin(overrides, settings, partitions=2), random.Random(3)
    for _ in range(40):
        await story.write(*(random_record(rng, 50) for _ in range(5)), partition=rng.randrange(2))
    await story.write(parsed("future=1", 2**63 - 1))
    await story.write(parsed("timeless", -1))
    await story.shard.rolling.roll()
    await asyncio.sleep(60)
    assert story.shard.compactions
    story.disk.history.clear()
    await asyncio.sleep(120)
    assert story.disk.history == []


@simulated
async def test_a_clean_stop_remembers_what_is_compacted():
    story = await Story.begin()
    await story.write("a=1", "a=2")
    await story.compact()
    await story.broker.close()
    await story.restart(story.disk.after_kill())
    await story.clean()
    assert (story.shard.compactions, await story.texts()) == (0, ["a=2"])


# More keys than fit


@pytest.mark.parametrize("batch_records", [1, 7, 400])
@pytest.mark.parametrize("codec", ["none", "lz4"])
@simulated
async def test_more_keys_than_fit_in_memory_take_more_rounds(batch_records, codec):
    overrides = {"delete.retention.ms": "60s"}
    story, rng = await Story.begin(overrides, FEW_KEYS, partitions=2), random.Random(4)
    for index in range(max(2, 400 // batch_records)):
        records = [random_record(rng, 100) for _ in range(batch_records)]
        await story.write(*records, partition=index % 2, codec=codec)
    await story.compact()
    assert story.shard.compactions > 5
    for partition, sent in enumerate(story.sent):
        assert await story.records(partition) == last_of_each_key(sent)

    await asyncio.sleep(62)
    await story.clean()
    for partition, sent in enumerate(story.sent):
        assert {r.key: r.value for r in await story.records(partition)} == table_of(sent)


@simulated
async def test_a_round_leaves_the_files_past_its_last_key_alone():
    story = await Story.begin({"min.cleanable.dirty.ratio": "0.999"}, FEW_KEYS)
    await story.write(*(f"{key}=value" for key in [0, *range(40)]))
    await story.settle()
    await story.write("large=" + "." * 50_000)
    await story.settle()
    before = story.written_bytes
    await story.clean()
    assert len(await story.records()) == 41
    assert story.written_bytes - before < 2000


# With other policies


@simulated
async def test_with_both_policies_the_last_record_of_a_key_expires_too():
    story = await Story.begin({"cleanup.policy": "compact,delete", "retention.ms": "100s"})
    await story.write("a=1", "b=1")
    await asyncio.sleep(60)
    await story.write("c=1", "c=2", "b=2")
    await story.compact()
    assert await story.texts() == ["a=1", "c=2", "b=2"]
    await asyncio.sleep(50)
    await story.compact()
    assert (await story.texts(), bounds(story.broker, "t")) == (["c=2", "b=2"], (2, 5))
    await asyncio.sleep(60)
    await story.compact()
    assert bounds(story.broker, "t") == (5, 5)
    assert not story.shard.files.manifest.settled


@simulated
async def test_with_both_policies_the_size_limit_counts_only_what_compaction_has_left():
    story = await Story.begin({"cleanup.policy": "compact,delete"})
    await story.write("first=1")
    await story.write(*["same=" + "." * 100] * 100)
    await story.compact()
    await story.configure({"retention.bytes": "1000"})
    await story.compact()
    assert len(await story.records()) == 2


@simulated
async def test_records_expire_once_a_future_one_before_them_is_trimmed():
    story = await Story.begin({"cleanup.policy": "compact,delete", "retention.ms": "10s"})
    await story.write(parsed("future=1", 4_000_000_000_000))
    await story.write("a=1")
    await story.settle()
    await partition_of(story.broker, "t").delete_before(1)
    await asyncio.sleep(11)
    await story.broker.housekeeping.upkeep.enforce_retention()
    assert bounds(story.broker, "t") == (2, 2)


@simulated
async def test_compaction_alone_ignores_the_limits_of_retention():
    story = await Story.begin({"retention.ms": "1s", "retention.bytes": "1"})
    await story.write("a=1")
    await story.write("b=1")
    await asyncio.sleep(60)
    await story.compact()
    assert await story.texts() == ["a=1", "b=1"]


@simulated
async def test_a_topic_can_switch_from_deleting_to_compacting_and_back():
    story = await Story.begin({"cleanup.policy": "delete", "retention.ms": "100s"})
    await story.broker.topics.create("other", 1, None, {})
    for record in (Record(b"keyless", None, virtual_clock()), "a=1", "a=2"):
        await story.write(record)
        await produce(story.broker, "other", [parsed("same=value")])
    await story.shard.rolling.roll()
    await story.broker.housekeeping.upkeep.settle()
    await story.clean()
    assert await story.records() == story.sent[0]

    await story.configure({"cleanup.policy": "compact"})
    await story.clean()
    await story.clean()
    keyless, _, last = story.sent[0]
    assert await story.records() == [keyless, last]

    await story.configure({"cleanup.policy": "delete"})
    await asyncio.sleep(50)
    await story.write("a=3", "a=4")
    await story.shard.rolling.roll()
    await story.clean()
    assert await story.records() == [keyless, *story.sent[0][2:]]
    await asyncio.sleep(51)
    await story.broker.housekeeping.upkeep.enforce_retention()
    assert await story.texts() == ["a=3", "a=4"]

    await story.configure({"cleanup.policy": "compact"})
    await story.compact()
    assert await story.texts() == ["a=4"]
    assert len((await fetch_batches(story.broker, "other", 0))[1]) == 3


# Producers, seeks and damage


@pytest.mark.parametrize("ending", ["stop", "power cut"])
@simulated
async def test_an_idempotent_producer_goes_on_although_its_batches_are_gone(ending):
    story, producer = await Story.begin(), {"producer_id": 7, "producer_epoch": 0}
    await story.write("a=1", "b=1", **producer, base_sequence=0)
    await story.write("a=2", "b=2")
    await story.compact()
    if ending == "stop":
        await story.broker.close()
    await story.restart(story.disk.after_power_cut())

    def attempt(sequence):
        return send(story.broker, "t", [parsed("a=1")] * 2, **producer, base_sequence=sequence)

    assert await attempt(0) == (0, 0)
    assert await story.texts() == ["a=2", "b=2"]
    assert await attempt(3) == (ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, -1)
    assert await attempt(2) == (0, 4)


@pytest.mark.parametrize("seed", range(6))
@simulated
async def test_seeks_by_time_and_by_epoch_pass_over_what_is_gone(seed):
    story, rng = await Story.begin({"delete.retention.ms": "0"}), random.Random(seed)
    epochs, times = [], [0, 1, 2, 999, 1000, 5000, 9000, 2**63 - 1]
    for _ in range(4):
        for _ in range(rng.randint(1, 8)):
            records = [random_record(rng, 6) for _ in range(rng.randint(1, 3))]
            await story.write(*(replace(r, timestamp=rng.choice(times)) for r in records))
            epochs += [story.shard.ledger.epoch] * len(records)
        await story.compact()
        await story.clean()
        await story.restart(story.disk.after_kill())

    partition, left = partition_of(story.broker, "t"), await story.records()
    assert left == [r for r in last_of_each_key(story.sent[0]) if r.value is not None]
    places = [(r.offset, r.timestamp, epochs[r.offset]) for r in left]
    for time_ms in times:
        expected = next((place for place in places if place[1] >= time_ms), None)
        assert await partition.first_at_or_after(time_ms) == expected
    assert await partition.newest() == max(places, key=lambda place: place[1], default=None)
    assert [await partition.epoch_at(offset) for offset in range(len(epochs))] == epochs
    for epoch in set(epochs):
        assert await partition.end_of_epoch(epoch) == sum(each <= epoch for each in epochs)


@simulated
async def test_a_queue_with_only_empty_batches_has_no_times():
    story = await Story.begin({"delete.retention.ms": "0"})
    await story.write("a=1", "a")
    await story.compact()
    await story.clean()
    partition = partition_of(story.broker, "t")
    assert (await partition.first_at_or_after(0), await partition.newest()) == (None, None)


@simulated
async def test_a_damaged_record_supersedes_nothing_and_is_reported():
    story = await Story.begin()
    for text in ("a=old", "a=damaged"):
        await story.write(text)
        await story.settle()
    files = story.disk.files()
    [path] = [path for path in message_files(story.disk) if b"damaged" in files[path]]
    flip(story.disk, path, files[path].index(b"damaged"))
    for _ in range(3):
        await story.clean()
    assert path.name in story.broker.problems()[0]
    _, [batch] = await fetch_batches(story.broker, "t", 0)
    assert batch.records == story.sent[0][:1]


@simulated
async def test_readers_and_writers_go_on_while_a_queue_is_compacted():
    settings = FEW_KEYS | {"log.cleaner.backoff.ms": "50", "log.segment.bytes": 2048}
    story, rng = await Story.begin(None, settings), random.Random(5)

    async def keep_writing():
        for _ in range(200):
            await story.write(*(random_record(rng, 50) for _ in range(3)))
            await asyncio.sleep(0.01)

    writing = asyncio.create_task(keep_writing())
    while not writing.done():
        await asyncio.sleep(0.05)
        sent = list(story.sent[0])
        seen = [r for batch in await story.batches(max_bytes=300) for r in batch.records]
        await asyncio.sleep(0.05)
        assert all(story.sent[0][record.offset] == record for record in seen)
        superseded = set(story.sent[0]) - set(last_of_each_key(story.sent[0]))
        assert set(sent) - set(seen) <= superseded
    await writing
    assert story.shard.compactions > 5


# The internal shards


@simulated
async def test_offset_commits_leave_a_small_directory_and_the_same_state():
    disk, settings = SimulatedDisk(), {"log.segment.bytes": 64 << 10}
    broker = await open_broker(disk, settings)
    await broker.topics.create("t", 100, None, {})
    for offset in range(300):
        positions = {("t", index): Position(offset + index) for index in range(100)}
        await broker.groups.offsets.commit(f"g{offset % 3}", Identity(), -1, positions)
        await asyncio.sleep(1)
    assert await broker.groups.membership.delete(["g0"]) == {"g0": ErrorCode.NONE}
    await asyncio.sleep(60)
    assert sum(map(len, disk.files("/data/coordinator").values())) < 150_000

    broker = await open_broker(disk.after_power_cut(), settings)
    assert broker.groups.offsets.fetch("g0") == {}
    for group, last in (("g1", 298), ("g2", 299)):
        offsets = [committed_offset(broker, group, "t", index) for index in range(100)]
        assert offsets == list(range(last, last + 100))


@pytest.mark.parametrize("ending", ["stop", "power cut"])
@simulated
async def test_topics_that_come_and_go_leave_a_small_catalog(ending):
    disk, settings = SimulatedDisk(), {"log.segment.bytes": 4096}
    broker = await open_broker(disk, settings)
    await broker.topics.create("lasting", 3, None, {"retention.ms": "1h"})
    for index in range(200):
        await broker.topics.create(f"brief-{index}", 1, None, {})
        await broker.topics.delete(f"brief-{index}")
        await asyncio.sleep(1)
    await asyncio.sleep(60)
    assert sum(map(len, disk.files("/data/catalog").values())) < 20_000

    if ending == "stop":
        await broker.close()
    broker = await open_broker(disk.after_power_cut(), settings)
    assert [topic.name for topic in broker.topics] == ["lasting"]
    assert broker.topics.require("lasting").overrides == {"retention.ms": "3600000"}
