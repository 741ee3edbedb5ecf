"""One client's connection: requests in, and replies out in the same order.

As in Kafka, a request starts when the one before is answered. Produce requests alone overlap, so
that those in flight share an fsync. Whenever a request cannot start, the socket is not read.
"""

import asyncio
import logging
import struct
from collections import deque
from time import perf_counter
from typing import NamedTuple, cast

from siltmq._errors import MalformedError, RefusedError
from siltmq._kafka.api import Api, Context, Reply
from siltmq._kafka.apis import produce, sasl_authenticate
from siltmq._kafka.commons import Commons
from siltmq._kafka.dispatch import find_api
from siltmq._kernels.produce_wire import Requests
from siltmq._kernels.stopwatch import Stopwatch
from siltmq._kernels.wire import read_client_id
from siltmq._records.file_slice import FileSlice
from siltmq._records.greeting import GREETING, PEER_API_KEY
from siltmq._serving.encrypted import Adopter, detach
from siltmq._serving.inbox import MIN_REQUEST_BYTES, Inbox
from siltmq._serving.lobby import MAX_REQUEST_BYTES
from siltmq._serving.outbox import Outbox, Piece
from siltmq._tls.secrecy import secrecy_of

log = logging.getLogger(__name__)

_SIZE_BYTES = 4
_REQUEST_HEADER = struct.Struct(">ihhi")
_REPLY_HEADER = struct.Struct(">ii")
_FLEXIBLE_REPLY_HEADER = struct.Struct(">iix")
_API_VERSIONS = 18
_MAX_IN_FLIGHT = 1024
_MAX_IN_FLIGHT_BYTES = 32 << 20
# One read can hold a thousand requests that each inflate for milliseconds.
_TURN_S = 0.02


class _InFlight(NamedTuple):
    reply: asyncio.Future[Reply]
    api: Api
    header: struct.Struct | None
    """None if the reply has its headers already."""
    correlation_id: int
    size: int
    request_count: int
    stopwatch: Stopwatch


