"""Wall time, passed in from outside so that tests can run hours in seconds.

Delays and timeouts use the running event loop's own monotonic clock.
"""

import time
from collections.abc import Callable

Clock = Callable[[], int]
"""Returns milliseconds since the epoch."""


def system_clock() -> int:
    return time.time_ns() // 1_000_000
