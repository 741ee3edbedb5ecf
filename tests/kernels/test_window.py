"""A window's cuts, against a list of records."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.window import Window
from tests.support.batches import Record, build_batch, parse_records

SIZES = st.lists(st.lists(st.integers(0, 80), min_size=1, max_size=50), max_size=5)


def stored(sizes):
    """With a gap before each batch."""
    batches, offset = [], 0
    for each in sizes:
        batch = build_batch([Record(bytes(size)) for size in each])
        batches.append((offset + 2).to_bytes(8) + batch[8:])
        offset += 2 + len(each)
    return b"".join(batches)


@given(SIZES, st.integers(0, 150), st.integers(1, 70), st.integers(0, 3000))
def test_a_cut_is_the_longest_run_within_the_limits(sizes, offset, max_records, max_bytes):
    window = Window(data := stored(sizes))
    rest = [record for record in parse_records(data) if record.offset >= offset]

    batches, count, following = window.cut(offset, max_records, max_bytes)

    assert window.count == sum(map(len, sizes))
    assert parse_records(batches) == rest[:count]
    assert min(1, len(rest)) <= count <= max_records
    assert count <= 1 or len(batches) <= max_bytes
    assert following == (rest[count].offset if count < len(rest) else None)
    if count < min(len(rest), max_records):
        assert len(window.cut(offset, count + 1, 1 << 30)[0]) > max_bytes


@pytest.mark.parametrize(
    "data", [stored([[5]])[:-1], build_batch([Record(b"x")], codec="gzip"), b"\0" * 70]
)
def test_only_whole_uncompressed_batches_are_taken(data):
    with pytest.raises(ValueError, match="not a"):
        Window(data)
