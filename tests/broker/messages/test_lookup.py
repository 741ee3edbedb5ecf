import asyncio
import errno

import pytest

from siltmq._broker.messages.lookup import Place, Query
from siltmq._errors import DamageError, ErrorCode, RefusedError
from tests.storage.stories import SHARD, flip, locate
from tests.support.batches import Record
from tests.support.direct import partition_of, produce, send, shard_of
from tests.support.lookups import all_pages, colliding, found
from tests.support.simulated_disk import SimulatedFile
from tests.support.simulation import SimulatedDisk, open_broker, simulated, virtual_clock

MIB = 1 << 20
both_searches = pytest.mark.parametrize("key", [b"k", None])


async def broker_with(partitions=1, overrides=None, disk=None):
    broker = await open_broker(disk or SimulatedDisk())
    await broker.topics.create("t", partitions, None, overrides or {})
    return broker


async def refusal_of(broker, topic="t", **query):
    with pytest.raises(RefusedError) as raised:
        await found(broker, topic, **query)
    return raised.value


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "xerial", "lz4", "zstd"])
@simulated
async def test_a_record_is_found_by_its_key_and_by_each_word_of_silt_keys(codec):
    broker = await broker_with()
    headers = (("silt-keys", b" a  b k "), ("silt-key", b"c"), ("silt-keys", b"d"))
    records = [Record(b"0"), Record(b"1", b"k", headers=headers), Record(b"2", b"k b")]
    await produce(broker, "t", records, codec=codec)
    for key in (b"k", b"a", b"b", b"d"):
        assert await found(broker, "t", key) == [b"1"]
    assert await found(broker, "t", b"k b") == [b"2"]
    for key in (b"c", b"", b"K", b"a "):
        assert await found(broker, "t", key) == []


@simulated
async def test_a_record_is_found_by_its_whole_silt_id():
    broker = await broker_with()
    records = [
        Record(b"0", headers=(("silt-id", b"A B"),)),
        Record(b"1", b"C", headers=(("silt-id", b"C"),)),
    ]
    await produce(broker, "t", records)
    assert [await found(broker, "t", key) for key in (b"A B", b"A", b"C")] == [[b"0"], [], [b"1"]]


@simulated
async def test_a_key_is_found_only_in_its_own_topic_when_every_hash_collides():
    with colliding():
        broker = await broker_with()
        await broker.topics.create("other", 1, None, {})
        await produce(broker, "t", [Record(b"wanted", b"k")])
        await produce(broker, "other", [Record(b"other", b"k")])
        await produce(broker, "t", [Record(b"no", b"k%d" % n) for n in range(2000)])
        assert await found(broker, "t", b"k", limit=1) == [b"wanted"]
        await shard_of(broker, "t").checkpoint()
        assert await found(broker, "t", b"k", limit=1) == [b"wanted"]
        assert await found(broker, "t", b"absent") == []


@both_searches
@simulated
async def test_the_newest_come_first_and_both_ends_of_a_range_count(key):
    broker = await broker_with(2)
    for partition, time_ms in [(0, 30), (1, 10), (0, 20), (1, 40), (1, 20), (1, 20), (0, -1)]:
        await produce(broker, "t", [Record(None, b"k", time_ms)], partition)
    places = [(40, 1, 1), (30, 0, 0), (20, 1, 3), (20, 1, 2), (20, 0, 1), (10, 1, 0), (-1, 0, 2)]
    messages = [(*place, None) for place in places]
    assert await all_pages(broker, "t", key) == messages
    assert await all_pages(broker, "t", key, limit=1) == messages
    assert await all_pages(broker, "t", key, from_ms=20, to_ms=30) == messages[1:5]
    assert await all_pages(broker, "t", key, from_ms=21, to_ms=29) == []
    assert await all_pages(broker, "t", key, partition=0, from_ms=0) == [messages[1], messages[4]]


@both_searches
@simulated
async def test_log_append_time_is_the_time_that_counts(key):
    broker = await broker_with(overrides={"message.timestamp.type": "LogAppendTime"})
    now_ms = virtual_clock()
    await produce(broker, "t", [Record(b"v", b"k", 5)])
    assert await all_pages(broker, "t", key, from_ms=now_ms) == [(now_ms, 0, 0, b"v")]
    assert await found(broker, "t", key, to_ms=now_ms - 1) == []


@both_searches
@simulated
async def test_uncommitted_and_trimmed_records_are_not_shown(key):
    disk = SimulatedDisk()
    broker = await broker_with(disk=disk)
    await produce(broker, "t", [Record(b"%d" % n, b"k") for n in range(3)])
    await partition_of(broker, "t").delete_before(2)
    disk.sync_latency_s = 5
    committed = send(broker, "t", [Record(b"3", b"k")])
    await asyncio.sleep(1)
    assert await found(broker, "t", key) == [b"2"]
    await committed
    assert await found(broker, "t", key) == [b"3", b"2"]


