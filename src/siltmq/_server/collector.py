"""Keeps the garbage collector's pauses short, however many shards and groups live for long."""

import gc
from time import monotonic, thread_time

_OLDEST = 2
_LONG_PAUSE_S = 0.005
_MIN_FREEZE_OBJECTS = 20_000
_MIN_THAW_OBJECTS = 2_000_000
_MIN_THAW_INTERVAL_S = 600
_MAX_THAWING_SHARE = 0.0005  # of the time, by that interval


class Freezer:
    """Exempts what has survived a slow full collection from later ones.

    A frozen cycle that dies is not freed, and connections and shards are cycles that hold far more
    memory than objects. So a few survivors are left alone, and all is thawed whenever the number
    has doubled, and from time to time, since a thaw ends by freezing whatever lives then.
    """

    def __init__(self) -> None:
        self._began_s = 0.0
        self._frozen = 0
        self._thaw_at = _MIN_THAW_OBJECTS
        self._next_thaw_s = monotonic() + _MIN_THAW_INTERVAL_S
        self._is_thawed = False

    def install(self) -> None:
        gc.callbacks.append(self.on_collection)

    def on_collection(self, phase: str, details: dict[str, int]) -> None:
        if details["generation"] != _OLDEST:
            return
        if phase == "start":
            is_overdue = self._frozen > 0 and monotonic() >= self._next_thaw_s
            self._is_thawed = is_overdue or self._frozen >= self._thaw_at
            if self._is_thawed:
                gc.unfreeze()
            self._began_s = thread_time()
        elif self._is_thawed:
            self._freeze_anew(thread_time() - self._began_s)
        elif thread_time() - self._began_s >= _LONG_PAUSE_S:
            self._add_survivors()

    def _freeze_anew(self, pause_s: float) -> None:
        self._frozen = len(gc.get_objects())
        self._thaw_at = max(2 * self._frozen, _MIN_THAW_OBJECTS)
        self._next_thaw_s = monotonic() + max(_MIN_THAW_INTERVAL_S, pause_s / _MAX_THAWING_SHARE)
        gc.freeze()

    def _add_survivors(self) -> None:
        if (survivors := len(gc.get_objects())) >= _MIN_FREEZE_OBJECTS:
            self._frozen += survivors
            gc.freeze()
