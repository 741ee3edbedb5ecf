"""Runs a node on a thread and an event loop of its own."""

import asyncio
import threading
from concurrent.futures import Future

import uvloop

from siltmq._config import Settings
from siltmq._server.node import Endpoints, running_node


class NodeThread:
    """Good for one start and one stop. A failure of either is raised in the thread that asked."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._started: Future[Endpoints] = Future()
        self._stop_wanted: Future[None] = Future()
        self._stop_failure: BaseException | None = None
        # A daemon, or a program that forgets to stop the broker would never exit.
        self._thread = threading.Thread(target=self._run, name="siltmq", daemon=True)

    def start(self) -> Endpoints:
        self._thread.start()
        return self._started.result()

    def stop(self) -> None:
        self._stop_wanted.set_result(None)
        self._thread.join()
        if self._stop_failure is not None:
            raise self._stop_failure

    def _run(self) -> None:
        try:
            uvloop.run(self._serve())
        except BaseException as error:
            if self._started.done():
                self._stop_failure = error
            else:
                self._started.set_exception(error)

    async def _serve(self) -> None:
        async with running_node(self._settings) as endpoints:
            self._started.set_result(endpoints)
            await asyncio.wrap_future(self._stop_wanted)
