import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._errors import ErrorCode
from siltmq._kernels.frame import HEADER_BYTES
from siltmq._kernels.reads import Reads
from siltmq._storage.policy import Policy
from tests.kernels.garbage import mangle
from tests.kernels.small_shard import LOTS, SPAN, SmallShard, policies_of, route_of
from tests.support.batches import build_batch, parse_batches, parse_records

BATCH = build_batch([b"v"])
SIZE = len(BATCH)


def reads_of(*offsets, max_bytes=LOTS):
    reads = Reads()
    for partition, offset in enumerate(offsets):
        reads.want("t", partition, offset, max_bytes)
    return reads


def shard_with(queues, interval=0):
    shard = SmallShard(interval)
    shard.append(*((queue, BATCH) for queue in queues))
    return shard


def offsets_in(plan, index=0):
    error, data = plan.outcome(index)
    assert error == ErrorCode.NONE
    return [record.offset for record in parse_records(data)]


@given(
    frames=st.lists(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 3))), min_size=2),
    stored_frames=st.integers(0, 3),
    interval=st.sampled_from([0, 200, 4096]),
    starts=st.tuples(*[st.integers(0, 5)] * 3),
    partition_bytes=st.sampled_from([0, 100, 250, LOTS]),
    reply_bytes=st.sampled_from([0, 150, 400, LOTS]),
)
def test_a_reader_gets_every_batch_once_and_within_its_limits(
    frames, stored_frames, interval, starts, partition_bytes, reply_bytes
):
    shard, expected, ends = SmallShard(interval), [[], [], []], [0, 0, 0]
    for number, shapes in enumerate(frames):
        shard.append(*((q, build_batch([bytes([q])] * count)) for q, count in shapes))
        if number < stored_frames:
            shard.move_index_to_disk()
        for queue, count in shapes:
            ends[queue] += count
            if ends[queue] > starts[queue]:
                expected[queue].append((ends[queue] - count, ends[queue] - 1))

    offsets, got = list(map(min, starts, ends)), [[], [], []]
    while offsets != ends:
        plan = shard.fetch(reads_of(*offsets, max_bytes=partition_bytes), max_bytes=reply_bytes)
        replies = [plan.outcome(queue)[1] for queue in range(3)]
        batches = parse_batches(b"".join(replies))
        assert batches
        assert plan.size == sum(map(len, replies))
        assert plan.records == sum(len(batch.records) for batch in batches)
        if len(batches) > 1:
            assert plan.size <= reply_bytes
            assert max(map(len, replies)) <= partition_bytes
        for batch in batches:
            (queue,) = batch.records[0].value
            got[queue].append((batch.base_offset, batch.last_offset))
            offsets[queue] = batch.last_offset + 1
    assert got == expected


def test_a_reader_sees_only_what_is_committed():
    shard = shard_with([0])
    shard.append((0, BATCH), commit=False)
    assert [offsets_in(shard.fetch(reads_of(offset))) for offset in range(3)] == [[0], [], []]


def test_each_partition_gets_its_own_error():
    shard, reads = shard_with([0, 0, 1, 2]), reads_of(0, 2, 0, -1)
    shard.trim(0, 1)
    shard.routes["offline"] = route_of(1, shards=[1])
    for topic, partition in [("t", 256), ("t", -1), ("unknown", 0), ("offline", 0)]:
        reads.want(topic, partition, 0, LOTS)
    plan = shard.fetch(reads)
    assert [plan.outcome(index)[0] for index in range(8)] == [1, 1, 0, 1, 3, 3, 3, 56]
    assert plan.has_errors


@pytest.mark.parametrize(
    ("partition_bytes", "limits", "flags"),
    [
        (3 * SIZE - 1, {}, (False, True)),
        (LOTS, {"max_bytes": 3 * SIZE - 1}, (True, False)),
        (LOTS, {"max_copied_bytes": 2 * SIZE}, (True, False)),
    ],
)
def test_a_plan_says_which_limit_it_met(partition_bytes, limits, flags):
    plan = shard_with([0, 0, 0]).fetch(reads_of(0, max_bytes=partition_bytes), **limits)
    assert offsets_in(plan) == [0, 1]
    assert (plan.full, plan.limited) == flags


@pytest.mark.parametrize(("partition_bytes", "reply_bytes"), [(LOTS, 1), (1, LOTS), (1, 1)])
def test_partitions_take_turns_when_only_a_first_batch_fits(partition_bytes, reply_bytes):
    shard, reads, served = SmallShard(), reads_of(0, 0, 0, max_bytes=partition_bytes), []
    for _ in range(2):
        shard.append(*((queue, build_batch([bytes([queue])])) for queue in range(3)))
    for _ in range(6):
        plan = shard.fetch(reads, max_bytes=reply_bytes)
        (record,) = parse_records(b"".join(plan.outcome(index)[1] for index in range(3)))
        served += record.value
    assert served == [0, 1, 2, 0, 1, 2]


