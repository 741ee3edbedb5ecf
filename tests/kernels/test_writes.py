import random
from collections import Counter

import pytest
from crc32c import crc32c
from hypothesis import given
from hypothesis import strategies as st

from siltmq._errors import ErrorCode
from siltmq._kernels.writes import Writes
from tests.kernels.garbage import mangle
from tests.kernels.small_shard import (
    MAX_INFLATED_BYTES,
    SmallShard,
    inflate_a_little,
    route_of,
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
    writes.validate(inflate_a_little)
    return writes.outcome(0)[0]


def errors_of(writes, count):
    return [writes.outcome(index)[0] for index in range(count)]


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
        writes.validate(interrupt_once)
    writes.validate(interrupt_once)
    assert (codecs, writes.refused) == ([1, 3, 3, 4], 0)


def test_compressed_bytes_stay_valid_for_whoever_keeps_them():
    batch, kept = build_batch([b"v"], codec="gzip"), []
    source = bytearray(batch)
    writes = Writes(source)
    writes.add("t", 0, 0, len(batch))
    writes.validate(lambda _, packed: kept.append(packed) or b"")
    writes.release()
    with pytest.raises(BufferError):
        source.clear()
    assert kept == [batch[HEADER_BYTES:]]


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_a_detached_source_can_be_reused(codec):
    source = bytearray(build_batch([b"v"], codec=codec))
    writes = Writes(source)
    writes.add("t", 0, 0, len(source))
    writes.detach()
    source.clear()
    writes.validate(inflate_a_little)
    assert writes.refused == 0


@pytest.mark.parametrize(("start", "size"), [(0, 11), (11, 0), (5, 6), (5, 2**64 - 1)])
def test_a_batch_must_lie_inside_its_source(start, size):
    with pytest.raises(ValueError, match="outside"):
        Writes(bytes(10)).add("t", 0, start, size)


def test_routing_refuses_unknown_partitions_and_large_batches():
    route = route_of(4, shards=[5, 6, 7])
    route.max_batch_bytes = 10
    writes = writes_of([(-1, b""), (4, b""), (1, bytes(11)), (2, bytes(10)), (0, b""), (3, b"")])
    writes.add("other", 0, 0, 0)
    assert writes.route({"t": route}, True) == [7, 5]
    unknown = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert errors_of(writes, 7) == [unknown, unknown, ErrorCode.MESSAGE_TOO_LARGE, 0, 0, 0, unknown]


@pytest.mark.parametrize(("all_replicas", "error"), [(True, 19), (False, 0)])
def test_missing_replicas_refuse_only_writers_that_ask_for_all(all_replicas, error):
    route, writes = route_of(1), writes_of([(0, BATCH)])
    route.min_in_sync = 2
    writes.route({"t": route}, all_replicas)
    assert writes.min_in_sync == 2 * all_replicas
    for shard, in_sync in ((0, 2), (1, 1)):
        writes.require_in_sync(shard, in_sync, 20)
    writes.require_in_sync(0, 1, 19)
    assert writes.outcome(0)[0] == error


def test_refusing_a_shard_spares_other_shards_and_earlier_errors():
    writes = writes_of([(0, BATCH), (1, BATCH), (2, BATCH[:-1])])
    writes.route({"t": route_of(3, shards=[0, 1])}, False)
    writes.validate(inflate_a_little)
    writes.refuse(ErrorCode.KAFKA_STORAGE_ERROR, 0)
    assert errors_of(writes, 3) == [ErrorCode.KAFKA_STORAGE_ERROR, 0, ErrorCode.INVALID_RECORD]
    assert (writes.refused, writes.outcome(0)[1]) == (2, -1)


def test_only_a_refused_producers_later_batches_count_as_overtaking():
    def batch(producer_id, sequence):
        return build_batch(
            [b"v"], producer_id=producer_id, producer_epoch=0, base_sequence=sequence
        )

    shard, awaited = SmallShard(), {}
    for error, is_noted in ((ErrorCode.CORRUPT_MESSAGE, False), (6, True)):
        refused = writes_of([(0, batch(7, 5)), (0, batch(7, 4)), (0, BATCH)])
        refused.refuse(error)
        assert refused.note_refusals(awaited, frozenset({6})) == is_noted
    sent = [
        (0, batch(7, 5)),
        (1, batch(7, 5)),
        (0, batch(8, 5)),
        (0, batch(7, 4)),
        (0, batch(7, 5)),
    ]
    writes = writes_of(sent)
    writes.mark_overtakers(awaited)
    shard.store(writes)
    assert errors_of(writes, 5) == [ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, 0, 0, 0, 0]


def test_only_the_batches_right_behind_a_refused_one_get_its_error():
    def errors(*sequences, refusal=None):
        fields = {"producer_id": 7, "producer_epoch": 0}
        writes = writes_of(
            [(0, build_batch([b"a", b"b"], base_sequence=n, **fields)) for n in sequences]
        )
        writes.refuse(refusal) if refusal else shard.store(writes)
        writes.note_refusals(awaited, frozenset({passing}))
        return errors_of(writes, len(sequences))

    passing, gap = ErrorCode.NOT_ENOUGH_REPLICAS, ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    shard, awaited = SmallShard(), {}
    assert errors(0) == [0]
    assert errors(2, refusal=passing) == [passing]
    assert errors(4, 6, 10) == [passing, passing, gap]
    assert errors(4) == [gap]  # or a producer whose batches were lost would retry for ever
    assert errors(2, 4, 6, 8) == [0, 0, 0, 0]


@given(st.lists(st.integers(0, 300), min_size=2, max_size=12), st.integers(0, 120))
def test_parts_are_the_longest_runs_that_fit_and_give_their_outcomes_back(sizes, part_bytes):
    batches = [build_batch([bytes(size // 10)]) for size in sizes]
    part_bytes += len(batches[0]) // 2 * (len(sizes) - 2)
    writes = writes_of([(0, batch) for batch in batches])
    assert not writes.can_split(part_bytes)
    writes.validate(inflate_a_little)
    assert writes.can_split(part_bytes) == (sum(map(len, batches)) > part_bytes)
    if not writes.can_split(part_bytes):
        return
    runs = []
    for batch in batches:
        if not runs or sum(runs[-1]) + len(batch) > part_bytes:
            runs.append([])
        runs[-1].append(len(batch))
    parts = writes.split(part_bytes)
    for code, part in enumerate(parts, 1):
        part.refuse(code)
    writes.take_outcomes(parts)
    assert errors_of(writes, len(batches)) == [n for n, run in enumerate(runs, 1) for _ in run]
