from collections.abc import Collection
from typing import Self, final

from siltmq._kernels.offsets import OffsetTable
from siltmq._kernels.route import Route

@final
class PositionWriter:
    """Each method gives one element of the array of topics."""

    def __new__(
        cls, offsets: OffsetTable, group_id: str, version: int, unstable: Collection[int]
    ) -> Self:
        """The offsets of the `unstable` queues are withheld."""

    def asked(self, name: str, route: Route | None, indexes: Collection[int]) -> bytes:
        """A partition that has no offset, or doesn't exist, is given -1."""

    def stored(self, name: str, route: Route) -> bytes | None:
        """The partitions that have an offset, or None if none has."""
