from typing import Self, final

from . import Bytes
from .key_coverage import Sieve
from .ledger import Ledger
from .route import Route

@final
class Shortlist:
    """The `limit` highest ranks from `oldest_ms` on and below `before`.

    A rank is a timestamp, a queue and an offset. One that is offered twice may take two places.
    """

    def __new__(
        cls, limit: int, oldest_ms: int, before: tuple[int, int, int], only_queue: int = 0
    ) -> Self: ...
    def __len__(self) -> int: ...
    @property
    def full(self) -> bool:
        """If so, lower ranks may have been turned away."""

    @property
    def floor_ms(self) -> int:
        """Nothing older can get in."""

    def outranks(self, timestamp: int, queue: int, offset: int) -> bool:
        """Neither this rank nor any lower one can get in."""

    def offer_keys(self, entries: Bytes, sieve: Sieve) -> int:
        """Entries of the key index, if live and committed. Returns how many dead ones it met."""

    def offer_spans(self, entries: Bytes, end_offset: int) -> bool:
        """A queue's spans that start before `end_offset`. Returns whether they reach it."""

    def offer_queues(
        self, route: Route, first: int, end: int, ledgers: dict[int, Ledger], latest_ms: int
    ) -> None:
        """Those of a range of partitions that hold messages, by newest time up to `latest_ms`."""

    def sort(self) -> None:
        """Do the work of `ranked` ahead of it, without the GIL."""

    def ranked(self, start: int = 0, count: int = ...) -> list[tuple[int, int, int, int]]:
        """Some places, from the highest. Each rank once, with the first offset of its stretch."""
