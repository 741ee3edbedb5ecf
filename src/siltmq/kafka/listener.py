"""Accepts Kafka clients, and closes the connections that are idle or stalled."""

import asyncio
import logging
import socket
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from siltmq.broker.core import BrokerCore
from siltmq.histogram import Histogram
from siltmq.kafka.apis import produce
from siltmq.kafka.budget import Budget
from siltmq.kafka.connection import Commons, Connection
from siltmq.kafka.fetch_sessions import FetchSessions
from siltmq.kafka.inbox import ReceiveBuffers
from siltmq.kafka.share.sessions import ShareSessions

log = logging.getLogger(__name__)

_BACKLOG = 4096
_SWEEP_S = 0.5
# While memory is short, a connection that holds some has this long to make progress.
_PRESSED_STALL_MS = 1000
# While clients are turned away, so many connections at a time may prove to be nodes.
_MAX_SURPLUS = 64
_SURPLUS_S = 1.0


class _Seen(NamedTuple):
    """A connection's state at a sweep, and since when it has been that."""

    state: tuple[int, bool, bool, bool]
    since: float


class KafkaListener:
    def __init__(
        self,
        broker: BrokerCore,
        advertised_host: str | None,
        advertised_port: int,
        adopt: Callable[[socket.socket], None] | None = None,
    ):
        """Without a host, each client is told the address at which it reached us.

        With `adopt`, which takes the connections of other nodes, clients wait for `serve_clients`.
        """
        self._is_serving = adopt is None
        settings = self._settings = broker.settings
        self.request_times: dict[str, Histogram] = defaultdict(Histogram)
        self.budget = Budget(settings.queued_max_request_bytes)
        self._commons = Commons(
            broker=broker,
            advertised_host=advertised_host,
            advertised_port=advertised_port,
            budget=self.budget,
            buffers=ReceiveBuffers(),
            fetch_sessions=FetchSessions(
                settings.max_incremental_fetch_session_cache_slots, broker.rng
            ),
            share_sessions=ShareSessions(broker),
            request_times=self.request_times,
            admit=self._admit,
            forget=self._forget,
            adopt=adopt,
            may_serve=self._may_serve,
        )
        self._connections: dict[Connection, _Seen | None] = {}
        self._surplus: dict[Connection, float] = {}
        self._turned_away = 0
        self._is_marooned = False
        self._loop = asyncio.get_running_loop()

    @property
    def connection_count(self) -> int:
        return len(self._connections)

    async def start(self, sock: socket.socket) -> None:
        self._server = await self._loop.create_server(
            lambda: Connection(self._commons), sock=sock, backlog=_BACKLOG
        )
        self._sweeper = self._loop.call_later(_SWEEP_S, self._sweep)

    def serve_clients(self) -> None:
        self._is_serving = True
        for connection in self._connections:
            connection.serve_soon()

    async def close(self) -> None:
        self._server.close()
        self._sweeper.cancel()
        await asyncio.sleep(0)  # for connections that were accepted and not yet announced
        replies = [request.reply for each in self._connections for request in each.in_flight]
        for connection in [*self._connections, *self._surplus]:
            connection.close()
        for reply in replies:
            reply.cancel()
        await asyncio.gather(*replies, asyncio.sleep(0), return_exceptions=True)
        await self._commons.share_sessions.finish_releases()

    def _admit(self, connection: Connection) -> bool:
        if len(self._connections) < self._settings.max_connections and not self._is_marooned:
            self._connections[connection] = None
        elif self._commons.adopt and len(self._surplus) < _MAX_SURPLUS:
            # Or a crowd of clients would cut this node off from the others.
            self._surplus[connection] = self._loop.time()
        else:
            self._turned_away += 1
            return False
        return True

    def _may_serve(self, connection: Connection) -> bool:
        if connection in self._surplus:
            self._turn_away(connection)
            return False
        return self._is_serving

    def _turn_away(self, connection: Connection) -> None:
        self._turned_away += 1
        self._forget(connection)
        connection.close()

    def _forget(self, connection: Connection) -> None:
        self._connections.pop(connection, None)
        self._surplus.pop(connection, None)

    def _sweep(self) -> None:
        self._sweeper = self._loop.call_later(_SWEEP_S, self._sweep)
        if self._turned_away and not self._is_marooned:
            log.warning("Turned away %d connection(s): max.connections", self._turned_away)
        self._turned_away = 0
        self._shed_clients_if_marooned()
        now = self._loop.time()
        for connection in [c for c, since in self._surplus.items() if now - since > _SURPLUS_S]:
            self._turn_away(connection)
        for connection, seen in list(self._connections.items()):
            half_sent = connection.reading and bool(connection.inbox)
            busy, congested = bool(connection.in_flight), connection.outbox.congested
            state = connection.inbox.progress, half_sent, busy, congested
            if seen is None or seen.state != state:
                self._connections[connection] = _Seen(state, now)
            else:
                self._close_if_stuck(connection, half_sent, (now - seen.since) * 1000)

    def _shed_clients_if_marooned(self) -> None:
        """Nothing but a closed connection makes every client ask another node who leads."""
        member, was_marooned = self._commons.broker.member, self._is_marooned
        self._is_marooned = bool(member and member.cluster.is_marooned())
        if self._is_marooned and not was_marooned:
            log.warning("Cut off from etcd and from most nodes, this node turns its clients away")
            for connection in list(self._connections):
                connection.close()
        elif was_marooned and not self._is_marooned:
            log.warning("This node takes clients again")

    def _close_if_stuck(self, connection: Connection, half_sent: bool, waited_ms: float) -> None:
        settings = self._settings
        pressed = self.budget.under_pressure and waited_ms >= _PRESSED_STALL_MS
        # While a socket is not read, there is no telling whether its client has left.
        awaited = connection.in_flight and connection.reading
        if pressed and self._is_hoarding(connection, half_sent):
            connection.close("it is stalled and holds memory that other clients need")
        elif half_sent and waited_ms >= settings.request_stall_timeout_ms:
            connection.close("its request stalled half-way")
        elif not awaited and waited_ms >= settings.connections_max_idle_ms:
            connection.close()

    def _is_hoarding(self, connection: Connection, half_sent: bool) -> bool:
        """Whether it holds memory by its client's doing. Waiting for the disk is not that."""
        holds, outbox = self.budget.holds, connection.outbox
        first = connection.in_flight[0] if connection.in_flight else None
        if holds(outbox) or (first and holds(first.reply)):
            return True
        parked = first is not None and first.api is not produce.API
        return holds(connection.inbox) and (half_sent or parked or outbox.congested)
