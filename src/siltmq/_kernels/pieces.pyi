from collections.abc import Callable
from typing import final

from . import Bytes
from .ledger import Ledger
from .policies import Policies

class UnsoundError(Exception):
    """Its argument is the position of a batch that is damaged."""

@final
class Pieces:
    """Live spans in queue order, and once they are loaded, their bytes."""

    @property
    def size(self) -> int: ...
    def __len__(self) -> int: ...
    def lay_out(self, max_gap: int) -> list[tuple[int, memoryview]]:
        """The position and buffer of each read that loads them."""

    def find_in(self, arena: Bytes) -> None:
        """For spans whose positions are places in this buffer."""

def select(
    entries: Bytes,
    ledger: Ledger,
    policies: Policies,
    step_bytes: int,
    by_group: bool,
    lane_of: Callable[[int, int], int | None] | None = None,
) -> list[tuple[tuple[int, int], Pieces]]:
    """Deal the live ones of sorted spans into steps, each after its retention group and lane.

    `lane_of` takes a span's queue and last offset, and gives None to leave the span out.
    """
