from typing import final

from . import Bytes
from .memory import Capture

@final
class Producers:
    """One row for each pair of an idempotent producer and a queue that it wrote to."""

    limit: int
    """With this many rows, batches from further pairs are refused."""

    def __len__(self) -> int: ...
    def is_open(self, queue: int, producer_id: int, epoch: int) -> bool:
        """Whether the producer has a transaction in this queue, which has no marker yet."""

    def describe(self, queues: set[int]) -> list[tuple[int, int, int, int, int, int]]:
        """Each one's queue, id, epoch, last sequence, last write, and last marker's serial."""

    def any_idle(self, before_ms: int) -> bool:
        """One with an open transaction is never idle."""

    def expire(self, before_ms: int, limit: int) -> None: ...
    def capture(self) -> Capture: ...
    def dump(self) -> bytes: ...
    def load(self, rows: Bytes) -> None: ...
