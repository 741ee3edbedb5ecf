from collections.abc import Iterable
from typing import Self, final

from .ledger import Ledger
from .route import Route

_Figures = tuple[int, int, int, int, int, int]
"""Sums: partitions, start offsets, end offsets, bytes, new messages and new bytes."""

@final
class Activity:
    """Two earlier levels of each queue of a ledger, in 20 bytes. What follows the older is new."""

    def __new__(cls, ledger: Ledger) -> Self: ...
    def begin(self) -> None:
        """Nothing that the ledger has so far is new."""

    def advance(self, first: int, count: int) -> None:
        """For some of the ledger's rows, forget the older level and note the present one."""

    def follow_drop(self) -> None:
        """Call it right after the ledger has dropped queues."""

@final
class Survey:
    """Walks the partitions of routes, and keeps the topics or the partitions that rank first.

    They rank by new messages if `by_traffic`, then by size, and then in the order of the walk. A
    topic's sums count once for each of the `nodes` that could have as much of it. A view has none.
    """

    def __new__(
        cls,
        activities: list[Activity | None],
        *,
        keep: int,
        by_traffic: bool,
        by_partition: bool,
        nodes: int,
    ) -> Self:
        """`activities` is indexed by shard. The partitions of other shards are passed over."""

    def feed(self, routes: list[Route]) -> None:
        """Once `step` is done with the last ones."""

    def step(self, budget: int) -> bool:
        """Up to about so many partitions. Returns whether there is more to do."""

    def partitions(self, route: Route, indexes: Iterable[int]) -> list[tuple[int, _Figures]]:
        """Just these, apart from the walk."""

    def kept(self) -> list[tuple[int, _Figures]]:
        """Each after its partition, or its topic's first queue. They are in no order."""

    @property
    def cutoff(self) -> tuple[int, int] | None:
        """The rank of the last that is kept, if any was left out."""

    @property
    def visited(self) -> int:
        """Partitions, in whichever shard."""

    @property
    def total(self) -> _Figures: ...
    @property
    def peaks(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The most new messages, and the most bytes, of one partition; each before that one."""