class Connection(asyncio.BufferedProtocol):
    def __init__(self, commons: Commons) -> None:
        self._commons = commons
        self._priorities = commons.broker.priorities
        max_bytes = self._max_request_bytes = commons.broker.settings.socket_request_max_bytes
        self.inbox = Inbox(commons.buffers, commons.budget, max_bytes, self.serve_soon)
        self.in_flight: deque[_InFlight] = deque()
        self.reading = True
        self._in_flight_bytes = 0
        self._ready_s = 0.0
        """Since when the next request has been whole, and held up by nothing but the broker."""
        self._running_alone = False
        self._serve_due = False
        self._open = self._was_admitted = False

    @property
    def is_busy(self) -> bool:
        return bool(self.in_flight)

    def is_hoarding(self, half_sent: bool) -> bool:
        holds = self._commons.budget.holds
        first = self.in_flight[0] if self.in_flight else None
        if holds(self.outbox) or (first and holds(first.reply)):
            return True
        parked = self._throttle.is_holding or (first is not None and first.api is not produce.API)
        return holds(self.inbox) and (half_sent or parked or self.outbox.congested)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        commons = self._commons
        self._transport = cast(asyncio.Transport, transport)
        self.outbox = Outbox(
            self._transport, commons.budget, commons.broker.messages.pace, self._resume
        )
        peer, local = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
        self._open = self._was_admitted = bool(peer and local) and commons.admit(self, peer[0])
        if not self._open:
            self._transport.abort()
            return
        self._context = Context(
            broker=commons.broker,
            budget=commons.budget,
            fetch_sessions=commons.fetch_sessions,
            share_sessions=commons.share_sessions,
            host=commons.advertised_host or local[0].removeprefix("::ffff:"),
            port=commons.advertised_port,
            caller=commons.broker.access.anonymous(peer[0]),
            client_host=peer[0],
            client_id="",
        )
        self._login, self._throttle = self._context.login, self._context.throttle
        self._throttle.on_release = self._resume
        self._prepare_login()

    def _prepare_login(self) -> None:
        access, login = self._commons.broker.access, self._login
        login.let_in, login.end = self._let_in, self.close
        self._certificate_name = secrecy_of(self._transport).certificate_name
        if access.is_required:
            self.inbox.confine(MAX_REQUEST_BYTES)

    def _take_certificate(self, name: str) -> None:
        """With the first bytes, since a node's certificate is no attempt to log in."""
        self._certificate_name = None
        if self.inbox.head() != GREETING:
            logins = self._commons.broker.access.logins
            self._login.certified = logins.with_certificate(name, self._context.client_host)
            if self._login.certified:
                self.inbox.confine(None)

    def _let_in(self) -> None:
        self._commons.let_in(self)
        self.inbox.confine(None)

    def connection_lost(self, error: Exception | None) -> None:
        self._open = False
        self.inbox.clear()
        self.outbox.close()
        if self._was_admitted:
            self._context.is_closed = True
            self._login.close()
            self._throttle.close()
            self._commons.share_sessions.disconnect(self._context)
        for request in self.in_flight:
            if request.api.only_reads:
                request.reply.cancel()
        self._send_replies()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self.inbox.buffer()

    def buffer_updated(self, nbytes: int) -> None:
        self._ready_s = perf_counter()
        self.inbox.received(nbytes)
        if self._certificate_name:
            self._take_certificate(self._certificate_name)
        self._serve()

    def resume_writing(self) -> None:
        self.outbox.resume()

    def close(self, reason: str | None = None) -> None:
        if self._open:
            self._open = False
            if reason:
                log.warning("Closing a connection from %s: %s", self._context.client_host, reason)
            self._transport.abort()

    def serve_soon(self) -> None:
        if not self._serve_due:
            self._serve_due = True
            asyncio.get_running_loop().call_soon(self._serve_again)

    def _resume(self) -> None:
        """After a wait that was the client's doing, and so is no time in the queue."""
        self._ready_s = perf_counter()
        self.serve_soon()

    def _serve_again(self) -> None:
        self._serve_due = False
        self._serve()

    def _serve(self) -> None:
        if self._open:
            share = self.outbox.share = self._priorities.share_of(self._context.caller)
            if not self._priorities.scheduler.step(share, self._serve_now, self.serve_soon):
                self._set_reading(False)

    def _serve_now(self) -> None:
        """Start every request that can start, and read on only if none is held up."""
        turn_end = min(perf_counter() + _TURN_S, self._priorities.scheduler.step_ends_s)
        try:
            reading = self._start_all(turn_end)
        except Exception as error:
            self._close_on(error)
            return
        self._set_reading(reading)

    def _set_reading(self, reading: bool) -> None:
        self.inbox.keep()
        if reading != self.reading and self._open:
            self.reading = reading
            (self._transport.resume_reading if reading else self._transport.pause_reading)()

    def _start_all(self, turn_end: float) -> bool:
        """Returns whether to read on."""
        inbox, login = self.inbox, self._login
        while not self._throttle.is_holding:
            # How a login goes decides what may follow it, and how that is framed.
            if login.is_watchful and (self.in_flight or login.has_failed):
                break
            inbox.min_bytes = 0 if login.expects_raw_token else MIN_REQUEST_BYTES
            if (unread := inbox.peek()) is None:
                return inbox.make_room()
            start = self._start_raw_token if login.expects_raw_token else self._start
            if not (size := start(unread, turn_end)):
                return False
            inbox.advance(size)
        return not inbox  # to notice a client that leaves meanwhile

    def _start_raw_token(self, unread: memoryview, turn_end: float) -> int:
        size = _SIZE_BYTES + int.from_bytes(unread[:_SIZE_BYTES])
        stopwatch, api = Stopwatch.paused(), sasl_authenticate.API
        work = sasl_authenticate.answer_raw(self._context, bytes(unread[_SIZE_BYTES:size]))
        reply = asyncio.ensure_future(stopwatch.run(work))
        return self._follow(_InFlight(reply, api, None, 0, size, 1, stopwatch))

    def _start(self, unread: memoryview, turn_end: float) -> int:
        """Start what comes next, if it may start, and return how many bytes that took."""
        size: int
        size, key, version, correlation_id = _REQUEST_HEADER.unpack_from(unread)
        if key == PEER_API_KEY and self._commons.adopt:
            self._hand_over(self._commons.adopt)
            return 0
        if not self._commons.may_serve(self):
            return 0
        api = find_api(key, version)
        if self.outbox.congested or (self.in_flight and not self._may_overlap(api)):
            return 0
        if (began := perf_counter()) > turn_end:
            self.serve_soon()
            return 0
        if self._login.is_watchful:
            self._login.check(api)
        if key in self._throttle.untried_keys:
            self._context.client_id = read_client_id(unread[_SIZE_BYTES:], False)[0]
            if self._throttle.inherit_debt(key):
                return 0
        if api.handle is None:
            requests = Requests(unread, self._max_request_bytes)
            size, count, header = requests.size, len(requests), None
            self._context.client_id = read_client_id(unread[_SIZE_BYTES:], False)[0]
            work = produce.handle_together(self._context, requests, self._allow_overlap)
        else:
            size, count = _SIZE_BYTES + size, 1
            request = unread[_SIZE_BYTES:size]
            flexible = api.flexible_from is not None and version >= api.flexible_from
            self._context.client_id, body_start = read_client_id(request, flexible)
            # A client reads an ApiVersions reply before it knows which versions we speak.
            header = _FLEXIBLE_REPLY_HEADER if flexible and key != _API_VERSIONS else _REPLY_HEADER
            work = api.handle(self._context, request[body_start:], version)
        stopwatch = Stopwatch(self._ready_s, began)
        if isinstance(work, asyncio.Future):
            reply, self._running_alone = work, api is not produce.API
        else:
            rest = self._priorities.scheduler.run(self.outbox.share, stopwatch.run(work))
            reply, self._running_alone = asyncio.ensure_future(rest), True
        stopwatch.pause()
        return self._follow(_InFlight(reply, api, header, correlation_id, size, count, stopwatch))

    def _follow(self, request: _InFlight) -> int:
        self.in_flight.append(request)
        self._in_flight_bytes += request.size
        if len(self.in_flight) == 1:
            request.reply.add_done_callback(self._on_first_done)
        return request.size

    def _hand_over(self, adopt: Adopter) -> None:
        """A node sends nothing more until it is challenged, so none of its bytes are lost."""
        sock, cipher = detach(self._transport)
        self.close()
        adopt(sock, cipher)

    def _allow_overlap(self) -> None:
        self._running_alone = False
        self.serve_soon()

    def _may_overlap(self, api: Api) -> bool:
        return (
            api is produce.API
            and not self._running_alone
            and len(self.in_flight) < _MAX_IN_FLIGHT
            and self._in_flight_bytes < _MAX_IN_FLIGHT_BYTES
        )

    def _on_first_done(self, reply: asyncio.Future[Reply]) -> None:
        self._send_replies()
        if self.in_flight:
            self.in_flight[0].reply.add_done_callback(self._on_first_done)
        if not self.reading:
            self._serve()

    def _send_replies(self) -> None:
        """Send, in one write, the replies that are ready and have none unready before them."""
        pieces: list[Piece] = []
        has_slices, failure = False, None
        while self.in_flight and self.in_flight[0].reply.done():
            reply, api, header, correlation_id, size, count, stopwatch = self.in_flight.popleft()
            self._in_flight_bytes -= size
            if reply.cancelled() or (failure := reply.exception() or failure):
                continue
            stopwatch.stop(self._commons.request_times[api.name], count)
            body = reply.result()
            parts: list[Piece] = [body] if isinstance(body, bytes) else body
            if header:
                size = header.size - _SIZE_BYTES + sum(map(len, parts))
                pieces.append(header.pack(size, correlation_id))
                has_slices |= FileSlice in map(type, parts)
            pieces += parts
        if not self.in_flight:  # Kafka would read the next request only now
            self._ready_s = perf_counter()
        if pieces and self._open and not self._transport.is_closing():
            self.outbox.send(pieces, has_slices)
        if failure:
            self._close_on(failure)
        # A client that left counts against max.connections until its requests have ended.
        if not self._open and not self.in_flight:
            self._commons.forget(self)

    def _close_on(self, error: BaseException) -> None:
        if not isinstance(error, MalformedError | RefusedError):
            log.error("A request failed", exc_info=error)
        self.close(str(error) or type(error).__name__)
