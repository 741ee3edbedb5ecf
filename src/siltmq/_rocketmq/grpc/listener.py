"""The port of RocketMQ's 5.x clients."""

import asyncio
import socket
from functools import partial

from siltmq._broker.core import BrokerCore
from siltmq._config import Settings
from siltmq._rocketmq.grpc.dispatch import Dispatcher
from siltmq._rocketmq.grpc.peer import Commons
from siltmq._rocketmq.grpc.transport.port import Port
from siltmq._rocketmq.grpc.transport.room import Room
from siltmq._serving.crowd import SWEEP_S
from siltmq._serving.gate import Gate
from siltmq._tls.contexts import made_up_http2_server


class GrpcListener:
    def __init__(self, core: BrokerCore, settings: Settings, sock: socket.socket) -> None:
        """Takes a bound socket. Raises StartupError."""
        self._is_node_marooned = core.is_marooned
        self._commons = Commons(core)
        open_service = partial(Dispatcher, self._commons)
        room = Room(settings.queued_max_request_bytes, core.priorities.scheduler)
        self._port = Port(sock, settings, room, _gate(core), open_service, self._is_marooned)
        self._sweeper: asyncio.TimerHandle | None = None
        self.request_times = self._commons.request_times

    @property
    def connection_count(self) -> int:
        return self._port.connection_count

    async def start(self) -> None:
        self._port.open()
        self._sweep()

    async def stop(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
        await self._commons.checks.close()
        await self._port.close()

    def _sweep(self) -> None:
        self._sweeper = asyncio.get_running_loop().call_later(SWEEP_S, self._sweep)
        self._commons.lobby.sweep()

    def _is_marooned(self) -> bool:
        """Then only a closed connection sends a client on to the next address that it has."""
        return self._is_node_marooned()


def _gate(core: BrokerCore) -> Gate:
    if core.keyring:
        return Gate("RocketMQ gRPC", core.settings, core.keyring.http2_server, core.keyring)
    made_up = made_up_http2_server(core.settings)
    return Gate("RocketMQ gRPC", core.settings, lambda: made_up)
