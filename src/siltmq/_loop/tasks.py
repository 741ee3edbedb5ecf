"""Work that runs on tasks of its own."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import TypeVar

from siltmq._errors import RefusedError

T = TypeVar("T")


class ShieldedTasks:
    """Changes that run to their end even if the caller is cancelled."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[object]] = set()

    async def run(self, work: Coroutine[None, None, T]) -> T:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            task.add_done_callback(_pass_over_refusal)
            raise

    async def finish(self) -> None:
        await asyncio.gather(*self._tasks, return_exceptions=True)


def _pass_over_refusal(task: asyncio.Task[T]) -> None:
    """Nobody is left to tell. Any other error is raised, for the loop to log."""
    if not task.cancelled():
        with suppress(RefusedError):
            task.result()


class Chore:
    """Background work that never overlaps itself."""

    def __init__(
        self,
        work: Callable[[], Coroutine[None, None, None]],
        on_error: Callable[[Exception], None],
    ) -> None:
        self._work = work
        self._on_error = on_error
        self._task: asyncio.Task[None] | None = None

    @property
    def is_running(self) -> bool:
        return self._task is not None

    def start(self) -> None:
        """Begin the work, unless it is under way."""
        if self._task is None:
            self._task = asyncio.create_task(self._run())

    async def finish(self) -> None:
        while self._task:
            await asyncio.wait([self._task])

    async def cancel(self) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])
            self._task = None

    async def _run(self) -> None:
        try:
            await self._work()
        except Exception as error:
            self._on_error(error)
        finally:
            self._task = None
