"""A whole broker on a thread of the calling program."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

from siltmq._config import Entry, Settings
from siltmq._embed.at_exit import call_at_exit
from siltmq._embed.thread import NodeThread
from siltmq._server.node import Endpoints

_FREE_PORT = "127.0.0.1:0"


class Broker:
    """A broker with its own thread and event loop, so blocking clients work from any code.

        with siltmq.Broker(settings={"num.partitions": 3}) as broker:
            producer = Producer({"bootstrap.servers": broker.bootstrap_servers})

    Without `data_dir`, each start makes a temporary directory and each stop removes it. The ports
    are free ones on loopback, unless `settings` has `listen` or `http`. `rocketmq` and
    `rocketmq_grpc` turn those listeners on. A setting that is not valid raises StartupError here;
    `SILTMQ_*` variables are not read.
    """

    def __init__(
        self,
        data_dir: str | os.PathLike[str] | None = None,
        settings: Mapping[str, object] | None = None,
        *,
        rocketmq: bool = False,
        rocketmq_grpc: bool = False,
    ) -> None:
        is_on = {"listen": True, "http": True, "rocketmq": rocketmq, "rocketmq.grpc": rocketmq_grpc}
        self._settings = Settings.from_sources(
            [Entry(key, _FREE_PORT) for key in is_on if is_on[key]],
            [Entry(key, value) for key, value in (settings or {}).items()],
            [] if data_dir is None else [Entry("log.dirs", [data_dir], "data_dir")],
        )
        self._is_temporary = "log.dirs" not in self._settings.given
        # The program may change its working directory while the broker runs.
        self._data_dirs = tuple(path.absolute() for path in self._settings.log_dirs)
        self._endpoints: Endpoints | None = None
        self._cleanup = ExitStack()

    @property
    def bootstrap_servers(self) -> str:
        """`HOST:PORT` for a Kafka client."""
        return str(self._running().kafka)

    @property
    def http_url(self) -> str | None:
        """The root of `/healthz` and `/metrics`, or None with `http` off."""
        address = self._running().http
        return None if address is None else f"{self._settings.http_scheme}://{address}"

    @property
    def rocketmq_address(self) -> str | None:
        """`HOST:PORT` of the name server for a classic RocketMQ client, or None if that is off."""
        address = self._running().rocketmq
        return None if address is None else str(address)

    @property
    def rocketmq_grpc_address(self) -> str | None:
        """`HOST:PORT` for a 5.x RocketMQ client, or None if that is off."""
        address = self._running().rocketmq_grpc
        return None if address is None else str(address)

    @property
    def data_dir(self) -> Path:
        if self._is_temporary:
            self._running()
        return self._data_dirs[0]

    def start(self) -> Self:
        """Returns once clients can connect. Raises StartupError."""
        if self._endpoints is not None:
            raise RuntimeError("the broker is already running")
        with ExitStack() as cleanup:
            if self._is_temporary:
                self._data_dirs = (Path(tempfile.mkdtemp(prefix="siltmq-")),)
                cleanup.callback(shutil.rmtree, self._data_dirs[0], ignore_errors=True)
            thread = NodeThread(replace(self._settings, log_dirs=self._data_dirs))
            cleanup.callback(thread.stop)
            self._endpoints = thread.start()
            cleanup.enter_context(call_at_exit(self.stop))
            self._cleanup = cleanup.pop_all()
        return self

    def stop(self) -> None:
        """Returns once everything is synced and closed. Does nothing if the broker is stopped."""
        self._endpoints = None
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        starting = asyncio.ensure_future(asyncio.to_thread(self.start))
        try:
            return await asyncio.shield(starting)
        except asyncio.CancelledError:
            # A thread cannot be cancelled: let the start finish, and undo it.
            await asyncio.wait([starting])
            if starting.exception() is None:
                await asyncio.to_thread(self.stop)
            raise

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.shield(asyncio.to_thread(self.stop))

    def _running(self) -> Endpoints:
        if self._endpoints is None:
            raise RuntimeError("the broker is not running; call start() or use a with block")
        return self._endpoints
