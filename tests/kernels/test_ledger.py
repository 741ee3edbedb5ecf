import random
import struct
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.frame import FrameBuffer, list_batches
from siltmq._kernels.ledger import Ledger
from siltmq._kernels.validation import validate
from tests.kernels.small_shard import (
    LOTS,
    QUEUE,
    SmallShard,
    inflate_a_little,
    route_of,
    writes_of,
)
from tests.support.batches import LOG_APPEND_TIME, Record, build_batch, parse_batches

BATCH = build_batch([b"v"])


@dataclass
class Queue:
    first: int = 0
    committed: int = 0
    end: int = 0
    size: int = 0


class History:
    """Takes each step on a ledger and on a dict of queues."""

    def __init__(self):
        self.shard, self.queues, self.uncommitted, self.dropped = SmallShard(), {}, [], set()
        self.capturing = None

    def append(self, queue_id, number):
        if queue_id in self.dropped:
            return
        queue, count = self.queues.setdefault(queue_id, Queue()), number % 3 + 1
        batch = build_batch([Record(b"v", timestamp=number - 1)] * count)
        position = len(self.shard.log)
        assert self.shard.append((queue_id, batch), time_ms=4, commit=False) == [(0, queue.end)]
        queue.end += count
        queue.size += len(batch)
        self.uncommitted.append((position, queue_id, queue.end))

    def commit(self, watched, count):
        done, self.uncommitted = self.uncommitted[:count], self.uncommitted[count:]
        position = self.uncommitted[0][0] if self.uncommitted else LOTS
        grown = []
        for _, queue_id, end in done:
            if queue_id in self.queues:
                self.queues[queue_id].committed = end
                grown += [queue_id] * (queue_id == watched)
        assert self.shard.ledger.commit(position, {watched: None}) == (grown if done else None)

    def trim(self, queue_id, offset):
        self.shard.trim(queue_id, offset)
        if (queue := self.queues.get(queue_id)) and queue.first < min(offset, queue.end):
            first = min(offset, queue.end)
            queue.size = queue.size * (queue.end - first) // (queue.end - queue.first)
            queue.first = first

    def drop(self, first, count):
        self.shard.ledger.drop([(first, first + count % 3)])
        for queue_id in range(first, first + count % 3):
            self.queues.pop(queue_id, None)
            self.dropped.add(queue_id)

    def capture(self, *_):
        """Read one more row of a capture, which must show the queues as they were when it began."""
        if self.capturing is None:
            expected = sorted((n, q.first, q.end, q.size) for n, q in self.queues.items())
            self.capturing = self.shard.ledger.capture(), expected, []
        capture, expected, parts = self.capturing
        parts.append(capture.read(1))
        if not parts[-1]:
            assert sorted(struct.iter_unpack("<Q8xq8xqQ16x", b"".join(parts))) == expected
            self.capturing = None

    def restart(self, *_):
        rows, self.shard.ledger, self.uncommitted = self.shard.ledger.dump(), Ledger(), []
        self.shard.ledger.load(rows)
        for queue in self.queues.values():
            queue.committed = queue.end

    def compare(self):
        ledger = self.shard.ledger
        assert len(ledger) == len(self.queues)
        for queue_id in range(6):
            queue = self.queues.get(queue_id, Queue())
            assert ledger.bounds(queue_id) == (queue.first, queue.committed)
            assert ledger.size_bytes(queue_id) == queue.size
        assert ledger.count_offsets() == sum(q.end - q.first for q in self.queues.values())


steps = st.sampled_from(["append"] * 4 + ["commit", "trim", "drop", "capture", "restart"])


@given(st.lists(st.tuples(steps, st.integers(0, 5), st.integers(0, 8)), min_size=15))
def test_any_history_leaves_the_ledger_as_it_leaves_the_model(story):
    history = History()
    for step, queue_id, number in story:
        getattr(history, step)(queue_id, number)
        history.compare()
    while history.capturing:
        history.capture()


