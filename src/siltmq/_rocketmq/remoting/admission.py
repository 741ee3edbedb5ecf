"""Decides whether a connection's next request starts now, waits or is refused.

While it waits, the socket is not read. That slows guessing, and one-way sends, which can't be told.
"""

import asyncio
from collections.abc import Callable

from siltmq._errors import ErrorCode, MalformedError, RefusedError
from siltmq._rocketmq.remoting import rules
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.wire import frames
from siltmq._rocketmq.remoting.wire.codes import RemotingError, ResponseCode
from siltmq._rocketmq.remoting.wire.command import Command
from siltmq._rocketmq.remoting.wire.signatures import ACCESS_KEY, RequestSignature
from siltmq._serving.inbox import Inbox

_STRANGERS_BYTES = 40 << 10
"""A frame before the login, or its header if that names an access key which exists."""

_MAX_LARGE_STRANGERS = 8
_CROWDED = ErrorCode.THROTTLING_QUOTA_EXCEEDED, ErrorCode.REQUEST_TIMED_OUT
_TURN_S = 0.05
# Clients wait 3 s for an answer, and send again at once after a refusal.
_PATIENCE_S = 1.0


class Admission:
    def __init__(
        self,
        connection: Connection,
        inbox: Inbox,
        large_strangers: dict[str, "Admission"],
        wake: Callable[[], None],
    ) -> None:
        """`large_strangers` has, by host, those of the listener that are receiving a long frame."""
        self.is_waiting = False
        self.refusal: RefusedError | None = None
        """Of the next request, whose login has failed."""
        self.held_since_s: float | None = None
        """Since when sends have been held up. None once the client has been caught up with."""
        self._connection = connection
        self._callers = connection.callers
        self._inbox = inbox
        self._large_strangers = large_strangers
        self._wake = wake
        self._wait: asyncio.TimerHandle | asyncio.Task[None] | None = None
        self._loop = asyncio.get_running_loop()

    def close(self) -> None:
        self._end_large_frame()
        if self._wait:
            self._wait.cancel()

    def expect_stranger(self) -> None:
        """Before each frame of a connection that has yet to log in."""
        self._end_large_frame()
        self._inbox.confine(_STRANGERS_BYTES)

    def expect_user(self) -> None:
        self._end_large_frame()
        self._inbox.confine(None)

    def may_receive(self, head: memoryview) -> bool:
        """A stranger's frame may be a long send, whose signature covers it all.

        False while too little of it has come, or it waits for its turn. Raises MalformedError.
        """
        if len(head) < frames.PREFIX_BYTES:
            return False
        host, receiving = self._connection.peer.host, self._large_strangers
        if frames.size_of(head) <= _STRANGERS_BYTES or receiving.get(host) is self:
            return True
        if (header_end := frames.header_end(head)) > _STRANGERS_BYTES:
            raise MalformedError(f"a header of {header_end} bytes is too long before a login")
        if len(head) < header_end:
            return False
        key_id = frames.decode(head[:header_end])[0].fields.get(ACCESS_KEY, "")
        if not self._callers.might_log_in(key_id):
            raise MalformedError(
                str(self._callers.refuse("a long request has no known access key"))
            )
        if host in receiving or len(receiving) >= _MAX_LARGE_STRANGERS:
            self._pause(_TURN_S)
            return False
        receiving[host] = self
        self._inbox.confine(None)
        return True

    def admits(self, request: Command, is_send: bool) -> bool:
        """It gives the request its caller. If False, ask again when woken.

        Raises RefusedError or RemotingError.
        """
        try:
            if not self._identify(request):
                return False
        except RefusedError as refusal:
            if not (refusal.code in _CROWDED and request.is_one_way):
                raise
            self._pause(_PATIENCE_S)
            return False
        rules.enforce(request)
        return not is_send or self._may_send(request)

    def _end_large_frame(self) -> None:
        if self._large_strangers.get(host := self._connection.peer.host) is self:
            del self._large_strangers[host]

    def _identify(self, request: Command) -> bool:
        if self.refusal:
            refusal, self.refusal = self.refusal, None
            raise refusal
        is_signed = self._callers.heeds(request.fields.get(ACCESS_KEY, ""))
        signature = RequestSignature(request) if is_signed else None
        if caller := self._callers.identify(signature):
            request.caller = caller
            return True
        assert signature
        self.is_waiting, self._wait = True, self._loop.create_task(self._log_in(signature))
        return False

    async def _log_in(self, signature: RequestSignature) -> None:
        try:
            await self._callers.identify_slowly(signature)
        except RefusedError as refusal:
            self.refusal = refusal
        self._go_on()

    def _may_send(self, request: Command) -> bool:
        if not (wait_ms := self._connection.core.limits.produce_wait_ms(request.caller)):
            return True
        now_s = self._loop.time()
        self.held_since_s = self.held_since_s or now_s
        left_s = _PATIENCE_S if request.is_one_way else self.held_since_s + _PATIENCE_S - now_s
        if left_s <= 0:
            why = f"flow control: the limit on sending has no room for {wait_ms} ms"
            raise RemotingError(ResponseCode.SYSTEM_BUSY, why)
        self._pause(min(wait_ms / 1000, left_s))
        return False

    def _pause(self, time_s: float) -> None:
        self.is_waiting, self._wait = True, self._loop.call_later(time_s, self._go_on)

    def _go_on(self) -> None:
        self.is_waiting, self._wait = False, None
        self._wake()
