from typing import final

from . import Bytes

@final
class Parcels:
    """Held messages, each known by its index. A range is a first index and an end."""

    def __len__(self) -> int: ...
    def size_of(self, first: int, end: int) -> int:
        """The bytes of their producers' records."""

    def address(self, first: int, end: int, topic: int, queue: int, offset: int) -> None:
        """Once, for those of a producer's batch that has been given this offset in this queue."""

    def load(self, batches: Bytes, first: int, end: int, marks: Bytes, marks_start: int) -> int:
        """Add a bucket's records between two offsets, and return the offset that was reached.

        `marks` has a bit for each offset from `marks_start`. Those whose bits are set are left out.
        """

    def runs(self, first: int, end: int) -> list[tuple[int, int, int, int, int, int]]:
        """Neighbours that are alike: their range, time, topic, queue and kind."""

    def facts(self, index: int) -> tuple[int, int, int, int, int, int, int, int, int]:
        """The fields of `siltmq._storage.holding.parcel.Facts`."""

    def content(
        self, index: int
    ) -> tuple[bytes | None, bytes | None, list[tuple[bytes, bytes | None]]]: ...
    def copy(self, index: int, at_ms: int, kind: int, checks: int) -> int:
        """Returns the copy's index. A receipt has no content."""

    def for_bucket(
        self, ranges: list[tuple[int, int]], batch_bytes: int
    ) -> list[tuple[bytes, int, int]]:
        """Batches of about this size at most, each with its count and the summary of its tags."""

    def for_queue(
        self, ranges: list[tuple[int, int]], batch_bytes: int, now_ms: int
    ) -> list[tuple[bytes, int, int]]:
        """The same, as consumers are to get them."""

def word_of_key(topic: int, key: bytes) -> bytes:
    """What the key index knows a held message's key as."""
