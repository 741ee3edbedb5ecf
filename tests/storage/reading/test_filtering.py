"""Reading through a filter finds every match, reads little else, and does bounded work."""

import asyncio
import random

import pytest

from siltmq._errors import ErrorCode, RefusedError
from siltmq._records.filters import parse_filter
from siltmq._storage.reading import filtering
from siltmq._storage.reading.filtering import read_matching
from tests.storage.stories import flip, locate
from tests.storage.tiers.stories import COLD_ONLY, UNTIL_COLD_S, Site
from tests.support.direct import (
    bounds,
    fetch,
    fetch_batches,
    partition_of,
    produce,
    send,
    shard_of,
)
from tests.support.simulation import simulated
from tests.support.transactions import OneBroker, read_records, started
from tests.support.views import create_view, fetches, offsets_in, tagged

CODECS = ["none", "gzip", "xerial", "lz4", "zstd"]
SETTLING = {"settle.after.ms": "5s", "log.roll.ms": "5s", "log.cleaner.backoff.ms": "1s"}


async def site_with(settings=None, wanted="a", **overrides):
    site = await Site(settings or {}).start()
    await site.create("t", 1, {key.replace("_", "."): text for key, text in overrides.items()})
    await create_view(site.broker, wanted=wanted)
    return site


async def matches(broker, text, offset=0, max_bytes=1 << 20, only_committed=True):
    """The offsets that `read_matching` finds, and where it stops."""
    shard, queue, found = shard_of(broker, "t"), broker.topics.require("t").queue_id(0), []
    while True:
        batches, next_offset = await read_matching(
            shard, queue, offset, parse_filter(text), max_bytes, only_committed=only_committed
        )
        found += [record.offset for batch in batches for record in batch.records()]
        if next_offset == offset:
            return found, offset
        offset = next_offset


@pytest.mark.parametrize("seed", range(6))
@simulated
async def test_every_match_is_found_wherever_it_lies_and_whatever_is_compacted(seed):
    rng, policy = random.Random(seed), ["delete", "compact"][seed % 2]
    interval = str(rng.choice([0, 400, 4096]))
    site = await site_with(
        SETTLING | COLD_ONLY, "a||b", cleanup_policy=policy, index_interval_bytes=interval
    )
    text = "TAGS IN ('a', 'c') AND n > 3"

    def record():
        tag, key = rng.choice([*"abc", *"x" * 12, None]), b"%d" % rng.randrange(150)
        return tagged(tag, b"." * rng.randrange(99), key, n=rng.randrange(9))

    for pause_s in (0, 30, UNTIL_COLD_S, 0):
        for _ in range(12):
            batches = [
                [record() for _ in range(rng.randint(1, 4))] for _ in range(rng.randint(1, 3))
            ]
            sending = [send(site.broker, "t", each, codec=rng.choice(CODECS)) for each in batches]
            await asyncio.gather(*sending)
        await asyncio.sleep(pause_s)
        if rng.random() < 0.5:
            await site.restart(loses_index=rng.random() < 0.5)
        broker, start, size = site.broker, rng.randrange(20), rng.choice([1, 500, 1 << 20])
        replies = await fetches(broker, "t")
        stored = [each for batches in replies for batch in batches for each in batch.records]
        headers = {each.offset: dict(each.headers) for each in stored if each.offset >= start}
        assert await offsets_in(broker, "v", offset=start, max_bytes=size) == [
            offset for offset, each in headers.items() if each.get("silt-tag") in (b"a", b"b")
        ]
        assert (await matches(broker, text, start, size))[0] == [
            offset
            for offset, each in headers.items()
            if each.get("silt-tag") in (b"a", b"c") and int(each["n"]) > 3
        ]
    assert (len(stored) < bounds(broker, "t")[1]) == (policy == "compact")


@pytest.mark.parametrize("place", ["memory", "run", "rebuilt", "settled", "compacted", "cold"])
@simulated
async def test_batches_that_the_summary_rules_out_are_not_read(place):
    settings = {"cold": COLD_ONLY, "settled": SETTLING, "compacted": SETTLING}.get(place, {})
    policy = "compact" if place == "compacted" else "delete"
    site = await site_with(settings, "TAGS = 'a' AND n IS NULL", cleanup_policy=policy)
    await create_view(site.broker, "unaided", wanted="TAGS STARTSWITH 'a'")
    await site.create("neighbour", 1, {"retention.ms": "1000d"})
    for offset in range(160):
        tag = "a" if offset in (7, 150) else "bcd"[offset % 3]
        await produce(site.broker, "t", [tagged(tag, bytes(100_000), b"%d" % (offset or 1))])
        await site.write(["neighbour"], rounds=1)
    await asyncio.sleep(UNTIL_COLD_S if settings else 0)
    shard = shard_of(site.broker, "t")
    assert {each.tier for each in shard.files.manifest.settled.values()} == (
        {"cold" if place == "cold" else "hot"} if settings else set()
    )
    await create_view(site.broker, "first", wanted="TAGS <> 'a'")
    assert (0 in await offsets_in(site.broker, "first")) == (place != "compacted")

    async def bytes_read_by(topic):
        if place != "memory":
            await site.restart(loses_index=place == "rebuilt")
            await asyncio.sleep(1)
        site.disk.reads.clear()
        site.store.requests.clear()
        assert await offsets_in(site.broker, topic) == [7, 150]
        from_store = sum(each.size for each in site.store.requests if each.verb == "read")
        return from_store + sum(size for _, _, size in site.disk.reads)

    assert await bytes_read_by("unaided") > 15_000_000
    # The store is asked for a whole window at each match, since a request costs more than bytes.
    assert await bytes_read_by("v") < (4_000_000 if place == "cold" else 500_000)


