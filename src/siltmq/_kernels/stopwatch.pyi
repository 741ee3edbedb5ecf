from collections.abc import Awaitable, Coroutine, Sequence
from typing import Any, Self, TypeVar, final

_T = TypeVar("_T")

@final
class PhaseTimes:
    """Three histograms of one kind of request. Each is read as its counts and its sum.

    What `queue` and `local` leave of `total` is spent waiting.
    """

    def __new__(cls, bounds_s: Sequence[float]) -> Self: ...
    def observe(self, queue_s: float, local_s: float, total_s: float, count: int = 1) -> None: ...
    @property
    def total(self) -> tuple[list[int], float]:
        """From when it is whole and its connection may go on, to its reply."""

    @property
    def queue(self) -> tuple[list[int], float]:
        """Until its handler starts."""

    @property
    def local(self) -> tuple[list[int], float]:
        """In which its handler runs."""

@final
class Stopwatch:
    """Of a request, or of some that are handled together. Times are `perf_counter`'s.

    Its handler runs from `began_s` until `pause`, and then in the steps of what `run` is given.
    """

    def __new__(cls, ready_s: float, began_s: float) -> Self: ...
    @staticmethod
    def paused() -> Stopwatch:
        """For a request that starts now, and whose arrival is not known."""

    def pause(self) -> None: ...
    def run(self, work: Awaitable[_T]) -> Coroutine[Any, Any, _T]:
        """Await the result, or make a task of it."""

    def stop(self, times: PhaseTimes, count: int = 1) -> None:
        """Each of `count` requests has the whole wait, and its share of the local time."""
