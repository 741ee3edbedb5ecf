"""The port of RocketMQ's 5.x clients."""

import socket
from functools import partial

from siltmq.broker.core import BrokerCore
from siltmq.config import Settings
from siltmq.rocketmq.grpc.dispatch import Dispatcher
from siltmq.rocketmq.grpc.peer import Commons
from siltmq.rocketmq.grpc.transport.port import Port


class GrpcListener:
    def __init__(self, core: BrokerCore, settings: Settings, sock: socket.socket) -> None:
        """Takes a bound socket. Raises StartupError."""
        self._member = core.member
        self._commons = Commons(core)
        self._port = Port(sock, settings, partial(Dispatcher, self._commons), self._is_marooned)
        self.request_times = self._commons.request_times

    @property
    def connection_count(self) -> int:
        return self._port.connection_count

    async def start(self) -> None:
        self._port.open()

    async def stop(self) -> None:
        await self._commons.checks.close()
        await self._port.close()

    def _is_marooned(self) -> bool:
        """Then only a closed connection sends a client on to the next address that it has."""
        return bool(self._member and self._member.cluster.is_marooned())
