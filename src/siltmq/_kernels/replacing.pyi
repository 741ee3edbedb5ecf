from typing import Any

from .plan import Plan

def unfiltered(plan: Plan) -> list[tuple[int, int, int, int, int, int, Any]]:
    """The answers that must go through `replace` before they are sent.

    Each is its index, shard and queue, the offset asked for, an offset before which no batch
    that could match is left out, the leader epoch there, and the filter.
    """

def recordless(plan: Plan) -> list[tuple[int, range, int]]:
    """The answers without a filter that have batches, but only empty ones.

    Each is its index, the offsets that those take a reader past, and the last one's epoch.
    """

def replace(plan: Plan, index: int, batches: bytes, records: int) -> None:
    """Send these in place of the answer's stored batches."""
