import random
from collections import Counter

import pytest
from crc32c import crc32c
from hypothesis import given
from hypothesis import strategies as st

from siltmq._errors import ErrorCode
from siltmq._kernels.validation import validate
from siltmq._kernels.writes import Writes
from tests.kernels.garbage import mangle
from tests.kernels.small_shard import (
    MAX_INFLATED_BYTES,
    inflate_a_little,
    writes_of,
)
from tests.kernels.validation_model import verdict
from tests.support.batches import CODECS, CONTROL, HEADER_BYTES, Record, build_batch

BATCH = build_batch([b"one", Record(None, b"key", 7, (("a", b"x"), ("", None))), bytes(70)])

fields = st.none() | st.binary(max_size=200)
records = st.builds(
    Record,
    fields,
    fields,
    st.integers(-1, 2**62),
    st.lists(st.tuples(st.text(max_size=3), fields), max_size=3).map(tuple),
)


def error_of(batch):
    writes = writes_of([(0, batch)])
    validate(writes, inflate_a_little)
    return writes.outcome(0)[0]


def repaired(batch):
    length, crc = (len(batch) - 12).to_bytes(4), crc32c(batch[21:]).to_bytes(4)
    return batch[:8] + length + batch[12:17] + crc + batch[21:]


@given(st.lists(records, min_size=1, max_size=5), st.sampled_from(CODECS))
def test_any_well_formed_batch_is_valid(records, codec):
    assert error_of(build_batch(records, codec=codec)) == ErrorCode.NONE


def test_mangled_batches_under_a_correct_crc_get_the_verdict_of_the_model():
    rng, seen = random.Random(1), Counter()
    for _ in range(15_000):
        batch = repaired(mangle(rng, BATCH, rng.choice((0, HEADER_BYTES))))
        expected = verdict(batch)
        assert error_of(batch) == expected, batch.hex()
        seen[expected] += 1
    assert min(seen[ErrorCode.NONE], seen[ErrorCode.INVALID_RECORD]) > 1000


def test_mangled_and_cut_batches_get_the_verdict_of_the_model():
    rng = random.Random(2)
    cut = [BATCH[:size] for size in range(len(BATCH))]
    for batch in cut + [mangle(rng, BATCH) for _ in range(3000)]:
        assert error_of(batch) == verdict(batch), batch.hex()


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize(
    ("lie", "error"),
    [
        ({"count": 0, "last_offset_delta": -1}, ErrorCode.INVALID_RECORD),
        ({"count": 1, "last_offset_delta": 0}, ErrorCode.INVALID_RECORD),
        ({"count": 3, "last_offset_delta": 2}, ErrorCode.INVALID_RECORD),
        ({"count": 2**31 - 1, "last_offset_delta": 2**31 - 2}, ErrorCode.INVALID_RECORD),
        ({"count": -(2**31), "last_offset_delta": 2**31 - 1}, ErrorCode.INVALID_RECORD),
        ({"last_offset_delta": 2}, ErrorCode.INVALID_RECORD),
        ({"producer_id": 0}, ErrorCode.INVALID_RECORD),
        ({"payload": b""}, ErrorCode.INVALID_RECORD),
        ({"flags": CONTROL}, ErrorCode.INVALID_RECORD),
        ({"flags": 7}, ErrorCode.UNSUPPORTED_COMPRESSION_TYPE),
    ],
)
def test_a_header_that_lies_is_refused(codec, lie, error):
    assert error_of(build_batch([b"a", b"b"], codec=codec, **lie)) == error


def test_two_batches_for_one_partition_are_refused():
    assert error_of(BATCH + BATCH) == ErrorCode.INVALID_RECORD


def test_a_batch_that_inflates_too_far_is_too_large():
    batch = build_batch([bytes(MAX_INFLATED_BYTES)], codec="zstd")
    assert error_of(batch) == ErrorCode.MESSAGE_TOO_LARGE


def test_validation_goes_on_from_the_batch_that_interrupted_it():
    batches = [build_batch([b"v"], codec=codec) for codec in ("gzip", "lz4", "zstd")]
    writes, codecs = writes_of(list(enumerate(batches))), []

    def interrupt_once(codec, packed):
        codecs.append(codec)
        if len(codecs) == 2:
            raise InterruptedError
        return inflate_a_little(codec, packed)

    with pytest.raises(InterruptedError):
        validate(writes, interrupt_once)
    validate(writes, interrupt_once)
    assert (codecs, writes.refused) == ([1, 3, 3, 4], 0)


def test_compressed_bytes_stay_valid_for_whoever_keeps_them():
    batch, kept = build_batch([b"v"], codec="gzip"), []
    source = bytearray(batch)
    writes = Writes(source)
    writes.add("t", 0, 0, len(batch))
    validate(writes, lambda _, packed: kept.append(packed) or b"")
    writes.release()
    with pytest.raises(BufferError):
        source.clear()
    assert kept == [batch[HEADER_BYTES:]]
