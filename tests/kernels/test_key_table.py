import random

import pytest

from siltmq._kernels.key_coverage import Arrears
from siltmq._kernels.key_hash import key_hash
from siltmq._kernels.key_table import KeyTable, StoredKeys, add_copied_batches
from tests.kernels.garbage import mangle
from tests.kernels.key_model import Entry, entries_in, keys_of, random_record, two_topics
from tests.kernels.small_shard import LOTS, SmallShard, writes_of
from tests.support.batches import HEADER_BYTES, Record, build_batch


def model(records, queue, base_offset, generation):
    return [
        Entry(key_hash(1, key), ~record.timestamp, offset, queue, generation)
        for offset, record in enumerate(records, base_offset)
        for key in keys_of(record)
    ]


def contents(table):
    table.freeze()
    return entries_in(table.sorted())


def admit(batches, key_limit=1000, table_limit=LOTS):
    shard, policies, table = SmallShard(), two_topics(), KeyTable()
    writes, arrears = writes_of(batches), Arrears(shard.ledger)
    writes.collect_keys(policies, key_limit)
    shard.store(writes)
    assert table.add(writes, 0, policies, 9, table_limit, arrears) == len(table)
    return contents(table), arrears


@pytest.mark.parametrize("seed", range(20))
def test_admitted_batches_give_an_entry_for_each_key(seed):
    rng, batches, wanted, ends = random.Random(seed), [], [], dict.fromkeys((1, 2, 3), 0)
    for _ in range(12):
        queue, records = rng.randint(1, 3), [random_record(rng) for _ in range(rng.randint(1, 5))]
        batches.append((queue, build_batch(records, codec=rng.choice(("none", "gzip")))))
        wanted += model(records, queue, ends[queue], 9) if queue != 3 else []
        ends[queue] += len(records)
    entries, arrears = admit(batches)
    assert sorted(entries) == sorted(wanted)
    assert [arrears.owed(queue) for queue in ends] == [(0, 0), (0, 0), (0, ends[3])]


@pytest.mark.parametrize(
    ("codec", "limit", "owed"),
    [("none", LOTS, (0, 0)), ("gzip", LOTS, (3, 6)), ("none", 1, (3, 6))],
)
def test_a_follower_indexes_plain_batches_up_to_a_limit_and_owes_the_rest(codec, limit, owed):
    shard, table, records = SmallShard(), KeyTable(), [Record(b"v", b"k", 5)] * 3
    shard.append(
        (1, build_batch(records)), (1, build_batch(records, codec=codec)), (3, build_batch([b"v"]))
    )
    (payload, count, *_), arrears = shard.frames[0], Arrears(shard.ledger)
    add_copied_batches(table, payload, count, 9, two_topics(), limit, arrears)
    assert sorted(contents(table)) == sorted(model(records * (1 if owed[1] else 2), 1, 0, 9))
    assert (arrears.owed(1), arrears.owed(3)) == (owed, (0, 1))


@pytest.mark.parametrize("limit", [{"key_limit": 5}, {"table_limit": 5}])
def test_a_batch_that_passes_a_limit_goes_into_arrears_whole(limit):
    batches = [(1, build_batch([Record(b"v", b"k")] * count)) for count in (2, 4, 3)]
    entries, arrears = admit(batches, **limit)
    assert sorted(entry.offset for entry in entries) == [0, 1, 6, 7, 8]
    assert arrears.owed(1) == (2, 6)


@pytest.mark.parametrize("count", [0, 1, 2, 30, 3000])
@pytest.mark.parametrize("steps", [1, 1000])
def test_stored_keys_move_in_steps_and_sort_by_hash_and_newest_first(count, steps):
    rng, table = random.Random(count), KeyTable()
    records = [random_record(rng) for _ in range(count)]
    records += [Record(None, b"%d" % rng.randrange(count), n % 7) for n in range(count)]
    batch = build_batch(records, base_offset=50)
    keys, size = StoredKeys(batch, batch[HEADER_BYTES:], 1, 2), 0
    while not keys.move(table, 4, steps):
        assert len(table) - size <= steps
        size = len(table)
    wanted, popular = model(records, 2, 50, 4), key_hash(1, b"a")
    assert entries_in(table.matching(popular)) == [e for e in wanted[::-1] if e.hash == popular]
    entries = contents(table)
    assert sorted(entries) == sorted(wanted)
    assert [entry[:2] for entry in entries] == sorted(entry[:2] for entry in wanted)


def test_a_large_table_finds_every_entry_of_a_key_while_it_grows():
    rng, table, wanted = random.Random(0), KeyTable(), []
    for first in range(0, 12_000, 3000):
        records = [Record(None, b"%d" % rng.randrange(4000), 5) for _ in range(3000)]
        batch = build_batch(records, base_offset=first)
        assert StoredKeys(batch, batch[HEADER_BYTES:], 1, 2).move(table, 4, LOTS)
        wanted += model(records, 2, first, 4)
        for hash_ in [key_hash(1, b"%d" % rng.randrange(4100)) for _ in range(30)]:
            assert entries_in(table.matching(hash_)) == [e for e in wanted[::-1] if e.hash == hash_]


def test_a_walk_over_mangled_records_ends_within_them():
    rng = random.Random(0)
    batch = build_batch([random_record(rng) for _ in range(9)])
    for _ in range(2000):
        body, table = mangle(rng, batch[HEADER_BYTES:]), KeyTable()
        assert StoredKeys(batch, body, 1, 1).move(table, 0, len(body) + 1)


def test_a_table_is_sorted_only_once_it_cannot_grow():
    table, batch = KeyTable(), build_batch([b"v"])
    with pytest.raises(ValueError, match="may still grow"):
        table.sorted()
    table.freeze()
    with pytest.raises(ValueError, match="frozen"):
        StoredKeys(batch, b"", 1, 1).move(table, 0, 1)
