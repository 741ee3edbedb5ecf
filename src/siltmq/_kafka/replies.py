"""One connection's requests in flight, whose replies leave in the order of the requests."""

import asyncio
import struct
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import perf_counter

from siltmq._kafka.api import Api, Reply
from siltmq._kernels.stopwatch import PhaseTimes, Stopwatch
from siltmq._records.file_slice import FileSlice
from siltmq._serving.link import Link
from siltmq._serving.outbox import Piece

HEADER = struct.Struct(">ii")
FLEXIBLE_HEADER = struct.Struct(">iix")
SIZE_BYTES = 4


@dataclass(slots=True)
class InFlight:
    """A request, or some Produce requests that arrived together."""

    api: Api
    reply: asyncio.Future[Reply]
    stopwatch: Stopwatch
    size_bytes: int
    request_count: int = 1
    header: struct.Struct | None = None
    """None if the reply has its headers already."""
    correlation_id: int = 0


class Replies:
    __slots__ = ("_link", "_on_ended", "_request_times", "in_flight", "in_flight_bytes")

    def __init__(
        self, link: Link, request_times: Mapping[str, PhaseTimes], on_ended: Callable[[], None]
    ) -> None:
        """`on_ended` is called once the link is closed and the last request has ended."""
        self.in_flight: deque[InFlight] = deque()
        self.in_flight_bytes = 0
        self._link = link
        self._request_times = request_times
        self._on_ended = on_ended

    def expect(self, request: InFlight) -> None:
        if not self.in_flight:
            request.reply.add_done_callback(self._on_first_done)
        self.in_flight.append(request)
        self.in_flight_bytes += request.size_bytes

    def abandon(self) -> None:
        """The client has left. What changes anything runs to its end."""
        for request in self.in_flight:
            if request.api.only_reads:
                request.reply.cancel()
        if not self.in_flight:
            self._on_ended()

    def _on_first_done(self, _: object) -> None:
        link = self._link
        self._send_ready()
        if self.in_flight:
            self.in_flight[0].reply.add_done_callback(self._on_first_done)
        elif not link.is_open:
            self._on_ended()
        if not link.is_reading:
            if not self.in_flight:  # Kafka would read the next request only now
                link.ready_s = perf_counter()
            link.serve()

    def _send_ready(self) -> None:
        """Send, in one write, the replies that are ready and have none unready before them."""
        link, in_flight = self._link, self.in_flight
        pieces: list[Piece] = []
        has_slices, failure = False, None
        while in_flight and in_flight[0].reply.done():
            request = in_flight.popleft()
            reply, header = request.reply, request.header
            self.in_flight_bytes -= request.size_bytes
            if reply.cancelled() or (failure := reply.exception() or failure):
                continue
            request.stopwatch.stop(self._request_times[request.api.name], request.request_count)
            body = reply.result()
            parts: list[Piece] = [body] if isinstance(body, bytes) else body
            if header:
                size = header.size - SIZE_BYTES + sum(map(len, parts))
                pieces.append(header.pack(size, request.correlation_id))
                has_slices |= FileSlice in map(type, parts)
            pieces += parts
        if pieces and link.is_open and not link.transport.is_closing():
            link.outbox.send(pieces, has_slices)
        if failure:
            link.fail(failure)
