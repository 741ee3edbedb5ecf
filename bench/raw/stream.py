"""One producer's messages: the requests that carry them, and the checksum of every batch."""

import struct
import time
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bench.raw.connection import NO_TAGS, PRODUCE, length, request, text
from bench.raw.entries import NO_PRODUCER, Entries, blank_batch, stamp

_REQUEST_BYTES = 2**20  # as for Kafka's Java producer
_PRODUCE_HEAD = struct.pack(">xhi", -1, 300_000)  # no transaction, acks=all, the timeout
_HOUR_MS = 3_600_000


@dataclass(frozen=True)
class Shape:
    """Queues are numbered through all of the topics."""

    name: str
    partitions: int
    message_bytes: int
    batch_messages: int
    request_batches: int = 1000  # at most
    topics: int = 1
    keyed: bool = False
    topic_settings: Mapping[str, str] = field(default_factory=dict)

    @property
    def queues(self) -> int:
        return self.topics * self.partitions

    def topic(self, number: int) -> str:
        return self.name if self.topics == 1 else f"{self.name}-{number}"

    def describe(self, queue: int) -> str:
        return f"{self.topic(queue // self.partitions)}/{queue % self.partitions}"

    def laps_for(self, payload_bytes: float) -> int:
        lap_bytes = self.queues * self.batch_messages * self.message_bytes
        return max(1, round(payload_bytes / lap_bytes))


class Write(NamedTuple):
    request: bytes
    batches: int
    first_number: int  # of each batch's messages, among those of this stream in that queue


class Stream:
    """Written in laps: a lap gives each queue one batch, and is a millisecond after the last."""

    def __init__(
        self,
        shape: Shape,
        queues: Sequence[int] | None = None,
        producer_id: int = NO_PRODUCER,
        origin_ms: int | None = None,
    ) -> None:
        self.shape = shape
        self.queues = range(shape.queues) if queues is None else queues
        self.producer_id = producer_id
        self.laps = 0  # that have been begun
        self._origin_ms = origin_ms or int(time.time() * 1000) - _HOUR_MS
        self._checksums = array("I")
        self.batch_bytes = len(self._blank(shape.message_bytes))
        most = min(shape.request_batches, max(1, _REQUEST_BYTES // self.batch_bytes))
        self._requests = np.array_split(np.array(self.queues), -(-len(self.queues) // most))
        self._entries: dict[int, Entries] = {}  # by the size of a message

    @property
    def messages_each(self) -> int:
        return self.laps * self.shape.batch_messages

    @property
    def messages(self) -> int:
        return self.messages_each * len(self.queues)

    def timestamp(self, lap: int) -> int:
        return self._origin_ms + lap

    def key(self, queue: int, number: int) -> str:
        place = number % self.shape.batch_messages
        return stamp(queue, number - place, place)

    def checksum(self, queue: int, lap: int) -> int | None:
        """None if there is no such batch."""
        try:
            return self._checksums[lap * len(self.queues) + self.queues.index(queue)]
        except (IndexError, ValueError):
            return None

    def next_laps(self, laps: int, message_bytes: int | None = None) -> Iterator[Write]:
        """The requests that continue the stream. All of them must be sent, in order."""
        entries = self._entries_for(message_bytes or self.shape.message_bytes)
        for _ in range(laps):
            number, time_ms = self.messages_each, self.timestamp(self.laps)
            sequence = -1 if self.producer_id == NO_PRODUCER else number
            self.laps += 1
            for queues in self._requests:
                topics, partitions = np.divmod(queues, self.shape.partitions)
                self._checksums.extend(entries.fill(queues, partitions, number, sequence, time_ms))
                yield Write(self._request(topics, entries), len(queues), number)

    def _request(self, topics: np.ndarray, entries: Entries) -> bytes:
        changes = (topics[1:] != topics[:-1]).nonzero()[0] + 1
        parts: list[bytes | memoryview] = [_PRODUCE_HEAD, length(len(changes) + 1)]
        for start, stop in pairwise([0, *changes.tolist(), len(topics)]):
            name = text(self.shape.topic(topics[start]))
            parts += (name, length(stop - start), entries.view(start, stop), NO_TAGS)
        return request(PRODUCE, *parts, NO_TAGS)

    def _entries_for(self, message_bytes: int) -> Entries:
        if message_bytes not in self._entries:
            blank = self._blank(message_bytes)
            self._entries[message_bytes] = Entries(blank, capacity=len(self._requests[0]))
        return self._entries[message_bytes]

    def _blank(self, message_bytes: int) -> bytes:
        shape = self.shape
        return blank_batch(shape.batch_messages, message_bytes, shape.keyed, self.producer_id)
