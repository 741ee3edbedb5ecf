import random

import pytest

from siltmq._kernels.key_coverage import Arrears, Sieve
from tests.kernels.key_model import Entry, entries_in, packed, two_topics
from tests.kernels.small_shard import LOTS, SmallShard, route_of
from tests.support.batches import build_batch


@pytest.fixture
def shard():
    """Queues 1 to 3 hold offsets 0 to 9. Queue 2 is trimmed to 4, and has 10 more uncommitted."""
    shard, batch = SmallShard(), build_batch([b"v"] * 10)
    shard.append((1, batch), (2, batch), (3, batch))
    shard.append((2, batch), commit=False)
    shard.trim(2, 4)
    return shard


@pytest.mark.parametrize("seed", range(10))
def test_arrears_keep_one_range_for_each_queue(shard, seed):
    rng, arrears, model = random.Random(seed), Arrears(shard.ledger), {}
    for _ in range(200):
        queue, (start, end) = rng.randint(1, 4), sorted(rng.sample(range(25), 2))
        low, high = model.get(queue, (start, start))
        if rng.random() < 0.3:
            arrears.extend(queue, start, end)
            model[queue] = min(low, start), max(high, end)
        else:
            arrears.pay(queue, start, end)
            if start <= low < end:
                model[queue] = end, high
        model = {queue: (low, high) for queue, (low, high) in model.items() if low < high}
        assert arrears.owed(queue) == model.get(queue, (0, 0))
        readable = {1: range(10), 2: range(4, 10), 3: range(10), 4: ()}
        payable = [q for q in sorted(model) if set(range(*model[q])) & set(readable[q])]
        assert arrears.payable_in(route_of(4, 1), 0, 0, 9) == payable
        assert arrears.payable_in(route_of(4, 1, (0, 1)), 1, 0, 9) == [q for q in payable if q == 2]
    copy, capture = Arrears(shard.ledger), arrears.capture()
    for queue, (low, _) in model.items():
        arrears.pay(queue, low, low + 1)
    copy.load(capture.read(LOTS))
    assert (len(copy), {queue: copy.owed(queue) for queue in model}) == (len(model), model)


def test_everything_is_owed_in_steps(shard):
    arrears = Arrears(shard.ledger)
    assert arrears.owe_everything(arrears.owe_everything(LOTS, 2), 2) == 0
    assert [arrears.owed(queue) for queue in (1, 2, 3)] == [(0, 10), (4, 20), (0, 10)]


def test_a_review_forgets_what_is_gone_and_lists_what_is_wanted(shard):
    arrears = Arrears(shard.ledger)
    for queue in (1, 2, 3, 4):
        arrears.extend(queue, 0, 4)
    assert arrears.review(two_topics(), LOTS, 3) == (1, [])
    assert arrears.review(two_topics(), 1, 3) == (0, [1])
    assert [arrears.owed(queue)[1] for queue in (1, 2, 3, 4)] == [4, 0, 4, 0]


def test_the_sieve_drops_entries_that_are_trimmed_dropped_or_superseded(shard):
    saved, sieve = Sieve(shard.ledger), Sieve(shard.ledger)
    for queue, offset in ((1, 6), (2, 4), (4, 9)):
        saved.supersede(queue, offset, 2)
    assert saved.review(LOTS, LOTS) == 0
    assert saved.capture().size == 32
    sieve.load(saved.capture().read(LOTS))
    entries = [Entry(0, 0, n, q, g) for q in (1, 2, 3, 4) for n in range(12) for g in (1, 2, 3)]
    assert entries_in(sieve.keep(packed(entries))) == [
        each
        for each in entries
        if each.queue != 4
        and not (each.queue == 2 and each.offset < 4)
        and not (each.queue == 1 and each.offset < 6 and each.generation < 2)
    ]
    assert sieve.keep(b"") == b""


def test_a_queue_is_outdated_until_it_is_superseded_as_far_as_it_is_compacted(shard):
    rows = bytearray(shard.ledger.dump())
    width = len(rows) // 3
    for end in range(width, len(rows) + 1, width):
        rows[end - 8] = 4  # the clean offset, up to which queue 2 is trimmed
    shard.ledger.load(rows)
    sieve = Sieve(shard.ledger)
    for offset, outdated in ((3, [1]), (4, [])):
        sieve.supersede(1, offset, 1)
        assert sieve.outdated(two_topics(), LOTS, LOTS) == (0, outdated)
        assert sieve.outdated_in(route_of(2, 1), 0, 0, 9) == outdated
