from collections.abc import Callable, Sequence
from typing import Any

from .chunk import Chunk
from .loans import Loan
from .plan import Plan
from .policies import Policies

def extents(
    plan: Plan, max_gap: int, policies: Policies, max_bytes: int = ...
) -> list[tuple[int, int, int, int, int, int]]:
    """The reads for the parts that have no place yet, in the order of their positions.

    Each is a shard, a position, a size, its first queue, and the bytes and the count of its spans.
    Parts at most `max_gap` apart share one, up to `max_bytes`. A topic whose policy limits its
    cache shares none with other topics.
    """

def lay_out(
    plan: Plan,
    max_gap: int,
    gap_room: int,
    policies: Policies | None = None,
    take: Callable[[int], bytearray | Chunk] = ...,
) -> list[tuple[int, int, memoryview, int]]:
    """Place those parts in an arena. Returns each extent's shard, position, buffer and first queue.

    At most `gap_room` bytes are wasted on gaps.
    """

def lend(
    plan: Plan,
    shard: int,
    file_position: int,
    ranges: Sequence[tuple[int, int]],
    memory: memoryview,
    lender: object,
) -> Loan:
    """Offer every plan of the shard those spans of this one that lie in these ranges of a file.

    The ranges are ascending offsets, each with a size, and will lie side by side in the memory.
    """

def borrow(plan: Plan) -> dict[Any, int]:
    """Place the parts that are on loan. Returns their bytes by lender, in the order of reading."""
