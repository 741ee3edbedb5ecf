"""Fetches in a session, and fails unless each batch comes once, whole and in order."""

import struct
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from math import inf

from crc32c import crc32c

from bench.errors import BenchError
from bench.raw.connection import FETCH, NO_TAGS, Connection, Reply, length, request, text
from bench.raw.entries import CHECKED_FROM
from bench.raw.stream import Stream

# As for Kafka's Java consumer.
_WAIT_MS, _FETCH_BYTES, _PARTITION_BYTES = 500, 50 * 2**20, 2**20

_PATIENCE_SECONDS = 60
_IDLE_SECONDS = 0.0005
_OPENING_EPOCH, _CLOSING_EPOCH = 0, -1

_FETCH_HEAD = struct.Struct(">iiiixii")  # replica, wait, fewest and most bytes, session, epoch
_FETCH_TAIL = length(0) + text("") + NO_TAGS  # nothing to forget, no rack
_TO_FETCH = struct.Struct(">iiqiqix")  # partition, epoch, offset, last epoch, start, most bytes
_REPLY_HEAD = struct.Struct(">4xhi")  # error, session
_FETCHED = struct.Struct(">ihq21x")  # partition, error, end; no aborted transactions
_BATCH_HEAD = struct.Struct(">qi5xI22xq")  # offset, length, CRC, producer id
_LENGTH_COUNTS_FROM = 12

_Batch = tuple[int, int, int, memoryview]  # queue, producer id, CRC, what the CRC covers