def test_a_batch_over_its_partitions_limit_does_not_wait_for_busy_neighbours():
    shard, reads = shard_with([0, 2, 2]), reads_of(0, 0, 0, max_bytes=2 * SIZE)
    shard.append((1, build_batch([bytes(1000)])))
    assert shard.fetch(reads, max_bytes=2000).outcome(1) == (0, b"")
    (record,) = parse_records(shard.fetch(reads, max_bytes=2000).outcome(0)[1])
    assert record.value == bytes(1000)


def test_a_topic_that_joins_the_reads_in_mid_plan_waits_for_the_next():
    shard, reads = shard_with([0]), reads_of(0)
    plan = shard.plan(reads)
    reads.want("later", 0, 0, LOTS)
    shard.gather(plan)
    shard.load(plan)
    assert offsets_in(plan) == [0]
    with pytest.raises(IndexError):
        plan.outcome(1)


@pytest.mark.parametrize(
    ("max_gap", "gap_room", "sizes"),
    [(SIZE - 1, LOTS, [1, 1, 1]), (SIZE, LOTS, [5]), (SIZE, 2 * SIZE - 1, [3, 1])],
)
def test_nearby_batches_share_a_read_while_there_is_room_for_gaps(max_gap, gap_room, sizes):
    shard = shard_with([1, 9, 0, 9, 1])
    plan = shard.plan(reads_of(0, 0))
    shard.gather(plan)
    extents = plan.lay_out(max_gap, gap_room)
    assert [len(buffer) / SIZE for _, _, buffer, _ in extents] == sizes
    assert extents[0][:2] == (0, HEADER_BYTES)


def test_queues_that_share_a_place_are_each_read_whole():
    shard, reads = shard_with([0, 0]), reads_of(0)
    shard.routes["alias"] = route_of(1)
    reads.want("alias", 0, 1, LOTS)
    plan = shard.fetch(reads)
    assert (offsets_in(plan, 0), offsets_in(plan, 1)) == ([0, 1], [1])


