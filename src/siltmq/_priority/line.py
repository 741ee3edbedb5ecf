"""Waiting lines in which tenants advance by their weights, however many places each takes."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from siltmq._priority.share import NORMAL, Share

T = TypeVar("T")

_NOBODY = Share(NORMAL)


class Line(Generic[T]):
    """Next is the tenant that has had least for its weight. Work for no tenant counts as one."""

    def __init__(self) -> None:
        self._places: dict[Share, deque[T]] = {}
        self._spent: dict[Share, float] = {}
        self._floor = 0.0

    def __bool__(self) -> bool:
        return bool(self._places)

    def push(self, share: Share | None, item: T) -> None:
        share = share or _NOBODY
        if not self._places:
            self._spent, self._floor = {}, 0.0
        if share not in self._places:
            self._places[share] = deque()
            # Nothing is saved up by staying away.
            self._spent[share] = max(self._spent.get(share, 0.0), self._floor)
        self._places[share].append(item)

    def pop(self, may_go: Callable[[Share], bool] | None = None) -> T | None:
        """Follow it with `charge`."""
        share = min(filter(may_go, self._places), key=self._rank, default=None)
        if share is None:
            return None
        self._floor = max(self._floor, self._spent[share])
        item = self._places[share].popleft()
        if not self._places[share]:
            del self._places[share]
        return item

    def charge(self, share: Share | None, cost: int) -> None:
        if (share := share or _NOBODY) in self._spent:
            self._spent[share] += cost / share.weight

    def clear(self) -> None:
        self._places.clear()
        self._spent.clear()

    def _rank(self, share: Share) -> tuple[float, int]:
        return self._spent[share], -share.weight


class Turnstile:
    """A lock with such a line."""

    def __init__(self) -> None:
        self.is_taken = False
        self.line = Line[asyncio.Future[None]]()

    async def enter(self, share: Share | None) -> None:
        if not self.is_taken:
            self.is_taken = True
            return
        turn = asyncio.get_running_loop().create_future()
        self.line.push(share, turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            raise

    def leave(self) -> None:
        while turn := self.line.pop():
            if not turn.cancelled():
                turn.set_result(None)
                return
        self.line.clear()
        self.is_taken = False
