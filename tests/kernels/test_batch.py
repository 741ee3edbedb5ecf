import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.batch import find_record
from tests.kernels.garbage import mangle
from tests.support.batches import HEADER_BYTES, LOG_APPEND_TIME, Record, build_batch, parse_records


@given(
    times=st.lists(st.integers(-1, 9), min_size=1, max_size=12),
    flags=st.sampled_from([0, 0, LOG_APPEND_TIME]),
    from_offset=st.integers(98, 112),
    from_time=st.integers(-2, 10),
    newest=st.booleans(),
)
def test_the_first_or_newest_record_within_both_bounds_is_found(
    times, flags, from_offset, from_time, newest
):
    batch = build_batch([Record(b"v", timestamp=ms) for ms in times], base_offset=100, flags=flags)
    within = [
        (record.offset, record.timestamp)
        for record in parse_records(batch)
        if record.offset >= from_offset and record.timestamp >= from_time
    ]
    expected = max(within, key=lambda found: found[1] if newest else 0, default=None)
    assert find_record(batch, batch[HEADER_BYTES:], from_offset, from_time, newest) == expected


def test_a_record_that_is_cut_short_is_not_found():
    batch = build_batch([Record(b"v", b"k", 5, (("h", b"x"),))])
    for end in range(HEADER_BYTES, len(batch)):
        assert find_record(batch, batch[HEADER_BYTES:end], 0, 0, False) is None


def test_garbage_never_gives_a_record_outside_the_bounds():
    rng = random.Random(1)
    batch = build_batch([Record(b"v", timestamp=ms) for ms in range(5)])
    for _ in range(3000):
        found = find_record(batch, mangle(rng, batch[HEADER_BYTES:]), 2, 3, True)
        assert found is None or (found[0] >= 2 and found[1] >= 3)


def test_a_short_header_is_refused():
    with pytest.raises(ValueError, match="short"):
        find_record(bytes(HEADER_BYTES - 1), b"", 0, 0, False)
