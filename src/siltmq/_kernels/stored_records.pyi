from typing import Self, final

from . import Bytes
from .shortlist import Shortlist

_Headers = list[tuple[bytes, bytes | None]]

@final
class StoredRecords:
    """`records` is the inflated body of the batch. A control batch counts as empty."""

    def __new__(cls, header: Bytes, records: Bytes) -> Self: ...
    @property
    def size(self) -> int: ...
    def offer(self, shortlist: Shortlist, queue: int, start: int, end: int) -> bool:
        """Offer the records with offsets in this range. Returns whether any got in."""

    def record(
        self, offset: int, key: bytes | None, max_bytes: int, max_headers: int
    ) -> tuple[int, bytes | None, bytes | None, _Headers, int, bool] | None:
        """The record at `offset`, if there is one and `key`, if given, is among its keys.

        Returns its time, key, value and headers, the value's full size, and whether it is whole.
        The key, the value and the headers together get `max_bytes` each.
        """
