"""What the routes that list things share: the parameters of a page, and its encoding."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator
from itertools import islice
from typing import Annotated

from fastapi import Query, Response

from siltmq._broker.inventory.paging import MAX_LIMIT

Limit = Annotated[int, Query(ge=1, le=MAX_LIMIT)]
After = Annotated[str | None, Query(description="The `next` of the page before.")]
Search = Annotated[str, Query(description="A part of the name, in any letter case.")]

_ROWS_PER_TURN = 100


async def respond(listing: object, rows_per_turn: int = _ROWS_PER_TURN) -> Response:
    """A dataclass or a dict. FastAPI would check and encode all rows in one turn of the loop."""
    fields = []
    for name, value in (listing if isinstance(listing, dict) else vars(listing)).items():
        if isinstance(value, list | Iterator):
            text = f"[{', '.join([piece async for piece in _pieces(iter(value), rows_per_turn)])}]"
        else:
            text = json.dumps(value, default=vars)
        fields.append(f'"{name}": {text}')
    return Response(f"{{{', '.join(fields)}}}", media_type="application/json")


async def _pieces(rows: Iterator[object], rows_per_turn: int) -> AsyncIterator[str]:
    while some := list(islice(rows, rows_per_turn)):
        yield json.dumps(some, default=vars)[1:-1]
        await asyncio.sleep(0)
