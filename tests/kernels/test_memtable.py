import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.memtable import MemTable, Sorter
from siltmq._kernels.spans import SPAN_BYTES, index_frame
from tests.kernels.small_shard import payload_of, policies_of, sorted_entries, spans_in
from tests.support.batches import build_batch

BATCH = build_batch([b"v"])
majors = st.sampled_from([0, 1, 2, 2**31, 2**32 - 1])
rising_keys = st.lists(majors).map(lambda chosen: [(m, 2 * n) for n, m in enumerate(chosen)])


def table_of(keys):
    table = MemTable(SPAN_BYTES)
    payload = payload_of([(major, minor.to_bytes(8) + BATCH[8:]) for major, minor in keys])
    index_frame(table, payload, len(keys), 0, 0, policies_of(interval_bytes=0))
    assert len(table) == len(keys)
    return table


def keys_in(entries):
    return [span[:2] for span in spans_in(entries)]


@given(rising_keys, majors, st.integers(-1, 30), st.integers(0, 9))
def test_a_read_gives_one_majors_entries_from_a_minor_on(keys, major, minor, limit):
    expected = [key for key in keys if key[0] == major and key[1] >= minor][:limit]
    assert keys_in(table_of(keys).read(major, minor, limit)) == expected


def test_every_place_in_a_long_chain_is_found():
    table = table_of([(n % 2, 2 * (n // 2)) for n in range(6000)])
    for minor in range(5999):
        assert keys_in(table.read(1, minor, 1)) == [(1, minor + minor % 2)]
    assert table.read(1, 5999, 1) == b""


@given(rising_keys, st.integers(1, 9))
def test_chunks_come_full_and_in_key_order(keys, limit):
    expected = [sorted(keys)[start : start + limit] for start in range(0, len(keys), limit)]
    sorter = Sorter(table_of(keys), len(keys))
    sorter.sort()
    assert [keys_in(chunk) for chunk in iter(lambda: sorter.read(limit), b"")] == expected


@given(rising_keys, st.integers(0, 9))
def test_later_entries_are_left_out(keys, count):
    sorter = Sorter(table_of(keys), count)
    sorter.sort()
    assert keys_in(sorter.read(len(keys))) == sorted(keys[:count])


def test_an_empty_table_has_no_chunks():
    assert sorted_entries(MemTable(SPAN_BYTES)) == b""


@pytest.mark.parametrize("width", [0, 16, 25])
def test_an_entry_holds_a_key_and_a_stamp_in_whole_words(width):
    with pytest.raises(ValueError, match="width"):
        MemTable(width)
