"""Slows the guessing of credentials, by address and by user, and locks no user out.

An attempt waits before it is judged, so that a guesser gains nothing by hanging up early.
An address's attempts also stand in a line. A user's do not, since a stranger could fill that.
"""

import asyncio
import ipaddress

from siltmq._broker.access.recent import Recent
from siltmq._clock import Clock

FREE_FAILURES = 3
ATTEMPTS_PER_DELAY = 16
MAX_DELAY_STEPS = 20
"""The longest wait, in units of `auth.failure.delay.ms`."""
_MAX_LINE_DELAYS = 3
"""With the wait itself, it stays within the time that a connection has to log in."""
_FORGIVEN_MS = 10_000
"""One failure is forgotten in this time."""
_MAX_FAILURES = 30
_FAMILIAR_MS = 24 * 3600 * 1000
_MAX_ENTRIES = 20_000


def _network_of(host: str) -> str:
    """Whoever has one IPv6 address has a /64 of them."""
    if ":" not in host:
        return host
    try:
        return str(ipaddress.ip_network((host, 64), strict=False))
    except ValueError:
        return host


class Slowing:
    def __init__(self, clock: Clock, delay_ms: int) -> None:
        self._clock = clock
        self._delay_s = delay_ms / 1000
        self._forgiven_ms: Recent[tuple[str | None, str | None], int] = Recent(_MAX_ENTRIES)
        """When the failures of an address, a name or a pair will all have been forgotten."""
        self._familiar: Recent[tuple[str, str], int] = Recent(_MAX_ENTRIES)
        self._free_s: Recent[tuple[str, str | None], float] = Recent(_MAX_ENTRIES)
        """When each line of waiting attempts has its next turn."""

    def is_familiar(self, host: str, name: str) -> bool:
        """That name has logged in from there lately."""
        last_ms = self._familiar.get((host, name))
        return last_ms is not None and self._clock() - last_ms < _FAMILIAR_MS

    def delay_s(self, host: str, name: str) -> float:
        """Where a name is familiar, only failures of that name from there count against it."""
        if self.is_familiar(host, name):
            failures = self._failures(host, name)
        else:
            failures = max(self._failures(_network_of(host), None), self._failures(None, name))
        if failures <= FREE_FAILURES:
            return 0
        return self._delay_s * min(1 << failures - FREE_FAILURES - 1, MAX_DELAY_STEPS)

    def take_turn(self, host: str, name: str) -> float | None:
        """How long an attempt must wait, or None if too many do. It can't give its turn back."""
        if not (delay_s := self.delay_s(host, name)):
            return 0
        line = (host, name) if self.is_familiar(host, name) else (_network_of(host), None)
        now_s = asyncio.get_running_loop().time()
        ahead_s = max((self._free_s.get(line) or now_s) - now_s, 0)
        if ahead_s > _MAX_LINE_DELAYS * MAX_DELAY_STEPS * self._delay_s:
            return None
        self._free_s.put(line, now_s + ahead_s + delay_s / ATTEMPTS_PER_DELAY)
        return ahead_s + delay_s

    async def pause(self) -> None:
        await asyncio.sleep(self._delay_s)

    def note_success(self, host: str, name: str) -> None:
        self._familiar.put((host, name), self._clock())

    def note_failure(self, host: str, name: str) -> None:
        now_ms = self._clock()
        for key in (_network_of(host), None), (None, name), (host, name):
            until_ms = max(self._forgiven_ms.get(key) or 0, now_ms) + _FORGIVEN_MS
            self._forgiven_ms.put(key, min(until_ms, now_ms + _MAX_FAILURES * _FORGIVEN_MS))

    def _failures(self, host: str | None, name: str | None) -> int:
        left_ms = (self._forgiven_ms.get((host, name)) or 0) - self._clock()
        return min(max(0, -(-left_ms // _FORGIVEN_MS)), _MAX_FAILURES)
