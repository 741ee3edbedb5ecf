import random
from collections import Counter

import pytest

from siltmq._kernels.ledger import Ledger
from siltmq._kernels.validation import validate
from siltmq._kernels.writes import Writes
from siltmq._records.batch import Marker, build_marker
from tests.kernels.small_shard import SmallShard, inflate_a_little, writes_of
from tests.support.batches import CONTROL, TRANSACTIONAL, build_batch, parse_batches

QUEUE = 1
OPEN = 2**63


class Model:
    """Of one queue. Each transaction is its producer, first offset, marker's offset and verdict."""

    def __init__(self):
        self.transactions, self.first, self.committed, self.end = [], 0, 0, 0

    def open_of(self, producer):
        return next((t for t in self.transactions if t[0] == producer and t[2] == OPEN), None)

    def stable_offset(self):
        firsts = [first for _, first, marker, _ in self.transactions if marker >= self.committed]
        return min(self.committed, max(self.first, min(firsts, default=OPEN)))

    def aborted(self, start, end):
        by_marker = sorted(self.transactions, key=lambda each: each[2])
        return [
            (producer, first)
            for producer, first, marker, commits in by_marker
            if commits is False and first < end and marker >= max(start, self.first)
        ]

    def withholds(self, producer, offset):
        return any(
            (who, True) == (producer, first <= offset < marker)
            and (marker >= self.committed or not commits)
            for who, first, marker, commits in self.transactions
        )


def write(shard, producer, sequence, serial):
    batch = build_batch(
        [b"v"], flags=TRANSACTIONAL, producer_id=producer, producer_epoch=0, base_sequence=sequence
    )
    writes = writes_of([(QUEUE, batch)])
    writes.route(shard.routes, False)
    validate(writes, inflate_a_little)
    assert writes.transactional() == [(0, 0, QUEUE, producer, 0)]
    writes.clear(0, serial, False)
    shard.store(writes, commit=False)
    return writes.outcome(0)


def mark(shard, marker):
    shard.admit(Writes.of_marker(build_marker(marker, 5), 0, [QUEUE], False), commit=False)


def assert_agree(ledger, model, rng):
    assert ledger.stable_offset(QUEUE) == model.stable_offset()
    start, end = sorted(rng.randint(model.first, model.end + 1) for _ in range(2))
    assert ledger.transactions.aborted(QUEUE, start, end + 1) == model.aborted(start, end + 1)
    for producer in range(4):
        found = model.open_of(producer)
        assert ledger.transactions.open_offset(QUEUE, producer) == (found and found[1])
        assert ledger.producers.is_open(QUEUE, producer, 0) == bool(found)


@pytest.mark.parametrize("seed", range(3))
def test_random_transactions_agree_with_the_model_live_replayed_and_reloaded(seed):
    rng, shard, model = random.Random(seed), SmallShard(), Model()
    sequences, serials, written = Counter(), Counter(), []
    for _ in range(600):
        producer, choice = rng.randrange(4), rng.random()
        if choice < 0.5:
            assert write(shard, producer, sequences[producer], serials[producer]) == (0, model.end)
            if not model.open_of(producer):
                model.transactions.append([producer, model.end, OPEN, None])
            written.append((producer, model.end))
            sequences[producer] += 1
            model.end += 1
        elif choice < 0.75:
            marker = Marker(producer, 0, rng.random() < 0.5, serials[producer])
            for _ in range(rng.randint(1, 2)):
                mark(shard, marker)
            if found := model.open_of(producer):
                found[2:] = model.end, marker.commits
            serials[producer] += 1
            model.end += 1
        elif choice < 0.99:
            shard.ledger.commit(len(shard.log), {})
            model.committed = model.end
        else:
            model.first = rng.randint(model.first, model.committed)
            shard.trim(QUEUE, model.first)
        assert_agree(shard.ledger, model, rng)
        for who, offset in written[-20:]:
            found = shard.ledger.transactions.withholds(QUEUE, who, offset)
            assert offset < model.first or found == model.withholds(who, offset)

    reloaded, replayed, model.committed = Ledger(), Ledger(), model.end
    reloaded.load(shard.ledger.dump())
    reloaded.producers.load(shard.ledger.producers.dump())
    reloaded.transactions.load(shard.ledger.transactions.dump())
    for _ in range(200):
        assert_agree(reloaded, model, rng)
    for frame in shard.frames:
        replayed.replay(*frame)
    replayed.commit(len(shard.log), {})
    model.first = 0
    for _ in range(200):
        assert_agree(replayed, model, rng)


def test_a_dropped_queue_takes_its_transactions_along():
    shard = SmallShard()
    write(shard, 1, 0, 0)
    mark(shard, Marker(1, 0, False, 0))
    write(shard, 2, 0, 0)
    assert shard.ledger.transactions.count() == (2, 1)
    shard.ledger.drop([(QUEUE, QUEUE + 1)])
    assert (shard.ledger.transactions.count(), shard.ledger.transactions.prunings) == ((0, 0), 1)


def test_a_marker_is_kafkas_control_batch():
    (batch,) = parse_batches(build_marker(Marker(7, 3, True, 258), 5))
    assert (batch.flags, batch.producer_id, batch.producer_epoch) == (CONTROL | TRANSACTIONAL, 7, 3)
    assert [(r.key, r.value) for r in batch.records] == [(b"\0\0\0\1", b"\0\0\0\0\1\2")]
