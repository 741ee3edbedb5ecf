"""The table of calls, and what is done around each. `rules.py` has the rights that they need."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from google.protobuf.message import DecodeError

from siltmq._errors import DamageError, RefusedError, reason_for_client
from siltmq._kernels.stopwatch import Stopwatch
from siltmq._priority.share import Share
from siltmq._rocketmq.grpc import rules
from siltmq._rocketmq.grpc.calls import held, presence, receive, routes, send, settle, telemetry
from siltmq._rocketmq.grpc.messages import service
from siltmq._rocketmq.grpc.messages.declaring import Proto
from siltmq._rocketmq.grpc.messages.enums import Code
from siltmq._rocketmq.grpc.peer import Call, Commons, Peer
from siltmq._rocketmq.grpc.signatures import CallSignature
from siltmq._rocketmq.grpc.status import StatusError, status_of
from siltmq._rocketmq.grpc.transport.connection import Connection
from siltmq._rocketmq.grpc.transport.stream import CallError, Outcome, OversizedError, Stream

_SERVICE = "/apache.rocketmq.v2.MessagingService/"
_MAX_REQUEST_BYTES = 32 << 10
_MAX_STRANGERS_CALLS = 8
_MAX_ACK_BYTES = 256 << 10


class Method(NamedTuple):
    handle: Callable[..., Awaitable[Proto | None]]
    """It returns its response, unless it has written that itself."""
    request: type[Proto] | None
    """None if the handler reads for itself."""
    max_bytes: Callable[[Peer], int] = lambda peer: _MAX_REQUEST_BYTES
    only_waits: bool = False
    """If so, it is cancelled once nobody listens. All others finish what they have begun."""


async def _not_implemented(call: Call) -> None:
    raise StatusError(Code.NOT_IMPLEMENTED, "siltmq does not implement this call")


METHODS = {
    "QueryRoute": Method(routes.query_route, service.QueryRouteRequest),
    "QueryAssignment": Method(routes.query_assignment, service.QueryAssignmentRequest),
    "Telemetry": Method(telemetry.converse, None),
    "Heartbeat": Method(presence.heartbeat, service.HeartbeatRequest),
    "NotifyClientTermination": Method(presence.terminate, service.NotifyClientTerminationRequest),
    "SendMessage": Method(send.send, service.SendMessageRequest, send.max_request_bytes),
    "RecallMessage": Method(held.recall, service.RecallMessageRequest),
    "EndTransaction": Method(held.end_transaction, service.EndTransactionRequest),
    "ReceiveMessage": Method(receive.receive, service.ReceiveMessageRequest, only_waits=True),
    "AckMessage": Method(settle.acknowledge, service.AckMessageRequest, lambda _: _MAX_ACK_BYTES),
    "ChangeInvisibleDuration": Method(settle.postpone, service.ChangeInvisibleDurationRequest),
    "ForwardMessageToDeadLetterQueue": Method(
        settle.reject, service.ForwardMessageToDeadLetterQueueRequest
    ),
    **dict.fromkeys(
        ("PullMessage", "UpdateOffset", "GetOffset", "QueryOffset", "SyncLiteSubscription"),
        Method(_not_implemented, None),
    ),
}
_BY_PATH = {(_SERVICE + name).encode(): (name, method) for name, method in METHODS.items()}


class Dispatcher:
    """Answers the calls of one connection."""

    def __init__(self, commons: Commons, connection: Connection) -> None:
        self._peer = Peer(commons, connection)
        self._has_guessed = False

    def close(self) -> None:
        self._peer.close()

    def share(self) -> Share | None:
        return self._peer.commons.core.priorities.share_of(self._peer.caller)

    def takes(self, stream: Stream, running_calls: int) -> bool:
        """A user's first calls may come all at once, before any has been looked at."""
        peer = self._peer
        if running_calls < _MAX_STRANGERS_CALLS or not peer.commons.core.access.is_required:
            return True
        if not (peer.callers.is_proven or self._has_guessed):
            self._has_guessed = True  # once, since this way a failure has no pause
            with suppress(RefusedError):
                if isinstance(guess := peer.identify(stream), CallSignature):
                    logins = peer.commons.core.access.logins
                    logins.note_wrong_signature(guess.key_id, peer.address.host)
        return peer.callers.is_proven

    async def serve(self, stream: Stream) -> None:
        if (found := _BY_PATH.get(stream.headers.get(b":path", b""))) is None:
            raise CallError(Outcome.UNIMPLEMENTED, "there is no such method")
        peer, response = self._peer, None
        refusal: StatusError | RefusedError | None = None
        try:
            if isinstance(caller := peer.identify(stream), CallSignature):
                caller = await peer.identify_slowly(caller)
            call = Call(peer.commons.core, peer, caller, peer.client_of(caller, stream), stream)
            response = await call.core.priorities.run(caller, self._answer(call, *found))
        except (StatusError, RefusedError) as error:
            refusal = error
        except DamageError as error:
            refusal = StatusError(Code.INTERNAL_SERVER_ERROR, reason_for_client(error))
        except OversizedError as error:
            refusal = StatusError(Code.PAYLOAD_TOO_LARGE, str(error))
        except DecodeError:
            refusal = StatusError(Code.BAD_REQUEST, "the request is not what this call takes")
        if refusal:
            response, refusal = service.StatusResponse(status=status_of(refusal)), None
        if response is not None:
            stream.ignore_input()
            await stream.write([response.SerializeToString()])

    async def _answer(self, call: Call, name: str, method: Method) -> Proto | None:
        if method.request is None:
            rules.enforce(call.caller, name, None)
            return await method.handle(call)
        stream = call.stream
        request = method.request.FromString(await stream.read_only(method.max_bytes(call.peer)))
        rules.enforce(call.caller, name, request)
        stream.is_interruptible, stopwatch = method.only_waits, Stopwatch.paused()
        try:
            return await stopwatch.run(method.handle(call, request))
        finally:
            stopwatch.stop(call.peer.commons.request_times[name])
