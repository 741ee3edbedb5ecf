import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels import placing
from siltmq._kernels.frame import HEADER_BYTES
from siltmq._kernels.spans import join_frames
from siltmq._kernels.verifying import Verification
from siltmq._storage.policy import Policy
from tests.kernels.plans import BATCH, SIZE, offsets_in, reads_of, shard_with
from tests.kernels.small_shard import LOTS, SPAN, SmallShard, policies_of, route_of


@pytest.mark.parametrize(
    ("max_gap", "gap_room", "sizes"),
    [(SIZE - 1, LOTS, [1, 1, 1]), (SIZE, LOTS, [5]), (SIZE, 2 * SIZE - 1, [3, 1])],
)
def test_nearby_batches_share_a_read_while_there_is_room_for_gaps(max_gap, gap_room, sizes):
    shard = shard_with([1, 9, 0, 9, 1])
    plan = shard.plan(reads_of(0, 0))
    shard.gather(plan)
    extents = placing.lay_out(plan, max_gap, gap_room)
    assert [len(buffer) / SIZE for _, _, buffer, _ in extents] == sizes
    assert extents[0][:2] == (0, HEADER_BYTES)


def test_queues_that_share_a_place_are_each_read_whole():
    shard, reads = shard_with([0, 0]), reads_of(0)
    shard.routes["alias"] = route_of(1)
    reads.want("alias", 0, 1, LOTS)
    plan = shard.fetch(reads)
    assert (offsets_in(plan, 0), offsets_in(plan, 1)) == ([0, 1], [1])


