"""A method with an `end_row` looks at `count` rows before it, and returns the first of them.

Going backwards, a walk misses no row although others come and go between its steps.
"""

from typing import Self, final

from . import Bytes
from .ledger import Ledger
from .memory import Capture
from .policies import Policies
from .route import Route

@final
class Arrears:
    """For each queue, one range of offsets that is yet to be indexed."""

    def __new__(cls, ledger: Ledger) -> Self: ...
    def __len__(self) -> int: ...
    def extend(self, queue: int, start_offset: int, end_offset: int) -> int:
        """Widen the queue's range to take in these offsets."""

    def owe_everything(self, end_row: int, count: int) -> int:
        """Take in all that some of the ledger's queues hold."""

    def owed(self, queue: int) -> tuple[int, int]: ...
    def pay(self, queue: int, start_offset: int, end_offset: int) -> None:
        """Take these offsets off the front of the range, if that is where they lie."""

    def review(self, policies: Policies, end_row: int, count: int) -> tuple[int, list[int]]:
        """Forget what is trimmed or dropped. Lists indexed queues that owe committed records."""

    def payable_in(self, route: Route, shard: int, first: int, end: int) -> list[int]:
        """The queues of a range of partitions that owe committed records."""

    def capture(self) -> Capture: ...
    def load(self, rows: Bytes) -> None: ...

@final
class Sieve:
    """Tells live key entries from those that are trimmed, dropped or superseded."""

    def __new__(cls, ledger: Ledger) -> Self: ...
    def supersede(self, queue: int, offset: int, generation: int) -> None:
        """Below `offset`, the queue's entries of earlier generations are dead."""

    def outdated(self, policies: Policies, end_row: int, count: int) -> tuple[int, list[int]]:
        """The indexed queues in which compaction has got further than `supersede`."""

    def outdated_in(self, route: Route, shard: int, first: int, end: int) -> list[int]:
        """The same among the queues of a range of partitions."""

    def keep(self, entries: Bytes) -> Bytes: ...
    def review(self, end_row: int, count: int) -> int:
        """Forget what is trimmed or dropped."""

    def capture(self) -> Capture: ...
    def load(self, rows: Bytes) -> None: ...
