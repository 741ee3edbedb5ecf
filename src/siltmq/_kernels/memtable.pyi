from typing import Self, final

@final
class MemTable:
    """Entries of `width` bytes that start with a major key, a minor key and a stamp."""

    def __new__(cls, width: int) -> Self: ...
    def __len__(self) -> int: ...
    def read(self, major: int, minor: int, limit: int) -> bytes:
        """Up to `limit` of the major's entries, from `minor` on."""

@final
class Sorter:
    """The first `count` entries of a table, which may go on growing, in key order."""

    def __new__(cls, table: MemTable, count: int) -> Self: ...
    def sort(self) -> None:
        """Call it first. It lets go of the GIL."""

    def read(self, limit: int) -> bytes:
        """The next entries; none at the end."""
