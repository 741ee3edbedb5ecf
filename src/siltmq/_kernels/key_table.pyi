from typing import Self, final

from . import Bytes
from .key_coverage import Arrears
from .policies import Policies
from .writes import Writes

KEY_ENTRY_BYTES: int

@final
class KeyTable:
    def __len__(self) -> int: ...
    def add(
        self,
        writes: Writes,
        shard: int,
        policies: Policies,
        generation: int,
        limit: int,
        arrears: Arrears,
    ) -> int:
        """Enter the keys of the batches that the shard admitted, and return the new length.

        A batch goes into `arrears` if its keys were not collected, or would pass `limit` entries.
        """

    def matching(self, key_hash: int, /) -> bytes:
        """The entries with this hash, the latest to arrive first."""

    def freeze(self) -> None: ...
    def sorted(self) -> bytes:
        """A frozen table's entries, by hash and newest first. Releases the GIL."""

@final
class StoredKeys:
    """The keys of a batch in the log. `records` is its inflated body."""

    def __new__(cls, header: Bytes, records: Bytes, topic: int, queue: int) -> Self: ...
    def move(self, table: KeyTable, generation: int, steps: int) -> bool:
        """Take some steps, each over a record or a key. Returns whether that was all."""

def add_plain_batches(
    table: KeyTable,
    payload: Bytes,
    count: int,
    generation: int,
    policies: Policies,
    arrears: Arrears,
) -> list[tuple[int, int, int]]:
    """Enter the keys of a frame's small, uncompressed batches, however many those are.

    One that is corrupt or not to be indexed goes into arrears. Returns the queue, start and size
    of each of the others.
    """

def add_copied_batches(
    table: KeyTable,
    payload: Bytes,
    count: int,
    generation: int,
    policies: Policies,
    limit: int,
    arrears: Arrears,
) -> int:
    """As `KeyTable.add`, for a verified frame from the leader. Compressed batches are owed."""
