"""Pages of a list that is at hand."""

from collections.abc import Sequence
from typing import Annotated, Generic, NamedTuple, TypeVar

from fastapi import Query

Row = TypeVar("Row")
Skipped = Annotated[int, Query(ge=0)]
"""The type of the parameter `after`: the number of rows on the pages before."""


class Slice(NamedTuple, Generic[Row]):
    rows: Sequence[Row]
    next: int | None


def slice_of(rows: Sequence[Row], after: int, limit: int) -> Slice[Row]:
    end = after + limit
    return Slice(rows[after:end], end if end < len(rows) else None)
