"""uvicorn as a guest on the broker's loop: it leaves signals and logging to their owners."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import uvicorn
from fastapi import FastAPI
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from siltmq._http.admission.visits import VISIT_KEY, Visit, Visits
from siltmq._serving.gate import Gate
from siltmq._serving.lobby import MAX_REQUEST_BYTES
from siltmq._tls.secrecy import STATE_KEY, secrecy_of

_GRACE_SECONDS = 2
_HANG_UP_KEY = "siltmq.hang_up"


class _Config(uvicorn.Config):
    def configure_logging(self) -> None:
        """Changes no logger."""


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


class _Connection(H11Protocol):
    """It tells each request which connection it has come over."""

    def __init__(self, visits: Visits, **given: Any) -> None:
        super().__init__(**given)
        self._visits = visits

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        host = self.client[0] if self.client else ""
        self._visit = Visit(self._visits, transport, host, self._finish)
        self.app_state = {VISIT_KEY: self._visit, STATE_KEY: secrecy_of(transport)}
        self.app_state[_HANG_UP_KEY] = self._hang_up

    def connection_lost(self, exc: Exception | None) -> None:
        self._visit.end()
        super().connection_lost(exc)

    def _hang_up(self) -> None:
        self.cycle.disconnected = True
        self.transport.abort()

    def _finish(self) -> None:
        if self.cycle and not self.cycle.response_complete:
            self.cycle.keep_alive = False
        else:
            self.transport.close()


async def serve(
    app: FastAPI, gate: Gate, visits: Visits, sock: socket.socket, until: asyncio.Event
) -> None:
    def meet(**given: Any) -> asyncio.BaseProtocol:
        return gate.before(partial(_Connection, visits, **given))()

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
        except asyncio.CancelledError:
            # The broker is stopping. Any status would deny that the request may have taken effect.
            scope["state"][_HANG_UP_KEY]()

    server = _Server(
        _Config(
            answer,
            http=meet,  # type: ignore[arg-type]
            h11_max_incomplete_event_size=MAX_REQUEST_BYTES,
            ws="none",
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            limit_concurrency=visits.max_tasks,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
    )
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(server.serve([sock]))
        sweeping = tasks.create_task(visits.sweep())
        await until.wait()
        sweeping.cancel()
        gate.close()
        server.should_exit = True
