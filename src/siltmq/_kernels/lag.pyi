from collections.abc import Callable
from typing import Self, final

from siltmq._kernels.ledger import Ledger
from siltmq._kernels.offsets import OffsetTable
from siltmq._kernels.policies import Policies
from siltmq._kernels.sorted_rows import Walk

@final
class QueueBounds:
    """The first and the end offset of the queues of many shards. An unknown queue is empty."""

    def add(self, ledger: Ledger) -> None:
        """Later changes of the ledger may or may not show."""

    def overrun(self, offsets: OffsetTable, walk: Walk) -> list[tuple[str, int]]:
        """One step: the group and queue of each offset that lies past its queue's end."""

    def lag(
        self,
        offsets: OffsetTable,
        policies: Policies,
        walk: Walk,
        counts: Callable[[int], bool] | None,
    ) -> tuple[int, int]:
        """One step: the messages past the offsets, and how many offsets those were.

        `counts` picks topics, by their first queues.
        """

@final
class LagSurvey:
    """Sums, by group and topic, the messages past committed offsets, and keeps the largest sums."""

    def __new__(
        cls,
        offsets: OffsetTable,
        policies: Policies,
        bounds: QueueBounds,
        max_sums: int,
        step_rows: int,
        is_wanted: Callable[[str], bool] | None = None,
    ) -> Self:
        """`is_wanted` is given a group's id."""

    def step(self) -> bool:
        """Whether there is more to do. The offsets may change between steps."""

    def by_tenant(self) -> dict[str, int]:
        """The lag of all groups, wanted or not, by the `tenant` of their topics' policies."""

    def result(self) -> list[tuple[str, int, int]]:
        """Each group, topic's first queue and lag, the largest first."""
