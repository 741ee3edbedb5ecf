"""What a handler knows about its client, and how it reaches that client unasked."""

import asyncio
from collections.abc import Callable
from itertools import count
from typing import TYPE_CHECKING

from siltmq._broker.access.caller import Caller
from siltmq._broker.core import BrokerCore
from siltmq._config import Address
from siltmq._rocketmq import ids
from siltmq._rocketmq.callers import Callers
from siltmq._rocketmq.remoting.wire import frames
from siltmq._rocketmq.remoting.wire.codes import RemotingError, ResponseCode
from siltmq._rocketmq.remoting.wire.command import IS_ONE_WAY, Body, Command, Encoding, Fields
from siltmq._serving.budget import Budget
from siltmq._serving.outbox import Outbox

if TYPE_CHECKING:
    from siltmq._rocketmq.remoting.node.services import Services

_MAX_ASKED = 1024
# What a client that doesn't read may be sent unasked, on top of what it has not taken yet.
_MAX_UNREAD_REQUESTS = 1024
_ASK_TIMEOUT_S = 10.0
# As many as Java's consumer has threads, each of which may send a message back.
_LOOKUPS_AT_ONCE = 20
_PULLS_AT_ONCE = 32
_SERIALS = count()


class Connection:
    def __init__(
        self,
        core: BrokerCore,
        services: "Services",
        budget: Budget,
        outbox: Outbox,
        lane: int | None,
        peer: Address,
        local: Address,
        certificate_name: str | None,
        close: Callable[[str | None], None],
    ) -> None:
        self.core = core
        self.services = services
        self.budget = budget
        self.lane = lane
        """None on the main port."""
        self.peer = peer
        self.local = local
        self.store_host = ids.pack_host(*services.routes.store_address(local.host))
        """For offset ids and pulled messages."""
        self.close = close
        """Takes a reason for the log, or None."""
        self.callers = Callers(core, peer.host, certificate_name, close)
        self.serial = next(_SERIALS)
        self.client_id = ""
        """From its heartbeat, if it has sent one."""
        self.language, self.version, self.encoding = "JAVA", 0, Encoding.JSON
        """Of its latest request."""
        self.is_closed = False
        self.lookup_slots = asyncio.Semaphore(_LOOKUPS_AT_ONCE)
        """For short requests that read stored messages, which may be large."""
        self.pull_slots = asyncio.Semaphore(_PULLS_AT_ONCE)
        """A client may pull from thousands of queues at once, and each read takes memory."""
        self._outbox = outbox
        self._hooks: dict[Callable[[Connection], None], None] = {}
        self._asked: dict[int, asyncio.Future[Command | None]] = {}
        self._opaque = self._unread_requests = 0
        self._drained = asyncio.Event()

    @property
    def caller(self) -> Caller:
        """Of its latest request. Decisions go by each request's own."""
        return self.callers.caller

    @property
    def client_host(self) -> str:
        return self.peer.host

    @property
    def is_congested(self) -> bool:
        """The client hasn't taken all that it was sent."""
        return self._outbox.congested

    async def drained(self) -> None:
        """Wait for this before building a long reply, so that a slow reader can't pile them up."""
        while self._outbox.congested and not self.is_closed:
            self._drained.clear()
            await self._drained.wait()

    def on_close(self, hook: Callable[["Connection"], None]) -> None:
        """Equal hooks count once. On a connection that is closed already, it is called soon."""
        if self.is_closed:
            asyncio.get_running_loop().call_soon(hook, self)
        else:
            self._hooks[hook] = None

    def notify(self, code: int, fields: Fields, body: Body = b"") -> bool:
        """Send a one-way request. False if the client has gone, or has long stopped reading."""
        return self._send(code, IS_ONE_WAY, fields, body)

    async def ask(
        self, code: int, fields: Fields, body: Body = b"", timeout_s: float = _ASK_TIMEOUT_S
    ) -> Command:
        """The client's response, whatever its code. Raises RemotingError if none comes."""
        if len(self._asked) < _MAX_ASKED and self._send(code, 0, fields, body):
            opaque = self._opaque
            answer = self._asked[opaque] = asyncio.Future()
            try:
                await asyncio.wait([answer], timeout=timeout_s)
            finally:
                self._asked.pop(opaque, None)
            if answer.done() and (response := answer.result()):
                return response
        raise RemotingError(ResponseCode.SYSTEM_ERROR, f"the client at {self.peer} did not answer")

    def take_response(self, response: Command) -> None:
        if answer := self._asked.pop(response.opaque, None):
            answer.set_result(response)

    def note_drained(self) -> None:
        self._unread_requests = 0
        self._drained.set()

    def note_closed(self) -> None:
        self.is_closed = True
        self.callers.close()
        self._drained.set()
        while self._asked:
            self._asked.popitem()[1].set_result(None)
        hooks, self._hooks = self._hooks, {}
        for hook in hooks:
            asyncio.get_running_loop().call_soon(hook, self)

    def _send(self, code: int, flag: int, fields: Fields, body: Body) -> bool:
        if self.is_closed or self._unread_requests >= _MAX_UNREAD_REQUESTS:
            return False
        self._unread_requests += self._outbox.congested
        self._opaque = (self._opaque + 1) & 0x7FFFFFFF
        pieces = frames.encode(self.encoding, code, self._opaque, flag, fields, body)
        self._outbox.send([*pieces], has_slices=False)
        return True
