"""Long computations, written as generators that yield roughly the microseconds they have used.

Unlike a coroutine, a short one can run to its end within the request that needs it.
"""

import asyncio
from collections.abc import Generator, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

Steps = Generator[int, None, T]

_TURN_COST = 2000
_CHUNK_ITEMS = 512


class Jobs:
    """Those of all groups take one turn of the loop at a time."""

    def __init__(self) -> None:
        self._line: dict[Steps[None], None] = {}
        self._is_scheduled = False

    def __contains__(self, job: object) -> bool:
        return job in self._line

    def start(self, job: Steps[None]) -> None:
        """Its first turn is now."""
        spent = 0
        for cost in job:
            if (spent := spent + cost) >= _TURN_COST:
                self._line[job] = None
                self._schedule()
                return

    def cancel(self, job: Steps[None]) -> None:
        self._line.pop(job, None)

    def _schedule(self) -> None:
        if self._line and not self._is_scheduled:
            self._is_scheduled = True
            asyncio.get_running_loop().call_soon(self._take_turn)

    def _take_turn(self) -> None:
        self._is_scheduled = False
        if job := next(iter(self._line), None):
            del self._line[job]
            self._schedule()
            self.start(job)


async def finish(steps: Steps[T]) -> T:
    spent = 0
    while True:
        try:
            spent += next(steps)
        except StopIteration as end:
            result: T = end.value
            return result
        if spent >= _TURN_COST:
            spent = 0
            await asyncio.sleep(0)


def chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _CHUNK_ITEMS] for start in range(0, len(items), _CHUNK_ITEMS))
