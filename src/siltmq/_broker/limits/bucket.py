"""A token bucket that may go into debt, since a request's size is known only once it is here."""

import math

# A fetch may borrow this much, so that a consumer at its limit doesn't get crumbs.
_LEAST_GRANT_S = 0.1


class Bucket:
    __slots__ = "_burst_s", "_filled_s", "_level", "bytes_per_s"

    def __init__(self, bytes_per_s: float, now_s: float, burst_s: float = 1.0) -> None:
        self.bytes_per_s = bytes_per_s
        self._burst_s = burst_s
        self._level = bytes_per_s * burst_s
        self._filled_s = now_s

    def take(self, size_bytes: int, now_s: float) -> int:
        """Returns the milliseconds until the debt is paid, or zero."""
        rate = self.bytes_per_s
        level = min(self._level + (now_s - self._filled_s) * rate, rate * self._burst_s)
        self._level, self._filled_s = level - size_bytes, now_s
        return 0 if self._level > -1 else math.ceil(-self._level * 1000 / rate)

    def grant_bytes(self) -> int:
        """As of the last `take`."""
        return max(1, int(max(self._level, self.bytes_per_s * _LEAST_GRANT_S)))

    def is_full(self, now_s: float) -> bool:
        self.take(0, now_s)
        return self._level >= self.bytes_per_s * self._burst_s

    def set_rate(self, bytes_per_s: float, now_s: float, forgives: bool = True) -> None:
        """If it `forgives`, a debt takes no longer to pay at a lower rate."""
        self.take(0, now_s)
        if forgives and self._level < 0 and bytes_per_s < self.bytes_per_s:
            self._level *= bytes_per_s / self.bytes_per_s
        self.bytes_per_s = bytes_per_s
