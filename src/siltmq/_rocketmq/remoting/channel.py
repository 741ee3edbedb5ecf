"""One client's requests start in order, and each is answered as soon as it is done."""

import asyncio
import logging
from collections.abc import Awaitable
from dataclasses import dataclass
from functools import partial
from time import perf_counter

from siltmq._broker.access.caller import Caller
from siltmq._broker.core import BrokerCore
from siltmq._config import Address
from siltmq._errors import RefusedError
from siltmq._kernels import send_wire
from siltmq._kernels.stopwatch import PhaseTimes, Stopwatch
from siltmq._rocketmq.remoting.admission import Admission
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.dispatch import (
    HANDLERS,
    PULL,
    SEND,
    Answer,
    Handler,
    name_of,
    skips_at_refusal,
)
from siltmq._rocketmq.remoting.node.services import Services
from siltmq._rocketmq.remoting.plain_pulls import PlainPulls
from siltmq._rocketmq.remoting.plain_sends import PlainSends
from siltmq._rocketmq.remoting.replies import Replies
from siltmq._rocketmq.remoting.requests.pull import Pull
from siltmq._rocketmq.remoting.requests.send import Sends
from siltmq._rocketmq.remoting.running import Running
from siltmq._rocketmq.remoting.wire import frames
from siltmq._rocketmq.remoting.wire.codes import RemotingError, ResponseCode
from siltmq._rocketmq.remoting.wire.command import Command, Response, Rest
from siltmq._serving.budget import Budget
from siltmq._serving.crowd import Crowd
from siltmq._serving.inbox import ReceiveBuffers
from siltmq._serving.link import Link
from siltmq._serving.lobby import Lobby
from siltmq._tls.secrecy import secrecy_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Commons:
    """What the channels of one listener share."""

    core: BrokerCore
    services: Services
    budget: Budget
    buffers: ReceiveBuffers
    scratch: memoryview
    """For bodies that are inflated on the loop."""
    crowd: Crowd["Channel"]
    lobby: Lobby
    """Those that have yet to log in, and are not of the crowd."""
    large_strangers: dict[str, Admission]
    max_frame_bytes: int
    request_times: dict[str, PhaseTimes]


