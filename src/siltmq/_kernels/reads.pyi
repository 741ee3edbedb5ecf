from typing import final

from .route import Routes

@final
class Reads:
    """Wanted partitions. It remembers what was last reported of each, so it can be kept."""

    rack: str
    """Where the reader is, if it says."""
    hides_markers: bool
    """The reader is sure not to take one for a message."""
    only_committed: bool
    """The reader stops at open transactions, and is told of aborted ones."""

    @property
    def memory_bytes(self) -> int: ...
    def __len__(self) -> int: ...
    def want(self, topic: str | bytes, partition: int, offset: int, max_bytes: int) -> None:
        """By the topic's name or id."""

    def forget(self, topic: str | bytes, partition: int) -> None: ...
    def queues(self, routes: Routes) -> list[int]: ...
