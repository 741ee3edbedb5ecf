"""Groups that are behind, and whose doing that is: their own, the broker's, or a limit's."""

from collections.abc import Iterator
from math import inf

from siltmq._broker.access.names import tenant_of
from siltmq._broker.doctor.evidence import WINDOW_S, Crowd, Evidence, GroupEvidence, Probe, Throttle
from siltmq._broker.doctor.figures import (
    argument,
    counted,
    duration,
    listed,
    named,
    number,
    percent,
    size,
)
from siltmq._broker.doctor.report import Cause, Finding, about
from siltmq._broker.doctor.rules.loop import busy_spell
from siltmq._broker.doctor.rules.topics import growing

LEAST_LAG = 100
LEAST_PARTITION_LAG = 10
"""The markers of transactions leave a little lag in each partition, which nobody will read."""
TRAILING_S = 0.25
BEHIND_S = 2.0
"""These two are for how long a message had waited when the group last committed without it."""
BACKLOG_S = 10
"""The lag in seconds of reading. Clients commit every 5 s, so half of this means nothing."""
CATCH_UP_S = 30
STALLED_S = 45
"""Kafka Streams commits only every 30 s."""
LEAST_ABANDONED_LAG = 1000

NEAR_CAPACITY = 0.25
"""A group that reads this share of what the probe got is waiting for the broker."""
SLOW_PROBE_S = 0.01
LEAST_HELD_S = 2.0
HELD_SHARE = 0.25
STILL_HELD_S = 10

LEAST_IDLE_MEMBERS = 2
"""One is a standby, unless the group is behind."""
LEAST_TRAFFIC_MESSAGES = 100


def is_behind(group: GroupEvidence) -> bool:
    if group.lag < LEAST_LAG or group.worst_lag < LEAST_PARTITION_LAG:
        return False
    was_behind = group.waited_s >= BEHIND_S
    if group.read_per_s:
        is_much = group.backlog / group.read_per_s >= BACKLOG_S
        return was_behind and is_much and _catch_up_s(group) >= CATCH_UP_S
    if not group.members:
        return was_behind and group.backlog >= LEAST_ABANDONED_LAG
    return _has_stalled(group)


def _has_stalled(group: GroupEvidence) -> bool:
    """Its members did not move while they were watched, but they may just commit seldom."""
    if min(group.oldest_s, group.committed_s_ago) >= STALLED_S:
        return True
    if not group.written_per_s:
        return group.waited_s >= TRAILING_S
    # Old timestamps may be those of a replay, and then say nothing of how long a message waited.
    has_committed = group.committed_s_ago < group.watched_s
    return group.waited_s >= BEHIND_S and (has_committed or group.oldest_s <= WINDOW_S)


def _catch_up_s(group: GroupEvidence) -> float:
    gain_per_s = group.read_per_s - group.written_per_s
    return group.backlog / gain_per_s if gain_per_s > 0 else inf


def consumers(evidence: Evidence) -> Iterator[Finding]:
    """Each group that is behind gets one cause."""
    held = {t.tenant for t in _limits(evidence) if t.direction == "fetch" and _is_on(t)}
    busy_nodes = {node.node for node in evidence.nodes if busy_spell(node)}
    crowds = {crowd.group: crowd for crowd in evidence.crowds}
    behind = [each for each in evidence.groups if is_behind(each)]
    for group in behind:
        if tenant_of(group.group) in held:
            continue
        if group.probe and _waits_for_broker(group, group.probe, busy_nodes):
            yield _slow_broker(group, group.probe)
        elif crowd := crowds.get(group.group):
            yield _crowded(crowd, group.topic, list(_standing(group)))
        else:
            yield _slow_consumer(group)
    written = {topic.name: topic.messages for topic in evidence.topics}
    for name in sorted(crowds.keys() - {group.group for group in behind}):
        crowd = crowds[name]
        topic = max(crowd.topics, key=lambda topic: written.get(topic, 0))
        is_used = written.get(topic, 0) >= LEAST_TRAFFIC_MESSAGES
        if is_used and crowd.members - crowd.partitions >= LEAST_IDLE_MEMBERS:
            traffic = f"The topic lately took {counted(written[topic], 'message')}."
            yield _crowded(crowd, topic, [traffic])


def _waits_for_broker(group: GroupEvidence, probe: Probe, busy_nodes: set[int]) -> bool:
    is_slow = probe.took_s >= SLOW_PROBE_S or probe.node in busy_nodes
    is_near = group.read_per_s * probe.took_s >= NEAR_CAPACITY * probe.messages > 0
    return probe.has_failed or (is_slow and is_near)


def _standing(group: GroupEvidence) -> Iterator[str]:
    yield (
        f"It is {counted(group.lag, 'message')} behind. Partition {group.worst_partition} has"
        f" {number(group.worst_lag)} of them, and its oldest is {duration(group.oldest_s)} old."
    )
    if group.sampled < 1:
        yield f"These figures cover only {percent(group.sampled)} of the topic's partitions."
    if group.unstarted:
        yield f"{number(group.unstarted)} more wait in partitions where it has yet to commit."
    watched = f"In {duration(round(group.watched_s, 1))} of watching"
    if not group.read_per_s:
        still = f"{watched} it did not move, while {number(group.written_per_s)} a second came in."
        commit = f" Its last commit was {duration(group.committed_s_ago)} ago."
        yield still if group.is_share else still + commit  # a work queue has no commits
        return
    left_s = _catch_up_s(group)
    outlook = "it will never catch up" if left_s == inf else f"it needs {duration(left_s)} more"
    yield (
        f"{watched} it read {number(group.read_per_s)} a second, while"
        f" {number(group.written_per_s)} came in, so {outlook}."
    )


