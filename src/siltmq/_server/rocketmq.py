"""RocketMQ's two listeners. A broker that has them off loads neither."""

import random
import socket
import struct
from contextlib import AsyncExitStack, ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from siltmq._broker.core import BrokerCore
from siltmq._config import Address, Settings
from siltmq._errors import StartupError
from siltmq._server import sockets
from siltmq._server.security import warn_if_exposed
from siltmq._serving.budget import Budget

if TYPE_CHECKING:
    from siltmq._rocketmq.grpc import GrpcListener
    from siltmq._rocketmq.remoting.listener import RemotingListener

_CLASSIC, _GRPC = "RocketMQ", "RocketMQ gRPC"
# Below the ports that the system gives to outgoing connections, which would leave no run free.
_FREE_RUNS = range(12_000, 32_000)
_FREE_RUN_ATTEMPTS = 20
_RESET_AT_CLOSE = struct.pack("ii", 1, 0)


class RocketPorts:
    """Holds the ports from the start, for as long as `stack`. Raises StartupError."""

    def __init__(self, settings: Settings, stack: AsyncExitStack) -> None:
        self._settings = settings
        self._stack = stack
        self.classic: Address | None = None
        self.grpc: Address | None = None
        self._lanes: dict[socket.socket, int | None] = {}
        self._grpc_socket: socket.socket | None = None
        self.classic_listener: RemotingListener | None = None
        self.grpc_listener: GrpcListener | None = None
        if settings.rocketmq_grpc:
            _require_extra()
            self._grpc_socket = stack.enter_context(sockets.bind(settings.rocketmq_grpc, _GRPC))
            self.grpc = sockets.bound_address(self._grpc_socket, settings.rocketmq_grpc)
        if settings.rocketmq and settings.etcd:
            self.classic = self._bind_lanes(settings.rocketmq)
        elif settings.rocketmq:
            sock = stack.enter_context(sockets.bind(settings.rocketmq, _CLASSIC))
            self._lanes, self.classic = {sock: None}, sockets.bound_address(sock, settings.rocketmq)

    def advertised_in(self, settings: Settings, kafka_host: str | None) -> Settings:
        """The settings, with the addresses that routes will have."""
        classic, grpc = settings.rocketmq_advertise, settings.rocketmq_grpc_advertise
        return replace(
            settings,
            rocketmq_advertise=self.classic and self._advertised(self.classic, classic, kafka_host),
            rocketmq_grpc_advertise=self.grpc and self._advertised(self.grpc, grpc, kafka_host),
        )

    def prepare(self, core: BrokerCore, budget: Budget) -> None:
        """Before other nodes can call, since the listeners add what they may ask."""
        if self.classic:
            from siltmq._rocketmq.remoting.listener import RemotingListener
            from siltmq._rocketmq.remoting.node.services import Services

            self.classic_listener = RemotingListener(core, Services(core), budget)
            self._stack.push_async_callback(self.classic_listener.close)
        if self._grpc_socket:
            from siltmq._rocketmq.grpc import GrpcListener

            self.grpc_listener = GrpcListener(core, core.settings, self._grpc_socket)
            self._stack.push_async_callback(self.grpc_listener.stop)

    async def serve(self) -> None:
        if self.classic and self.classic_listener:
            for sock, lane in self._lanes.items():
                sockets.listen(sock, sockets.bound_address(sock, self.classic), _CLASSIC)
                await self.classic_listener.start(sock, lane)
            rights = "read, write and delete every topic"
            warn_if_exposed(self._settings, next(iter(self._lanes)), self.classic, rights)
        if self.grpc and self._grpc_socket and self.grpc_listener:
            sockets.listen(self._grpc_socket, self.grpc, _GRPC)
            await self.grpc_listener.start()
            warn_if_exposed(
                self._settings, self._grpc_socket, self.grpc, "read and write every topic"
            )

    def _advertised(self, bound: Address, given: Address | None, kafka_host: str | None) -> Address:
        """A wildcard that is left means that each client is told the address where it arrived."""
        settings, (host, port) = self._settings, given or bound
        is_wildcard = (given or bound).is_wildcard
        if is_wildcard or (not given and host == settings.listen.host):
            host = (kafka_host if settings.advertise or settings.etcd else None) or host
        return Address(host, port or bound.port)

    def _bind_lanes(self, asked: Address) -> Address:
        if asked.port:
            return self._bind_run(asked, is_claimed=False)
        for port in random.sample(_FREE_RUNS, _FREE_RUN_ATTEMPTS):
            try:
                return self._bind_run(asked._replace(port=port), is_claimed=True)
            except StartupError as error:
                failure = error
        raise failure

    def _bind_run(self, main: Address, is_claimed: bool) -> Address:
        """Only listening claims a port against a node that is choosing its own just now."""
        from siltmq._rocketmq.remoting.node.lanes import lanes_by_port

        count = self._settings.rocketmq_lanes
        for port in main.port, (self._settings.rocketmq_advertise or main).port or main.port:
            run = lanes_by_port(port, count)
            if min(run) < 1 or max(run) > 65_535:
                raise StartupError(f"RocketMQ's lanes would need ports {min(run)} to {max(run)}")
        lanes, self._lanes = lanes_by_port(main.port, count), {}
        purpose = f"RocketMQ, which in a cluster takes ports {min(lanes)} to {max(lanes)},"
        with ExitStack() as taken:
            for port, lane in lanes.items():
                sock = taken.enter_context(sockets.bind(main._replace(port=port), purpose))
                if is_claimed:
                    sockets.listen(sock, main._replace(port=port), purpose)
                if lane is not None:
                    # Connections inherit it, so a node that dies resets them. If one merely
                    # ends, Java's client 4.9 waits 30 s for the pulls that it had under way.
                    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_AT_CLOSE)
                self._lanes[sock] = lane
            self._stack.enter_context(taken.pop_all())
        return main


def _require_extra() -> None:
    try:
        import siltmq._rocketmq.grpc  # noqa: F401
    except ImportError as error:
        package = str(error.name).partition(".")[0]
        raise StartupError(f"--rocketmq-grpc needs {package}; install siltmq[rocketmq]") from None
