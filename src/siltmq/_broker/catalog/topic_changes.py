"""Which topics have come, gone or changed lately, so that nobody has to look at them all."""

from collections import deque
from itertools import islice

REMEMBERED_CHANGES = 10_000


class TopicChanges:
    def __init__(self) -> None:
        self.count = 0
        self._names: deque[str] = deque(maxlen=REMEMBERED_CHANGES)

    def note(self, name: str) -> None:
        self.count += 1
        self._names.append(name)

    def note_all(self) -> None:
        self.count += 1
        self._names.clear()

    def since(self, count: int) -> set[str] | None:
        """The names, or None if any topic may have changed."""
        if self.count - count > len(self._names):
            return None
        return set(islice(reversed(self._names), self.count - count))