def test_a_topic_with_a_cache_limit_shares_no_read_with_others():
    shard, policies = shard_with([0, 1, 2, 3, 4]), policies_of()
    policies.assign(0, 1, 0, Policy())
    policies.assign(1, 1, 1, Policy())
    policies.assign(2, 2, 2, Policy(cache_bytes=0))
    plan = shard.plan(reads_of(*[0] * 5))
    shard.gather(plan)
    reads = [
        (len(buffer) // SIZE, queue) for *_, buffer, queue in placing.lay_out(plan, 0, 0, policies)
    ]
    assert reads == [(2, 0), (2, 2), (1, 4)]


def gathered(shard, *offsets, **limits):
    shard.gather(plan := shard.plan(reads_of(*offsets, **limits)))
    return plan


def lend(shard, plan, ranges, lender="read"):
    memory = bytearray().join(shard.log[offset : offset + size] for offset, size in ranges)
    return placing.lend(plan, 0, 0, ranges, memoryview(memory), lender), memory


def lend_all(shard, *offsets, lender="read"):
    return lend(shard, gathered(shard, *offsets), [(0, len(shard.log))], lender)


def test_an_extent_ends_at_its_size_and_tells_what_it_holds():
    shard = shard_with([0, 9, 1, 0, 0])
    assert placing.extents(gathered(shard, 0, 0), SIZE, shard.policies, 3 * SIZE) == [
        (0, HEADER_BYTES, 3 * SIZE, 0, 2 * SIZE, 2),
        (0, HEADER_BYTES + 3 * SIZE, 2 * SIZE, 0, 2 * SIZE, 2),
    ]


@given(
    frames=st.lists(st.lists(st.integers(0, 1), min_size=1), min_size=1, max_size=6),
    interval=st.sampled_from([0, 4096]),
    max_gap=st.sampled_from([0, HEADER_BYTES + 40]),
    max_bytes=st.sampled_from([SIZE - 1, 3 * SIZE, LOTS]),
    rng=st.randoms(use_true_random=False),
)
def test_borrowed_spans_give_what_a_copy_would_and_stay_unchanged(
    frames, interval, max_gap, max_bytes, rng
):
    shard = SmallShard(interval)
    for queues in frames:
        shard.append(*((queue, BATCH) for queue in queues))
    copied, plan = shard.fetch(reads_of(0, 0)), gathered(shard, 0, 0)
    assert plan.backlog_bytes == SIZE * sum(map(len, frames))
    extents = placing.extents(plan, max_gap, shard.policies, max_bytes)
    ranges = [(at, rng.choice([size, size // 2, 0])) for _, at, size, *_ in extents]
    loan, memory = lend(shard, plan, ranges)
    lent = bytes(memory)
    whole = sum(each[4] for each, (_, size) in zip(extents, ranges, strict=True) if size == each[2])
    assert whole <= loan.size <= len(memory)
    for each in (plan, gathered(shard, 0, 0)):
        assert placing.borrow(each) == ({"read": loan.size} if loan.size else {})
        assert shard.load(each) == []
        assert [each.outcome(n) for n in range(2)] == [copied.outcome(n) for n in range(2)]
    assert memory == lent


def test_a_borrowed_span_of_several_frames_is_closed_up_in_a_copy():
    shard = SmallShard(4096)
    for _ in range(3):
        shard.append((0, BATCH))
    joined = join_frames(shard.tables[0].read(0, 0, LOTS), shard.policies)
    assert len(joined) == SPAN.size
    shard.move_index_to_disk()
    plan = shard.plan(reads_of(0))
    plan.gather(), plan.take(joined)
    _, memory = lend(shard, plan, [(0, len(shard.log))])
    assert placing.borrow(plan)
    assert (Verification(plan).finish(), offsets_in(plan)) == ([], [0, 1, 2])
    assert memory == shard.log


def test_a_borrowed_batch_is_verified_and_not_read_again():
    shard = shard_with([0, 0])
    _, memory = lend_all(shard, 0)
    memory[HEADER_BYTES + 2 * SIZE - 1] ^= 1
    placing.borrow(plan := gathered(shard, 0))
    assert placing.lay_out(plan, 0, 0) == []
    assert (Verification(plan).finish(), offsets_in(plan)) == ([], [0])


def test_a_plan_needs_no_index_for_what_is_lent_until_that_is_withdrawn():
    shard = shard_with([0, 0, 0])
    shard.move_index_to_disk()
    loan, _ = lend(shard, gathered(shard, 0), [(HEADER_BYTES, 2 * SIZE)])
    assert shard.plan(reads_of(0)).gather() == (0, 0, 2)
    plan = shard.plan(reads_of(0, max_bytes=2 * SIZE))
    assert (plan.gather(), plan.limited, placing.borrow(plan)) == (None, True, {"read": 2 * SIZE})
    loan.withdraw(), loan.withdraw()
    assert shard.plan(reads_of(0)).gather() == (0, 0, 0)
    assert (Verification(plan).finish(), offsets_in(plan)) == ([], [0, 1])


@pytest.mark.parametrize("first_source", ["a loan", "the index"])
def test_no_batch_comes_twice_when_spans_are_joined_in_mid_read(first_source):
    shard = SmallShard(4096)
    for _ in range(3):
        shard.append((0, BATCH))
    apart = shard.tables[0].read(0, 0, LOTS)
    joined = join_frames(apart, shard.policies)
    if first_source == "a loan":
        lend(shard, gathered(shard, 0), [(HEADER_BYTES, SIZE)])
    shard.move_index_to_disk()
    first, second = shard.plan(reads_of(0)), shard.plan(reads_of(1))
    if first.gather() == (0, 0, 0):
        first.take(apart[: SPAN.size])
    second.gather()
    for plan in (first, second):
        plan.take(joined)
        assert (plan.gather(), shard.load(plan)) == (None, [])
    assert (offsets_in(first), first.limited, offsets_in(second)) == ([0], True, [1, 2])


def test_a_lent_partition_that_the_reply_would_cut_short_comes_first_in_the_next():
    shard, reads = shard_with([0, 0, 0, 1, 1, 1]), reads_of(0, 0, max_bytes=3 * SIZE)
    shard.move_index_to_disk()
    lend_all(shard, 0, 0)
    for first_queue in (0, 1):
        shard.gather(plan := shard.plan(reads, max_bytes=4 * SIZE))
        [(*_, queue, span_bytes, _)] = placing.extents(plan, 0, shard.policies)
        assert (plan.full, queue, span_bytes) == (True, first_queue, 3 * SIZE)


def test_a_span_that_is_lent_twice_stays_with_the_later_loan():
    shard = shard_with([0, 0])
    earlier, _ = lend_all(shard, 0, lender="earlier")
    lend_all(shard, 1, lender="later")
    assert placing.borrow(gathered(shard, 0)) == {"earlier": SIZE, "later": SIZE}
    earlier.withdraw()
    assert placing.borrow(gathered(shard, 0)) == {"later": SIZE}


def test_ranges_beyond_their_memory_are_refused():
    with pytest.raises(ValueError, match="don't fit"):
        placing.lend(gathered(shard_with([0]), 0), 0, 0, [(0, 9), (20, 2)], bytes(10), None)
