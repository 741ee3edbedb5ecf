"""Percentiles of any number of values, in little memory."""

import math
from collections import defaultdict

_BUCKETS_PER_E = 100
"""So neighbouring buckets are 1% apart."""
_SMALLEST = 1e-6


class Distribution:
    __slots__ = ("_counts", "largest")

    def __init__(self) -> None:
        self._counts: defaultdict[int, int] = defaultdict(int)
        self.largest = 0.0

    def __len__(self) -> int:
        return sum(self._counts.values())

    def add(self, value: float) -> None:
        bucket = math.log(value if value > _SMALLEST else _SMALLEST) * _BUCKETS_PER_E
        self._counts[math.ceil(bucket)] += 1
        if value > self.largest:
            self.largest = value

    def absorb(self, other: "Distribution") -> None:
        for bucket, count in other._counts.items():
            self._counts[bucket] += count
        self.largest = max(self.largest, other.largest)

    def percentile(self, percent: float) -> float | None:
        """Never too low, and at most 1% too high."""
        rank = math.ceil(round(len(self) * percent / 100, 6))
        for bucket in sorted(self._counts):
            rank -= self._counts[bucket]
            if rank <= 0:
                return min(math.exp(bucket / _BUCKETS_PER_E), self.largest)
        return None
