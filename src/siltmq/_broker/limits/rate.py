"""A tenant's rate in one direction, which the nodes of a cluster divide among themselves."""

import math
from collections.abc import Sequence

from siltmq._broker.limits.bucket import Bucket

HUNGRY = math.inf
"""The demand of a node that has had to hold a client up."""
# Other nodes' bytes arrive a second's worth at a time.
_WHOLE_BURST_S = 2.0


class Rate:
    def __init__(self, bytes_per_s: int, now_s: float) -> None:
        self.bytes_per_s = bytes_per_s
        self.own = Bucket(bytes_per_s, now_s)
        """It fills at this node's share."""
        self._whole = Bucket(bytes_per_s, now_s, _WHOLE_BURST_S)
        """All nodes take from it, so what they take before they hear of each other is paid back."""
        self._spent_bytes = 0
        self._reported_s = now_s
        self._is_hungry = False

    def take(self, size_bytes: int, now_s: float) -> int:
        """Returns the milliseconds to wait."""
        wait_ms = max(self.own.take(size_bytes, now_s), self._whole.take(size_bytes, now_s))
        self._spent_bytes += size_bytes
        self._is_hungry |= wait_ms > 0
        return wait_ms

    def change(self, bytes_per_s: int, now_s: float) -> None:
        self.own.set_rate(self.own.bytes_per_s / self.bytes_per_s * bytes_per_s, now_s)
        self._whole.set_rate(bytes_per_s, now_s)
        self.bytes_per_s = bytes_per_s

    def report(self, now_s: float) -> tuple[int, float]:
        """The bytes since the last report, and the rate that this node wants."""
        spent, span_s = self._spent_bytes, max(now_s - self._reported_s, 1.0)
        demand = HUNGRY if self._is_hungry else spent / span_s
        self._spent_bytes, self._reported_s = 0, now_s
        self._is_hungry = self.own.take(0, now_s) > 0
        return spent, demand

    def note_spent_elsewhere(self, size_bytes: int, now_s: float) -> None:
        self._whole.take(size_bytes, now_s)

    def share_with(self, demands: Sequence[float], now_s: float) -> None:
        """Other nodes keep what they use, up to an equal part, and this one may have the rest."""
        left, sharers = float(self.bytes_per_s), len(demands) + 1
        for demand in sorted(demands):
            if demand >= left / sharers:
                break
            left, sharers = left - demand, sharers - 1
        self.own.set_rate(left / sharers, now_s, forgives=False)
