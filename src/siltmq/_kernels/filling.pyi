from typing import Self, final

from .cleaning import Cleaner
from .pieces import Pieces

@final
class Filler:
    """The content of a settled file whose first byte has this `position`."""

    @property
    def entries(self) -> int:
        """The spans and shares that it holds in memory."""

    def __new__(cls, position: int, expected_entries: int) -> Self: ...
    def copy(self, pieces: Pieces, cleaner: Cleaner | None) -> memoryview:
        """Take loaded pieces, and return the next bytes to write. Raises UnsoundError.

        The next call overwrites those bytes. With a cleaner it lets go of the GIL, and
        belongs on a thread.
        """

    def finish(self) -> tuple[memoryview, memoryview, memoryview]:
        """The last bytes to write, the shares and the spans."""
