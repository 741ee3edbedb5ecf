import errno
from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._errors import ErrorCode, RefusedError
from siltmq._records.batch import Batch, build_batch, split_batches
from siltmq._records.compression import Codec, scratch_buffer
from tests.support import batches

fields = st.none() | st.binary(max_size=200)
records = st.builds(
    batches.Record,
    fields,
    fields,
    st.integers(-1, 2**62),
    st.lists(st.tuples(st.text(max_size=3), fields), max_size=3).map(tuple),
)


@given(st.lists(st.tuples(st.binary(), fields), min_size=1), st.integers(0, 2**62))
def test_a_built_batch_is_the_one_that_a_client_would_build(pairs, timestamp):
    expected = batches.build_batch([batches.Record(value, key, timestamp) for key, value in pairs])
    assert build_batch(pairs, timestamp) == expected


def test_a_batch_with_long_varints_is_built():
    pairs = [(b"k", bytes(20_000))] + [(b"", None)] * 200
    parsed = batches.parse_records(build_batch(pairs, 0))
    assert [(record.key, record.value) for record in parsed] == pairs


@given(
    st.lists(records, min_size=1, max_size=4),
    st.sampled_from(batches.CODECS),
    st.sampled_from([0, batches.LOG_APPEND_TIME]),
)
def test_records_read_as_a_consumer_would_see_them(written, codec, flags):
    data = batches.build_batch(written, codec=codec, flags=flags, base_offset=2**40)
    assert [astuple(record) for record in Batch(memoryview(data)).records()] == [
        (record.offset, record.timestamp, record.key, record.value, list(record.headers))
        for record in batches.parse_records(data)
    ]


def test_batches_are_split_at_their_lengths():
    parts = [
        batches.build_batch([b"a", b"b"]),
        batches.build_batch([b"c"], codec="lz4", base_offset=2),
    ]
    found = [(b.data, b.header.codec, b.header.end_offset) for b in split_batches(b"".join(parts))]
    assert found == [(parts[0], Codec.NONE, 2), (parts[1], Codec.LZ4, 3)]


@pytest.mark.parametrize("size_bytes", [10, 20 << 20])
def test_a_batch_inflates_on_a_machine_with_little_memory(monkeypatch, size_bytes):
    def refuse_large_buffers(size):
        if size > 64 << 20:
            raise OSError(errno.ENOMEM, "Cannot allocate memory")
        return scratch_buffer(size)

    monkeypatch.setattr("siltmq._records.compression.scratch_buffer", refuse_large_buffers)
    data = batches.build_batch([bytes(size_bytes)], codec="zstd")
    assert [record.value for record in Batch(memoryview(data)).records()] == [bytes(size_bytes)]


def test_a_body_that_does_not_inflate_is_refused():
    batch = Batch(memoryview(batches.build_batch([b"v"], codec="gzip", payload=b"not gzip at all")))
    with pytest.raises(RefusedError) as refusal:
        batch.body()
    assert refusal.value.code == ErrorCode.INVALID_RECORD


def test_a_length_that_would_keep_a_walk_in_its_place_is_refused():
    batch = build_batch([(b"k", b"v")], 0)
    with pytest.raises(ValueError, match="shorter than its header"):
        next(split_batches(batch[:8] + (-12).to_bytes(4, signed=True) + batch[12:]))


def test_a_timestamp_wraps_from_the_batchs_as_in_java():
    times = [2**63 - 1, -5, -(2**63)]
    built = batches.build_batch([batches.Record(b"v", None, each) for each in times])
    assert [each.timestamp for each in Batch(memoryview(built)).records()] == times
