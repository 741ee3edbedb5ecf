"""What front ends give to work queues, and get from them."""

from enum import IntEnum
from typing import NamedTuple

from siltmq._records.batch import Batch

Partition = tuple[str, int]
"""A topic's name and an index."""
Headers = list[tuple[bytes, bytes | None]]

EARLIEST_IF_WHOLE = "earliest_if_whole"
"""RocketMQ's start: at a partition's first message if it is still there, and else at its last."""


class Verdict(IntEnum):
    """The numbers are Kafka's."""

    GAP = 0
    ACCEPT = 1
    RELEASE = 2
    REJECT = 3
    RENEW = 4


class Receiver(NamedTuple):
    """For traces."""

    name: str = ""
    host: str = ""


class Opening(NamedTuple):
    """What a consumer may do if it is the first of its group."""

    may_create: bool = False
    start: str | None = None
    """In place of `share.auto.offset.reset`."""


class Acknowledgement(NamedTuple):
    start: int
    end: int
    verdict: Verdict


class Span(NamedTuple):
    start: int
    end: int
    deliveries: int


class Acquired(NamedTuple):
    """The batches may hold other records too, and the ranges may hold gaps."""

    batches: list[Batch]
    ranges: list[Span]


class Delivery(NamedTuple):
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers
    deliveries: int
    """With this one."""
    receipt: str
    leased_until_ms: int


class Progress(NamedTuple):
    """Of one group in one partition. Without a leader, all that follows `start_offset` is -1."""

    topic: str
    partition: int
    start_offset: int
    """All before it is done."""
    next_offset: int = -1
    """Nothing from here on has been delivered."""
    end_offset: int = -1
    leased: int = -1
    waiting: int = -1
    dying: int = -1

    @property
    def lag(self) -> int:
        """The offsets that are not done."""
        if self.end_offset < 0:
            return -1
        return self.leased + self.waiting + self.dying + max(0, self.end_offset - self.next_offset)


class DeadLetter(NamedTuple):
    id: str
    """Its partition and offset in the dead-letter topic."""
    timestamp: int
    """When it was put there."""
    key: bytes | None
    value: bytes | None
    headers: Headers
    """The message's own."""
    topic: str
    partition: int
    offset: int
    deliveries: int
    reason: str


class Resent(NamedTuple):
    resent: int = 0
    republished: int = 0
    missing: int = 0
    """Their originals are gone, so they stay where they are."""
    is_complete: bool = True
    """If not, some must wait for the group to catch up, or for a leader: ask again later."""
