"""What readers see of transactions, wherever their records have gone since."""

import asyncio
import random

import pytest

from siltmq._broker.messages import fetching
from siltmq._broker.messages.lookup import Query
from siltmq._storage.tools.dump import dump_file
from tests.broker.transactions.stories import Story
from tests.support import direct
from tests.support.batches import CONTROL, Record, parse_batches
from tests.support.simulated_store import SimulatedStore
from tests.support.simulation import simulated, virtual_clock
from tests.support.transactions import delivered, fetch, offset_at, read, read_records, started

BUSY = {"log.segment.bytes": 2048, "log.cleaner.backoff.ms": 100, "log.roll.ms": 1000}
COMPACTED = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"}


def keyed(key, value):
    return [Record(value, key=key, timestamp=virtual_clock())]


def transactions_of(story, topic):
    return direct.shard_of(story.broker, topic).ledger.transactions


@simulated
async def test_a_reader_stops_at_the_first_open_transaction_even_within_a_span():
    story = await Story.begin()
    first, second = await started(story, "first"), await started(story, "second", bumps=False)
    await first.send("a", [b"0"])
    await second.add("a")
    began_ms = virtual_clock() + 1
    await asyncio.sleep(0.002)
    await asyncio.gather(first.produce("a", [b"1"]), second.produce("a", [b"2"]))
    await direct.produce(story.broker, "a", [b"3"])
    await first.commit()
    answer = await fetch(story, "a")
    assert (answer.last_stable_offset, answer.high_watermark) == (2, 5)
    assert await read(story, "a") == [b"0", b"1"]
    assert (await offset_at(story, "a"), await offset_at(story, "a", committed=False)) == (2, 5)
    assert await offset_at(story, "a", began_ms) == 1
    assert not (await fetch(story, "a", 3)).records
    await second.abort()
    assert await read(story, "a") == [b"0", b"1", b"3"]
    assert not (await fetch(story, "a", committed=False)).aborted_transactions


async def interleave(story, topic, rng, steps):
    """Returns the committed records as keys and values, by offset. Nothing is left open."""
    producers = [await started(story, f"p{n}", bumps=bool(n % 2)) for n in range(3)]
    open_records, committed = {producer: {} for producer in producers}, {}
    for step in range(steps + len(producers)):
        producer = rng.choice(producers) if step < steps else producers[step - steps]
        if step < steps and rng.random() < 0.65:
            key, value = b"%d" % rng.randrange(12), b"%d" % step + b"." * 60
            open_records[producer][await producer.send(topic, keyed(key, value))] = key, value
            await direct.produce(story.broker, topic, keyed(b"k", b"another queue"), 1)
        elif open_records[producer]:
            commits = rng.random() < 0.6
            await (producer.commit() if commits else producer.abort())
            committed |= open_records[producer] if commits else {}
            open_records[producer] = {}
        if rng.random() < 0.03:
            await story.restart(rng.choice(["stop", "power cut"]))
        await asyncio.sleep(rng.choice([0, 0, 0.3]))
    return dict(sorted(committed.items()))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("layout", ["shared", "dedicated"])
@simulated
async def test_aborted_records_stay_hidden_through_settling_tiers_and_a_lost_index(seed, layout):
    tiers = {"tier.cold.url": "s3://bucket/x", "tier.cold.after.ms": 2000}
    overrides = {"storage.layout": layout, "segment.bytes": "2048"}
    story = await Story.begin(BUSY | tiers, store=SimulatedStore(), t=overrides)
    committed = await interleave(story, "t", random.Random(seed), 120)
    await asyncio.sleep(30)
    assert story.broker.statistics().size_by_tier["cold"]
    await story.broker.close()
    for path in story.disk.files():
        if "index" in path.parts:
            story.disk.tamper(path, None)
    await story.restart()
    for start, limit in ((0, 30_000), (0, 1), (17, 300), (61, 1000)):
        records = await read_records(story, "t", offset=start, limit=limit)
        wanted = {offset: each for offset, each in committed.items() if offset >= start}
        assert {each.offset: (each.key, each.value) for each in records} == wanted
    for key in (None, b"3"):
        page = await story.broker.lookup.find("t", Query(key=key, partition=0, limit=1000))
        wanted = {offset for offset, each in committed.items() if key in (None, each[0])}
        assert {message.place.offset for message in page.messages} == wanted


