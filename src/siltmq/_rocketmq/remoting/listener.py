"""Accepts the clients of RocketMQ's classic protocol, on the main port and those of the lanes."""

import asyncio
import socket

from siltmq._broker.core import BrokerCore
from siltmq._records.compression import scratch_buffer
from siltmq._rocketmq.remoting.channel import Channel, Commons
from siltmq._rocketmq.remoting.node.services import Services
from siltmq._rocketmq.remoting.wire.bodies import LOOP_BYTES
from siltmq._serving.budget import Budget
from siltmq._serving.crowd import SWEEP_S, Crowd
from siltmq._serving.gate import Gate
from siltmq._serving.inbox import ReceiveBuffers
from siltmq._serving.lobby import Lobby

_BACKLOG = 4096
# As in RocketMQ, unless messages may be larger.
_FRAME_BYTES = 16 << 20


class RemotingListener:
    def __init__(self, core: BrokerCore, services: Services, budget: Budget) -> None:
        """It closes the services. The budget is the one that all listeners share."""
        settings = core.settings
        frame_bytes = max(_FRAME_BYTES, 2 * settings.message_max_bytes)
        self.request_times = core.history.requests.rocketmq
        self._channels = Crowd[Channel](core, budget)
        self._commons = Commons(
            core=core,
            services=services,
            budget=budget,
            buffers=ReceiveBuffers(),
            scratch=scratch_buffer(LOOP_BYTES),
            crowd=self._channels,
            lobby=Lobby(settings),
            large_strangers={},
            max_frame_bytes=min(frame_bytes, settings.socket_request_max_bytes),
            request_times=self.request_times,
        )
        self._gate = Gate.of("RocketMQ", core)
        self._servers: list[asyncio.Server] = []
        self._loop = asyncio.get_running_loop()
        self._sweeper = self._loop.call_later(SWEEP_S, self._sweep)

    @property
    def connection_count(self) -> int:
        return len(self._channels)

    async def start(self, sock: socket.socket, lane: int | None = None) -> None:
        """Once for each port."""
        self._servers.append(
            await self._loop.create_server(
                self._gate.before(lambda: Channel(self._commons, lane).link),
                sock=sock,
                backlog=_BACKLOG,
            )
        )

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        self._gate.close()
        self._sweeper.cancel()
        await asyncio.sleep(0)  # for connections that were accepted and not yet announced
        self._commons.lobby.close()
        channels = list(self._channels)
        tasks = [task for channel in channels for task in channel.running.tasks]
        for channel in channels:
            channel.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, asyncio.sleep(0), return_exceptions=True)
        for channel in channels:
            await channel.sends.appender.close()
        await self._commons.services.close()

    def _sweep(self) -> None:
        self._sweeper = self._loop.call_later(SWEEP_S, self._sweep)
        self._channels.sweep()
        self._commons.lobby.sweep()
