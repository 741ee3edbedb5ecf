"""What the broker knows of a connection, and of the clients that speak over it."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from siltmq._broker.access.caller import Caller
from siltmq._broker.core import BrokerCore
from siltmq._broker.limits.seats import Seats
from siltmq._config import Address
from siltmq._errors import ErrorCode, RefusedError
from siltmq._rocketmq.callers import Callers
from siltmq._rocketmq.checks import Checks
from siltmq._rocketmq.grpc.signatures import CallSignature
from siltmq._rocketmq.grpc.transport.connection import Connection
from siltmq._rocketmq.grpc.transport.stream import Stream
from siltmq._serving.lobby import Lobby

_MAX_CLIENTS = 256
_MAX_ID_BYTES = 200
_INFLATIONS_AT_ONCE = 4


class Commons:
    """What all connections share."""

    def __init__(self, core: BrokerCore) -> None:
        self.core = core
        self.checks = Checks(core)
        self.lobby = Lobby(core.settings)
        """The connections that have yet to log in."""
        self.users = 0
        """Those that have, if they must."""
        self.request_times = core.history.requests.rocketmq_grpc
        self.inflations = Seats(_INFLATIONS_AT_ONCE)
        self.receives = 0
        """Those that are running."""


class Client:
    """One producer or consumer. Most have a connection to themselves."""

    def __init__(self, core: BrokerCore, client_id: str) -> None:
        self.id = client_id
        self.heard_s = 0.0
        self.tenure = core.work.tenure(lambda: self.heard_s)
        self.polls: set[asyncio.Timeout] = set()
        self.names_queues = False
        """Whether it has chosen a queue for a send. Queue 0 looks like no choice."""
        self.offer_checks: Callable[[str], None] | None = None
        """Notes that it has transactions in a topic. Set while its telemetry is open."""


class Peer:
    def __init__(self, commons: Commons, connection: Connection) -> None:
        self.commons = commons
        self.connection = connection
        self.address = Address(*(connection.detail("peername") or ("", 0))[:2])
        self.local = Address(*connection.detail("sockname")[:2])
        self.max_send_bytes = commons.core.settings.message_max_bytes
        """It rises when a producer names a topic that takes more."""
        self.checked_topics = 0
        """For how many its producers are asked about half messages."""
        self.send_line = asyncio.Lock()
        """Sends that wait for room in their rate keep their order."""
        name = connection.secrecy.certificate_name
        self.callers = Callers(commons.core, self.address.host, name, connection.close)
        self._clients: dict[tuple[str | None, bytes], Client] = {}
        self._is_stranger, self._is_user = commons.core.access.is_required, False
        if self._is_stranger:
            commons.lobby.enter(connection, self.address.host)

    @property
    def caller(self) -> Caller:
        """Of its latest call. Decisions go by each call's own."""
        return self.callers.caller

    def identify(self, stream: Stream) -> Caller | CallSignature:
        """A signature is left for `identify_slowly`. Both raise RefusedError."""
        core, signature = self.commons.core, CallSignature.of(stream.headers)
        is_signed, skew_ms = (
            self.callers.heeds(signature.key_id),
            core.settings.rocketmq_grpc_max_skew_ms,
        )
        if is_signed and not signature.is_dated_near(core.clock(), skew_ms):
            raise self.callers.refuse("the call's date is beyond rocketmq.grpc.max.skew.ms")
        if caller := self.callers.identify(signature if is_signed else None):
            self._leave_lobby()
        return caller or signature

    async def identify_slowly(self, signature: CallSignature) -> Caller:
        caller = await self.callers.identify_slowly(signature)
        self._leave_lobby()
        return caller

    def client_of(self, caller: Caller, stream: Stream) -> Client:
        name = stream.headers.get(b"x-mq-client-id", b"")[:_MAX_ID_BYTES]
        client = self._clients.pop(key := (caller.user, name), None)
        if len(self._clients) >= _MAX_CLIENTS:  # the one that has been silent for longest goes
            self._clients.pop(next(iter(self._clients))).tenure.abandon()
        self._clients[key] = client = client or Client(
            self.commons.core, name.decode(errors="replace")
        )
        client.heard_s = self.connection.loop.time()
        return client

    def close(self) -> None:
        """Replies may have been lost with the connection, so nothing is renewed any more."""
        self.commons.lobby.leave(self.connection)
        self.commons.users -= self._is_user
        self._is_stranger = self._is_user = False
        self.callers.close()
        for client in self._clients.values():
            client.tenure.abandon()

    def _leave_lobby(self) -> None:
        """Only now does it count against max.connections, so strangers keep no user out."""
        if self._is_stranger:
            if self.commons.users >= self.commons.core.settings.max_connections:
                why = "the broker has max.connections connections"
                raise RefusedError(ErrorCode.THROTTLING_QUOTA_EXCEEDED, why)
            self.commons.lobby.leave(self.connection)
            self.commons.users += 1
            self._is_stranger, self._is_user = False, True


class Call(NamedTuple):
    """What every handler gets."""

    core: BrokerCore
    peer: Peer
    caller: Caller
    client: Client
    stream: Stream
