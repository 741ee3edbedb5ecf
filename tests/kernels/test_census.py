from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siltmq._kernels.census import Census
from siltmq._storage.index.spans import Share
from siltmq._storage.policy import Policy
from siltmq._storage.settling.census import FileUsage
from tests.kernels.small_shard import (
    JOB,
    MOST,
    SHARE,
    SmallShard,
    Span,
    entries_of,
    ledger_of,
    policies_of,
    sorted_entries,
)
from tests.support.batches import build_batch

NOW_MS = 100_000
FILES = [(1 << 31) + n for n in range(4)]
CLEANABLE = FILES[:3]
OFFSETS, SIZE = 4, 400  # of every share


def part_from(share, offset):
    return min(OFFSETS, max(0, share.last_offset + 1 - offset)) / OFFSETS


def oldest(share):
    return max(0, share.newest_ms - 1000 * share.duration_s)


def count(usages, shares, first, policy):
    expiry_ms = 0
    for number, some in groupby(shares, key=lambda share: share.position >> 32):
        usage, parts = usages[number], [(share, part_from(share, first)) for share in some]
        for share, part in parts:
            usage["entries"] += 1
            usage["size"] += SIZE
            usage["live"] += SIZE * part
            usage["finished"] += 0 if parts[-1][1] else SIZE
            if part:
                is_kept = policy.retention_ms < 0 or policy.keeps_unread
                ends_ms = MOST if is_kept else min(MOST, share.newest_ms + policy.retention_ms)
                expiry_ms = max(expiry_ms, ends_ms)
                usage["expiry_ms"] = max(usage["expiry_ms"], expiry_ms)
            if part and policy.compacts:
                usage["compacted"] += SIZE * part
                usage["overdue_ms"] = min(usage["overdue_ms"], oldest(share) + policy.max_lag_ms)


def plan(usages, shares, first, clean, policy):
    """The queue's job, if it has one."""
    start, old_ms = max(first, clean), NOW_MS - policy.min_lag_ms if policy.min_lag_ms else MOST
    front, clean_size, dirty_size = [], 0, 0
    for share in (share for share in shares if share.last_offset >= first):
        if share.position >> 32 not in CLEANABLE or not policy.compacts:
            break
        front.append(share)
        dirty, young = part_from(share, start), 0
        if dirty and share.newest_ms > old_ms:
            length_ms = share.newest_ms - oldest(share)
            young = 1 if oldest(share) > old_ms else (share.newest_ms - old_ms) / length_ms
        clean_size += part_from(share, first) - dirty
        dirty_size += max(0, dirty - young)
        if young:
            break
    dirty = [share for share in front if share.last_offset >= start]
    purged = [share for share in front if share.purge_ms <= NOW_MS]
    is_overdue = any(oldest(share) + policy.max_lag_ms <= NOW_MS for share in dirty)
    is_dirty_enough = dirty_size >= policy.min_dirty_ratio * (clean_size + dirty_size)
    is_due = (dirty_size and (is_overdue or is_dirty_enough)) or set(dirty) & set(purged)
    if not (is_due or purged):
        return []
    for share in front if is_due else purged:
        usage = usages[share.position >> 32]
        usage["is_dirty"] |= share in dirty
        usage.setdefault("first_due", (share.queue, max(first, share.base_offset)))
    end = front[-1].last_offset + 1
    offsets = start, min(start, end), end if is_due else min(start, end)
    return [(front[0].queue, *offsets, old_ms, policy.tombstone_ms, bool(purged), 0)]


shapes = st.tuples(
    st.sampled_from(FILES),
    st.sampled_from([0, 50_000, 92_000, NOW_MS, MOST]),
    st.sampled_from([0, 4]),
    st.sampled_from([NOW_MS, NOW_MS + 1, MOST, MOST, MOST]),
)
queues = st.tuples(
    st.lists(shapes, min_size=1, max_size=5).map(sorted),
    st.sampled_from([None, 0, 0, 0, 1, 4, 6]),
    st.sampled_from([0, 2, 4, 8, 12, 99]),
    st.builds(
        lambda **fields: Policy(**fields),  # or Hypothesis would draw the other fields too
        retention_ms=st.sampled_from([-1, 0, 500, MOST]),
        keeps_unread=st.booleans(),
        compacts=st.sampled_from([True, True, False]),
        tombstone_ms=st.sampled_from([0, MOST]),
        min_lag_ms=st.sampled_from([0, 0, 10_000, MOST]),
        max_lag_ms=st.sampled_from([1, 50_000, MOST]),
        min_dirty_ratio=st.sampled_from([0.0, 0.5, 1.0]),
    ),
)


