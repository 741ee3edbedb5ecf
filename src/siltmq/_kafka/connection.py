"""One client's connection: requests in, and replies out in the same order.

As in Kafka, a request starts when the one before is answered. Produce requests alone overlap, so
that those in flight share an fsync.
"""

import asyncio
import struct
from collections import deque
from time import perf_counter
from typing import NamedTuple

from siltmq._broker.access.caller import Caller
from siltmq._config import Address
from siltmq._kafka.api import Api, Context, Reply
from siltmq._kafka.apis.access import sasl_authenticate
from siltmq._kafka.apis.messages import produce
from siltmq._kafka.commons import Commons
from siltmq._kafka.dispatch import find_api
from siltmq._kernels.produce_wire import Requests
from siltmq._kernels.stopwatch import Stopwatch
from siltmq._kernels.wire import read_client_id
from siltmq._records.file_slice import FileSlice
from siltmq._records.greeting import GREETING, PEER_API_KEY
from siltmq._serving.encrypted import Adopter, detach
from siltmq._serving.inbox import MIN_REQUEST_BYTES
from siltmq._serving.link import Link
from siltmq._serving.lobby import MAX_REQUEST_BYTES
from siltmq._serving.outbox import Piece
from siltmq._tls.secrecy import secrecy_of

_SIZE_BYTES = 4
_REQUEST_HEADER = struct.Struct(">ihhi")
_REPLY_HEADER = struct.Struct(">ii")
_FLEXIBLE_REPLY_HEADER = struct.Struct(">iix")
_API_VERSIONS = 18
_MAX_IN_FLIGHT = 1024
_MAX_IN_FLIGHT_BYTES = 32 << 20


class _InFlight(NamedTuple):
    reply: asyncio.Future[Reply]
    api: Api
    header: struct.Struct | None
    """None if the reply has its headers already."""
    correlation_id: int
    size: int
    request_count: int
    stopwatch: Stopwatch


class Connection:
    def __init__(self, commons: Commons) -> None:
        self._commons = commons
        self._scheduler = commons.broker.priorities.scheduler
        max_bytes = self._max_request_bytes = commons.broker.settings.socket_request_max_bytes
        self.link = Link(self, commons.broker, commons.buffers, commons.budget, max_bytes)
        self.in_flight: deque[_InFlight] = deque()
        self._in_flight_bytes = 0
        self._running_alone = False

    @property
    def caller(self) -> Caller:
        return self._context.caller

    @property
    def is_busy(self) -> bool:
        return bool(self.in_flight)

    def is_hoarding(self, half_sent: bool) -> bool:
        holds = self._commons.budget.holds
        first = self.in_flight[0] if self.in_flight else None
        if holds(self.link.outbox) or (first and holds(first.reply)):
            return True
        parked = self._throttle.is_holding or (first is not None and first.api is not produce.API)
        return holds(self.link.inbox) and (half_sent or parked or self.link.outbox.congested)

    def on_connected(self, local: Address) -> bool:
        commons, host = self._commons, self.link.peer.host
        if not commons.admit(self, host):
            return False
        self._context = Context(
            broker=commons.broker,
            budget=commons.budget,
            fetch_sessions=commons.fetch_sessions,
            share_sessions=commons.share_sessions,
            host=commons.advertised_host or local.host,
            port=commons.advertised_port,
            caller=commons.broker.access.anonymous(host),
            client_host=host,
            client_id="",
        )
        self._login, self._throttle = self._context.login, self._context.throttle
        self._throttle.on_release = self.link.resume
        self._prepare_login()
        return True

    def _prepare_login(self) -> None:
        access, login = self._commons.broker.access, self._login
        login.let_in, login.end = self._let_in, self.close
        self._certificate_name = secrecy_of(self.link.transport).certificate_name
        if access.is_required:
            self.link.inbox.confine(MAX_REQUEST_BYTES)

    def _take_certificate(self, name: str) -> None:
        """With the first bytes, since a node's certificate is no attempt to log in."""
        self._certificate_name = None
        if self.link.inbox.head() != GREETING:
            logins = self._commons.broker.access.logins
            self._login.certified = logins.with_certificate(name, self._context.client_host)
            if self._login.certified:
                self.link.inbox.confine(None)

    def _let_in(self) -> None:
        self._commons.let_in(self)
        self.link.inbox.confine(None)

    def on_drained(self) -> None:
        pass

    def on_disconnected(self) -> None:
        self._context.is_closed = True
        self._login.close()
        self._throttle.close()
        self._commons.share_sessions.disconnect(self._context)
        for request in self.in_flight:
            if request.api.only_reads:
                request.reply.cancel()
        self._send_replies()

    def close(self, reason: str | None = None) -> None:
        self.link.close(reason)

    def start_requests(self) -> bool:
        inbox, login = self.link.inbox, self._login
        if self._certificate_name and inbox:
            self._take_certificate(self._certificate_name)
        while not self._throttle.is_holding:
            # How a login goes decides what may follow it, and how that is framed.
            if login.is_watchful and (self.in_flight or login.has_failed):
                break
            inbox.min_bytes = 0 if login.expects_raw_token else MIN_REQUEST_BYTES
            if (unread := inbox.peek()) is None:
                return inbox.make_room()
            start = self._start_raw_token if login.expects_raw_token else self._start
            if not (size := start(unread)):
                return False
            inbox.advance(size)
        return not inbox  # to notice a client that leaves meanwhile

    def _start_raw_token(self, unread: memoryview) -> int:
        size = _SIZE_BYTES + int.from_bytes(unread[:_SIZE_BYTES])
        stopwatch, api = Stopwatch.paused(), sasl_authenticate.API
        work = sasl_authenticate.answer_raw(self._context, bytes(unread[_SIZE_BYTES:size]))
        reply = asyncio.ensure_future(stopwatch.run(work))
        return self._follow(_InFlight(reply, api, None, 0, size, 1, stopwatch))

    def _start(self, unread: memoryview) -> int:
        """Start what comes next, if it may start, and return how many bytes that took."""
        size: int
        size, key, version, correlation_id = _REQUEST_HEADER.unpack_from(unread)
        if key == PEER_API_KEY and self._commons.adopt:
            self._hand_over(self._commons.adopt)
            return 0
        if not self._commons.may_serve(self):
            return 0
        api = find_api(key, version)
        if self.in_flight and not self._may_overlap(api):
            return 0
        if not self.link.may_start(began := perf_counter()):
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
        stopwatch = Stopwatch(self.link.ready_s, began)
        if isinstance(work, asyncio.Future):
            reply, self._running_alone = work, api is not produce.API
        else:
            rest = self._scheduler.run(self.link.outbox.share, stopwatch.run(work))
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
        sock, cipher = detach(self.link.transport)
        self.close()
        adopt(sock, cipher)

    def _allow_overlap(self) -> None:
        self._running_alone = False
        self.link.serve_soon()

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
        if not self.link.is_reading:
            self.link.serve()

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
            self.link.ready_s = perf_counter()
        if pieces and self.link.is_open and not self.link.transport.is_closing():
            self.link.outbox.send(pieces, has_slices)
        if failure:
            self.link.fail(failure)
        # A client that left counts against max.connections until its requests have ended.
        if not self.link.is_open and not self.in_flight:
            self._commons.forget(self)
