"""The HTTP port. It listens at once, and loads its web server when the first client connects.

FastAPI and uvicorn take longer to import than the rest of the broker, and a third as much memory.
Until they are loaded, connections wait in the kernel's backlog.
"""

import asyncio
import importlib
import logging
import socket
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from siltmq._broker.core import BrokerCore
from siltmq._serving.gate import Gate

if TYPE_CHECKING:
    from siltmq._http.metrics.requests import FrontEnd

log = logging.getLogger(__name__)

_USE_HTTPS = (
    b"HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nContent-Length: 26\r\n"
    b"Connection: close\r\n\r\nThis port needs https://.\n"
)


class HttpListener:
    def __init__(
        self,
        sock: socket.socket,
        core: BrokerCore,
        kafka: "FrontEnd",
        rocketmq: "FrontEnd | None" = None,
        rocketmq_grpc: "FrontEnd | None" = None,
    ) -> None:
        """Takes a listening socket, and serves it until `close`."""
        self._socket = sock
        self._core = core
        self._front_ends = kafka, rocketmq, rocketmq_grpc
        self._closing = asyncio.Event()
        self._serving: asyncio.Task[None] | None = None
        asyncio.get_running_loop().add_reader(sock, self._on_first_client)

    async def close(self) -> None:
        self._closing.set()
        if self._serving is None:
            asyncio.get_running_loop().remove_reader(self._socket)
        else:
            await self._serving

    def _on_first_client(self) -> None:
        asyncio.get_running_loop().remove_reader(self._socket)
        self._serving = asyncio.create_task(self._serve(), name="http")

    async def _serve(self) -> None:
        try:
            await _import_beside_loop("siltmq._http.app", "siltmq._http.web_server")
            from siltmq._http.admission.visits import Visits
            from siltmq._http.app import create_app
            from siltmq._http.metrics.requests import FrontEnds
            from siltmq._http.web_server import serve

            app = create_app(self._core, FrontEnds(*self._front_ends), self._closing)
            gate = Gate.of("HTTP", self._core, _USE_HTTPS)
            await serve(app, gate, Visits(self._core), self._socket, until=self._closing)
        except Exception:
            log.exception("The HTTP server failed; Kafka clients are still served")
            self._socket.close()


async def _import_beside_loop(*modules: str) -> None:
    """Not on the usual threads: at their low priority, a busy machine makes this take a minute."""
    with ThreadPoolExecutor(1, "siltmq-import") as thread:
        for module in modules:
            await asyncio.wrap_future(thread.submit(importlib.import_module, module))
