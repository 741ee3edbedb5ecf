"""Writes one connection's responses. The short ones of one turn leave in one write."""

import asyncio
import logging

from siltmq._rocketmq.remoting import frames
from siltmq._rocketmq.remoting.command import IS_RESPONSE, Command, Response
from siltmq._rocketmq.remoting.dispatch import takes_refusal_for_success
from siltmq._serving.outbox import Outbox, Piece

log = logging.getLogger(__name__)

_SHORT_BYTES = 16 << 10


class Replies:
    def __init__(self, transport: asyncio.Transport, outbox: Outbox, host: str) -> None:
        self._transport = transport
        self._outbox = outbox
        self._host = host
        self._pieces: list[Piece] = []
        self._has_warned = False
        self._loop = asyncio.get_running_loop()

    def answer(self, request: Command, response: Response) -> None:
        if response.code and (request.is_one_way or takes_refusal_for_success(request)):
            self.withhold(request, response)
        elif not (request.is_one_way or self._transport.is_closing()):
            head = request.encoding, response.code, request.opaque, IS_RESPONSE
            self.queue(frames.encode(*head, response.fields, response.body, response.remark))

    def withhold(self, request: Command, refusal: Response) -> None:
        if not self._has_warned:
            self._has_warned = True
            kind = "one-way request" if request.is_one_way else "request"
            what = f"{kind} {request.code} from {self._host}"
            log.warning("Refused a %s, which is not told: %s", what, refusal.remark)

    def queue(self, pieces: list[bytes | memoryview]) -> None:
        is_first = not self._pieces
        self._pieces += pieces
        if sum(map(len, pieces)) > _SHORT_BYTES:
            self._flush()
        elif is_first:
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        pieces, self._pieces = self._pieces, []
        if pieces and not self._transport.is_closing():
            self._outbox.send(pieces, has_slices=False)