@simulated
async def test_the_real_tag_is_compared_where_summaries_collide():
    site, summaries = await site_with(), parse_filter("a").summaries
    twin = next(tag for n in range(9999) if parse_filter(tag := f"t{n}").summaries == summaries)
    for tag in (twin, "a", twin):
        await produce(site.broker, "t", [tagged(tag, bytes(5000))])
    assert await offsets_in(site.broker, "v") == [1]


@pytest.mark.parametrize("codec", CODECS)
@simulated
async def test_what_is_left_of_a_batch_is_never_larger_than_the_whole(codec):
    site = await site_with()
    await create_view(site.broker, "rest", wanted="b")
    records = [tagged("b" if n else "a", b"%d" % n + bytes(n // 2)) for n in range(300)]
    await produce(site.broker, "t", records, codec=codec)
    (whole,), (few,), (most,) = [
        (await fetch_batches(site.broker, topic, 0))[1] for topic in ("t", "v", "rest")
    ]
    assert (few.codec, few.records, few.last_offset) == ("none", whole.records[:1], 299)
    assert (most.codec, most.records) == (codec, whole.records[1:])


@simulated
async def test_a_fetch_skips_only_so_many_spans_and_says_how_far_it_got():
    site = await site_with(index_interval_bytes="0")
    await asyncio.gather(*(send(site.broker, "t", [tagged("b")]) for _ in range(17_000)))
    await produce(site.broker, "t", [tagged("a")])
    first, second = await fetches(site.broker, "v")
    assert [(each.base_offset, each.last_offset, each.records) for each in first] == [
        (0, 16383, [])
    ]
    assert [each.base_offset for each in second] == [17_000]


@simulated
async def test_a_fetch_inflates_only_so_much(monkeypatch):
    monkeypatch.setattr(filtering, "MAX_WORK", 4 << 20)
    site = await site_with(wanted="n = 19")
    for n in range(20):
        await produce(site.broker, "t", [tagged(None, bytes(100_000), n=n)], codec="zstd")
    replies = await fetches(site.broker, "v")
    assert [batches[-1].last_offset for batches in replies] == [2, 5, 8, 11, 14, 17, 19]
    assert await matches(site.broker, "n = 19") == ([19], 20)


@simulated
async def test_a_waiting_reader_sleeps_through_other_tags_and_wakes_for_its_own():
    site = await site_with()
    waiting = asyncio.create_task(fetch(site.broker, "v", 0, wait_ms=60_000))
    for tag in "bba":
        await asyncio.sleep(1)
        assert not waiting.done()
        await produce(site.broker, "t", [tagged(tag)])
    await asyncio.sleep(0.01)
    assert [record.offset for record in waiting.result()[1]] == [2]


@pytest.mark.parametrize("interval", ["0", "4096"])
@pytest.mark.parametrize("text", ["a", "TAGS <> 'b'"])
@simulated
async def test_a_committed_reader_sees_no_open_or_aborted_transaction(text, interval):
    broker = (await site_with(wanted=text, index_interval_bytes=interval)).broker
    site = OneBroker(broker)
    producer = await started(site)
    for ending in (producer.abort, producer.commit, producer.abort, None):
        await producer.send("t", [tagged("b"), tagged("a")])
        await (ending() if ending else produce(broker, "t", [tagged("a")]))
        await asyncio.sleep(0.1)

    async def seen(**options):
        return [each.offset for each in await read_records(site, "v", **options)]

    assert await seen() == [4]
    assert await matches(broker, text) == ([4], 9)
    assert await seen(committed=False) == [1, 4, 7, 10, 11]
    assert await matches(broker, text, only_committed=False) == ([1, 4, 7, 10, 11], 12)
    await producer.commit()
    await asyncio.sleep(0.1)
    assert await seen() == [4, 10, 11]


@simulated
async def test_a_reader_is_never_taken_past_a_damaged_batch_that_may_match():
    site = await site_with(index_interval_bytes="0")
    for tag, value in zip("ababa", [b"", b"", b"<harmed>", b"", b""], strict=True):
        await produce(site.broker, "t", [tagged(tag, value)])
    flip(site.disk, *locate(site.disk, b"<harmed>"))
    _, batches = await fetch_batches(site.broker, "v", 0)
    assert [(each.last_offset, len(each.records)) for each in batches] == [(0, 1), (1, 0)]
    assert (await fetch(site.broker, "v", 2))[0] == ErrorCode.CORRUPT_MESSAGE


@simulated
async def test_a_trimmed_offset_is_out_of_range():
    site = await site_with()
    await produce(site.broker, "t", [tagged("a")] * 3)
    await partition_of(site.broker, "t").delete_before(2)
    assert (await fetch(site.broker, "v", 1))[0] == ErrorCode.OFFSET_OUT_OF_RANGE
    with pytest.raises(RefusedError, match="OFFSET_OUT_OF_RANGE"):
        await matches(site.broker, "a", 1)
    assert await matches(site.broker, "a", 2) == ([2], 3)
