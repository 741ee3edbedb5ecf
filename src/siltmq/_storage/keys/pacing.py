"""Slows a flood of keys to the pace at which tables are stored, by holding its answers back.

The alternative is arrears, and reading those back costs several times what the writing did.
"""

import asyncio
from collections.abc import Callable
from functools import partial

from siltmq._storage.log.milestone import Callback

# A writer of fewer keys at a time is no flood, and may be in a hurry.
FLOOD_KEYS = 256
_MAX_HOLD_S = 0.25


class Pacing:
    def __init__(self) -> None:
        self.is_on = False
        self._held: list[Callable[[], None]] = []
        self._timer: asyncio.TimerHandle | None = None

    def hold(self, done: Callback) -> Callback:
        return partial(self._answer, done)

    def engage(self) -> None:
        """Until `release`, but not for long: a disk that is stuck must not stop the producers."""
        if not self.is_on:
            self.is_on = True
            self._timer = asyncio.get_running_loop().call_later(_MAX_HOLD_S, self.release)

    def release(self) -> None:
        if self._timer:
            self._timer.cancel()
        held, self._held, self._timer, self.is_on = self._held, [], None, False
        for answer in held:
            answer()

    def _answer(self, done: Callback, stored: bool) -> None:
        if self.is_on and stored:
            self._held.append(partial(done, stored))
        else:
            done(stored)
