from collections.abc import Callable
from typing import final

from siltmq._kernels.offset_records import OffsetRecords
from siltmq._kernels.route import Route

@final
class Commits:
    """Of two offsets for one partition, the later counts."""

    def add(self, topic: str, partition: int, offset: int, epoch: int, metadata: str) -> None: ...
    def route(self, route_of: Callable[[str], Route | None], max_metadata_bytes: int) -> int:
        """Give each offset its queue or its error, and return how many are accepted."""

    def refuse(self, code: int) -> None:
        """Refuse every offset, except that an unknown partition keeps its own error."""

    def refusals(self) -> dict[tuple[str, int], int]: ...
    def queues(self) -> list[int]:
        """Of the accepted offsets."""

    def records(
        self, group_id: str, now_ms: int, retention_ms: int, into: OffsetRecords | None = None
    ) -> OffsetRecords:
        """For the accepted offsets."""
