"""Shows that a soak did what it is for: every client got on throughout, and all data cycled."""

from collections import Counter, defaultdict
from itertools import pairwise

from tests.faults.history import Anomaly
from tests.soak import plan
from tests.soak.events import Scan

SHORTEST_CYCLE_S = 180
"""In a shorter run some data need not cycle."""

# The cluster may take its patience to heal, and a client then its own to get on.
_LONGEST_WAIT_MS = 2 * plan.PATIENCE_S * 1000
_SENDERS = "orders", "events", "timers", "rows", "teller"
_HALF_SENDERS = "classic-sender", "grpc-sender", "curl-sender"
PULSES = {
    **dict.fromkeys((*_SENDERS, *_HALF_SENDERS), "acknowledged"),
    **dict.fromkeys(plan.READING_GROUPS, "read"),
    **dict.fromkeys(plan.WORK_GROUPS, "done"),
    **dict.fromkeys(map(plan.auditor_of, plan.NODES), "committed"),
    **dict.fromkeys(plan.PASSERS_BY, "served"),
}
"""The kind of event by which each client shows progress."""

COUNTERS = {
    "bytes settled": "siltmq_settle_write_bytes_total",
    "bytes moved between tiers": "siltmq_tier_move_bytes_total",
    "reads of the warm tier": 'siltmq_cold_reads_total{tier="warm"}',
    "reads of the cold tier": 'siltmq_cold_reads_total{tier="cold"}',
    "messages retried": 'siltmq_work_events_total{event="retried"}',
    "messages dead-lettered": 'siltmq_work_events_total{event="dead-lettered"}',
    "elections": "siltmq_leader_elections_total",
}


def pulses(events, start_ms, end_ms):
    """For each client, its successes between those times, and its longest wait for one in ms."""
    times = defaultdict(list)
    for event in events:
        if PULSES.get(event.client) == event.kind and start_ms <= event.at_ms <= end_ms:
            times[event.client].append(event.at_ms)
    return {
        client: (
            len(times[client]),
            max(b - a for a, b in pairwise([start_ms, *sorted(times[client]), end_ms])),
        )
        for client in PULSES
    }


def stalls(pulses):
    return [
        Anomaly("stalled", f"{client}: {successes} successes, and none for {wait_ms} ms")
        for client, (successes, wait_ms) in pulses.items()
        if not successes or wait_ms > _LONGEST_WAIT_MS
    ]


def cycles(events, counters):
    """How often each thing has happened that the soak is to exercise. None may be 0.

    Of a figure for each partition or the like, this is the least.
    """
    found = {name: int(counters.get(metric, 0)) for name, metric in COUNTERS.items()}
    starts, first_rows, tally = {}, {}, Counter()
    for event in events:
        if event.kind == "trimmed":
            starts[event.topic, event.partition] = event.offset
        elif event.kind == "scanned":
            first_rows[event.client, event.partition] = Scan(*event.detail).first_offset
        elif event.kind == "held" and event.detail:
            tally["timer", event.topic] += 1
        elif event.kind in ("checked", "withdrawn", "stored"):
            tally[event.kind, event.topic] += 1
    expiring = plan.queues_of([*plan.AUDITED, *plan.UNREAD])
    copies = [(plan.auditor_of(n), p) for n in plan.NODES for p in plan.partitions_of(plan.TABLE)]
    counts = {
        "offsets expired, per partition": [starts.get(queue, 0) for queue in expiring],
        "first offsets compacted, per replica": [first_rows.get(copy, 0) for copy in copies],
        "timers, per protocol": [tally["timer", t] for t in plan.WORK_GROUPS.values()],
        "half messages checked, per protocol": [tally["checked", t] for t in plan.HALF_TOPICS],
        "half messages rolled back, per protocol": [
            tally["withdrawn", t] for t in plan.HALF_TOPICS
        ],
        "messages aborted": [tally["withdrawn", "ledger"]],
        "dead letters, per group": [
            tally["stored", topic] // len(plan.NODES) for topic in plan.DEAD_LETTERS.values()
        ],
    }
    return found | {name: min(each) for name, each in counts.items()}


def idle_cycles(cycles):
    return [Anomaly("never happened", name) for name, count in cycles.items() if not count]
