from typing import Self, final

from . import Bytes

FENCE_BYTES: int

def lower_bound(entries: Bytes, width: int, major: int, minor: int) -> int:
    """How many entries sort before the key."""

def find_stamp(entries: Bytes, width: int, start: int, end: int, stamp: int) -> int:
    """The first entry from `start` whose stamp is at least `stamp`; `end` if none is before it."""

def top_stamp(entries: Bytes, width: int) -> int: ...
def fences_of(entries: Bytes, width: int, block_entries: int) -> bytes:
    """Each block's last key, top stamp and checksum. The last block may be short."""

@final
class Merger:
    """Merges sorted inputs, of which it holds one chunk each."""

    def __new__(cls, width: int) -> Self: ...
    def __len__(self) -> int:
        """The entries that are ready to take."""

    def feed(self, number: int, chunk: Bytes) -> None: ...
    def run(self, limit: int) -> int | None:
        """Merge until `limit` entries are ready or none is left, or return the input that ran dry.

        Feed that one before the next call, unless it has ended.
        """

    def take(self) -> bytes: ...
