from typing import final

from . import Bytes

@final
class Transactions:
    """A queue with neither an open nor an aborted transaction costs nothing here."""

    endings: list[tuple[int, int, int, bool]] | None
    """If it is a list, it gets the queue, producer, offset and verdict of each that ends."""
    has_changed: bool
    """Set by each batch or marker of a transaction, and cleared by the owner."""

    @property
    def prunings(self) -> int:
        """Counts how often aborted transactions were forgotten, since their records had gone."""

    def aborted(self, queue: int, start: int, end: int) -> list[tuple[int, int]]:
        """The producer and first offset of each that reaches into these offsets."""

    def open_offset(self, queue: int, producer_id: int) -> int | None:
        """Where the producer's transaction starts, if it has no marker yet."""

    def withholds(self, queue: int, producer_id: int, offset: int) -> bool:
        """Whether this producer's transactional batch is aborted, or not yet surely committed."""

    def count(self) -> tuple[int, int]:
        """The open and the aborted ones, each once for every queue that it wrote to."""

    def dump(self) -> bytes: ...
    def load(self, rows: Bytes) -> None: ...
