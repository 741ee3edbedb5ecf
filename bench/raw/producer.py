"""Sends a stream's requests with `acks=all`, and checks every answer."""

import struct
from collections import deque
from collections.abc import Iterable, Sequence

from bench.errors import BenchError
from bench.raw.connection import Connection, check
from bench.raw.stream import Shape, Stream, Write

_REQUESTS_IN_FLIGHT = 5  # as for Kafka's Java producer

# A partition's answer has this size unless it has an error.
_APPENDED = struct.Struct(">ihq19x")  # partition, error, first offset
_OUTCOME = struct.Struct(">4xhq19x")  # the same without the partition


def idempotent_stream(connection: Connection, shape: Shape, queues: Sequence[int]) -> Stream:
    reply = connection.ask("init_producer_id", 5, transaction_timeout=60_000)
    check("get a producer id", reply)
    return Stream(shape, queues, reply.producer_id)


class Producer:
    def __init__(self, connection: Connection, stream: Stream, *, is_alone: bool = True) -> None:
        """One that `is_alone` in its queues knows the offset that each batch must get."""
        self.stream = stream
        self._connection = connection
        self._is_alone = is_alone
        self._unanswered: deque[Write] = deque()

    def write(self, laps: int) -> None:
        self.send_all(self.stream.next_laps(laps))

    def send_all(self, writes: Iterable[Write]) -> None:
        for write in writes:
            self.send(write)
        self.flush()

    def send(self, write: Write) -> None:
        if len(self._unanswered) == _REQUESTS_IN_FLIGHT:
            self._check_answer(self._unanswered.popleft())
        self._connection.send_bytes(write.request)
        self._unanswered.append(write)

    def flush(self) -> None:
        while self._unanswered:
            self._check_answer(self._unanswered.popleft())

    def _check_answer(self, write: Write) -> None:
        reply, answered = self._connection.receive_reply(), 0
        for _ in range(reply.length()):
            topic, count = reply.text(), reply.length()
            rows = reply.take(count * _APPENDED.size)
            if not all(self._is_due(write, *each) for each in {*_OUTCOME.iter_unpack(rows)}):
                partition, error, offset = next(
                    row for row in _APPENDED.iter_unpack(rows) if not self._is_due(write, *row[1:])
                )
                raise BenchError(
                    f"a write to {topic}/{partition} of message {write.first_number}"
                    f" gave error {error} and offset {offset}"
                )
            reply.skip_no_tags()
            answered += count
        if answered != write.batches:
            raise BenchError(f"{answered} of a request's {write.batches} batches were answered")

    def _is_due(self, write: Write, error: int, offset: int) -> bool:
        least = write.first_number
        return not error and (offset == least if self._is_alone else offset >= least)
