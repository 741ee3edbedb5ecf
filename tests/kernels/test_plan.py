import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._errors import ErrorCode
from siltmq._kernels import placing
from siltmq._kernels.frame import HEADER_BYTES
from tests.kernels.plans import BATCH, SIZE, offsets_in, reads_of, shard_with
from tests.kernels.small_shard import LOTS, SPAN, SmallShard, route_of
from tests.support.batches import build_batch, parse_batches, parse_records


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
        assert placing.extents(each, 0, shard.policies) == [
            (0, HEADER_BYTES + SIZE, SIZE, 0, SIZE, 1),
            (0, HEADER_BYTES + 4 * SIZE, SIZE, 2, SIZE, 1),
        ]