@settings(max_examples=200)
@given(st.lists(queues, max_size=3), st.sampled_from([0, 2**62]))
def test_files_are_counted_and_queues_found_due_as_in_the_model(queues, origin):
    blank = dict.fromkeys(FileUsage._fields, 0) | {"overdue_ms": MOST}
    usages = {number: dict(blank) for number in FILES}
    policies, rows, entries, jobs, live_offsets = policies_of(), {}, [], [], 0
    for queue, (shapes, first, clean, policy) in enumerate(queues, 1):
        shares = []
        for index, (number, time_ms, duration_s, purge_ms) in enumerate(shapes):
            base = origin + OFFSETS * index
            place = base + OFFSETS - 1, time_ms, number << 32, base, SIZE
            shares.append(Share(queue, *place, duration_s, purge_ms))
        entries += shares
        policies.assign(queue, 1, queue, policy)
        end = shares[-1].last_offset + 1
        if first is not None:
            rows[queue] = min(end, origin + first), end, origin + clean
        first = rows[queue][0] if queue in rows else end
        live_offsets += end - first
        count(usages, shares, first, policy)
        jobs += plan(usages, shares, first, origin + clean, policy)

    census = Census(ledger_of(rows), policies, [], FILES, CLEANABLE, NOW_MS)
    for share in entries:
        census.add(SHARE.pack(*share))
    census.finish()
    assert (census.entries, census.live_offsets) == (len(entries), live_offsets)
    assert list(JOB.iter_unpack(census.take_jobs())) == jobs
    assert census.dirty_offsets == sum(end - noted for _, _, noted, end, *_ in jobs)
    for number, usage in usages.items():
        first_due = usage.pop("first_due", (-1, 0))
        assert FileUsage(*census.usage(number)) == FileUsage(
            **usage | {"first_due_queue": first_due[0]}
        )
        assert census.first_due(number) == first_due


@pytest.mark.parametrize(
    ("fields", "clean", "purge_ms", "awaits_time"),
    [
        ({}, 8, MOST, False),
        ({}, 8, NOW_MS + 1, True),
        ({}, 4, MOST, False),
        ({"max_lag_ms": 5}, 4, MOST, True),
        ({"min_lag_ms": 5}, 0, MOST, True),
    ],
)
def test_a_census_says_whether_time_alone_can_make_a_queue_due(
    fields, clean, purge_ms, awaits_time
):
    policies = policies_of(compacts=True, min_dirty_ratio=0.9, **fields)
    census = Census(ledger_of({1: (0, 8, clean)}), policies, [], FILES, CLEANABLE, NOW_MS)
    for base in (0, 4):
        census.add(SHARE.pack(1, base + 3, NOW_MS, FILES[0] << 32, base, SIZE, 0, purge_ms))
    census.finish()
    assert (census.awaits_time, bytes(census.take_jobs())) == (awaits_time, b"")


def test_a_queues_size_is_corrected_with_what_arrived_since_its_entries_were_taken():
    shard, small, large = SmallShard(), build_batch([b"v"]), build_batch([bytes(1000)])
    shard.append((1, large), (1, small))
    shard.trim(1, 1)
    entries = sorted_entries(shard.tables[0])
    shard.append((1, small))
    assert shard.ledger.size_bytes(1) != 2 * len(small)
    census = Census(shard.ledger, shard.policies, shard.tables, [0], (), 0)
    census.add(entries)
    census.finish()
    assert shard.ledger.size_bytes(1) == 2 * len(small)


def test_the_headers_of_frames_inside_a_span_count_for_nothing():
    ledger, policies = ledger_of({2: (0, 2, 0)}), policies_of(compacts=True)
    census = Census(ledger, policies, None, [0], (), 0)
    census.add(entries_of([Span(queue, 1, 0, 0, 0, 252, 0, 52, 0) for queue in (1, 2)]))
    usage = FileUsage(*census.usage(0))
    assert (usage.size, usage.live, usage.finished, usage.compacted) == (400, 200, 200, 200)


def test_entries_of_other_files_are_passed_over_and_those_files_are_unknown():
    census = Census(ledger_of({1: (0, 1, 0)}), policies_of(), None, [7], (), 0)
    census.add(entries_of([Span(1, 0, 0, 8 << 32, 0, 100, 0, 0, 0)]))
    assert (census.entries, FileUsage(*census.usage(7)).size) == (0, 0)
    with pytest.raises(KeyError):
        census.usage(8)
