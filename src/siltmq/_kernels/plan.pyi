from collections.abc import Callable
from typing import Any, Self, final

from . import Bytes
from .chunk import Chunk
from .ledger import Ledger
from .memtable import MemTable
from .policies import Policies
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
    """One answer to a `Reads`. Call `gather` until it is done, then `lay_out`, then `verify`."""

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
    def unverified_bytes(self) -> int: ...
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
        """Plan from the memory tables, up to a queue that needs entries from disk.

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

    def runs(self, max_gap: int, max_bytes: int) -> list[tuple[int, int, int, int, int]]:
        """Spans of one queue that lie side by side: first part, shard, position, size and queue."""

    def borrow(self, first: int, position: int, memory: memoryview) -> int:
        """Before `lay_out`. A run's spans that lie in this memory are verified and sent from there.

        Returns the position after the last of them.
        """

    def lay_out(
        self,
        max_gap: int,
        gap_room: int,
        policies: Policies | None = None,
        take: Callable[[int], bytearray | Chunk] = ...,
    ) -> list[tuple[int, int, memoryview, int]]:
        """The shard, position, buffer and first queue of each read to make.

        Parts at most `max_gap` apart share a read, until `gap_room` bytes are wasted on gaps. A
        topic whose policy limits its cache shares none with other topics.
        """

    def extents(self, max_gap: int, policies: Policies) -> list[tuple[int, int, int, int]]:
        """As `lay_out`, with sizes in place of buffers."""

    def verify_some(self, max_bytes: int) -> None:
        """Do about this much of what `verify` has to do."""

    def verify(self) -> list[tuple[int, int, int, int | None]]:
        """Check the buffers. Returns the shard, queue, offset and position of any damage."""

    def refuse(self, shard: int, queue: int, error: int) -> None:
        """Take no more for a queue, and give it this error unless it has batches."""

    def outcome(self, index: int) -> tuple[int, bytes]:
        """An answer's error code and batches, in a plan without slices or from a filtered view."""

    @property
    def has_filters(self) -> bool: ...
    def unfiltered(self) -> list[tuple[int, int, int, int, int, int, Any]]:
        """After `verify`: the answers that must go through `replace` before they are sent.

        Each is its index, shard and queue, the offset asked for, an offset before which no batch
        that could match is left out, the leader epoch there, and the filter.
        """

    def replace(self, index: int, batches: bytes, records: int) -> None:
        """Send these in place of the answer's stored batches."""
