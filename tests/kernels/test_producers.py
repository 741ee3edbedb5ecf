import random
from collections import Counter

from siltmq._errors import ErrorCode
from siltmq._kernels.ledger import Ledger
from siltmq._records.batch import Marker, build_marker
from tests.kernels.small_shard import SmallShard, payload_of
from tests.support.batches import HEADER_BYTES, TRANSACTIONAL, build_batch

OUT_OF_ORDER = (ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, -1)
FENCED = (ErrorCode.INVALID_PRODUCER_EPOCH, -1)


def send(shard, sequence, count=1, *, producer=1, epoch=0, queue=0, time_ms=0):
    batch = build_batch(
        [b"v"] * count, producer_id=producer, producer_epoch=epoch, base_sequence=sequence
    )
    return shard.append((queue, batch), time_ms=time_ms)[0]


def expected_outcome(sent, epoch, sequence, count, end):
    """`sent` has the epoch, sequence, count and offset of each batch that was stored."""
    if not sent:
        return 0, end
    last_epoch, last_sequence, last_count, _ = sent[-1]
    if epoch < last_epoch:
        return FENCED
    for *identity, offset in sent[-5:]:
        if identity == [epoch, sequence, count]:
            return 0, offset
    wanted = 0 if epoch > last_epoch else last_sequence + last_count
    return (0, end) if sequence == wanted else OUT_OF_ORDER


def test_random_retries_gaps_and_epochs_get_the_outcomes_of_the_model():
    rng, shard, history, ends, seen = random.Random(1), SmallShard(), {}, [0, 0], Counter()
    for _ in range(4000):
        queue, producer = rng.randrange(2), rng.randrange(10)
        sent = history.setdefault((queue, producer), [])
        epoch, sequence, count, _ = rng.choice(sent[-rng.choice((1, 8)) :] or [(1, 3, 1, 0)])
        epoch += rng.choice([0] * 8 + [-1, 1])
        sequence = rng.choice((0, sequence, sequence + 1, sequence + count, sequence + count))
        count = rng.choice((count, 1, 2))
        expected = expected_outcome(sent, epoch, sequence, count, ends[queue])
        assert send(shard, sequence, count, producer=producer, epoch=epoch, queue=queue) == expected
        if expected == (0, ends[queue]):
            sent.append((epoch, sequence, count, ends[queue]))
            ends[queue] += count
        assert shard.ledger.bounds(queue) == (0, ends[queue])
        seen[expected[0]] += 1
    assert len(seen) == 3


def test_the_last_five_batches_are_recognised_after_a_snapshot():
    shard, restored = SmallShard(), SmallShard()
    for sequence in range(6):
        send(shard, sequence)
    restored.ledger.producers.load(shard.ledger.producers.dump())
    retries = [send(restored, sequence) for sequence in range(6)]
    assert retries == [OUT_OF_ORDER, (0, 1), (0, 2), (0, 3), (0, 4), (0, 5)]


def test_sequences_wrap_to_zero_between_batches_and_inside_one():
    shard = SmallShard()
    assert [send(shard, 2**31 - 1), send(shard, 0)] == [(0, 0), (0, 1)]
    assert send(shard, 2**31 - 2, 5, queue=1) == (0, 0)
    assert send(shard, 0, queue=1) == OUT_OF_ORDER
    assert send(shard, 3, queue=1) == (0, 5)
    assert send(shard, 2**31 - 2, 5, queue=1) == (0, 0)


def test_at_the_limit_only_new_producers_are_refused():
    shard = SmallShard()
    shard.ledger.producers.limit = 1
    assert send(shard, 0) == (0, 0)
    assert send(shard, 0, producer=2) == (ErrorCode.POLICY_VIOLATION, -1)
    assert send(shard, 1) == (0, 1)
    assert send(shard, -1, producer=-1) == (0, 2)


def test_only_idle_producers_expire():
    shard = SmallShard()
    for producer in range(100):
        send(shard, 0, producer=producer, time_ms=10 + producer % 2)
    producers = shard.ledger.producers
    assert (producers.any_idle(10), producers.any_idle(11)) == (False, True)
    producers.expire(11, 49)
    assert producers.any_idle(11)
    producers.expire(11, 49)
    remembered = [n for n in range(100) if send(shard, 7, producer=n) == OUT_OF_ORDER]
    assert remembered == list(range(1, 100, 2))


def test_dropping_queues_forgets_their_producers():
    shard = SmallShard()
    for queue in range(4):
        send(shard, 0, queue=queue)
    shard.ledger.drop([(2, 3), (1, 3)])
    assert [queue for queue in range(4) if send(shard, 7, queue=queue) == OUT_OF_ORDER] == [0, 3]


def test_a_producer_without_an_id_costs_no_row():
    shard = SmallShard()
    send(shard, -1, producer=-1)
    assert shard.ledger.producers.dump() == Ledger().producers.dump() == b""


def test_a_marker_that_is_cut_short_aborts_and_is_not_read_past_its_end():
    opening = build_batch([b"v"], producer_id=1, producer_epoch=0, flags=TRANSACTIONAL)
    marker = (1).to_bytes(8) + build_marker(Marker(1, 0, True, 0), 0)[8:]
    cut_short = marker[:8] + (HEADER_BYTES - 12).to_bytes(4) + marker[12:]
    for last, aborted in (marker, []), (cut_short, [(1, 0)]):
        ledger = Ledger()
        ledger.replay(payload_of([(0, opening), (0, last)]), 2, 0, 0)
        assert ledger.transactions.aborted(0, 0, 2) == aborted
