"""Creates a stream's topics, writes it, and checks every answer and every stored byte."""

import struct
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from bench.pinned import BenchError
from bench.raw.connection import (
    CREATE_TOPICS,
    DELETE_TOPICS,
    FETCH,
    INT16,
    INT32,
    LIST_OFFSETS,
    PRODUCE,
    Connection,
    array,
    request,
    text,
)
from bench.raw.stream import Stream

EARLIEST = -2

# As for Kafka's Java producer.
_REQUEST_BYTES = 2**20
_REQUESTS_IN_FLIGHT = 5

_QUEUES_PER_REQUEST = 1000
_FETCH_BYTES = 8 * 2**20
_TIMEOUT_MS = 300_000
_LEADER_PATIENCE_SECONDS = 120

_NEW_TOPIC = struct.Struct(">ihi")  # partitions, replicas, no assignments
_PRODUCE_HEAD = struct.pack(">hhi", -1, -1, _TIMEOUT_MS)  # no transaction, acks=all
_TO_APPEND = struct.Struct(">ii")  # partition, size
_APPENDED = struct.Struct(">ihqq")  # partition, error, first offset, time
_FETCH_HEAD = struct.pack(">iiiib", -1, 0, 0, _FETCH_BYTES, 0)  # no replica, no waiting
_TO_FETCH = struct.Struct(">iqi")  # partition, offset, most bytes
_FETCHED = struct.Struct(">ihqqi")  # partition, error, end, stable end, aborted transactions
_TO_LIST = struct.Struct(">iq")  # partition, time
_LISTED = struct.Struct(">ihqq")  # partition, error, time, offset


class Write(NamedTuple):
    request: bytes
    batches: int
    first_offset: int


class _Fetched(NamedTuple):
    queue: int
    error: int
    end_offset: int
    data: bytes


