"""Limits and cursors of the inventory's lists."""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeVar

from siltmq._errors import invalid_request

T = TypeVar("T")

DEFAULT_LIMIT = 100
MAX_LIMIT = 1000
MAX_RANKS = 2000
"""How deep a ranking of topics, partitions or groups goes."""
_NO_END = 1 << 31


class Slice(NamedTuple):
    """A page of a list whose cursor is a count of rows."""

    first: int
    end: int
    depth: int

    @classmethod
    def of(cls, after: str | None, limit: int, depth: int = _NO_END) -> Self:
        check_limit(limit)
        text = after or "0"
        if not (text.isascii() and text.isdigit() and len(text) <= 10 and int(text) < depth):
            raise invalid_request(f"after must be the next of an earlier page, not {text[:40]!r}")
        return cls(int(text), min(depth, int(text) + limit), depth)

    def cut(self, rows: Sequence[T]) -> tuple[Sequence[T], str | None]:
        """The page, and the cursor of the next."""
        has_more = self.end < min(len(rows), self.depth)
        return rows[self.first : self.end], str(self.end) if has_more else None


def check_limit(limit: int, most: int = MAX_LIMIT) -> None:
    if not 1 <= limit <= most:
        raise invalid_request(f"limit must be from 1 to {most:,}")


def check_order(order: str, known: Sequence[str]) -> None:
    if order not in known:
        raise invalid_request(f"order must be one of {', '.join(known)}, not {order[:40]!r}")
