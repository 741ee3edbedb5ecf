"""Lets equal requests share a scan, so that open dashboards take only a small part of the loop."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

WORK_PER_KEPT_S = 50_000
"""A unit of work is a look at one partition, or 0.6 µs. So a repeated scan takes 3% of the loop."""
MAX_KEPT_S = 30.0
_MAX_KEPT = 64


class Scanned(NamedTuple, Generic[T]):
    result: T
    work: int
    """Counted and not timed, so that a pause of the machine never makes a small broker stale."""


@dataclass
class _Line(Generic[T]):
    """The requests that are waiting for one scan."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    begun: int = 0
    finished: int = 0
    last: Scanned[T] | None = None


class SharedScans(Generic[T]):
    """A cheap scan serves those who asked before it began. A costly one is kept for a while."""

    def __init__(self) -> None:
        self._lines = WeakValueDictionary[Hashable, _Line[T]]()
        self._kept: dict[Hashable, tuple[T, asyncio.TimerHandle]] = {}

    async def result(
        self,
        key: Hashable,
        scan: Callable[[], Awaitable[Scanned[T]]],
        still_holds: Callable[[T], bool] = lambda _: True,
    ) -> T:
        """The key has all that the result depends on, rights included. Nobody may change it."""
        line = self._lines.setdefault(key, _Line())
        begun_before = line.begun
        async with line.lock:
            if line.last and line.finished > begun_before:
                return line.last.result
            if key in self._kept and still_holds(kept := self._kept[key][0]):
                return kept
            line.begun += 1
            line.last = scanned = await scan()
            line.finished = line.begun
            self._keep(key, scanned)
            return scanned.result

    def _keep(self, key: Hashable, scanned: Scanned[T]) -> None:
        self._drop(key)
        if scanned.work < WORK_PER_KEPT_S:
            return
        if len(self._kept) == _MAX_KEPT:
            self._drop(next(iter(self._kept)))
        kept_s = min(MAX_KEPT_S, scanned.work / WORK_PER_KEPT_S)
        self._kept[key] = (
            scanned.result,
            asyncio.get_running_loop().call_later(kept_s, self._drop, key),
        )

    def _drop(self, key: Hashable) -> None:
        if kept := self._kept.pop(key, None):
            kept[1].cancel()
