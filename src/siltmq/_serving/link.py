"""One client's socket: when it is read, and when its front end may start requests.

Requests start in steps, which the scheduler gives to the client's tenant. Whenever a request
cannot start, the socket is not read.
"""

import asyncio
import logging
from time import perf_counter
from typing import Protocol, cast

from siltmq._broker.access.caller import Caller
from siltmq._broker.core import BrokerCore
from siltmq._config import Address
from siltmq._errors import MalformedError, RefusedError
from siltmq._serving.budget import Budget
from siltmq._serving.inbox import Inbox, ReceiveBuffers
from siltmq._serving.outbox import Outbox

log = logging.getLogger(__name__)

# One read can hold a thousand requests that each inflate for milliseconds.
_TURN_S = 0.02


class FrontEnd(Protocol):
    """What speaks one protocol over a link."""

    @property
    def caller(self) -> Caller: ...

    def on_connected(self, local: Address) -> bool:
        """Whether the client is admitted. If not, nothing else here is called."""

    def start_requests(self) -> bool:
        """Start all that can start, and tell whether to read on. An exception closes the link."""

    def on_drained(self) -> None:
        """The client has caught up with its replies."""

    def on_disconnected(self) -> None: ...

    def close(self, reason: str | None = None) -> None: ...


class Link(asyncio.BufferedProtocol):
    # Every request touches these, and among many connections each object is a cache miss.
    __slots__ = (
        "_budget",
        "_front_end",
        "_is_serve_due",
        "_loop",
        "_pace",
        "_priorities",
        "_scheduler",
        "_turn_ends_s",
        "_was_admitted",
        "inbox",
        "is_open",
        "is_reading",
        "outbox",
        "peer",
        "ready_s",
        "transport",
    )

    def __init__(
        self,
        front_end: FrontEnd,
        core: BrokerCore,
        buffers: ReceiveBuffers,
        budget: Budget,
        max_request_bytes: int,
    ) -> None:
        self.inbox = Inbox(buffers, budget, max_request_bytes, self.serve_soon)
        self.is_open = False
        self.is_reading = True
        self.ready_s = 0.0
        """Since when the next request has been whole, and held up by nothing but the broker."""
        self._front_end = front_end
        self._priorities = core.priorities
        self._scheduler = core.priorities.scheduler
        self._pace = core.messages.pace
        self._budget = budget
        self._loop = asyncio.get_running_loop()
        self._turn_ends_s = 0.0
        self._was_admitted = self._is_serve_due = False

    # What the transport calls

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.outbox = Outbox(self.transport, self._budget, self._pace, self._on_drained)
        peer, local = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
        if peer and local:  # or the client has left already
            self.peer = _address(peer)
            self.is_open = self._was_admitted = self._front_end.on_connected(_address(local))
        if not self.is_open:
            self.transport.abort()

    def connection_lost(self, error: Exception | None) -> None:
        self.is_open = False
        self.inbox.clear()
        self.outbox.close()
        if self._was_admitted:
            self._front_end.on_disconnected()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self.inbox.buffer()

    def buffer_updated(self, nbytes: int) -> None:
        self.ready_s = perf_counter()
        self.inbox.received(nbytes)
        self.serve()

    def resume_writing(self) -> None:
        self.outbox.resume()

    # What the front end calls

    def serve(self) -> None:
        """Have it start its requests, in this turn of the loop if its tenant may."""
        if self.is_open:
            share = self.outbox.share = self._priorities.share_of(self._front_end.caller)
            if not self._scheduler.step(share, self._serve_now, self.serve_soon):
                self._set_reading(False)

    def serve_soon(self) -> None:
        if not self._is_serve_due:
            self._is_serve_due = True
            self._loop.call_soon(self._serve_again)

    def resume(self) -> None:
        """After a wait that was the client's doing, and so is no time in the queue."""
        self.ready_s = perf_counter()
        self.serve_soon()

    def may_start(self, now_s: float) -> bool:
        """Ask before each request. After a no, `start_requests` is called again in due course."""
        if self.outbox.congested:
            return False
        if now_s > self._turn_ends_s:
            self.serve_soon()
            return False
        return True

    def fail(self, error: BaseException) -> None:
        if not isinstance(error, MalformedError | RefusedError):
            log.error("A request failed", exc_info=error)
        self._front_end.close(str(error) or type(error).__name__)

    def close(self, reason: str | None = None) -> None:
        if self.is_open:
            self.is_open = False
            if reason:
                log.warning("Closing a connection from %s: %s", self.peer.host, reason)
            self.transport.abort()

    def _on_drained(self) -> None:
        self._front_end.on_drained()
        self.resume()

    def _serve_again(self) -> None:
        self._is_serve_due = False
        self.serve()

    def _serve_now(self) -> None:
        self._turn_ends_s = min(perf_counter() + _TURN_S, self._scheduler.step_ends_s)
        try:
            reads_on = self._front_end.start_requests()
        except Exception as error:
            self.fail(error)
        else:
            self._set_reading(reads_on)

    def _set_reading(self, is_reading: bool) -> None:
        self.inbox.keep()
        if is_reading != self.is_reading and self.is_open:
            self.is_reading = is_reading
            (self.transport.resume_reading if is_reading else self.transport.pause_reading)()


def _address(end: tuple[str, int]) -> Address:
    """A socket of both families shows an IPv4 address with a prefix."""
    return Address(end[0].removeprefix("::ffff:"), end[1])
