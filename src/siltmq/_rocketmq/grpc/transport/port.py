"""The gRPC port. It closes the connections that are idle or stalled."""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import suppress

from siltmq._config import Settings
from siltmq._rocketmq.grpc.transport.connection import Connection, Service
from siltmq._rocketmq.grpc.transport.room import Room
from siltmq._serving.gate import Gate

log = logging.getLogger(__name__)

_BACKLOG = 4096
_ACCEPTS_PER_TURN = 64
_SWEEP_S = 0.5
_DRAIN_S = 1.0
# While memory is short, a call waits for its client no longer than clients wait by default.
_PRESSED_STALL_S = 3.0


class Port:
    def __init__(
        self,
        sock: socket.socket,
        settings: Settings,
        room: Room,
        gate: Gate,
        open_service: Callable[[Connection], Service],
        is_shedding: Callable[[], bool],
    ) -> None:
        """No client is served while `is_shedding`."""
        self.room = room
        self._socket = sock
        self._settings = settings
        self._open_service = open_service
        self._is_shedding = is_shedding
        self._gate = gate
        self._loop = asyncio.get_running_loop()
        self._visits: set[asyncio.Task[None]] = set()
        self._connections: set[Connection] = set()
        self._turned_away = 0
        self._sweeper: asyncio.TimerHandle | None = None

    @property
    def connection_count(self) -> int:
        return len(self._visits)

    def open(self) -> None:
        self._socket.listen(_BACKLOG)
        self._sweep()

    async def close(self) -> None:
        if self._sweeper is None:
            return
        self._sweeper.cancel()
        self._loop.remove_reader(self._socket)
        self._socket.close()
        self._gate.close()
        await asyncio.sleep(0)  # for sockets that were accepted and have no running task yet
        await asyncio.gather(*(each.drain(_DRAIN_S) for each in self._connections))
        for visit in self._visits:
            visit.cancel()
        await asyncio.gather(*self._visits, return_exceptions=True)

    def _accept(self) -> None:
        for _ in range(_ACCEPTS_PER_TURN):
            try:
                sock, _ = self._socket.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError as error:
                log.warning("Cannot accept a gRPC connection: %s", error.strerror)
                self._loop.remove_reader(self._socket)  # until the next sweep
                return
            # Where clients must log in, they are counted once they have.
            is_full = len(self._visits) >= self._settings.max_connections
            if is_full and not self._settings.auth_required:
                self._turned_away += 1
                sock.close()
            elif self._is_shedding():
                sock.close()
            else:
                self._visits.add(visit := self._loop.create_task(self._serve(sock)))
                visit.add_done_callback(self._visits.discard)

    async def _serve(self, sock: socket.socket) -> None:
        connection = Connection(self.room, self._open_service)
        with sock, suppress(OSError):  # which a timeout and a failed handshake are too
            sock.setblocking(False)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                async with asyncio.timeout(self._settings.request_stall_timeout_ms / 1000):
                    await self._gate.let_in(socket.socket(fileno=sock.detach()), connection)
                self._connections.add(connection)
                await connection.wait_until_closed()
            finally:
                self._connections.discard(connection)
                connection.close()

    def _sweep(self) -> None:
        self._sweeper = self._loop.call_later(_SWEEP_S, self._sweep)
        self._loop.add_reader(self._socket, self._accept)
        if self._turned_away:
            log.warning("gRPC connections turned away at max.connections: %d", self._turned_away)
            self._turned_away = 0
        now_s, is_shedding = self._loop.time(), self._is_shedding()
        stall_s = self._settings.request_stall_timeout_ms / 1000
        idle_s = self._settings.connections_max_idle_ms / 1000
        if self.room.is_pressed:
            stall_s = min(stall_s, _PRESSED_STALL_S)
        for each in list(self._connections):
            if now_s - (each.owed_since_s or now_s) > stall_s:
                each.close("a request or a reply has stalled half-way")
            elif is_shedding or 0 < idle_s < now_s - each.heard_s:
                each.close()
