"""Finds what is wrong in a soak's history."""

import math
from collections import defaultdict
from itertools import pairwise

from tests.faults import history
from tests.faults.history import Anomaly, History, Sighting
from tests.soak import plan
from tests.soak.events import Lease, Scan, is_tombstone

_AUDITORS = [plan.auditor_of(node_id) for node_id in plan.NODES]
_SENDS = "sent", "staged", "held"
_DELIVERIES = "stored", "read", "leased", "pushed"
_RETENTION_PRECISION_MS = 1000


class Index:
    """The events of each kind, in their order."""

    def __init__(self, events):
        self._by_kind = defaultdict(list)
        for event in events:
            self._by_kind[event.kind].append(event)

    def of(self, *kinds, topics=None):
        events = [event for kind in kinds for event in self._by_kind[kind]]
        return events if topics is None else [each for each in events if each.topic in topics]


def anomalies(events):
    """Of clients that have stopped sending. Some go away as the readers catch up."""
    index = Index(events)
    checks = _wrong, _in_the_logs, _early, _in_groups, _in_offsets, _in_work, _in_leases
    return [each for check in (*checks, _in_the_table, _in_retention) for each in check(index)]


def _wrong(index):
    return [Anomaly("wrong", event) for event in index.of("wrong")]


def _in_the_logs(index):
    stored = _grouped(index.of("stored", topics=plan.AUDITED), lambda event: event.client)
    # Where the client doesn't know the partition, any one will do.
    partitions = {each.message: each.partition for copy in stored.values() for each in copy}

    def sighting(event):
        partition = partitions.get(event.message) if event.partition is None else event.partition
        is_elsewhere = event.kind == "acknowledged" and event.message in held
        return Sighting(
            (event.topic, partition), None if is_elsewhere else event.offset, event.message
        )

    def sightings(*kinds):
        return list(map(sighting, index.of(*kinds, topics=plan.AUDITED)))

    held = {event.message for event in index.of("held")}
    sent = {each.message: each.queue for each in sightings(*_SENDS)}
    acknowledged = sightings("acknowledged")
    told = History(
        sent=sent,
        acknowledged=acknowledged,
        # A send that was given up on may be stored at any later time.
        unordered=held | sent.keys() - {each.message for each in acknowledged},
        topics_with_gaps=plan.AUDITED.keys() - plan.DENSE.keys(),
    )
    reads = _grouped(index.of("read"), lambda event: (event.client, event.detail))
    reads = [list(map(sighting, each)) for each in reads.values()]
    copies = {auditor: list(map(sighting, stored[auditor])) for auditor in _AUDITORS}
    everywhere = {each for seen in (*copies.values(), *reads) for each in seen}
    for auditor, copy in copies.items():
        found = history.anomalies(told, copy, {})
        found += (Anomaly("seen and gone", each) for each in everywhere.difference(copy))
        yield from (Anomaly(kind, (auditor, detail)) for kind, detail in found)
    successors = history.successors(copies[_AUDITORS[0]])
    for read in reads:
        yield from history.skips(read, successors)
        for in_one_queue in _grouped(read, lambda each: each.queue).values():
            for before, after in pairwise(in_one_queue):
                if after.offset <= before.offset:
                    yield Anomaly("read out of order", after)


def _early(index):
    due_ms = {each.message: each.detail or math.inf for each in index.of("staged", "held")}
    for event in index.of("due"):
        due_ms[event.message] = min(event.at_ms, due_ms.get(event.message, math.inf))
    withdrawn = {event.message for event in index.of("withdrawn")}
    for event in index.of(*_DELIVERIES):
        if event.message in withdrawn:
            yield Anomaly("aborted read", event)
        elif event.at_ms < due_ms.get(event.message, 0):
            yield Anomaly("early", event)


