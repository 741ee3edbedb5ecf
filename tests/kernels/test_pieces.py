import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.filling import Filler
from siltmq._kernels.pieces import UnsoundError, select
from siltmq._storage.policy import Policy
from tests.kernels.small_shard import LOTS, entries_of, lay_down, ledger_of, policies_of
from tests.support.batches import build_batch

POLICIES = {1: Policy(), 2: Policy(compacts=True), 3: Policy(), 4: Policy()}


def lane_of(queue, last_offset):
    return (0, 1, None)[(queue + last_offset) % 3]


@given(
    shapes=st.lists(st.tuples(st.integers(1, 4), st.integers(0, 200)), max_size=25),
    first_offset=st.integers(0, 3),
    step_bytes=st.sampled_from([0, 300, LOTS]),
    by_group=st.booleans(),
    lanes=st.sampled_from([None, lane_of]),
    max_gap=st.sampled_from([0, 200, LOTS]),
)
def test_live_spans_are_dealt_into_steps_that_load_just_their_bytes(
    shapes, first_offset, step_bytes, by_group, lanes, max_gap
):
    queues = [queue for queue, _ in shapes]
    log, spans = lay_down(
        (queue, build_batch([bytes(size)], base_offset=queues[:index].count(queue)))
        for index, (queue, size) in enumerate(shapes)
    )
    ledger = ledger_of(dict.fromkeys((1, 2, 3), (first_offset, 99, 0)))  # queue 4 is dropped
    policies = policies_of()
    for queue, policy in POLICIES.items():
        policies.assign(queue, 1, queue, policy)

    expected, filling = [], {}
    for span in spans:
        lane = lanes(span.queue, span.last_offset) if lanes else 0
        if span.queue != 4 and span.last_offset >= first_offset and lane is not None:
            key = POLICIES[span.queue].group if by_group else 0, lane
            if key not in filling or len(filling[key]) >= step_bytes:
                filling[key] = bytearray()
                expected.append((key, filling[key]))
            filling[key] += log[span.position : span.position + span.size]

    steps = select(entries_of(spans), ledger, policies, step_bytes, by_group, lanes)
    for (key, pieces), (expected_key, data) in zip(steps, expected, strict=True):
        reads = pieces.lay_out(max_gap)
        for position, buffer in reads:
            buffer[:] = log[position : position + len(buffer)]
        assert (key, pieces.size) == (expected_key, len(data))
        assert Filler(0, 0).copy(pieces, None) == data
        assert sum(len(buffer) for _, buffer in reads) <= len(data) * (2 if max_gap else 1)


def two_pieces():
    log, spans = lay_down((1, build_batch([b"v"], base_offset=offset)) for offset in (0, 1))
    [(_, pieces)] = select(entries_of(spans), ledger_of({1: (0, 2, 0)}), policies_of(), LOTS, False)
    return log, pieces


def test_neighbours_share_a_read_and_damage_is_named_by_its_position():
    log, pieces = two_pieces()
    [(position, buffer)] = pieces.lay_out(0)
    buffer[:] = log[:-1] + b"!"
    with pytest.raises(UnsoundError) as error:
        Filler(0, 0).copy(pieces, None)
    assert (position, error.value.args) == (0, (len(log) // 2,))


def test_pieces_that_are_not_loaded_in_full_are_refused():
    log, pieces = two_pieces()
    with pytest.raises(ValueError, match="not loaded"):
        Filler(0, 0).copy(pieces, None)
    pieces.find_in(log[:-1])
    with pytest.raises(ValueError, match="not loaded"):
        Filler(0, 0).copy(pieces, None)
