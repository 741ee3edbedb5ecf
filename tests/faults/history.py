"""What clients were told during a test, and a check of that against what the broker holds."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

Queue = tuple[str, int]
"""A topic and a partition."""


class Message(NamedTuple):
    producer: int | str
    number: int
    """Rises with each message that the producer sends."""


class Sighting(NamedTuple):
    queue: Queue
    offset: int | None
    """librdkafka gives none when it learns of a batch's success only from the next one's."""
    message: Message


class Anomaly(NamedTuple):
    kind: str
    detail: object


@dataclass
class History:
    sent: dict[Message, Queue] = field(default_factory=dict)
    acknowledged: list[Sighting] = field(default_factory=list)
    consumed: list[Sighting] = field(default_factory=list)
    """In the order in which the one consumer of each queue saw them."""
    committed: dict[Queue, int] = field(default_factory=dict)
    """The highest group offsets whose commit was acknowledged."""
    unordered: set[Message] = field(default_factory=set)
    """Those that may be stored after later ones of their producer, such as delayed ones."""
    topics_with_gaps: set[str] = field(default_factory=set)
    """Those in which markers or held messages take offsets too."""


def anomalies(history: History, stored: list[Sighting], offsets: dict[Queue, int]) -> list[Anomaly]:
    """`stored` is the whole of every queue in order, and `offsets` the group's, after the test."""
    return [
        *_in_the_log(history, stored),
        *_in_what_was_told(history, stored),
        *_in_the_group(history, stored, offsets),
    ]


def successors(stored):
    """By a message's queue and offset, the offset of the next message."""
    return {
        (queue, before.offset): after.offset
        for queue, sightings in _by_queue(stored).items()
        for before, after in pairwise(sightings)
    }


def skips(consumed, successors):
    """A consumer may go back after a rebalance, but never jump ahead."""
    for queue, sightings in _by_queue(consumed).items():
        for before, after in pairwise(sightings):
            if after.offset > successors.get((queue, before.offset), before.offset + 1):
                yield Anomaly("skipped", after)


def _in_the_log(history, stored):
    for message, copies in Counter(each.message for each in stored).items():
        if copies > 1:
            yield Anomaly("duplicated", message)
    for sightings in _by_queue(stored).values():
        newest = {}
        for position, each in enumerate(sightings):
            producer, number = each.message
            if history.sent.get(each.message) != each.queue:
                yield Anomaly("never sent there", each)
            if each.offset != position and each.queue[0] not in history.topics_with_gaps:
                yield Anomaly("offsets not consecutive", each)
            if each.message in history.unordered:
                continue
            if number < newest.get(producer, 0):
                yield Anomaly("reordered", each)
            newest[producer] = number


def _in_what_was_told(history, stored):
    held = {*stored, *(each._replace(offset=None) for each in stored)}
    yield from (Anomaly("lost", each) for each in history.acknowledged if each not in held)
    yield from (Anomaly("seen and gone", each) for each in history.consumed if each not in held)
    first_seen = {}
    for each in (*history.acknowledged, *history.consumed, *stored):
        first = first_seen.setdefault((each.queue, each.offset), each.message)
        if first != each.message and each.offset is not None:
            yield Anomaly("two values at one offset", each)
    yield from skips(history.consumed, successors(stored))


def _in_the_group(history, stored, offsets):
    ends = Counter(each.queue for each in stored)
    for queue, offset in history.committed.items():
        if offsets.get(queue, -1) < offset:
            yield Anomaly("commit lost", (queue, offset))
    for queue, offset in offsets.items():
        if offset > ends[queue]:
            yield Anomaly("commit past the end", (queue, offset))


def _by_queue(sightings):
    groups = defaultdict(list)
    for each in sightings:
        groups[each.queue].append(each)
    return groups