def _probed(probe: Probe) -> str:
    if probe.has_failed:
        return f"The broker itself failed to read that backlog within {duration(probe.took_s)}."
    speed = "within a millisecond"  # the loop's clock is no finer
    if probe.took_s > 0.001:
        speed = f"in {duration(probe.took_s)}, or {number(probe.messages / probe.took_s)} a second"
    return (
        f"The broker read {counted(probe.messages, 'message')} of that backlog"
        f" ({size(probe.size_bytes)}) {speed}."
    )


def _slow_broker(group: GroupEvidence, probe: Probe) -> Finding:
    return Finding(
        cause=Cause.SLOW_BROKER,
        severity="warning",
        node=probe.node,
        **about(group.topic, group.group),
        summary=f"Group {named(group.group)} is behind in {named(group.topic)} because the broker"
        " is slow to deliver, and not because of its consumers.",
        evidence=[*_standing(group), _probed(probe)],
        remedy=f"Faster consumers won't help. See the findings about node {probe.node}, which its"
        " operator gets: cold reads, a saturated disk or loop, or a fault. Larger fetches"
        " (max.partition.fetch.bytes) make more of each read.",
    )


def _slow_consumer(group: GroupEvidence) -> Finding:
    names = f"Group {named(group.group)}", named(group.topic)
    show = f"`siltmq group show {argument(group.group)}`"
    if group.read_per_s:
        summary = "{} reads {} too slowly. The broker could deliver more.".format(*names)
        remedy = f"Make each message's handling faster. {_more_members(group)}"
    elif group.members:
        summary = "{} has members, but has stopped moving in {}.".format(*names)
        remedy = f"See whether its consumers hang, fail at one message, or don't commit: {show}."
    else:
        summary = "{} was behind in {}, and now has no consumer there.".format(*names)
        remedy = f"Start its consumers again; {show} follows their progress."
    return Finding(
        cause=Cause.SLOW_CONSUMER,
        severity="warning",
        **about(group.topic, group.group),
        summary=summary,
        evidence=[*_standing(group), *([_probed(group.probe)] if group.probe else [])],
        remedy=f"{remedy} To give up the backlog, stop the group and run `siltmq group reset"
        f" {argument(group.group, group.topic)} --to end`.",
    )


def _more_members(group: GroupEvidence) -> str:
    if group.is_share or not group.members:
        return "Or start more consumers."
    has = f"{counted(group.members, 'member')} for {counted(group.partitions, 'partition')}"
    if group.members < group.partitions:
        return f"Or start more consumers: it has {has}."
    return (
        f"It has {has}, so more consumers need more partitions: `siltmq topic alter"
        f" {argument(group.topic)} --partitions N`."
    )


def _crowded(crowd: Crowd, topic: str, more_evidence: list[str]) -> Finding:
    return Finding(
        cause=Cause.TOO_FEW_PARTITIONS,
        severity="warning",
        **about(topic, crowd.group),
        summary=f"Topic {named(topic)} has too few partitions for group {named(crowd.group)}.",
        evidence=[
            f"The group has {crowd.members:,} members for {counted(crowd.partitions, 'partition')}"
            f" of {listed(map(named, crowd.topics))}, which leaves"
            f" {crowd.members - crowd.partitions:,} idle.",
            *more_evidence,
        ],
        remedy=f"{growing(topic, crowd.members)} If order doesn't matter, a share group can use"
        " any number of members.",
    )


def _limits(evidence: Evidence) -> list[Throttle]:
    return [
        each
        for each in evidence.throttles
        if each.held_s >= max(LEAST_HELD_S, HELD_SHARE * each.lasted_s)
    ]


def _is_on(throttle: Throttle) -> bool:
    return throttle.ended_s_ago < STILL_HELD_S


def rate_limits(evidence: Evidence) -> Iterator[Finding]:
    """A tenant's longest spell in each direction, on whichever node."""
    spells = sorted(_limits(evidence), key=lambda each: each.held_s)
    for held in {(each.tenant, each.direction): each for each in spells}.values():
        is_fetch = held.direction == "fetch"
        quota = "consumer_byte_rate" if is_fetch else "producer_byte_rate"
        when = "just now" if _is_on(held) else f"until {duration(round(held.ended_s_ago))} ago"
        limit = f"The tenant has no such rate, so the limit is a client quota, {quota}."
        remedy = f"Raise or remove the quota {quota}, with Kafka's AlterClientQuotas."
        if held.bytes_per_s is not None:
            limit = f"Its {held.direction} rate is limited to {size(held.bytes_per_s)}/s."
            remedy = (
                f"An administrator can raise it: `siltmq tenant set {held.tenant}"
                f" --{held.direction}-rate RATE`. Compressed messages count for less."
            )
        yield Finding(
            cause=Cause.RATE_LIMIT,
            severity="warning",
            tenant=held.tenant,
            summary=f"The {'consumers' if is_fetch else 'producers'} of tenant {held.tenant} are"
            " held by its own limit. Neither they nor the broker are slow.",
            evidence=[
                f"They were held for {duration(held.held_s)} of {duration(held.lasted_s)}, {when}.",
                limit,
            ],
            remedy=remedy,
        )
