from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from siltmq._kernels.expiry import Expiry
from siltmq._storage.policy import Policy
from tests.kernels.small_shard import (
    MOST,
    SHARE,
    TRIM,
    Span,
    entries_of,
    ledger_of,
    policies_of,
)

NOW_MS = 10_000
SETTLED = 1 << 31
SPAN_BYTES = 100


def lay_out(queue, stretches):
    """Pairs of an entry of the index and its spans. Each span has two offsets."""
    offset, found = 0, []
    for index, (is_settled, stamps) in enumerate(stretches):
        start = (SETTLED * is_settled + index << 32) + 1000 * queue
        spans = [
            Span(queue, offset + 2 * n + 1, stamp, start + n * 100, offset + 2 * n, 100, 0, 0, 0)
            for n, stamp in enumerate(stamps)
        ]
        offset += 2 * len(spans)
        times = [abs(stamp) for stamp in stamps]
        duration_s = min(2**32 - 1, -((min(times) - max(times)) // 1000))
        whole = queue, offset - 1, max(times), start, spans[0].base_offset, 100 * len(spans)
        found.append(
            (SHARE.pack(*whole, duration_s, MOST) if is_settled else entries_of(spans), spans)
        )
    return found


def model(spans, first, policy, consumed):
    """The queue's first offset once nothing more expires."""
    end = spans[-1].last_offset + 1
    consumed = None if consumed is None or consumed > end else consumed
    limit = (consumed or 0) if policy.keeps_unread else end
    if policy.frees_read and consumed is not None:
        first = max(first, consumed)
    for index, span in enumerate(spans):
        is_old = policy.retention_ms >= 0 and abs(span.newest_ms) < NOW_MS - policy.retention_ms
        is_surplus = 0 <= policy.retention_bytes <= SPAN_BYTES * (len(spans) - 1 - index)
        if span.base_offset <= first <= span.last_offset and (is_old or is_surplus):
            first = max(first, min(limit, span.last_offset + 1))
    return first


def enforce(ledger, policies, entries, spans, consumed=b"", block=1):
    """One check. Returns whether it trimmed anything."""
    expiry = Expiry(ledger, policies, NOW_MS)
    expiry.note_consumed(consumed)
    for step in (expiry.measure, expiry.add):
        for chunk in entries:
            step(chunk)
    expiry.finish()
    for number, descent in expiry.descents.items():
        own = [span for span in spans if span.position >> 32 == number]
        while wanted := descent.wanted():
            index = next(n for n, span in enumerate(own) if span[:2] >= wanted)
            descent.add(entries_of(own[index - index % block :][:block]))
    assert expiry.take_trims(1000) == b""
    rows = expiry.take_trims(1)
    ledger.trim(rows)
    return bool(rows)


stamps = st.sampled_from([-9000, -1, 0, 4999, 5000, 9000, MOST])
queues = st.tuples(
    st.lists(
        st.tuples(st.booleans(), st.lists(stamps, min_size=1, max_size=4)), min_size=1, max_size=3
    ),
    st.sampled_from([0, 0, 1, 2, 4]),
    st.builds(
        lambda *limits: Policy(*limits),
        st.sampled_from([-1, 0, 5000, 5000, MOST]),
        st.sampled_from([-1, -1, 0, 100, 250, MOST]),
        st.sampled_from([False, False, True]),
        st.sampled_from([False, False, True]),
    ),
    st.sampled_from([None, -1, 0, 1, 2, 5, 8, MOST]),
)


@settings(max_examples=200)
@given(st.lists(queues, min_size=1, max_size=3), st.sampled_from([1, 2, 99]))
def test_each_queue_loses_just_the_front_that_has_outlived_its_policy(queues, block):
    policies, rows, expected, entries, spans, commits = policies_of(), {}, {}, [], [], b""
    for queue, (stretches, first, policy, consumed) in enumerate(queues, 1):
        laid = lay_out(queue, stretches)
        own = [span for _, some in laid for span in some]
        entries += [entry for entry, _ in laid]
        spans += own
        end = own[-1].last_offset + 1
        rows[queue] = min(first, end), end, 0
        policies.assign(queue, 1, queue, policy)
        commits += b"" if consumed is None else TRIM.pack(queue, consumed)
        expected[queue] = model(own, rows[queue][0], policy, consumed), end
    ledger = ledger_of(rows)
    # A share that is passed partly for its size and partly for its age ends one check.
    trimmed = [enforce(ledger, policies, entries, spans, commits, block) for _ in range(4)]
    assert {queue: ledger.bounds(queue) for queue in rows} == expected
    assert all(earlier >= later for earlier, later in pairwise(trimmed))
    assert not trimmed[-1]


def test_a_hole_in_the_index_stops_the_front_and_a_dropped_queue_is_passed_over():
    laid = [*lay_out(1, [(False, [0])] * 3)[::2], *lay_out(2, [(True, [0])])]
    ledger = ledger_of({1: (0, 6, 0)})
    assert enforce(ledger, policies_of(retention_ms=0), [entry for entry, _ in laid], [])
    assert (ledger.bounds(1), len(ledger)) == ((2, 6), 1)


def test_an_offset_that_was_never_written_frees_nothing():
    [(entry, _)], policies = lay_out(1, [(False, [0])]), policies_of(frees_read=True)
    assert not enforce(ledger_of({1: (0, 2, 0)}), policies, [entry], [], TRIM.pack(1, 3))
    assert enforce(ledger_of({1: (0, 2, 0)}), policies, [entry], [], TRIM.pack(1, 2))
