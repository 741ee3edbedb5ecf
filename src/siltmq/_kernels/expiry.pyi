from typing import Self, final

from . import Bytes
from .ledger import Ledger
from .policies import Policies

@final
class Expiry:
    """Give the same sorted spans and shares to `measure`, if sizes are limited, then to `add`."""

    @property
    def descents(self) -> dict[int, Descent]:
        """By settled file, the shares of which only a part may have expired."""

    def __new__(cls, ledger: Ledger, policies: Policies, now_ms: int) -> Self: ...
    def note_consumed(self, rows: Bytes) -> None:
        """Rows as in a trim frame: how far every group has read a queue.

        An offset past the queue's end counts as none.
        """

    def measure(self, entries: Bytes) -> None: ...
    def add(self, entries: Bytes) -> None: ...
    def finish(self) -> None: ...
    def take_trims(self, least: int) -> bytes:
        """The rows of a trim frame that were found so far, if there are that many."""

@final
class Descent:
    def wanted(self) -> tuple[int, int] | None:
        """The queue and offset whose block of the file's index to `add` next."""

    def add(self, spans: Bytes) -> None: ...
