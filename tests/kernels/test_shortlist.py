import random

import pytest

from siltmq._kernels.key_coverage import Sieve
from siltmq._kernels.shortlist import Shortlist
from tests.kernels.key_model import Entry, packed
from tests.kernels.small_shard import SPAN, SmallShard, route_of
from tests.support.batches import Record, build_batch

ANY = (2**63 - 1,) * 3


@pytest.fixture
def shard():
    """Queues 1 and 2 have offsets 0 to 19, the last ten of 1 uncommitted and five of 2 trimmed."""
    shard, batch = SmallShard(), build_batch([Record(b"v", timestamp=70)] * 10)
    shard.append((1, batch), (2, batch), (2, batch))
    shard.append((1, batch), commit=False)
    shard.trim(2, 5)
    return shard


@pytest.mark.parametrize("seed", range(30))
def test_it_keeps_the_highest_live_ranks_within_its_bounds(shard, seed):
    rng = random.Random(seed)
    limit, oldest, only = rng.choice((1, 5, 500)), rng.randrange(-3, 2), rng.choice((0, 0, 2))
    before = rng.randrange(2, 6), rng.randint(1, 3), rng.randrange(20)
    ranks = [(t, q, n) for t in range(-3, 6) for q in (1, 2, 3) for n in range(20)]
    rng.shuffle(ranks)
    shortlist, wanted = Shortlist(limit, oldest, before, only), []
    for part in (ranks[:200], ranks[200:]):
        shortlist.offer_keys(packed(Entry(0, ~t, n, q) for t, q, n in part), Sieve(shard.ledger))
        wanted += [
            (t, q, n, n)
            for t, q, n in part
            if n in range(*shard.ledger.bounds(q)) and (oldest,) < (t, q, n) < before
            if only in (0, q)
        ]
        wanted = sorted(wanted, reverse=True)[:limit]
        assert shortlist.ranked() == wanted
    assert shortlist.ranked(1, 2) == wanted[1:3]
    assert (len(shortlist), shortlist.full) == (len(wanted), len(wanted) == limit)
    assert shortlist.floor_ms == (wanted[-1][0] if shortlist.full else oldest)
    for rank in ranks:
        beaten = rank <= wanted[-1][:3] if shortlist.full else rank[0] < oldest
        assert shortlist.outranks(*rank) == beaten


def test_a_rank_that_is_offered_twice_is_listed_once_and_dead_entries_are_counted(shard):
    shortlist, entries = Shortlist(9, 0, ANY), [Entry(0, ~1, 0, 1)] * 2 + [Entry(0, ~1, 0, 2)] * 3
    assert shortlist.offer_keys(packed(entries), Sieve(shard.ledger)) == 3
    assert shortlist.ranked() == [(1, 1, 0, 0)]


def test_spans_rank_by_their_newest_time_up_to_an_offset():
    spans = b"".join(
        SPAN.pack(1, n + 9, t, 0, n, 0, 0, 0, 0) for n, t in ((0, 8), (10, 7), (20, 9))
    )
    shortlist = Shortlist(9, 0, ANY)
    assert shortlist.offer_spans(spans, 20)
    assert shortlist.ranked() == [(8, 1, 9, 0), (7, 1, 19, 10)]
    assert not shortlist.offer_spans(spans, 31)


def test_only_the_queues_that_hold_messages_are_offered(shard):
    shortlist = Shortlist(9, 0, ANY)
    shortlist.offer_queues(route_of(3, 1), 0, 1, {0: shard.ledger}, 50)
    shortlist.offer_queues(route_of(3, 1), 1, 9, {0: shard.ledger}, 99)
    assert shortlist.ranked() == [(70, 2, 0, 0), (50, 1, 0, 0)]