@pytest.mark.parametrize("interval", [0, 4096])
def test_no_flipped_bit_is_served_and_what_comes_before_it_is(interval):
    shard, position = shard_with([0, 0, 1], interval), HEADER_BYTES + SIZE
    for bit in range(8 * SIZE):
        shard.log[position + bit // 8] ^= 1 << bit % 8
        assert offsets_in(shard.fetch(reads_of(0))) == [0]
        plan = shard.plan(reads_of(1, 0))
        shard.gather(plan)
        assert shard.load(plan) == [(0, 0, 1, position)]
        assert plan.outcome(0) == (ErrorCode.CORRUPT_MESSAGE, b"")
        assert offsets_in(plan, 1) == [0]
        shard.log[position + bit // 8] ^= 1 << bit % 8


def test_a_mangled_log_gives_a_sound_prefix_or_an_error():
    rng, shard = random.Random(1), shard_with([0] * 6, interval=3 * SIZE)
    sound, log = shard.fetch(reads_of(1)).outcome(0)[1], shard.log
    for _ in range(2000):
        shard.log, plan = mangle(rng, log), shard.plan(reads_of(1))
        shard.gather(plan)
        damage = shard.load(plan)
        error, data = plan.outcome(0)
        assert sound.startswith(data)
        assert len(data) % SIZE == 0
        assert bool(error) == bool(damage) == (not data)


@pytest.mark.parametrize(
    "entries", [b"", SPAN.pack(0, 1, 0, HEADER_BYTES + SIZE, 1, SIZE, 0, 0, 0)]
)
def test_a_hole_in_the_index_is_damage_and_is_not_skipped(entries):
    shard = shard_with([0, 0])
    shard.move_index_to_disk()
    plan = shard.plan(reads_of(0))
    assert plan.gather() == (0, 0, 0)
    plan.take(entries)
    assert plan.gather() is None
    assert shard.load(plan) == [(0, 0, 0, None)]
    assert plan.outcome(0) == (ErrorCode.CORRUPT_MESSAGE, b"")


@pytest.mark.parametrize("remove", [lambda s: s.trim(0, 1), lambda s: s.ledger.drop([(0, 1)])])
def test_data_that_is_removed_during_a_read_is_out_of_range_and_not_damage(remove):
    shard = shard_with([0])
    plan = shard.plan(reads_of(0))
    shard.gather(plan)
    remove(shard)
    shard.log.clear()
    assert shard.load(plan) == []
    assert plan.outcome(0) == (ErrorCode.OFFSET_OUT_OF_RANGE, b"")


def test_kept_reads_find_a_queue_whose_row_has_moved():
    shard, reads = shard_with([5, 0, 0, 6]), reads_of(0)
    for dropped in (7, 5, 6):
        shard.ledger.drop([(dropped, dropped + 1)])
        assert offsets_in(shard.fetch(reads)) == [0, 1]


def test_nothing_comes_out_of_a_plan_that_was_not_loaded():
    shard = shard_with([0])
    plan = shard.plan(reads_of(0))
    shard.gather(plan)
    with pytest.raises(IndexError):
        plan.outcome(0)
    with pytest.raises(ValueError, match="not laid out"):
        plan.verify()


@pytest.mark.parametrize("step", [1, SIZE, 3 * SIZE])
def test_verifying_in_steps_gives_what_verifying_at_once_does(step):
    shard, plans = shard_with([0, 1, 0, 3, 0, 1, 3]), []
    shard.log[HEADER_BYTES + 3 * SIZE - 1] ^= 1
    shard.log[HEADER_BYTES + 4 * SIZE - 1] ^= 1
    for _ in range(2):
        plans.append(plan := shard.plan(reads_of(0, 0, 0, 0)))
        shard.gather(plan)
    for _, position, buffer, _ in plan.lay_out(0, 0):
        buffer[:] = shard.log[position : position + len(buffer)]
    while left := plan.unverified_bytes:
        plan.verify_some(step)
        assert plan.unverified_bytes < left
        assert not plan.unverified_bytes or left - plan.unverified_bytes <= max(step, SIZE)
    assert plan.verify() == shard.load(plans[0]) == [(0, 3, 0, HEADER_BYTES + 3 * SIZE)]
    assert [plan.outcome(n) for n in range(4)] == [plans[0].outcome(n) for n in range(4)]
    assert (plan.size, plan.records) == (3 * SIZE, 3)


def test_a_postponed_queue_gets_no_error_and_takes_no_room_from_others():
    shard = shard_with([0, 0])
    shard.move_index_to_disk()
    shard.append((1, BATCH))
    plan = shard.plan(reads_of(0, 0), max_bytes=SIZE)
    assert plan.gather() == (0, 0, 0)
    assert plan.postpone()
    assert plan.gather() is None
    assert shard.load(plan) == []
    assert (offsets_in(plan, 0), offsets_in(plan, 1)) == ([], [0])


def test_a_sequel_holds_what_the_same_reader_gets_next():
    shard = shard_with([0, 0, 1, 1, 2, 2, 3, 3])
    plan = shard.plan(reads_of(0, 0, 0, 2, max_bytes=SIZE), max_bytes=2 * SIZE)
    shard.gather(plan)
    sequel = plan.sequel(2 * SIZE)
    for each in (sequel, None):
        shard.gather(each := each or sequel.afresh())
        assert each.extents(0, shard.policies) == [
            (0, HEADER_BYTES + SIZE, SIZE, 0),
            (0, HEADER_BYTES + 4 * SIZE, SIZE, 2),
        ]


def test_a_topic_with_a_cache_limit_shares_no_read_with_others():
    shard, policies = shard_with([0, 1, 2, 3, 4]), policies_of()
    policies.assign(0, 1, 0, Policy())
    policies.assign(1, 1, 1, Policy())
    policies.assign(2, 2, 2, Policy(cache_bytes=0))
    plan = shard.plan(reads_of(*[0] * 5))
    shard.gather(plan)
    reads = [(len(buffer) // SIZE, queue) for *_, buffer, queue in plan.lay_out(0, 0, policies)]
    assert reads == [(2, 0), (2, 2), (1, 4)]


@given(
    frames=st.lists(st.lists(st.integers(0, 1), min_size=1), min_size=1, max_size=6),
    interval=st.sampled_from([0, 4096]),
    max_gap=st.sampled_from([0, HEADER_BYTES + 40]),
    run_bytes=st.sampled_from([SIZE - 1, 3 * SIZE, LOTS]),
    lent=st.randoms(use_true_random=False),
)
def test_borrowed_runs_give_what_a_copy_would_and_stay_unchanged(
    frames, interval, max_gap, run_bytes, lent
):
    shard = SmallShard(interval)
    for queues in frames:
        shard.append(*((queue, BATCH) for queue in queues))
    copied, plan, log = shard.fetch(reads_of(0, 0)), shard.plan(reads_of(0, 0)), bytes(shard.log)
    shard.gather(plan)
    assert plan.backlog_bytes == SIZE * sum(map(len, frames))
    for first, _, position, size, _ in plan.runs(max_gap, run_bytes):
        assert size <= run_bytes
        part = lent.choice([size, size // 2, 0])
        end = plan.borrow(first, position, memoryview(shard.log)[position : position + part])
        assert end == position + size if part == size else position <= end <= position + part
    assert shard.load(plan) == []
    assert shard.log == log
    for index in range(2):
        assert plan.outcome(index) == copied.outcome(index)


def test_a_borrowed_batch_is_verified_and_not_read_again():
    shard = shard_with([0, 0])
    plan = shard.plan(reads_of(0))
    shard.gather(plan)
    [(first, _, position, size, _)] = plan.runs(0, LOTS)
    memory = memoryview(shard.log[position : position + size])
    memory[-1] ^= 1
    plan.borrow(first, position, memory)
    assert plan.lay_out(0, 0) == []
    assert (plan.verify(), offsets_in(plan)) == ([], [0])