@simulated
async def test_a_topic_that_is_made_again_starts_without_keys():
    broker = await broker_with()
    await produce(broker, "t", [Record(b"old", b"k")])
    await broker.topics.delete("t")
    assert (await refusal_of(broker, key=b"k")).code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    await broker.topics.create("t", 1, None, {})
    await produce(broker, "t", [Record(b"new", b"k")])
    assert await found(broker, "t", b"k") == [b"new"]


@both_searches
@simulated
async def test_added_partitions_and_other_disks_are_searched(key):
    broker = await open_broker(SimulatedDisk(), {"log.dirs": "/data,/more"})
    for name in ("t", "between"):
        await broker.topics.create(name, 2, None, {})
    await broker.topics.grow("t", 5)
    for partition in range(5):
        await produce(broker, "t", [Record(None, b"k", 7)], partition)
    assert len({shard_of(broker, "t", partition) for partition in range(5)}) == 2
    assert await all_pages(broker, "t", key, limit=2) == [(7, n, 0, None) for n in (4, 3, 2, 1, 0)]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ({"limit": 0}, "limit must be from 1 to 10,000"),
        ({"limit": 10_001}, "limit must be from 1 to 10,000"),
        ({"from_ms": 2, "to_ms": 1}, "from is later than to"),
        ({"partition": 1}, "partitions are 0 to 0"),
        ({"partition": -1}, "partitions are 0 to 0"),
        ({"before": Place(0, 2**40, 0)}, "partitions are 0 to 0"),
        ({"key": b"k"}, "index.keys=false"),
    ],
)
@simulated
async def test_a_query_that_cannot_be_answered_is_refused(query, words):
    refusal = await refusal_of(await broker_with(overrides={"index.keys": "false"}), **query)
    assert refusal.code == ErrorCode.INVALID_REQUEST
    assert words in str(refusal)


@simulated
async def test_a_huge_record_is_cut_and_a_page_ends_at_its_size():
    broker = await broker_with()
    huge = Record(bytes(MIB + 1), b"k", headers=(("h", b""),) * 1001)
    for _ in range(20):
        await produce(broker, "t", [huge], codec="zstd")
    page = await broker.lookup.find("t", Query(key=b"k"))
    assert (len(page.messages), page.has_more) == (14, True)
    content = page.messages[0].content
    assert (len(content.value), content.value_bytes, len(content.headers)) == (MIB, MIB + 1, 1000)
    assert not content.is_whole
    assert len(await all_pages(broker, "t", b"k")) == 20


@both_searches
@simulated
async def test_a_damaged_match_is_an_error_and_not_a_shorter_answer(key):
    disk = SimulatedDisk()
    broker = await broker_with(disk=disk)
    for value in (b"<harmed>", b"<sound>"):
        await produce(broker, "t", [Record(value, b"k")])
    flip(disk, *locate(disk, b"<harmed>"))
    with pytest.raises(DamageError, match="is damaged"):
        await found(broker, "t", key)


@both_searches
@simulated
async def test_storage_that_fails_or_hangs_gives_a_retriable_error(key, monkeypatch):
    broker = await broker_with()
    await produce(broker, "t", [Record(b"v", b"k")])

    async def refuse(*_):
        raise OSError(errno.EHOSTUNREACH, "No route to host")

    with monkeypatch.context() as patch:
        patch.setattr(SimulatedFile, "read_cached", lambda *_: False)
        patch.setattr(SimulatedFile, "read_into", refuse)
        assert (await refusal_of(broker, key=key)).code == ErrorCode.KAFKA_STORAGE_ERROR
        patch.setattr(SimulatedFile, "read_into", lambda *_: asyncio.sleep(3600))
        refusals = await asyncio.gather(*(refusal_of(broker, key=key) for _ in range(6)))
        assert {refusal.code for refusal in refusals} == {ErrorCode.REQUEST_TIMED_OUT}
    assert await found(broker, "t", key) == [b"v"]


@simulated
async def test_an_offline_shard_is_an_error_and_not_an_empty_answer():
    disk = SimulatedDisk()
    await (await broker_with(disk=disk)).close()
    disk.tamper(SHARD / "manifest", b"garbled")
    refusal = await refusal_of(await open_broker(disk))
    assert refusal.code == ErrorCode.KAFKA_STORAGE_ERROR
    assert "offline" in str(refusal)


@both_searches
@simulated
async def test_a_dedicated_topic_is_searched_across_its_directories_after_a_kill(key):
    disk = SimulatedDisk()
    broker = await broker_with(4, {"storage.layout": "dedicated"}, disk)
    for partition in (2, 0, 3):
        await produce(broker, "t", [Record(None, b"k", 9 - partition)], partition)
    messages = [(9, 0, 0, None), (7, 2, 0, None), (6, 3, 0, None)]
    assert await all_pages(broker, "t", key, limit=2) == messages
    assert await all_pages(await open_broker(disk.after_kill()), "t", key) == messages
