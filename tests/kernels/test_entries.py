import struct
from bisect import bisect_left

import pytest
from crc32c import crc32c
from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.entries import (
    FENCE_BYTES,
    Merger,
    fences_of,
    find_stamp,
    lower_bound,
    top_stamp,
)

ENTRY = struct.Struct("<Qqq16s")
majors = st.sampled_from([0, 1, 2, 2**63, 2**64 - 1])
numbers = st.integers(-3, 3) | st.sampled_from([-(2**63), 2**63 - 1])
runs = st.lists(
    st.tuples(majors, numbers, numbers, st.binary(min_size=16, max_size=16)),
    unique_by=lambda row: row[:2],
).map(sorted)


def packed(rows):
    """At an odd address, as entries may lie in a file's bytes."""
    return memoryview(b"\0" + b"".join(ENTRY.pack(*row) for row in rows))[1:]


def merge(inputs, width, limit=3):
    """Each input is a list of chunks."""
    merger, merged = Merger(width), []
    for number, chunks in enumerate(inputs):
        if chunks:
            merger.feed(number, chunks.pop(0))
    while True:
        while (dry := merger.run(limit)) is not None:
            if inputs[dry]:
                merger.feed(dry, inputs[dry].pop(0))
        if not len(merger):
            return b"".join(merged)
        assert len(merger) <= limit
        merged.append(merger.take())


@given(runs, majors, numbers)
def test_the_lower_bound_counts_the_smaller_keys(rows, major, minor):
    assert lower_bound(packed(rows), ENTRY.size, major, minor) == bisect_left(rows, (major, minor))


@given(runs, numbers, st.data())
def test_the_first_stamp_that_is_late_enough_is_found(rows, stamp, data):
    end = data.draw(st.integers(0, len(rows)))
    start = data.draw(st.integers(0, end))
    expected = next((index for index in range(start, end) if rows[index][2] >= stamp), end)
    assert find_stamp(packed(rows), ENTRY.size, start, end, stamp) == expected


def test_a_search_by_stamp_stops_where_the_entries_do():
    assert find_stamp(packed([(0, 0, 0, b"")]), ENTRY.size, 0, 1000, 1) == 1


@given(runs)
def test_the_top_stamp_is_the_largest(rows):
    assert top_stamp(packed(rows), ENTRY.size) == max((row[2] for row in rows), default=-(2**63))


@given(runs, st.integers(1, 5))
def test_a_fence_has_its_blocks_last_key_top_stamp_and_checksum(rows, block_entries):
    blocks = [rows[at : at + block_entries] for at in range(0, len(rows), block_entries)]
    fences = fences_of(packed(rows), ENTRY.size, block_entries)
    assert len(fences) == FENCE_BYTES * len(blocks)
    assert list(struct.iter_unpack("<QqqQ", fences)) == [
        (*block[-1][:2], max(row[2] for row in block), crc32c(packed(block))) for block in blocks
    ]


@given(runs, st.randoms(use_true_random=False), st.integers(1, 11))
def test_merging_restores_a_run_that_was_dealt_out(rows, rng, count):
    hands = [[] for _ in range(count)]
    for row in rows:
        rng.choice(hands).append(row)
    inputs = [[packed(hand[at : at + 2]) for at in range(0, len(hand), 2)] for hand in hands]
    assert merge(inputs, ENTRY.size) == packed(rows)


@pytest.mark.parametrize(("size", "width"), [(0, 0), (32, 16), (50, 25), (47, 24)])
@pytest.mark.parametrize(
    "kernel",
    [
        top_stamp,
        lambda entries, width: fences_of(entries, width, 1),
        lambda entries, width: lower_bound(entries, width, 0, 0),
        lambda entries, width: find_stamp(entries, width, 0, 9, 0),
        lambda entries, width: merge([[entries]], width),
    ],
)
def test_partial_entries_are_refused(kernel, size, width):
    with pytest.raises(ValueError, match="whole number"):
        kernel(bytes(size), width)


def test_an_empty_block_has_no_fence():
    with pytest.raises(ValueError, match="empty"):
        fences_of(b"", ENTRY.size, 0)
