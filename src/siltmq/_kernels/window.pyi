from typing import Self, final

from . import Bytes

@final
class Window:
    """Over uncompressed batches in the order of offsets. Raises ValueError for anything else."""

    def __new__(cls, batches: Bytes) -> Self: ...
    @property
    def count(self) -> int:
        """Of records."""

    def cut(
        self, from_offset: int, max_records: int, max_bytes: int
    ) -> tuple[bytes, int, int | None]:
        """Batches of the first records from this offset on, their number, and the next's offset.

        The first record is taken whatever the limits. None means that no record follows.
        """
