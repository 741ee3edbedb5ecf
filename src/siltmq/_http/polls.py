"""Long polls. They leave connections for others, and end with their client, right or server."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

from fastapi import HTTPException, Request
from starlette.types import Receive

from siltmq._http.admission.places import Places
from siltmq._http.admission.rules import caller_of

T = TypeVar("T")

MAX_WAIT_MS = 60_000
MAX_WAITING = 192
"""Of the web server's 256 connections."""


class _Poll(NamedTuple):
    is_allowed: Callable[[], bool]
    ended: asyncio.Event


class LongPolls:
    def __init__(self, closing: asyncio.Event) -> None:
        self._closing = closing
        self._waiting = Places[_Poll](MAX_WAITING, lambda poll: poll.ended.set())

    def review(self) -> None:
        """Rights have changed."""
        for poll in self._waiting:
            if not poll.is_allowed():
                poll.ended.set()

    async def poll(
        self,
        request: Request,
        wait_ms: int,
        take: Callable[[int], Coroutine[Any, Any, Sequence[T]]],
        is_allowed: Callable[[], bool],
    ) -> Sequence[T]:
        """`take` is given how many ms it may wait. It is cancelled once nobody wants it."""
        if wait_ms > MAX_WAIT_MS:
            raise HTTPException(HTTPStatus.BAD_REQUEST, f"wait: at most {MAX_WAIT_MS // 1000}s")
        if self._closing.is_set() or await request.is_disconnected() or not is_allowed():
            return []
        poll = _Poll(is_allowed, asyncio.Event())
        may_wait = wait_ms > 0 and self._waiting.take(caller_of(request).tenant, poll)
        try:
            taken = await self._while_wanted(request, poll, take(wait_ms if may_wait else 0))
        finally:
            self._waiting.leave(poll)
        if wait_ms and not may_wait and not taken:
            detail = f"there is nothing now, and {MAX_WAITING} others already wait on this node"
            headers = {"retry-after": "1", "connection": "close"}
            raise HTTPException(HTTPStatus.TOO_MANY_REQUESTS, detail, headers)
        return taken

    async def _while_wanted(
        self, request: Request, poll: _Poll, work: Coroutine[Any, Any, Sequence[T]]
    ) -> Sequence[T]:
        taking = asyncio.create_task(work)
        ends = until_gone(request.receive), self._closing.wait(), poll.ended.wait()
        tasks: list[asyncio.Task[Any]] = [taking, *map(asyncio.create_task, ends)]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        await asyncio.wait([taking])
        return [] if taking.cancelled() else taking.result()


async def until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