@pytest.mark.parametrize("seed", range(6))
@simulated
async def test_compaction_keeps_each_keys_last_committed_value_and_sheds_all_markers(seed):
    story = await Story.begin(BUSY, t=COMPACTED)
    committed = await interleave(story, "t", random.Random(seed), 150)
    table = dict(committed.values())
    for number in range(3):
        assert {each.key: each.value for each in await read_records(story, "t")} == table
        table[b"last"] = b"%d" % number
        await direct.produce(story.broker, "t", keyed(b"last", table[b"last"]))
        await asyncio.sleep(5)
        await story.restart()
    assert len(await read(story, "t", committed=False)) == len(table)
    assert not any(b.flags & CONTROL for b in parse_batches((await fetch(story, "t")).records))
    assert transactions_of(story, "t").count() == (0, 0)


@simulated
async def test_an_open_transaction_supersedes_nothing():
    story = await Story.begin(BUSY, t=COMPACTED)
    producer = await started(story)
    for value in (b"older", b"old"):
        await direct.produce(story.broker, "t", keyed(b"k", value))
    await asyncio.sleep(5)
    await producer.send("t", keyed(b"k", None))
    await direct.produce(story.broker, "t", keyed(b"other", b"value"))
    await asyncio.sleep(20)
    assert await read(story, "t") == [b"old"]
    await producer.abort()
    await asyncio.sleep(20)
    assert await read(story, "t", committed=False) == [b"old", b"value"]


@simulated
async def test_a_look_up_shows_neither_open_records_nor_markers():
    story = await Story.begin()

    async def found(key):
        page = await story.broker.lookup.find("a", Query(key=key))
        return [message.content.value for message in page.messages]

    producer = await started(story)
    await producer.send("a", keyed(b"k", b"open"))
    await direct.produce(story.broker, "a", keyed(b"k", b"plain"))
    assert await found(b"k") == await found(None) == [b"plain"]
    await producer.commit()
    assert await found(b"k") == await found(None) == [b"plain", b"open"]
    assert await found(b"\0\0\0\1") == []


@simulated
async def test_a_trim_forgets_only_the_aborts_that_it_passes():
    story = await Story.begin()
    producer = await started(story)
    for _ in range(2):
        await producer.send("a", [b"aborted"])
        await producer.send("a", [b"aborted"])
        await producer.abort()
    await producer.send("a", [b"open"])
    await producer.send("a", [b"open"])
    await direct.partition_of(story.broker, "a").delete_before(4)
    assert transactions_of(story, "a").count() == (1, 1)
    assert await read(story, "a", offset=4) == []
    await direct.partition_of(story.broker, "a").delete_before(7)
    assert (transactions_of(story, "a").count(), await offset_at(story, "a")) == ((1, 0), 7)
    await producer.commit()
    assert await read(story, "a", offset=7) == [b"open"]


@simulated
async def test_a_trim_during_a_fetch_lets_no_aborted_record_through(monkeypatch):
    story = await Story.begin()
    producer, finish = await started(story), fetching.Loading.finish
    await producer.send("a", [b"aborted"])
    await producer.abort()

    async def finish_after_a_trim(loading):
        await finish(loading)
        await direct.partition_of(story.broker, "a").delete_before(2)

    monkeypatch.setattr(fetching.Loading, "finish", finish_after_a_trim)
    answer = await fetch(story, "a")
    assert (answer.error_code.name, delivered(answer)[0]) == ("offset_out_of_range", [])


@simulated
async def test_a_damaged_marker_is_reported_and_commits_nothing():
    story = await Story.begin()
    producer = await started(story)
    await producer.send("a", [b"aborted"])
    await producer.abort()
    await asyncio.sleep(2)
    marker = (await fetch(story, "a", 1)).records
    story.disk = story.disk.after_kill()
    [(path, content)] = [each for each in story.disk.files().items() if marker in each[1]]
    story.disk.tamper(path, content.replace(marker, marker[:69] + b"\1" + marker[70:]))
    await story.restart()
    assert delivered(await fetch(story, "a"))[0] == []
    assert (await fetch(story, "a", 1)).error_code.name == "corrupt_message"


@simulated
async def test_a_dump_names_each_batchs_part_in_a_transaction():
    story = await Story.begin()
    producer = await started(story)
    await direct.produce(story.broker, "a", [b"plain"])
    for commits in (True, False):
        await producer.send("a", [b"value"])
        await producer.end(commits)
    items = dump_file(
        story.disk, direct.shard_of(story.broker, "a").files.directory / "0000000000.log"
    )
    parts = [item["transaction"] async for item in items if item["item"] == "batch"]
    assert parts == ["none", "data", "commit", "data", "abort"]
