import asyncio
import errno
import random

import pytest

from siltmq._errors import DamageError, ErrorCode, RefusedError
from siltmq._kernels.key_table import KEY_ENTRY_BYTES
from tests.storage.stories import SHARD, flip, locate
from tests.support.batches import Record
from tests.support.direct import partition_of, produce, send, shard_of
from tests.support.lookups import all_pages, colliding, consumed, expected, found
from tests.support.simulation import SimulatedDisk, open_broker, simulate, simulated

pytestmark = pytest.mark.usefixtures("small_tables")
KEYS = SHARD / "index/keys"
SETTINGS = {"log.segment.bytes": 8192}
COUNT = 300


async def broker_with(disk, *topics, **overrides):
    broker = await open_broker(disk, SETTINGS)
    for name in topics:
        await broker.topics.create(name, 1, None, overrides)
    return broker


async def fill(broker, topic="t", count=COUNT):
    for start in range(0, count, 10):
        records = [Record(b"<%d>" % n, b"k%d" % n) for n in range(start, start + 10)]
        await produce(broker, topic, records, codec="lz4" if start % 20 else "none")


async def assert_all_found(broker, topic="t", numbers=range(0, COUNT, 7)):
    for n in numbers:
        assert await found(broker, topic, b"k%d" % n) == [b"<%d>" % n]


async def stopped_disk():
    disk = SimulatedDisk()
    broker = await broker_with(disk, "t")
    await fill(broker)
    await asyncio.sleep(5)
    await broker.close()
    return disk


def runs(disk):
    return {path: data for path, data in disk.files(SHARD).items() if is_key_run(path)}


def is_key_run(path):
    return path.parent == KEYS and path.suffix == ".run"


def stored_entries(disk):
    """Never too few, and a few too many for each run's trailer."""
    return sum(map(len, runs(disk).values())) // KEY_ENTRY_BYTES


def message_reads(disk):
    return [path for path, _, _ in disk.reads if path.parent == SHARD and path.suffix == ".log"]


async def rest(broker, topic="t"):
    await shard_of(broker, topic).checkpoint()
    await asyncio.sleep(5)


@simulated
async def test_large_runs_wait_for_more_neighbours_and_are_then_merged_too(monkeypatch):
    monkeypatch.setattr("siltmq._storage.keys.runs._LARGE_ENTRIES", 32)
    broker = await broker_with(disk := SimulatedDisk(), "t")
    counts = []
    for _ in range(20):
        await fill(broker, count=20)
        await asyncio.sleep(1)
        counts.append(len(runs(disk)))
    assert counts[:8] == [1, 2, 3, 4, 5, 6, 7, 1]
    assert max(counts) <= 8


@simulated
async def test_runs_are_merged_and_a_clean_start_reads_no_message_for_them():
    disk = await stopped_disk()
    assert 1 <= len(runs(disk)) <= 6
    broker = await open_broker(disk, SETTINGS)
    disk.reads.clear()
    await asyncio.sleep(5)
    assert await found(broker, "t", b"absent") == []
    assert message_reads(disk) == []
    await assert_all_found(broker)


@simulated
async def test_retried_and_refused_batches_and_unkeyed_records_make_no_entries():
    broker = await broker_with(SimulatedDisk(), "t")
    producer = {"producer_id": 1, "producer_epoch": 0}
    for _ in range(3):
        await produce(broker, "t", [Record(b"v", b"k"), Record(b"v")], base_sequence=0, **producer)
    assert (await send(broker, "t", [Record(b"v", b"k")], base_sequence=9, **producer))[0]
    assert (await send(broker, "t", [Record(b"v", b"k")] * 2, count=3, last_offset_delta=2))[0]
    keys = shard_of(broker, "t").keys
    assert (keys.table_entries, len(keys.arrears)) == (1, 0)


@pytest.mark.parametrize("harm", ["deleted", "empty", "garbled", "flipped"])
@pytest.mark.parametrize("target", ["progress", "first run", "last run", "all"])
@simulated
async def test_a_harmed_index_is_rebuilt(target, harm):
    disk = await stopped_disk()
    paths = {"progress": [KEYS / "progress"], "all": list(disk.files(KEYS))}
    paths |= {"first run": [min(runs(disk))], "last run": [max(runs(disk))]}
    for path in paths[target]:
        if harm == "flipped":
            flip(disk, path, 20)
        else:
            disk.tamper(path, {"deleted": None, "empty": b"", "garbled": b"garbled" * 99}[harm])
    broker = await open_broker(disk, SETTINGS)
    await assert_all_found(broker, numbers=range(COUNT))
    await rest(broker)
    assert COUNT <= stored_entries(disk) < 1.3 * COUNT
    assert broker.problems() == []


