from collections.abc import Iterable
from typing import Any, final

from . import Bytes
from .frame import FrameBuffer
from .memory import Capture
from .producers import Producers
from .transactions import Transactions
from .writes import Writes

@final
class Ledger:
    """A shard's queue table. A queue without a row is empty and starts at offset 0."""

    epoch: int
    switches: int
    """Counts the batches that follow one of another queue."""

    @property
    def producers(self) -> Producers: ...
    @property
    def transactions(self) -> Transactions: ...
    @property
    def records_admitted(self) -> int: ...
    @property
    def bytes_admitted(self) -> int: ...
    @property
    def cuts(self) -> int:
        """Counts trims and drops."""

    def __len__(self) -> int: ...
    def admit(
        self,
        writes: Writes,
        index: int,
        shard: int,
        frame: FrameBuffer,
        frame_limit: int,
        position: int,
        time_ms: int,
    ) -> int | None:
        """Give the shard's batches, from `index` on, their offsets and add them to `frame`.

        Returns the index to go on from if the frame reached its limit.
        """

    def append(
        self, queue: int, batch: bytes, tags: int, frame: FrameBuffer, position: int, time_ms: int
    ) -> int:
        """`admit` for a batch of the broker's own. Returns its offset."""

    def replay(self, payload: Bytes, count: int, position: int, time_ms: int) -> None:
        """Apply the batches of a frame that is already in the log."""

    def commit(self, position: int, watched: dict[int, Any]) -> list[int] | None:
        """Show readers the frames before `position`.

        Returns the watched queues that grew, or None if no queue did.
        """

    def bounds(self, queue_id: int) -> tuple[int, int]:
        """The first offset, and the offset after the last committed message."""

    def stable_offset(self, queue_id: int) -> int:
        """Before it, every transaction has a committed marker."""

    def size_bytes(self, queue_id: int) -> int: ...
    def clean_offset(self, queue_id: int) -> int:
        """How far the queue is compacted."""

    def count_offsets(self) -> int:
        """From first to next, of all queues together."""

    def trim(self, rows: Bytes) -> None: ...
    def drop(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Each range is a first queue and an end."""

    def capture(self) -> Capture: ...
    def dump(self) -> bytes: ...
    def load(self, rows: Bytes) -> None: ...
