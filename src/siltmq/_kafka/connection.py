"""One client's connection: who it is, and when each of its requests starts.

As in Kafka, a request starts when the one before is answered. Produce requests alone overlap, so
that those in flight share an fsync.
"""

import asyncio
import struct
from collections.abc import Awaitable
from functools import partial
from time import perf_counter

from siltmq._broker.access.caller import Caller
from siltmq._config import Address
from siltmq._kafka.api import Api, Context, Reply
from siltmq._kafka.apis.access import sasl_authenticate
from siltmq._kafka.apis.messages import produce
from siltmq._kafka.commons import Commons
from siltmq._kafka.dispatch import find_api
from siltmq._kafka.replies import FLEXIBLE_HEADER, HEADER, SIZE_BYTES, InFlight, Replies
from siltmq._kernels.produce_wire import Requests
from siltmq._kernels.stopwatch import Stopwatch
from siltmq._kernels.wire import read_client_id
from siltmq._records.greeting import GREETING, PEER_API_KEY
from siltmq._serving.encrypted import Adopter, detach
from siltmq._serving.inbox import MIN_REQUEST_BYTES
from siltmq._serving.link import Link
from siltmq._serving.lobby import MAX_REQUEST_BYTES
from siltmq._tls.secrecy import secrecy_of

_REQUEST_HEADER = struct.Struct(">ihhi")
_API_VERSIONS = 18
_MAX_IN_FLIGHT = 1024
_MAX_IN_FLIGHT_BYTES = 32 << 20


class Connection:
    __slots__ = (
        "_allows_overlap",
        "_certificate_name",
        "_commons",
        "_context",
        "_login",
        "_loop",
        "_max_request_bytes",
        "_replies",
        "_scheduler",
        "_throttle",
        "in_flight",
        "link",
    )

    def __init__(self, commons: Commons) -> None:
        self._commons = commons
        self._scheduler = commons.broker.priorities.scheduler
        max_bytes = self._max_request_bytes = commons.broker.settings.socket_request_max_bytes
        self.link = Link(self, commons.broker, commons.buffers, commons.budget, max_bytes)
        # A client that left counts against max.connections until its requests have ended.
        self._replies = Replies(self.link, commons.request_times, partial(commons.forget, self))
        self.in_flight = self._replies.in_flight
        self._loop = asyncio.get_running_loop()
        self._allows_overlap = False
        """The last request was a Produce, and its batches are in the log."""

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
        self._replies.abandon()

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

    def _start(self, unread: memoryview) -> int:
        """Start what comes next, if it may start, and return how many bytes that took."""
        commons = self._commons
        size, key, version, correlation_id = _REQUEST_HEADER.unpack_from(unread)
        if key == PEER_API_KEY and commons.adopt:
            self._hand_over(commons.adopt)
            return 0
        if not commons.may_serve(self):
            return 0
        api = find_api(key, version)
        if self.in_flight and not self._may_overlap(api):
            return 0
        if not self.link.may_start(began_s := perf_counter()):
            return 0
        if self._login.is_watchful:
            self._login.check(api)
        context, request = self._context, unread[SIZE_BYTES : SIZE_BYTES + size]
        flexible = api.flexible_from is not None and version >= api.flexible_from
        context.client_id, body_start = read_client_id(request, flexible)
        if key in self._throttle.untried_keys and self._throttle.inherit_debt(key):
            return 0

        stopwatch = Stopwatch(self.link.ready_s, began_s)
        if api.handle is None:
            started = self._start_produce(unread, stopwatch)
        else:
            reply = self._run(api.handle(context, request[body_start:], version), stopwatch)
            # A client reads an ApiVersions reply before it knows which versions we speak.
            header = FLEXIBLE_HEADER if flexible and key != _API_VERSIONS else HEADER
            started = InFlight(api, reply, stopwatch, SIZE_BYTES + size, 1, header, correlation_id)
        stopwatch.pause()
        self._replies.expect(started)
        return started.size_bytes

    def _start_produce(self, unread: memoryview, stopwatch: Stopwatch) -> InFlight:
        """With any others that arrived with it."""
        requests = Requests(unread, self._max_request_bytes)
        work = produce.handle_together(self._context, requests, self._on_stored)
        if isinstance(work, asyncio.Future):
            reply, self._allows_overlap = work, True
        else:
            reply = self._run(work, stopwatch)
        return InFlight(produce.API, reply, stopwatch, requests.size, len(requests))

    def _start_raw_token(self, unread: memoryview) -> int:
        size, stopwatch = SIZE_BYTES + int.from_bytes(unread[:SIZE_BYTES]), Stopwatch.paused()
        work = sasl_authenticate.answer_raw(self._context, bytes(unread[SIZE_BYTES:size]))
        reply = self._loop.create_task(stopwatch.run(work))
        self._replies.expect(InFlight(sasl_authenticate.API, reply, stopwatch, size))
        return size

    def _run(self, work: Awaitable[Reply], stopwatch: Stopwatch) -> asyncio.Future[Reply]:
        self._allows_overlap = False
        steps = self._scheduler.run(self.link.outbox.share, stopwatch.run(work))
        return self._loop.create_task(steps)

    def _on_stored(self) -> None:
        """At once, so that what has waited behind those batches shares their fsync."""
        self._allows_overlap = True
        self.link.serve()

    def _may_overlap(self, api: Api) -> bool:
        return (
            api is produce.API
            and self._allows_overlap
            and len(self.in_flight) < _MAX_IN_FLIGHT
            and self._replies.in_flight_bytes < _MAX_IN_FLIGHT_BYTES
        )

    def _hand_over(self, adopt: Adopter) -> None:
        """A node sends nothing more until it is challenged, so none of its bytes are lost."""
        sock, cipher = detach(self.link.transport)
        self.close()
        adopt(sock, cipher)