def _in_groups(index):
    stored = {event.message for event in index.of("stored", topics=plan.AUDITED)}
    reads = _grouped(index.of("read"), lambda event: event.client)
    for group in plan.READING_GROUPS:
        unread = stored - {event.message for event in reads[group]}
        yield from (Anomaly("unread", (group, message)) for message in sorted(unread))


def _in_offsets(index):
    committed = {}
    for event in sorted(index.of("resumed", "committed"), key=lambda event: event.at_ms):
        key = event.client, event.topic, event.partition
        if event.kind == "committed":
            committed[key] = event.offset
        elif event.offset < committed.get(key, event.offset):
            yield Anomaly("commit lost", event)


def _in_work(index):
    stored = defaultdict(set)
    for event in index.of("stored"):
        stored[event.topic].add(event.message)
    done = _grouped(index.of("done"), lambda event: event.client)
    given = _grouped(index.of("leased", "pushed"), lambda event: event.client)
    for group, topic in plan.WORK_GROUPS.items():
        dead = stored[plan.DEAD_LETTERS[group]]
        confirmed = {event.message for event in done[group] if event.detail}
        faulty = {
            "unfinished": stored[topic] - dead - {event.message for event in done[group]},
            "seen and gone": (dead | {event.message for event in given[group]}) - stored[topic],
            "done and dead": dead & confirmed,
        }
        for kind, messages in faulty.items():
            yield from (Anomaly(kind, (group, message)) for message in sorted(messages))


def _in_leases(index):
    done_ms = {(e.client, e.message): e.at_ms for e in reversed(index.of("done")) if e.detail}
    for key, events in _grouped(index.of("leased"), lambda e: (e.client, e.message)).items():
        leases = sorted((Lease(*event.detail), event.at_ms) for event in events)
        for lease, _ in leases:
            if lease.asked_ms > done_ms.get(key, math.inf):
                yield Anomaly("leased when done", key)
            if lease.delivery > plan.MAX_DELIVERIES:
                yield Anomaly("delivered too often", key)
        for (before, _), (after, at_ms) in pairwise(leases):
            if after.delivery == before.delivery or at_ms < before.free_ms:
                yield Anomaly("leased twice", key)


def _in_the_table(index):
    keys = {event.message: event.detail for event in index.of("sent", topics=[plan.TABLE])}
    writes = index.of("acknowledged", topics=[plan.TABLE])
    by_partition = _grouped([*writes, *index.of("scanned")], lambda event: event.partition)
    for events in by_partition.values():
        values = {}
        for event in sorted(events, key=lambda event: (event.offset, event.kind != "scanned")):
            if event.kind == "scanned":
                found = {key: tuple(each) for key, each in Scan(*event.detail).values.items()}
                for key in found.keys() | values.keys():
                    if found.get(key) != values.get(key):
                        where = event.client, event.at_ms, key
                        yield Anomaly(
                            "not the last value", (*where, found.get(key), values.get(key))
                        )
            elif is_tombstone(event.message):
                values.pop(keys[event.message], None)
            else:
                values[keys[event.message]] = event.message


def _in_retention(index):
    timed = {topic for topic, settings in plan.TOPICS.items() if "retention.ms" in settings}
    sent_ms = {event.message: event.at_ms for event in index.of("sent")}
    placed = index.of("acknowledged", "stored", topics=timed - {*plan.DEAD_LETTERS.values()})
    placed = [each for each in placed if each.message in sent_ms and each.partition is not None]
    by_queue = _grouped([*placed, *index.of("trimmed")], lambda e: (e.topic, e.partition))
    for events in by_queue.values():
        newest_ms = -math.inf
        for event in sorted(events, key=lambda event: (event.offset, event.kind != "trimmed")):
            if event.kind != "trimmed":
                newest_ms = max(newest_ms, sent_ms[event.message])
            elif event.at_ms - newest_ms < plan.RETENTION_MS - _RETENTION_PRECISION_MS:
                yield Anomaly("expired early", event)


def _grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