class Consumer:
    """`streams` are all that write to `queues`. To read only some laps, there must be just one."""

    def __init__(
        self,
        connection: Connection,
        streams: Sequence[Stream],
        queues: Sequence[int] | None = None,
        *,
        first_lap: int = 0,
        end_lap: int | None = None,
        fetch_bytes: int = _FETCH_BYTES,
    ) -> None:
        self.last_arrival = 0.0
        self._connection = connection
        self._streams = {stream.producer_id: stream for stream in streams}
        self._shape = shape = streams[0].shape
        self._end_lap = inf if end_lap is None else end_lap
        self._fetch_bytes = fetch_bytes
        queues = range(shape.queues) if queues is None else queues
        self._offsets = dict.fromkeys(queues, first_lap * shape.batch_messages)
        self._writers = {
            queue: [stream for stream in streams if queue in stream.queues] for queue in queues
        }
        self._next_laps = {
            (stream.producer_id, queue): first_lap
            for queue, writers in self._writers.items()
            for stream in writers
        }
        self._queues_by_stream = [
            (stream, sum(queue in stream.queues for queue in queues)) for stream in streams
        ]
        self._first_queues = {
            shape.topic(number): number * shape.partitions
            for number in {queue // shape.partitions for queue in queues}
        }
        self._batches_read = first_lap * len(queues)  # or skipped
        self._session, self._epoch = 0, _OPENING_EPOCH
        self._moved: list[int] = []  # queues whose offsets the session doesn't know yet
        self._is_asking = False

    def verify(self) -> None:
        """Read the rest, and check that each queue ends there. Nothing may be writing."""
        self.close_session()  # so that the first reply tells every queue's end
        self.ask(wait_ms=0)
        self.receive(is_complete=True)
        sum(self.read())
        self.close_session()

    def read(self, is_writing: Callable[[], bool] = bool) -> Iterator[int]:
        """Until it has all that is written; yields the number of messages in each fetch."""
        progress_time = time.monotonic()
        while is_writing() or self._is_behind():
            if not self._is_behind():
                time.sleep(_IDLE_SECONDS)
                continue
            self.ask()
            yield self.receive()
            if time.monotonic() - max(progress_time, self.last_arrival) > _PATIENCE_SECONDS:
                raise BenchError(f"{self._shape.name} serves no more of its messages")

    def ask(self, wait_ms: int = _WAIT_MS) -> None:
        """Send a fetch, unless one is on its way."""
        if not self._is_asking:
            self._send(self._moved if self._session else self._offsets, wait_ms, self._epoch)
            self._moved, self._is_asking = [], True

    def receive(self, *, is_complete: bool = False) -> int:
        """As the Java client does, it asks for more before it checks what has come."""
        reply, before = self._connection.receive_reply(), self._batches_read
        self._is_asking = False
        error, self._session = reply.read(_REPLY_HEAD)
        if error:
            raise BenchError(f"a fetch from {self._shape.name} gave error {error}")
        self._epoch = self._epoch + 1 if self._session else _OPENING_EPOCH
        batches = self._cut_reply(reply, is_complete)
        if self._is_behind():
            self.ask()
        self._check(batches)
        if batches:
            self.last_arrival = time.monotonic()
        return (self._batches_read - before) * self._shape.batch_messages

    def close_session(self) -> None:
        while self._is_asking:
            self.receive()
        if self._session:
            self._send((), 0, _CLOSING_EPOCH)
            self._connection.receive_reply()
        self._session, self._epoch = 0, _OPENING_EPOCH

    def unread_batches(self) -> int:
        due = sum(min(each.laps, self._end_lap) * queues for each, queues in self._queues_by_stream)
        return int(due - self._batches_read)

    def _is_behind(self) -> bool:
        return self.unread_batches() > 0

    def _send(self, queues: Iterable[int], wait_ms: int, epoch: int) -> None:
        partitions, offsets, topics = self._shape.partitions, self._offsets, []
        for number, members in groupby(sorted(queues), lambda queue: queue // partitions):
            wanted = [
                _TO_FETCH.pack(queue % partitions, -1, offsets[queue], -1, -1, _PARTITION_BYTES)
                for queue in members
            ]
            name = text(self._shape.topic(number))
            topics.append(b"".join((name, length(len(wanted)), *wanted, NO_TAGS)))
        head = _FETCH_HEAD.pack(-1, wait_ms, 1, self._fetch_bytes, self._session, epoch)
        self._connection.send_bytes(request(FETCH, head, length(len(topics)), *topics, _FETCH_TAIL))

    def _cut_reply(self, reply: Reply, is_complete: bool) -> list[_Batch]:
        batches: list[_Batch] = []
        for _ in range(reply.length()):
            first_queue = self._first_queues[reply.text()]
            for _ in range(reply.length()):
                partition, error, end_offset = reply.read(_FETCHED)
                queue = first_queue + partition
                if error or (is_complete and end_offset != self._written(queue)):
                    raise BenchError(
                        f"{self._shape.describe(queue)} should end at {self._written(queue)},"
                        f" and gave error {error} and end {end_offset}"
                    )
                if size_bytes := reply.length():
                    self._cut_partition(queue, reply.take(size_bytes), batches)
                reply.skip_no_tags()
            reply.skip_no_tags()
        return batches

    def _cut_partition(self, queue: int, data: memoryview, batches: list[_Batch]) -> None:
        count, due_offset, start = self._shape.batch_messages, self._offsets[queue], 0
        while start + _BATCH_HEAD.size <= len(data):
            offset, size_bytes, crc, producer_id = _BATCH_HEAD.unpack_from(data, start)
            end = start + _LENGTH_COUNTS_FROM + size_bytes
            if end > len(data):  # Kafka may add a part of the next batch
                break
            if offset != due_offset:
                name = self._shape.describe(queue)
                raise BenchError(f"{name} gave offset {offset} in place of {due_offset}")
            batches.append((queue, producer_id, crc, data[start + CHECKED_FROM : end]))
            self._batches_read += offset < self._end_lap * count
            due_offset, start = offset + count, end
        if start:
            self._offsets[queue] = due_offset
            self._moved.append(queue)

    def _check(self, batches: Iterable[_Batch]) -> None:
        """Each has the bytes, by their CRC, of the next batch that its producer sent there."""
        for queue, producer_id, crc, checked in batches:
            lap = self._next_laps.get((producer_id, queue))
            if lap is None:
                raise BenchError(f"{self._shape.describe(queue)} has a stranger's batch")
            if not crc == crc32c(checked) == self._streams[producer_id].checksum(queue, lap):
                raise BenchError(f"batch {lap} of {self._shape.describe(queue)} is wrong")
            self._next_laps[producer_id, queue] = lap + 1

    def _written(self, queue: int) -> int:
        return sum(stream.messages_each for stream in self._writers[queue])
