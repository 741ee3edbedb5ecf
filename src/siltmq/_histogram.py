"""Durations, counted cheaply enough for a hot path and read when metrics are scraped."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from operator import sub
from typing import NamedTuple, Self

# From 0.1 ms to 1 s, no bound is more than two thirds above the one before.
BOUNDS_S = (
    *(0.00001, 0.000025, 0.00005),
    *(0.0001, 0.00015, 0.00025, 0.00035, 0.0005, 0.00075),
    *(0.001, 0.0015, 0.0025, 0.0035, 0.005, 0.0075),
    *(0.01, 0.015, 0.025, 0.035, 0.05, 0.075),
    *(0.1, 0.15, 0.25, 0.35, 0.5, 0.75),
    *(1.0, 2.5, 5.0, 10.0, 30.0),
)


class Histogram:
    __slots__ = ("counts", "total_s")

    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS_S) + 1)
        """For each bound, the durations above the one before and up to it; then all the rest."""
        self.total_s = 0.0

    def observe(self, seconds: float, count: int = 1) -> None:
        self.counts[bisect_left(BOUNDS_S, seconds)] += count
        self.total_s += seconds * count


class Durations(NamedTuple):
    """What some histograms held at one moment, or gained between two."""

    counts: Sequence[int] = (0,) * (len(BOUNDS_S) + 1)
    total_s: float = 0.0

    @classmethod
    def of(cls, parts: Iterable["Histogram | Durations"]) -> Self:
        """Their sum."""
        if not (parts := list(parts)):
            return cls()
        columns = zip(*(each.counts for each in parts), strict=True)
        return cls(tuple(map(sum, columns)), sum(each.total_s for each in parts))

    def since(self, earlier: "Durations") -> "Durations":
        counts = tuple(map(sub, self.counts, earlier.counts))
        return Durations(counts, self.total_s - earlier.total_s)

    @property
    def samples(self) -> int:
        return sum(self.counts)

    def quantile_s(self, share: float) -> float | None:
        """As Prometheus estimates it: evenly spread in its bucket, and at most the last bound."""
        if not (samples := self.samples):
            return None
        rank, lower_s = share * samples, 0.0
        for upper_s, count in zip(BOUNDS_S, self.counts, strict=False):
            if count and rank <= count:
                return lower_s + (upper_s - lower_s) * rank / count
            rank, lower_s = rank - count, upper_s
        return lower_s
