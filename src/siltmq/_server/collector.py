"""Keeps the garbage collector's pauses short, however many shards and groups live for long."""

import gc
from time import thread_time

_OLDEST = 2
_LONG_PAUSE_S = 0.005
_MIN_THAW_OBJECTS = 2_000_000


class Freezer:
    """Exempts what has survived a slow full collection from later ones.

    A frozen cycle that dies is not freed, so all is thawed whenever their number has doubled.
    """

    def __init__(self) -> None:
        self._began_s = 0.0
        self._frozen = 0
        self._thaw_at = _MIN_THAW_OBJECTS

    def install(self) -> None:
        gc.callbacks.append(self.on_collection)

    def on_collection(self, phase: str, details: dict[str, int]) -> None:
        if details["generation"] != _OLDEST:
            return
        if phase == "start":
            if self._frozen >= self._thaw_at:
                gc.unfreeze()
                self._frozen = self._thaw_at = 0
            self._began_s = thread_time()
        elif not self._thaw_at or thread_time() - self._began_s >= _LONG_PAUSE_S:
            self._frozen += len(gc.get_objects())
            self._thaw_at = self._thaw_at or max(2 * self._frozen, _MIN_THAW_OBJECTS)
            gc.freeze()