class Loader:
    def __init__(self, connection: Connection, stream: Stream) -> None:
        self._connection = connection
        self._stream = stream
        self._shape = stream.shape

    def create_topics(self) -> None:
        shape = self._shape
        settings = array([text(name) + text(value) for name, value in shape.topic_settings.items()])
        each = _NEW_TOPIC.pack(shape.partitions, 1, 0) + settings
        for numbers in _slices(shape.topics, max(1, _QUEUES_PER_REQUEST // shape.partitions)):
            topics = array([text(shape.topic(number)) + each for number in numbers])
            tail = struct.pack(">i?", _TIMEOUT_MS, False)
            reply = self._connection.ask(request(CREATE_TOPICS, topics, tail))
            reply.read(INT32)  # throttle time
            for _ in range(reply.count()):
                name, (error,), reason = reply.text(), reply.read(INT16), reply.text()
                if error:
                    raise BenchError(f"can't create {name}: error {error} {reason}")

    def delete_topics(self) -> None:
        names = array([text(self._shape.topic(number)) for number in range(self._shape.topics)])
        reply = self._connection.ask(request(DELETE_TOPICS, names, INT32.pack(_TIMEOUT_MS)))
        reply.read(INT32)  # throttle time
        for _ in range(reply.count()):
            name, (error,) = reply.text(), reply.read(INT16)
            if error:
                raise BenchError(f"can't delete {name}: error {error}")

    def close(self) -> None:
        self._connection.close()

    def await_leaders(self) -> None:
        """Kafka confirms a topic before it serves its partitions."""
        deadline = time.monotonic() + _LEADER_PATIENCE_SECONDS
        while any(each.error for each in self._fetch(dict.fromkeys(range(self._shape.queues), 0))):
            if time.monotonic() > deadline:
                raise BenchError(f"{self._shape.name} has partitions with no leader")
            time.sleep(0.2)

    def next_laps(self, laps: int) -> Iterator[Write]:
        """The requests that continue the stream. All of them must go to `send`, in order."""
        stream = self._stream
        batches = min(_QUEUES_PER_REQUEST, max(1, _REQUEST_BYTES // stream.batch_bytes))
        for _ in range(laps):
            for queues in _slices(self._shape.queues, batches):
                parts = [_PRODUCE_HEAD]
                topics = list(self._by_topic(queues))
                parts.append(INT32.pack(len(topics)))
                for name, members in topics:
                    parts += (text(name), INT32.pack(len(members)))
                    for queue in members:
                        parts.append(_TO_APPEND.pack(self._partition(queue), stream.batch_bytes))
                        parts.append(stream.batch(queue, stream.laps))
                yield Write(request(PRODUCE, *parts), len(queues), stream.messages_each)
            stream.laps += 1

    def send(self, writes: Iterable[Write]) -> None:
        """Return once each batch is acknowledged, at the offset that is its due."""
        unanswered: deque[Write] = deque()
        for write in writes:
            if len(unanswered) == _REQUESTS_IN_FLIGHT:
                self._check_answer(unanswered.popleft())
            self._connection.send(write.request)
            unanswered.append(write)
        for write in unanswered:
            self._check_answer(write)

    def write(self, laps: int) -> None:
        self.send(self.next_laps(laps))

    def verify(self) -> None:
        """Raise BenchError unless each queue holds what was written to it, and nothing else."""
        for queues in _slices(self._shape.queues, _QUEUES_PER_REQUEST):
            sum(self.read_back(queues))

    def read_back(self, queues: range) -> Iterator[int]:
        """Verify some queues, and yield the number of messages in each fetch."""
        laps_read = dict.fromkeys(queues, 0)
        while laps_read:
            before, all_laps = dict(laps_read), 0
            for fetched in self._fetch(before):
                all_laps += (laps := self._checked_laps(fetched, before[fetched.queue]))
                laps_read[fetched.queue] += laps
                if laps_read[fetched.queue] == self._stream.laps:
                    del laps_read[fetched.queue]
            if laps_read == before:
                raise BenchError(f"{self._name(min(before))} serves no more of its messages")
            yield all_laps * self._shape.batch_messages

    def seek(self, queue: int, lap: int) -> None:
        """Find a batch by its time and fetch it."""
        offset = self.offset_at(queue, self._stream.timestamp(lap))
        (fetched,) = self._fetch({queue: lap}, self._stream.batch_bytes)
        if offset != lap * self._shape.batch_messages or not self._checked_laps(fetched, lap):
            raise BenchError(f"a seek in {self._name(queue)} to batch {lap} gave offset {offset}")

    def offset_at(self, queue: int, timestamp: int) -> int:
        topic = text(self._topic(queue)) + array([_TO_LIST.pack(self._partition(queue), timestamp)])
        reply = self._connection.ask(request(LIST_OFFSETS, INT32.pack(-1), array([topic])))
        reply.count(), reply.text(), reply.count()
        _, error, _, offset = reply.read(_LISTED)
        if error:
            raise BenchError(f"a seek in {self._name(queue)} gave error {error}")
        return offset

    def _check_answer(self, write: Write) -> None:
        reply, answered = self._connection.receive(), 0
        for _ in range(reply.count()):
            topic = reply.text()
            for _ in range(reply.count()):
                partition, error, offset, _ = reply.read(_APPENDED)
                if error or offset != write.first_offset:
                    raise BenchError(
                        f"a write to {topic}/{partition} at offset {write.first_offset}"
                        f" gave error {error} and offset {offset}"
                    )
                answered += 1
        if answered != write.batches:
            raise BenchError(f"{answered} of a request's {write.batches} batches were answered")

    def _fetch(self, laps: Mapping[int, int], most_bytes: int = 2**20) -> Iterator[_Fetched]:
        """Fetch from each queue at its lap."""
        shape, topics, first_queues = self._shape, [], {}
        for name, members in self._by_topic(laps):
            first_queues[name] = first = members[0] - self._partition(members[0])
            wanted = [
                _TO_FETCH.pack(queue - first, laps[queue] * shape.batch_messages, most_bytes)
                for queue in members
            ]
            topics.append(text(name) + array(wanted))
        reply = self._connection.ask(request(FETCH, _FETCH_HEAD, array(topics)))
        reply.read(INT32)  # throttle time
        for _ in range(reply.count()):
            first = first_queues[reply.text()]
            for _ in range(reply.count()):
                partition, error, end_offset, _, _ = reply.read(_FETCHED)
                yield _Fetched(first + partition, error, end_offset, reply.take(reply.count()))

    def _checked_laps(self, fetched: _Fetched, first_lap: int) -> int:
        stream, (queue, error, end_offset, data) = self._stream, fetched
        if error or end_offset != stream.messages_each:
            raise BenchError(
                f"{self._name(queue)} should end at {stream.messages_each},"
                f" and gave error {error} and end {end_offset}"
            )
        laps = len(data) // stream.batch_bytes  # Kafka may add a part of the next batch
        for index in range(laps):
            if not stream.is_at(data, index * stream.batch_bytes, queue, first_lap + index):
                raise BenchError(f"batch {first_lap + index} of {self._name(queue)} is wrong")
        return laps

    def _by_topic(self, queues: Iterable[int]) -> Iterator[tuple[str, list[int]]]:
        partitions = self._shape.partitions
        for number, members in groupby(queues, lambda queue: queue // partitions):
            yield self._shape.topic(number), list(members)

    def _topic(self, queue: int) -> str:
        return self._shape.topic(queue // self._shape.partitions)

    def _partition(self, queue: int) -> int:
        return queue % self._shape.partitions

    def _name(self, queue: int) -> str:
        return f"{self._topic(queue)}/{self._partition(queue)}"


def _slices(count: int, size: int) -> Iterator[range]:
    return (range(start, min(count, start + size)) for start in range(0, count, size))
