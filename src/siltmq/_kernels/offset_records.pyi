from collections.abc import Iterable
from typing import final

@final
class OffsetRecords:
    def __len__(self) -> int: ...
    def remove_offsets(self, group_id: str, queues: Iterable[int]) -> None: ...
    def put(self, key: bytes, value: bytes | None) -> None:
        """Add a record of another kind to the same batch. None removes the key."""

    def to_batch(self, time_ms: int) -> bytes: ...
