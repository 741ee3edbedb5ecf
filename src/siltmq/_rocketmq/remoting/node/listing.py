"""Replies that list all topics or groups."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile

from siltmq._broker.access.caller import Caller, Operation
from siltmq._broker.core import BrokerCore
from siltmq._loop.turns import Turns
from siltmq._rocketmq import rights
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.wire.codes import RemotingError, ResponseCode
from siltmq._rocketmq.remoting.wire.command import Response

# Java's client drops its connection at a frame of 16 MiB.
_MAX_BYTES = (16 << 20) - 1024


def visible_topics(core: BrokerCore, caller: Caller) -> Iterator[str]:
    """The tenant's, in order. One that the caller may not see is empty."""
    for first, end in caller.topic_ranges:
        for name in takewhile(end.__gt__, core.topics.names_from(first)):
            yield name if rights.may_use(caller, Operation.DESCRIBE, name) else ""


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
    """An empty item stands for one that is left out, which takes time too."""
    body, turns = bytearray(), Turns(512)
    for item in items:
        body += b"," + item if body and item else item
        if len(body) > _MAX_BYTES:
            why = "the list is longer than the 16 MiB that a client takes; use the HTTP API's pages"
            raise RemotingError(ResponseCode.ILLEGAL_OPERATION, why)
        await turns.step()
    return bytes(body)
