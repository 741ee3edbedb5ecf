from collections.abc import Callable
from typing import Self, final

from . import Bytes
from .ledger import Ledger
from .memtable import MemTable
from .reads import Reads
from .route import Routes

@final
class Source:
    """What a plan needs of a shard.

    `tables` is the index's live list of memory tables, oldest first. `open_slice` takes a position
    and a size, and returns something to send in place of those bytes, or None to have them read.
    """

    def __new__(
        cls, ledger: Ledger, tables: list[MemTable], open_slice: Callable[[int, int], object]
    ) -> Self: ...
    @staticmethod
    def refusing(error: int) -> Source:
        """For a shard that is read from another node."""

    def redirecting(self, node: int) -> Source:
        """Gives no batches, and names this node as the one to read from."""

@final
class Plan:
    """One answer to a `Reads`. Call `gather` until it is done; `placing` and `verifying` follow."""

    @property
    def size(self) -> int: ...
    @property
    def records(self) -> int: ...
    @property
    def backlog_bytes(self) -> int:
        """About how far the reader is behind, over all of its partitions."""

    @property
    def slice_count(self) -> int: ...
    @property
    def indexed_spans(self) -> int:
        """How many came through `take`. A reader near the end of its queues has none."""

    @property
    def room_bytes(self) -> int:
        """What is left of the limit of the partition that `gather` named."""

    @property
    def full(self) -> bool:
        """The reply has no room for more."""

    @property
    def limited(self) -> bool:
        """Some partition has more than its own limit allows."""

    @property
    def has_errors(self) -> bool: ...
    @property
    def is_outdated(self) -> bool:
        """It may hold records of an aborted transaction that has been forgotten since."""

    def __new__(
        cls,
        reads: Reads,
        routes: Routes,
        sources: list[Source | None],
        max_bytes: int,
        max_copied_bytes: int,
        slice_bytes: int,
    ) -> Self: ...
    def gather(self) -> tuple[int, int, int] | None:
        """Plan from memory tables and loans, up to a queue that needs entries from disk.

        Returns that queue's shard, id and offset; pass its entries to `take`, and call again.
        """

    def take(self, entries: Bytes) -> bool:
        """Returns whether the queue wants more."""

    def skip(self, entries: Bytes) -> Bytes:
        """Take the first of them, as far as the queue's filter rules them out. Returns the rest."""

    def postpone(self) -> bool:
        """Take no more for the queue that `gather` named. Returns whether it is left with none."""

    def sequel(self, max_bytes: int) -> Plan:
        """A new plan for so many bytes of what the same reader will ask for next."""

    def afresh(self) -> Plan:
        """A new plan for what this sequel is for."""

    def refuse(self, shard: int, queue: int, error: int) -> None:
        """Take no more for a queue, and give it this error unless it has batches."""

    def outcome(self, index: int) -> tuple[int, bytes]:
        """An answer's error code and batches, in a plan without slices or from a filtered view."""

    @property
    def has_filters(self) -> bool: ...