@pytest.mark.parametrize("size", [7, 15, 64, 256])
def test_removing_a_queue_loses_no_other(size):
    rng, shard, ends = random.Random(size), SmallShard(), {}
    for _ in range(200):
        for queue in rng.sample(range(256), size - len(ends)):
            shard.append((queue, BATCH))
            ends[queue] = ends.get(queue, 0) + 1
        for queue in rng.sample(sorted(ends), min(len(ends), rng.randint(1, 7))):
            shard.ledger.drop([(queue, queue + 1)])
            del ends[queue]
        assert len(shard.ledger) == len(ends)
        assert {q: end for q in range(256) if (end := shard.ledger.bounds(q)[1])} == ends


def test_replaying_the_log_gives_the_same_state():
    rng, shard, replayed = random.Random(1), SmallShard(), Ledger()
    for time_ms in range(50):
        batches = [
            build_batch([b"v"], producer_id=rng.randint(-1, 9), base_sequence=rng.randrange(3))
            for _ in range(4)
        ]
        shard.append(*((rng.randrange(5), batch) for batch in batches), time_ms=time_ms)
    for frame in shard.frames:
        replayed.replay(*frame)
    assert replayed.bounds(0) == (0, 0)
    replayed.commit(LOTS, {})
    assert replayed.dump() == shard.ledger.dump()
    assert replayed.producers.dump() == shard.ledger.producers.dump()


@pytest.mark.parametrize("stamps", [False, True])
@pytest.mark.parametrize("claims", [{}, {"max_timestamp": 1}, {"flags": LOG_APPEND_TIME}])
def test_a_stored_batch_has_our_offset_epoch_and_time_whatever_it_claimed(stamps, claims):
    shard = SmallShard()
    shard.ledger.epoch, shard.routes["t"].stamps_append_time = 3, stamps
    records = [Record(b"v", timestamp=ms) for ms in (20, 30, 10)]
    shard.append((0, BATCH), (0, build_batch(records, **claims)), time_ms=99)
    payload = shard.frames[0][0]
    _, start, size = list_batches(payload, 2)[1]
    (stored,) = parse_batches(payload[start : start + size])
    assert (stored.base_offset, stored.leader_epoch) == (1, 3)
    assert (stored.max_timestamp, stored.flags) == ((99, LOG_APPEND_TIME) if stamps else (30, 0))
    assert (shard.ledger.records_admitted, shard.ledger.bytes_admitted) == (4, start + size)


def test_admission_takes_one_shards_batches_and_pauses_at_a_full_frame():
    ledger, frame = Ledger(), FrameBuffer()
    writes = writes_of([(partition, BATCH) for partition in range(6)])
    writes.route({"t": route_of(6, shards=[0, 1])}, False)
    validate(writes, inflate_a_little)
    assert ledger.admit(writes, 0, 1, frame, frame.size + 2 * len(BATCH), 0, 0) == 4
    assert ledger.admit(writes, 4, 1, frame, LOTS, 0, 0) is None
    assert ledger.commit(1, dict.fromkeys(range(6))) == [1, 3, 5]


def test_batches_are_admitted_only_between_validation_and_release():
    writes = writes_of([(0, BATCH)])
    with pytest.raises(ValueError, match="not validated"):
        Ledger().admit(writes, 0, 0, FrameBuffer(), LOTS, 0, 0)
    validate(writes, inflate_a_little)
    writes.release()
    with pytest.raises(ValueError, match="not validated"):
        Ledger().admit(writes, 0, 0, FrameBuffer(), LOTS, 0, 0)


def test_a_dump_that_ends_inside_a_row_is_refused():
    shard = SmallShard()
    shard.append((0, BATCH))
    with pytest.raises(ValueError, match="whole number"):
        Ledger().load(shard.ledger.dump()[:-1])


@pytest.mark.parametrize("keys", [[(1, 0), (2, 0), (1, 0)], [(1, 5)]])
def test_rows_that_could_not_be_found_again_are_not_loaded(keys):
    with pytest.raises(ValueError, match="row"):
        Ledger().load(b"".join(QUEUE.pack(*key, *[0] * 6) for key in keys))
