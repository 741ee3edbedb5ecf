"""What the routes that list things share: the parameters of a page, and its encoding."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Query, Response

from siltmq._broker.inventory.paging import MAX_LIMIT

Limit = Annotated[int, Query(ge=1, le=MAX_LIMIT)]
After = Annotated[str | None, Query(description="The `next` of the page before.")]
Search = Annotated[str, Query(description="A part of the name, in any letter case.")]

_ROWS_PER_TURN = 100


async def respond(listing: object) -> Response:
    """A dataclass. FastAPI would check and encode all its rows in one turn of the loop."""
    return Response(await _encode(listing), media_type="application/json")


async def _encode(listing: object) -> str:
    fields = []
    for name, value in vars(listing).items():
        if isinstance(value, list):
            text = f"[{', '.join([piece async for piece in _pieces(value)])}]"
        else:
            text = json.dumps(value, default=vars)
        fields.append(f'"{name}": {text}')
    return f"{{{', '.join(fields)}}}"


async def _pieces(rows: list[object]) -> AsyncIterator[str]:
    for first in range(0, len(rows), _ROWS_PER_TURN):
        yield json.dumps(rows[first : first + _ROWS_PER_TURN], default=vars)[1:-1]
        await asyncio.sleep(0)
