from collections.abc import Callable
from typing import Self, final

from . import Bytes
from .ledger import Ledger
from .pieces import Pieces
from .transactions import Transactions

SLOT_BYTES: int

@final
class Cleaner:
    """One round of compaction: `note` the dirty pieces, then pass it to `Filler.copy` with all.

    It takes over `jobs`, and a zeroed `table`, of whose slots three in four can be filled. A key is
    known by a 128-bit hash under `secret`. `inflate` and `deflate` take a codec and the records of
    a batch; what they return need only last until their next call.
    """

    @property
    def keys(self) -> int: ...
    @property
    def is_full(self) -> bool: ...
    def __new__(
        cls,
        jobs: memoryview,
        table: memoryview,
        secret: int,
        now_ms: int,
        inflate: Callable[[int, bytes], Bytes],
        deflate: Callable[[int, memoryview], Bytes],
    ) -> Self: ...
    def dirty_lane(self, queue: int, last_offset: int) -> int | None:
        """For `select`: leaves out the spans that need not be noted."""

    def output_lane(self, queue: int, last_offset: int) -> int:
        """For `select`: 1 for a queue with a job, else 0."""

    def note_aborted(self, transactions: Transactions) -> None:
        """Before the first pass. Their batches go, as do the markers of all other transactions."""

    def note(self, pieces: Pieces) -> None:
        """It lets go of the GIL. Raises UnsoundError."""

    def drop_idle_jobs(self) -> tuple[int, int] | None:
        """Call it after the last `note`. Returns the queue and offset where its work ends."""

    def finish_by(self, deadline_ms: int) -> None:
        """When every file will have been replaced. New tombstones' time counts from then."""

    def record_progress(self, ledger: Ledger, finished_ms: int, limit: int, forgets: bool) -> bool:
        """Once every file is replaced, note that for up to `limit` queues. True when done.

        After the deadline, a queue whose tombstones counted on it stays dirty. With `forgets`,
        the aborts that were taken out are forgotten, and a later round takes their markers.
        """
