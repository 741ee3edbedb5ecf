"""Also covers sorted_rows and offset_records, which are reached only through the table."""

import struct
from contextlib import suppress
from random import Random

import pytest

from siltmq._errors import DamageError
from siltmq._kernels.crc import crc32c
from siltmq._kernels.offset_records import OffsetRecords
from siltmq._kernels.offsets import OffsetTable
from siltmq._kernels.policies import Policies
from siltmq._records.batch import Batch, build_batch
from siltmq._storage.policy import Policy
from tests.kernels.garbage import mangle
from tests.kernels.offset_model import Offsets, Stored, record

GROUPS = ["", "a", "ab", "é" * 200]
LAST_QUEUE = 2**32 - 1


def some_stored(rng):
    return Stored(
        rng.randrange(-1, 2**62),
        rng.randrange(-1, 9),
        rng.randrange(100),
        rng.choice((-1, -1, -1, 30, 2**63 - 1)),
        rng.choice(("", "", "", "ü\0", "x" * 150)),
    )


def some_changes(rng):
    """Long runs, so that leaves fill, split, empty and merge."""
    group, start = rng.choice(GROUPS), rng.choice((0, rng.randrange(1500), LAST_QUEUE - 20))
    queues = list(range(start, LAST_QUEUE + 1, rng.choice((1, 1, 2, 7)))[: rng.randrange(1, 700)])
    rng.choice((list.sort, list.reverse, rng.shuffle))(queues)
    removes = rng.random() < 0.45
    return [(group, queue, None if removes else some_stored(rng)) for queue in queues]


def filled(rng):
    offsets = Offsets()
    for _ in range(20):
        offsets.change(some_changes(rng))
    return offsets


def records_of(built):
    return [(each.key, each.value) for each in Batch(memoryview(built.to_batch(0))).records()]


def assert_holds(table, model):
    assert len(table) == len(model)
    assert set(table.group_ids()) == {group for group, _ in model}
    for group in GROUPS:
        walk, found = table.walk(100, group), []
        while not walk.done:
            found += table.positions(walk)
        assert found == sorted(
            (queue, (stored.offset, stored.epoch, stored.metadata))
            for (owner, queue), stored in model.items()
            if owner == group
        )
        assert table.count(group) == len(found)
        for queue in (*range(0, 2000, 13), LAST_QUEUE):
            stored = model.get((group, queue))
            assert table.get(group, queue) == (stored and (*stored[:2], stored.metadata))


@pytest.mark.parametrize("seed", range(4))
def test_the_table_matches_a_dict(seed):
    rng, offsets = Random(seed), Offsets()
    for _ in range(10):
        for _ in range(6):
            offsets.change(some_changes(rng))
        assert_holds(offsets.table, offsets.model)
    offsets.change([(*key, None) for key in offsets.model])
    assert_holds(offsets.table, {})


@pytest.mark.parametrize("seed", range(4))
def test_a_dump_made_during_changes_is_exact_once_they_are_replayed(seed):
    rng = Random(seed)
    offsets, restored, tail = filled(rng), OffsetTable(), []
    walk = offsets.table.walk(300)
    while records := offsets.table.dump(walk, 20_000):
        assert len(records.to_batch(0)) < 21_000
        restored.apply(records.to_batch(0))
        tail.append(some_changes(rng))
        offsets.change(tail[-1])
    for changes in tail:
        restored.apply(build_batch([record(*change) for change in changes], 0))
    assert_holds(restored, offsets.model)


def test_a_dump_keeps_every_field():
    offsets = filled(Random(0))
    dumped = records_of(offsets.table.dump(offsets.table.walk(10**6), 10**9))
    assert sorted(dumped) == sorted(record(*key, stored) for key, stored in offsets.model.items())


def test_records_are_encoded_as_any_other_batch():
    records = OffsetRecords()
    records.remove_offsets("é" * 40, range(200))
    records.put(b"\x02billing", None)
    expected = [*(record("é" * 40, queue, None) for queue in range(200)), (b"\x02billing", None)]
    batch = records.to_batch(77)
    assert batch == build_batch(expected, 77)
    assert Batch(memoryview(batch)).header.crc == crc32c(batch[21:])


@pytest.mark.parametrize("seed", range(6))
def test_removals_name_exactly_the_offsets_in_the_ranges(seed):
    rng = Random(seed)
    offsets = filled(rng)
    edges = [*sorted(rng.sample(range(2000), 2 * seed)), *[LAST_QUEUE, LAST_QUEUE + 1] * (seed % 2)]
    ranges = list(map(range, edges[::2], edges[1::2]))
    walk, found = offsets.table.walk(50), []
    while not walk.done:
        found += records_of(offsets.table.removals(walk, struct.pack(f"<{len(edges)}Q", *edges)))
    assert sorted(found) == sorted(
        record(*key, None) for key in offsets.model if any(key[1] in each for each in ranges)
    )


def test_old_offsets_are_found_unless_their_topic_is_spared():
    offsets, policies = filled(Random(1)), Policies(Policy())
    for first, policy in [(100, {}), (200, {"keeps_unread": True}), (300, {"frees_read": True})]:
        policies.assign(first, 100, first, Policy(**policy))
    policies.assign(400, 100, 400, Policy())
    policies.assign(900, 100, 100, Policy())

    def is_old(stored):
        if stored.retention_ms == -1:
            return max(stored.time_ms, 20) + 50 <= 100
        return stored.time_ms + stored.retention_ms <= 100

    for group in GROUPS:
        walk = offsets.table.walk(10**6, group)
        assert offsets.table.outlived(walk, policies, {100}, 100, 50, 20) == {
            queue
            for (owner, queue), stored in offsets.model.items()
            if owner == group and is_old(stored) and queue // 100 not in (1, 2, 3, 9)
        }


def test_records_of_other_kinds_are_handed_back():
    others = [(b"\x02billing", b"generation"), (b"\x09", None)]
    table = OffsetTable()
    assert table.apply(build_batch([others[0], record("a", 1, Stored(5)), others[1]], 0)) == others
    assert table.get("a", 1) == (5, -1, "")


@pytest.mark.parametrize(
    "flawed",
    [(b"", b""), (b"\x01short", None), (record("a", 1, None)[0], b"short"), record("a", -1, None)],
)
def test_a_flawed_record_is_damage(flawed):
    with pytest.raises(DamageError):
        OffsetTable().apply(build_batch([flawed], 0))


def test_garbage_leaves_the_table_consistent():
    rng, table = Random(0), OffsetTable()
    batch = build_batch([record("billing", queue, some_stored(rng)) for queue in range(3)], 0)
    for _ in range(3000):
        with suppress(DamageError, UnicodeDecodeError):
            table.apply(mangle(rng, batch))
    assert len(table) == sum(map(table.count, table.group_ids())) > 3
