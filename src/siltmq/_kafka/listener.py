"""Accepts Kafka clients, and on a cluster the other nodes."""

import asyncio
import socket

from siltmq._broker.core import BrokerCore
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.commons import Commons
from siltmq._kafka.connection import Connection
from siltmq._kafka.fetch_sessions import FetchSessions
from siltmq._kafka.share.sessions import ShareSessions
from siltmq._serving.budget import Budget
from siltmq._serving.crowd import SWEEP_S, Crowd
from siltmq._serving.encrypted import Adopter
from siltmq._serving.gate import Gate
from siltmq._serving.inbox import ReceiveBuffers
from siltmq._serving.lobby import Lobby

_BACKLOG = 4096
# While clients are turned away, so many connections at a time may prove to be nodes.
_MAX_SURPLUS = 64
_SURPLUS_S = 1.0


class KafkaListener:
    def __init__(
        self,
        broker: BrokerCore,
        advertised_host: str | None,
        advertised_port: int,
        adopt: Adopter | None = None,
    ):
        """Without a host, each client is told the address at which it reached us.

        With `adopt`, which takes the connections of other nodes, clients wait for `serve_clients`.
        """
        self._is_serving = adopt is None
        settings = broker.settings
        self.request_times = broker.history.requests.kafka
        self.budget = Budget(settings.queued_max_request_bytes, broker.priorities.scheduler)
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
            let_in=self._let_in,
            forget=self._forget,
            adopt=adopt,
            may_serve=self._may_serve,
        )
        self._connections = Crowd[Connection](broker, self.budget)
        self._lobby = Lobby(settings)
        self._needs_login = broker.access.is_required
        self._rules_seen = broker.access.generation
        self._gate = Gate.of("Kafka", broker)
        self._surplus: dict[Connection, float] = {}
        self._loop = asyncio.get_running_loop()

    @property
    def connection_count(self) -> int:
        return len(self._connections) + len(self._lobby)

    async def start(self, sock: socket.socket) -> None:
        self._server = await self._loop.create_server(
            self._gate.before(lambda: Connection(self._commons).link), sock=sock, backlog=_BACKLOG
        )
        self._sweeper = self._loop.call_later(SWEEP_S, self._sweep)

    def serve_clients(self) -> None:
        self._is_serving = True
        for connection in self._everybody():
            connection.link.serve_soon()

    async def close(self) -> None:
        self._server.close()
        self._gate.close()
        self._sweeper.cancel()
        await asyncio.sleep(0)  # for connections that were accepted and not yet announced
        connections = self._everybody()
        replies = [request.reply for each in connections for request in each.in_flight]
        for connection in connections:
            connection.close()
        for reply in replies:
            reply.cancel()
        await asyncio.gather(*replies, asyncio.sleep(0), return_exceptions=True)
        await self._commons.share_sessions.finish_releases()

    def _everybody(self) -> list[Connection]:
        strangers = (each for each in self._lobby if isinstance(each, Connection))
        return [*self._connections, *strangers, *self._surplus]

    def _admit(self, connection: Connection, host: str) -> bool:
        if self._needs_login:
            self._lobby.enter(connection, host)
            return True
        if self._connections.admit(connection):
            return True
        if self._commons.adopt and len(self._surplus) < _MAX_SURPLUS:
            # Or a crowd of clients would cut this node off from the others.
            self._surplus[connection] = self._loop.time()
            return True
        self._connections.turned_away += 1
        return False

    def _let_in(self, connection: Connection) -> None:
        if self._needs_login and not self._connections.admit(connection):
            self._connections.turned_away += 1
            code = ErrorCode.THROTTLING_QUOTA_EXCEEDED
            raise RefusedError(code, "this node takes no more clients for now")
        self._lobby.leave(connection)

    def _may_serve(self, connection: Connection) -> bool:
        if connection in self._surplus:
            self._turn_away(connection)
            return False
        return self._is_serving

    def _turn_away(self, connection: Connection) -> None:
        self._connections.turned_away += 1
        self._forget(connection)
        connection.close()

    def _forget(self, connection: Connection) -> None:
        self._connections.forget(connection)
        self._lobby.leave(connection)
        self._surplus.pop(connection, None)

    def _review_polls(self) -> None:
        """Not at each change of the rules, by which one tenant could keep all readers busy."""
        broker = self._commons.broker
        if self._rules_seen != broker.access.generation:
            self._rules_seen = broker.access.generation
            broker.messages.fetcher.wake_readers()
            self._commons.share_sessions.wake_readers()

    def _sweep(self) -> None:
        self._sweeper = self._loop.call_later(SWEEP_S, self._sweep)
        self._connections.sweep()
        self._review_polls()
        self._lobby.sweep()
        now = self._loop.time()
        for connection in [c for c, since in self._surplus.items() if now - since > _SURPLUS_S]:
            self._turn_away(connection)
