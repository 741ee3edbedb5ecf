import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._errors import ErrorCode
from siltmq._kernels.validation import validate
from siltmq._kernels.writes import Writes
from tests.kernels.small_shard import (
    errors_of,
    inflate_a_little,
    route_of,
    writes_of,
)
from tests.support.batches import Record, build_batch

BATCH = build_batch([b"one", Record(None, b"key", 7, (("a", b"x"), ("", None))), bytes(70)])


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_a_detached_source_can_be_reused(codec):
    source = bytearray(build_batch([b"v"], codec=codec))
    writes = Writes(source)
    writes.add("t", 0, 0, len(source))
    writes.detach()
    source.clear()
    validate(writes, inflate_a_little)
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
    validate(writes, inflate_a_little)
    writes.refuse(ErrorCode.KAFKA_STORAGE_ERROR, 0)
    assert errors_of(writes, 3) == [ErrorCode.KAFKA_STORAGE_ERROR, 0, ErrorCode.INVALID_RECORD]
    assert (writes.refused, writes.outcome(0)[1]) == (2, -1)


@given(st.lists(st.integers(0, 300), min_size=2, max_size=12), st.integers(0, 120))
def test_parts_are_the_longest_runs_that_fit_and_give_their_outcomes_back(sizes, part_bytes):
    batches = [build_batch([bytes(size // 10)]) for size in sizes]
    part_bytes += len(batches[0]) // 2 * (len(sizes) - 2)
    writes = writes_of([(0, batch) for batch in batches])
    assert not writes.can_split(part_bytes)
    validate(writes, inflate_a_little)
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