@simulated
async def test_a_lost_index_is_rebuilt_after_the_start_and_without_being_asked():
    disk = await stopped_disk()
    for path in disk.files(KEYS):
        disk.tamper(path, None)
    broker = await open_broker(disk, SETTINGS)
    assert not runs(disk)
    await asyncio.sleep(10)
    disk.reads.clear()
    assert await found(broker, "t", b"absent") == []
    assert message_reads(disk) == []
    await assert_all_found(broker)


@simulated
async def test_an_index_from_an_earlier_time_catches_up():
    disk = await stopped_disk()
    old = disk.files(KEYS)
    broker = await broker_with(disk, "later")
    await fill(broker, "later")
    await broker.close()
    for path in disk.files(KEYS) | old:
        disk.tamper(path, old.get(path))
    await assert_all_found(await open_broker(disk, SETTINGS), "later")


@simulated
async def test_a_look_up_that_outwaits_the_rebuild_says_so(monkeypatch):
    disk = await stopped_disk()
    disk.tamper(KEYS / "progress", None)
    broker = await open_broker(disk, SETTINGS)
    disk.sync_latency_s = 20
    with pytest.raises(RefusedError, match="key index is still being built") as raised:
        await found(broker, "t", b"k1")
    assert raised.value.code == ErrorCode.REQUEST_TIMED_OUT
    disk.sync_latency_s = None
    await asyncio.sleep(60)
    await assert_all_found(broker)


@simulated
async def test_a_rebuild_goes_around_damage_and_only_that_topic_fails_until_it_is_trimmed():
    disk = SimulatedDisk()
    broker = await broker_with(disk, "harmed", "t")
    await produce(broker, "harmed", [Record(b"<lost>", b"k")])
    await produce(broker, "harmed", [Record(b"<kept>", b"k")])
    await fill(broker)
    await broker.close()
    flip(disk, *locate(disk, b"<lost>"))
    disk.tamper(KEYS / "progress", None)
    broker = await open_broker(disk, SETTINGS)
    await assert_all_found(broker)
    with pytest.raises(DamageError):
        await found(broker, "harmed", b"absent")
    await partition_of(broker, "harmed").delete_before(1)
    assert await found(broker, "harmed", b"k") == [b"<kept>"]


@simulated
async def test_turning_index_keys_on_covers_what_was_written_while_it_was_off():
    disk = SimulatedDisk()
    broker = await broker_with(disk, "t", **{"index.keys": "false"})
    await fill(broker)
    await rest(broker)
    await broker.close()
    assert not runs(disk)
    broker = await open_broker(disk, SETTINGS)
    await broker.topics.configure("t", lambda _: {})
    await assert_all_found(broker)


@simulated
async def test_a_batch_with_more_keys_than_may_be_held_is_indexed_in_steps(monkeypatch):
    monkeypatch.setattr("siltmq._broker.messages.validation._MAX_KEYS", 20)
    monkeypatch.setattr("siltmq._storage.keys.index._STEP_KEYS", 10)
    broker = await broker_with(SimulatedDisk(), "t")
    words = b" ".join(b"w%d" % n for n in range(200))
    await produce(broker, "t", [Record(b"v", headers=(("silt-keys", words),))], codec="gzip")
    assert shard_of(broker, "t").keys.table_entries == 0
    for n in range(200):
        assert await found(broker, "t", b"w%d" % n) == [b"v"]


@simulated
async def test_producers_go_on_in_bounded_memory_while_the_index_cannot_be_stored():
    disk = SimulatedDisk()
    broker = await broker_with(disk, "t")

    def refuse(operation, path):
        if path.parent == KEYS and operation == "write":
            raise OSError(errno.ENOSPC, "No space left on device")

    disk.before_step = refuse
    await fill(broker)
    await shard_of(broker, "t").checkpoint()
    assert shard_of(broker, "t").writable
    assert shard_of(broker, "t").keys.arrears.owed(1) == (60, COUNT)
    with pytest.raises(RefusedError, match="No space left"):
        await found(broker, "t", b"k299")
    disk.before_step = lambda operation, path: None
    await assert_all_found(broker)


