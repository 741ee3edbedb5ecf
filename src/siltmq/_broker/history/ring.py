"""A bounded record of samples: all of the latest, and one every two minutes for a day."""

from bisect import bisect_right
from collections import deque
from operator import itemgetter
from typing import Generic, TypeVar

T = TypeVar("T")

DAY_S = 86_400
FINE_SAMPLES = 720
_COARSE_GAP_S = 120


class Ring(Generic[T]):
    """Times are the loop's, so that setting the clock disturbs nothing."""

    def __init__(self, fine_samples: int = FINE_SAMPLES, gap_s: int = _COARSE_GAP_S) -> None:
        self._fine: deque[tuple[float, T]] = deque(maxlen=fine_samples)
        self._coarse: deque[tuple[float, T]] = deque(maxlen=DAY_S // gap_s + 2)
        self._gap_s = gap_s

    @property
    def latest(self) -> tuple[float, T] | None:
        return self._fine[-1] if self._fine else None

    def add(self, at_s: float, sample: T) -> None:
        entry, coarse = (at_s, sample), self._coarse
        self._fine.append(entry)
        if not coarse or at_s // self._gap_s > coarse[-1][0] // self._gap_s:
            coarse.append(entry)

    def entries(self) -> list[tuple[float, T]]:
        """The oldest first."""
        older = (each for each in self._coarse if each[0] < self._fine[0][0])
        return [*older, *self._fine]

    def since(self, at_s: float) -> list[tuple[float, T]]:
        """From the last sample that is not later, or else from the first."""
        entries = self.entries()
        return entries[max(0, bisect_right(entries, at_s, key=itemgetter(0)) - 1) :]


class SurveyPace:
    """Keeps a survey, whose cost grows with the broker, to a small share of the time."""

    def __init__(self) -> None:
        self._ended_s = float("-inf")
        self._took_s = 0.0

    def note(self, began_s: float, ended_s: float) -> None:
        self._ended_s, self._took_s = ended_s, ended_s - began_s

    def is_due(self, now_s: float, rest_factor: int) -> bool:
        # A survey may have waited for a node that was down, which says nothing of its cost.
        rest_s = min(rest_factor * self._took_s, 2 * rest_factor)
        return now_s - self._ended_s >= rest_s
