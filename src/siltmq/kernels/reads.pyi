from typing import final

from .route import Routes

@final
class Reads:
    """Wanted partitions. It remembers what was last reported of each, so it can be kept."""

    rack: str
    """Where the reader is, if it says."""

    @property
    def memory_bytes(self) -> int: ...
    def __len__(self) -> int: ...
    def want(self, topic: str, partition: int, offset: int, max_bytes: int) -> None: ...
    def forget(self, topic: str, partition: int) -> None: ...
    def queues(self, routes: Routes) -> list[int]: ...
