"""Writes one connection's responses. The short ones of one turn leave in one write."""

import asyncio
import logging

from siltmq._broker.messages.appending import refusal_in
from siltmq._kernels import send_wire
from siltmq._rocketmq.remoting.dispatch import takes_refusal_for_success
from siltmq._rocketmq.remoting.wire import frames
from siltmq._rocketmq.remoting.wire.command import (
    IS_ONE_WAY,
    IS_RESPONSE,
    Command,
    Encoding,
    Response,
)
from siltmq._serving.outbox import Outbox, Piece

log = logging.getLogger(__name__)

_SHORT_BYTES = 16 << 10
_GATHERED_BYTES = 192 << 10


class Replies:
    """Within `with`, which must not wait, longer ones share a write too."""

    def __init__(self, transport: asyncio.Transport, outbox: Outbox, host: str) -> None:
        self._transport = transport
        self._outbox = outbox
        self._host = host
        self._pieces: list[Piece] = []
        self._size_bytes = 0
        self._max_bytes = _SHORT_BYTES
        self._has_warned = self._will_flush = False
        self._loop = asyncio.get_running_loop()

    def __enter__(self) -> None:
        self._max_bytes = _GATHERED_BYTES

    def __exit__(self, *exception: object) -> None:
        self._max_bytes = _SHORT_BYTES
        if self._size_bytes > _SHORT_BYTES:
            self._flush()

    def answer(self, request: Command, response: Response) -> None:
        if response.code and (request.is_one_way or takes_refusal_for_success(request)):
            self.withhold(request, response)
        elif not (request.is_one_way or self._transport.is_closing()):
            head = request.encoding, response.code, request.opaque, IS_RESPONSE
            self.queue(frames.encode(*head, response.fields, response.body, response.remark))

    def answer_sends(self, plain: send_wire.Sends) -> None:
        """Once they have their outcomes."""
        receipts, refused = plain.answer()
        if receipts:
            self.queue([receipts])
        for row, opaque, is_binary, is_one_way in refused:
            request = Command(plain.code, opaque=opaque, flag=IS_ONE_WAY * is_one_way)
            request.encoding = Encoding(is_binary)
            self.answer(request, Response.refusing(refusal_in(plain.writes, row)))

    def withhold(self, request: Command, refusal: Response) -> None:
        if not self._has_warned:
            self._has_warned = True
            kind = "one-way request" if request.is_one_way else "request"
            what = f"{kind} {request.code} from {self._host}"
            log.warning("Refused a %s, which is not told: %s", what, refusal.remark)

    def queue(self, pieces: list[bytes | memoryview]) -> None:
        self._pieces += pieces
        self._size_bytes += sum(map(len, pieces))
        if self._size_bytes > self._max_bytes:
            self._flush()
        elif not self._will_flush:
            self._will_flush = True
            self._loop.call_soon(self._end_turn)

    def _end_turn(self) -> None:
        self._will_flush = False
        self._flush()

    def _flush(self) -> None:
        pieces, self._pieces, self._size_bytes = self._pieces, [], 0
        if pieces and not self._transport.is_closing():
            self._outbox.send(pieces, has_slices=False)
