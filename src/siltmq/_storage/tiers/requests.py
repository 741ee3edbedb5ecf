"""Runs blocking requests to an object store on threads, a bounded number at a time.

obstore's own coroutines are not used. They finish on Rust threads, which abort the process if the
interpreter is exiting by then, and a cancelled one leaves its multipart upload behind.
"""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


class RequestThreads:
    """The threads are daemons, so that a store that hangs can't hold up the program's exit."""

    def __init__(self, limit: int) -> None:
        self._slots = asyncio.Semaphore(limit)

    async def run(self, request: Callable[[], T]) -> T:
        return await (await self.start(request))

    async def start(self, request: Callable[[], T]) -> asyncio.Future[T]:
        """Wait for a free slot. A request keeps it to its end, even if its future is cancelled."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[T] = loop.create_future()

        def finish(results: list[T], errors: list[BaseException]) -> None:
            self._slots.release()
            if future.cancelled():
                return
            if errors:
                future.set_exception(errors.pop())
            else:
                future.set_result(results.pop())

        def work() -> None:
            results, errors = [], []
            try:
                results.append(request())
            except BaseException as error:
                errors.append(error)
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(finish, results, errors)

        await self._slots.acquire()
        try:
            threading.Thread(target=work, name="siltmq-store", daemon=True).start()
        except BaseException:
            self._slots.release()
            raise
        return future
