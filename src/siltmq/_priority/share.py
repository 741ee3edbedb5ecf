"""A tenant's claim on whatever is saturated, and who else has lately made one."""

import math
from collections import OrderedDict
from collections.abc import Callable

LOW, NORMAL, HIGH = 1, 4, 16
WEIGHTS = {"low": LOW, "normal": NORMAL, "high": HIGH}
# So long after its last use of something, a tenant is still expected back.
_EXPECTED_S = 1.0

Wake = Callable[[], object]


class Share:
    """Those who all want more get it in the ratio of their weights."""

    __slots__ = ("__weakref__", "invited", "spent_s", "waiting", "weight")

    def __init__(self, weight: int) -> None:
        self.weight = weight
        self.spent_s = -math.inf
        """The loop's time, over the weight."""
        self.waiting: OrderedDict[Wake, None] = OrderedDict()
        """For the loop."""
        self.invited: set[Wake] = set()
        """Those that have been woken in this turn, and may not be overtaken."""


class Company:
    """Those who have lately used one thing. Nobody is held back for a tenant that hasn't."""

    def __init__(self) -> None:
        self._last_s = dict.fromkeys(WEIGHTS.values(), -math.inf)
        self._latest: Share | None = None
        self._latest_s = self._other_s = -math.inf

    def note(self, share: Share, now_s: float) -> None:
        if share is not self._latest:
            self._latest, self._other_s = share, self._latest_s
        self._latest_s = self._last_s[share.weight] = now_s

    def is_mixed(self, now_s: float) -> bool:
        return now_s - self._other_s < _EXPECTED_S

    def outranks(self, share: Share, now_s: float) -> bool:
        """Some other tenant has a higher priority."""
        if share.weight == HIGH or not self.is_mixed(now_s):
            return False
        above_s = self._last_s[HIGH]
        if share.weight == LOW:
            above_s = max(above_s, self._last_s[NORMAL])
        return now_s - above_s < _EXPECTED_S
