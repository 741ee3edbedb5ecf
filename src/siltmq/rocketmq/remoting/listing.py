"""Replies that list all topics or groups."""

import asyncio
from collections.abc import Callable, Iterable

from siltmq.rocketmq.remoting.codes import RemotingError, ResponseCode
from siltmq.rocketmq.remoting.command import Response
from siltmq.rocketmq.remoting.connection import Connection
from siltmq.turns import Turns

# Java's client drops its connection at a frame of 16 MiB.
_MAX_BYTES = (16 << 20) - 1024


class Listings:
    """Builds one at a time, in turns, and none for a client that has yet to read its last."""

    def __init__(self) -> None:
        self._building = asyncio.Lock()

    async def reply(
        self,
        connection: Connection,
        opening: bytes,
        items: Callable[[], Iterable[bytes]],
        closing: bytes,
    ) -> Response:
        while True:
            await connection.drained()
            async with self._building:
                if connection.is_closed:
                    return Response()
                if not connection.is_congested:
                    return Response(body=[opening, await _joined(items()), closing])


async def _joined(items: Iterable[bytes]) -> bytes:
    body, turns = bytearray(), Turns(512)
    for item in items:
        body += b"," + item if body else item
        if len(body) > _MAX_BYTES:
            why = "the list is longer than the 16 MiB that a client takes; use the HTTP API's pages"
            raise RemotingError(ResponseCode.ILLEGAL_OPERATION, why)
        await turns.step()
    return bytes(body)
