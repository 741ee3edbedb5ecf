"""Spreads the copying, verifying and sending of backlogs over turns of the loop."""

import asyncio
import math
from time import thread_time
from weakref import WeakKeyDictionary

from siltmq._priority.scheduler import Scheduler
from siltmq._priority.share import Share

STEP_BYTES = 256 << 10
# With no producer about, nobody waits for a message, and fewer turns cost less.
_LONE_STEP_BYTES = 16 * STEP_BYTES
_TURNS_AFTER_A_WRITE = 500
_LONGEST_SLICE_S = 0.005
# A turn that serves only a few small requests takes less than this.
_LIGHT_TURN_S = 0.001


class Pace:
    """All readers together get one step a turn, or as much time as heavy work took in the last.

    So a backlog neither delays small requests, nor falls behind producers that keep the loop busy.
    While several tenants are active, the scheduler says how long a reader may go on.
    """

    def __init__(self, scheduler: Scheduler | None = None) -> None:
        self.scheduler = scheduler or Scheduler()
        self._lines = WeakKeyDictionary[Share, asyncio.Lock]()
        self._spent_bytes = 0
        self._slice_ends_s = 0.0
        self._yielded_s: float | None = None
        self._careful_turns = _TURNS_AFTER_A_WRITE
        self._has_seen_write = False
        self._line = asyncio.Lock()

    @property
    def step_bytes(self) -> int:
        """How much to do at once."""
        is_lone = not self._careful_turns and self.scheduler.step_ends_s == math.inf
        return _LONE_STEP_BYTES if is_lone else STEP_BYTES

    @property
    def has_producers(self) -> bool:
        return self._has_seen_write and self._careful_turns > 0

    def note_write(self) -> None:
        self._has_seen_write, self._careful_turns = True, _TURNS_AFTER_A_WRITE

    async def spend(self, size: int) -> None:
        """Wait for a turn with room for work on this many bytes."""
        if not self.allows(size):
            async with self._own_line():  # so that only one of those who wait asks in each turn
                while not self.allows(size):  # noqa: ASYNC110 - each turn is the event
                    await asyncio.sleep(0)

    def allows(self, size: int) -> bool:
        """Count work on this many bytes, unless it has to wait for another turn."""
        if self.scheduler.step_ends_s != math.inf:
            return not self.scheduler.is_step_over
        if self._spent_bytes >= self.step_bytes and (now_s := thread_time()) >= self._slice_ends_s:
            self._yielded_s = now_s
            return False
        if not self._spent_bytes:
            asyncio.get_running_loop().call_soon(self._end_turn)
        self._spent_bytes += size or 1
        return True

    def _own_line(self) -> asyncio.Lock:
        if (share := self.scheduler.running) is None:
            return self._line
        return self._lines.get(share) or self._lines.setdefault(share, asyncio.Lock())

    def _end_turn(self) -> None:
        self._spent_bytes, self._slice_ends_s = 0, 0.0
        self._careful_turns = max(0, self._careful_turns - 1)
        if self._yielded_s is not None:
            now_s = thread_time()
            others_s, self._yielded_s = now_s - self._yielded_s, None
            if others_s > _LIGHT_TURN_S:
                self._slice_ends_s = now_s + min(others_s, _LONGEST_SLICE_S)