@simulated
async def test_the_tables_of_all_shards_are_bounded_together(monkeypatch):
    monkeypatch.setattr("siltmq._storage.keys.upkeep._MAX_TABLE_ENTRIES", 15)
    broker = await broker_with(SimulatedDisk(), "t")
    await broker.topics.create("quick", 1, None, {"flush.mode": "async"})
    for topic in ("t", "quick"):
        await asyncio.sleep(1)
        assert shard_of(broker, "t").keys.table_entries == (topic == "quick") * 10
        await fill(broker, topic, 10)
    await asyncio.sleep(1)
    assert sum(shard.keys.table_entries for shard in broker.shards) == 0
    await assert_all_found(broker, "quick", range(10))


@pytest.mark.parametrize("removal", ["trim", "delete"])
@simulated
async def test_the_index_gives_back_the_space_of_messages_that_are_gone(removal):
    disk = SimulatedDisk()
    broker = await broker_with(disk, "t", "gone")
    await asyncio.gather(fill(broker), fill(broker, "gone", 2 * COUNT))
    await rest(broker)
    assert stored_entries(disk) >= 3 * COUNT
    if removal == "trim":
        await partition_of(broker, "gone").delete_before(-1)
    else:
        await broker.topics.delete("gone")
    await asyncio.sleep(5)
    assert stored_entries(disk) < 1.3 * COUNT
    await assert_all_found(broker)


@pytest.mark.parametrize("seed", range(6))
def test_look_ups_agree_with_consumers_through_power_cuts_compaction_and_collisions(seed):
    rng = random.Random(seed)
    keys, compacts = [b"k%d" % n for n in range(4)], seed >= 3
    settings = {
        "log.segment.bytes": 2048,
        "log.retention.ms": -1,
        "log.cleaner.backoff.ms": 500,
        "flush.mode": ("sync", "async")[seed % 2],
    }

    def record():
        words = b" ".join(rng.sample(keys, rng.randrange(3)))
        headers = (("silt-keys", words),) if rng.random() < 0.3 else ()
        key = rng.choice(keys if compacts else [None, *keys])
        return Record(rng.randbytes(4), key, rng.randrange(40), headers)

    async def compare(broker):
        records = await consumed(broker, "t")
        for key in (None, *keys):
            bounds = {"from_ms": rng.randrange(20), "to_ms": rng.randrange(20, 45)}
            for query in ({}, bounds, {**bounds, "partition": 1}):
                pages = await all_pages(broker, "t", key, limit=rng.choice((7, 500)), **query)
                if pages != expected(records, key, **query):
                    # Compaction went on meanwhile, and must be all that made the difference.
                    before, records = records, await consumed(broker, "t")
                    assert set(expected(records, key, **query)) <= set(pages)
                    assert pages == [m for m in expected(before, key, **query) if m in pages]

    async def act(broker):
        choice, partition = rng.random(), rng.randrange(3)
        if choice < 0.75:
            records = [record() for _ in range(rng.randint(1, 8))]
            await produce(broker, "t", records, partition, codec=rng.choice(("none", "zstd")))
        elif choice < 0.82:
            view = partition_of(broker, "t", partition)
            await view.delete_before(rng.randint(view.start_offset, view.end_offset))
        elif choice < 0.87:
            await shard_of(broker, "t").checkpoint()
        elif choice < 0.9:
            shard_of(broker, "t").keys.lose("a test says so")
        else:
            await asyncio.sleep(0.6)

    async def life(disk, is_first):
        broker = await open_broker(disk, settings)
        if is_first:
            await broker.topics.create(
                "t", 3, None, {"cleanup.policy": "compact"} if compacts else {}
            )
        if rng.random() < 0.7:
            await compare(broker)
        cuts = []

        def cut_at_random(operation, path):
            if rng.random() < (0.2 if KEYS in (path, path.parent) else 0.02):
                cuts.append(disk.after_power_cut())

        disk.before_step = cut_at_random
        for _ in range(40):
            await act(broker)
        disk.before_step = lambda operation, path: None
        await compare(broker)
        return rng.choice(cuts or [disk.after_power_cut()])

    disk = SimulatedDisk(seed)
    with colliding(3 << 62 if seed % 3 else 2**64 - 1):
        for number in range(4):
            disk = simulate(life(disk, number == 0))


@simulated
async def test_a_wasteful_run_is_thinned_even_if_its_samples_are_live(monkeypatch):
    monkeypatch.setattr("siltmq._storage.keys.runs._SAMPLE_BYTES", 0)
    broker = await broker_with(disk := SimulatedDisk(), "t")
    await fill(broker)
    await rest(broker)
    await partition_of(broker, "t").delete_before(COUNT - 20)
    await rest(broker)
    assert stored_entries(disk) < COUNT / 4
    await assert_all_found(broker, numbers=range(COUNT - 20, COUNT))
