"""Member ids that a group has handed out, and that their owners have yet to join with."""

from collections.abc import Callable
from functools import partial

from siltmq._broker.groups.limits import MAX_PENDING_MEMBERS
from siltmq._broker.groups.waiting import Timer


class PendingIds:
    def __init__(self, on_lapse: Callable[[], None]) -> None:
        self._on_lapse = on_lapse
        self._timers: dict[str, Timer] = {}

    def __len__(self) -> int:
        return len(self._timers)

    def add(self, member_id: str, timeout_ms: int) -> None:
        if len(self._timers) >= MAX_PENDING_MEMBERS:
            # Should the oldest id's owner still come, it is told to ask for another.
            self.take(next(iter(self._timers)))
        self._timers[member_id] = Timer()
        self._timers[member_id].start(timeout_ms, partial(self._lapse, member_id))

    def take(self, member_id: str) -> bool:
        """Remove an id, and say whether it was there."""
        timer = self._timers.pop(member_id, None)
        if timer is not None:
            timer.stop()
        return timer is not None

    def clear(self) -> None:
        while self._timers:
            self._timers.popitem()[1].stop()

    def _lapse(self, member_id: str) -> None:
        del self._timers[member_id]
        self._on_lapse()
