"""The two ways a group waits: for time to pass, and for an answer to become known."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

from siltmq._errors import ErrorCode, RefusedError

T = TypeVar("T")


class Timer:
    """One deadline. Starting it again replaces the one before."""

    __slots__ = ("_handle",)

    def __init__(self) -> None:
        self._handle: asyncio.TimerHandle | None = None

    def start(self, delay_ms: int, on_expiry: Callable[[], None]) -> None:
        self.stop()
        self._handle = asyncio.get_running_loop().call_later(delay_ms / 1000, on_expiry)

    def stop(self) -> None:
        if self._handle is not None:
            self._handle.cancel()
            self._handle = None


class Reply(Generic[T]):
    """The place where at most one request is parked.

    A client that disconnects cancels its future, but its request stays parked. The group
    therefore acts the same whether or not anyone is still listening.
    """

    __slots__ = ("_future",)

    def __init__(self) -> None:
        self._future: asyncio.Future[T] | None = None

    @property
    def is_due(self) -> bool:
        return self._future is not None

    def park(self) -> asyncio.Future[T]:
        # A client repeats a request only after giving up on the first.
        self.refuse(ErrorCode.REBALANCE_IN_PROGRESS)
        self._future = asyncio.get_running_loop().create_future()
        return self._future

    def send(self, answer: T) -> None:
        future, self._future = self._future, None
        if future is not None and not future.cancelled():
            future.set_result(answer)

    def refuse(self, code: ErrorCode) -> None:
        future, self._future = self._future, None
        if future is not None and not future.cancelled():
            future.set_exception(RefusedError(code))