class Channel:
    def __init__(self, commons: Commons, lane: int | None) -> None:
        self._commons = commons
        self._priorities = commons.core.priorities
        self._lane = lane
        self.link = Link(
            self, commons.core, commons.buffers, commons.budget, commons.max_frame_bytes
        )
        self.running = Running(commons.budget, self._on_request_end)
        self._unstarted = 0
        """The tasks whose handlers have yet to look at their requests."""
        self._is_stranger = commons.core.access.is_required
        self._loop = asyncio.get_running_loop()

    @property
    def caller(self) -> Caller:
        return self._connection.caller

    @property
    def is_busy(self) -> bool:
        return bool(self.running.tasks or self.running.plain_runs)

    def is_hoarding(self, half_sent: bool) -> bool:
        holds = self._commons.budget.holds
        if holds(self.link.outbox) or any(map(holds, self.running.polls)):
            return True
        return holds(self.link.inbox) and (half_sent or self.link.outbox.congested)

    def on_connected(self, local: Address) -> bool:
        commons, link = self._commons, self.link
        if not (self._is_stranger or commons.crowd.admit(self)):
            commons.crowd.turned_away += 1
            return False
        shared = commons.core, commons.services, commons.budget
        ends = link.peer, local, secrecy_of(link.transport).certificate_name
        self._connection = Connection(*shared, link.outbox, self._lane, *ends, self.close)
        self._replies = Replies(link.transport, link.outbox, link.peer.host)
        self._admission = Admission(
            self._connection, link.inbox, commons.large_strangers, link.resume
        )
        if self._is_stranger:
            self._admission.expect_stranger()
            commons.lobby.enter(self, link.peer.host)
        self.sends = Sends(self._connection, commons.scratch)
        self._plain_sends = PlainSends(
            self._connection, self.sends.appender, commons.scratch, commons.max_frame_bytes
        )
        self._plain_pulls = PlainPulls(
            link, self._connection.callers, self._replies, commons.request_times
        )
        return True

    def on_drained(self) -> None:
        self._connection.note_drained()

    def on_disconnected(self) -> None:
        self._commons.lobby.leave(self)
        self._admission.close()
        self._connection.note_closed()
        for poll in self.running.polls:
            poll.cancel()
        self._leave_if_done()

    def close(self, reason: str | None = None) -> None:
        if self.link.is_open:
            self._connection.is_closed = True
            self.link.close(reason)

    def start_requests(self) -> bool:
        link = self.link
        try:
            with self._replies:
                while (unread := self._peek()) is not None:
                    if not (size := self._start(unread)):
                        return False
                    link.inbox.advance(size)
        finally:
            self._plain_pulls.end_step()
        return link.is_open and not self._admission.is_waiting and link.inbox.make_room()

    def _peek(self) -> memoryview | None:
        admission = self._admission
        if not (head := self.link.inbox.head()):
            admission.held_since_s = None
            return None
        if admission.is_waiting or not self.link.is_open:
            return None
        frames.check_prefix(head, self._commons.max_frame_bytes)
        if self._is_stranger and not admission.may_receive(head):
            return None
        return self.link.inbox.peek()

    def _start(self, unread: memoryview) -> int:
        """Start what comes next, if it may start, and return how many bytes that took."""
        if not (self.running.has_room and self.sends.unstored.has_room):
            return 0
        if self.link.outbox.share and self.running.plain_runs and not self.sends.appender.is_ready:
            return 0  # its tenant's window is full, and the next sends would miss the kernel
        if not self.link.may_start(began := perf_counter()):
            return 0
        is_usual = not (self._is_stranger or self._admission.refusal)
        if is_usual and not self._unstarted and (size := self._plain_pulls.answer(unread)):
            return size
        if is_usual and self.sends.is_clear and (plain := self._plain_sends.read(unread)):
            self._store(plain, Stopwatch(self.link.ready_s, began))
            return plain.size
        command, size = frames.decode(unread)
        if command.is_response:
            self._connection.take_response(command)
        elif not self._take(command, unread[:size], began):
            return 0
        if self._is_stranger:
            self._admission.expect_stranger()
        return size

    def _take(self, request: Command, frame: memoryview, began: float) -> bool:
        """Start or refuse it. False if it must wait."""
        connection = self._connection
        connection.language, connection.version = request.language, request.version
        connection.encoding = request.encoding
        try:
            if (handler := HANDLERS.get(request.code)) is None:
                why = f" request type {request.code} not supported"
                raise RemotingError(ResponseCode.REQUEST_CODE_NOT_SUPPORTED, why)
            if handler is PULL and self._unstarted:  # it would overtake a heartbeat or a commit
                self.link.serve_soon()
                return False
            try:
                is_admitted = self._admission.admits(request, is_send=handler.stores)
            finally:
                if self._is_stranger and connection.callers.is_proven:
                    self._join_crowd()
            if not (is_admitted and self.link.is_open):
                return False
            if handler.is_poll and not self.running.has_room_for_poll:
                why = "too many pulls are waiting on this connection"
                raise RemotingError(ResponseCode.SYSTEM_BUSY, why)
            self._begin(handler, request, frame, began)
        except (RefusedError, RemotingError) as error:
            tell = self._replies.withhold if skips_at_refusal(request) else self._replies.answer
            tell(request, Response.refusing(error))
        return True

    def _join_crowd(self) -> None:
        commons, self._is_stranger = self._commons, False
        commons.lobby.leave(self)
        self._admission.expect_user()
        if not commons.crowd.admit(self):
            commons.crowd.turned_away += 1
            self.close()

    def _begin(self, handler: Handler, request: Command, frame: memoryview, began: float) -> None:
        stopwatch = Stopwatch(self.link.ready_s, began)
        try:
            rest = self._first_step(handler, request, frame)
        except Exception as error:
            rest = _response_to(error, request)
        if isinstance(rest, Response):
            self._finish(request, rest, stopwatch)
            return
        work = self._priorities.run(request.caller, self._answer(rest, request, stopwatch))
        stopwatch.pause()
        self.running.add_task(self._loop.create_task(work), len(frame), is_poll=handler.is_poll)

    def _first_step(self, handler: Handler, request: Command, frame: memoryview) -> Response | Rest:
        if handler.answer:
            self._unstarted += 1
            return partial(self._call, handler.answer, request)
        if handler is SEND:
            return self.sends.begin(request, len(frame))
        pull = Pull(self._connection, request)
        if not (excerpt := pull.read_at_hand()):
            return pull.answer
        self._plain_pulls.note_answered(frame, pull)
        return pull.respond(excerpt)

    def _call(self, answer: Answer, request: Command) -> Awaitable[Response]:
        self._unstarted -= 1
        return answer(self._connection, request)

    async def _answer(self, rest: Rest, request: Command, stopwatch: Stopwatch) -> None:
        try:
            response = await stopwatch.run(rest())
        except Exception as error:
            response = _response_to(error, request)
        self._finish(request, response, stopwatch)

    def _finish(self, request: Command, response: Response, stopwatch: Stopwatch) -> None:
        stopwatch.stop(self._commons.request_times[name_of(request.code)])
        self._replies.answer(request, response)

    def _store(self, plain: send_wire.Sends, stopwatch: Stopwatch) -> None:
        self.running.add_plain_run(plain.size)
        self.sends.unstored.add(inflated_bytes := self._plain_sends.inflated_bytes)
        done = partial(self._on_stored, plain, inflated_bytes, stopwatch)
        self.sends.appender.append_writes(plain.writes, done)
        stopwatch.pause()

    def _on_stored(self, plain: send_wire.Sends, inflated_bytes: int, stopwatch: Stopwatch) -> None:
        self.sends.unstored.remove(inflated_bytes)
        stopwatch.stop(self._commons.request_times[name_of(plain.code)], len(plain))
        self._replies.answer_sends(plain)
        self.running.end_plain_run(plain.size)

    def _on_request_end(self, error: BaseException | None) -> None:
        if error:
            log.error("A reply could not be written", exc_info=error)
            self.close()
        if not self.link.is_reading:
            self.link.serve_soon()
        self._leave_if_done()

    def _leave_if_done(self) -> None:
        """A client that left counts against max.connections until its requests have ended."""
        if not self.link.is_open and not self.is_busy:
            self._commons.crowd.forget(self)


def _response_to(error: Exception, request: Command) -> Response:
    if isinstance(error, RefusedError | RemotingError):
        return Response.refusing(error)
    log.error("A %s request failed", name_of(request.code), exc_info=error)
    remark = "the request failed; the broker's log says why"
    return Response(code=ResponseCode.SYSTEM_ERROR, remark=remark)
