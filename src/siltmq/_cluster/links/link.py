"""A wire to a proven node. The node that dialled follows and calls; the other leads and answers."""

import asyncio
import itertools
import logging
from collections.abc import Callable
from typing import Any

from siltmq._cluster.links.messages import Answer, Call, Message, Ping, Proof, decode, encode
from siltmq._cluster.links.network import Wire
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels import Bytes
from siltmq._records.file_slice import FileSlice
from siltmq._storage.log.frames import MAX_FRAME_BYTES

log = logging.getLogger(__name__)

Receiver = Callable[["Link", Message, memoryview], None]


class Link:
    def __init__(
        self, wire: Wire, peer: Proof, receive: Receiver, on_close: Callable[["Link"], None]
    ) -> None:
        self.node = peer.node
        self.run = peer.run
        self.is_open = True
        self._wire = wire
        self._receive = receive
        self._on_close = on_close
        self._calls: dict[int, asyncio.Future[Answer]] = {}
        self._numbers = itertools.count()
        self._waiting: dict[Callable[[], None], None] = {}
        self._heard_bytes = self._silent_ticks = 0
        wire.max_message_bytes = 2 * MAX_FRAME_BYTES
        wire.on_message, wire.on_drained, wire.on_close = self._take, self._drained, self._closed

    def send(self, message: Message, body: Bytes | FileSlice = b"") -> None:
        self._wire.send(encode(message), body)

    def has_room(self, retry: Callable[[], None]) -> bool:
        """If not, `retry` is called when it has."""
        if self._wire.is_congested:
            self._waiting[retry] = None
        return self.is_open and not self._wire.is_congested

    async def call(self, method: str, *arguments: object, timeout_s: float) -> Any:
        """Raises RefusedError. After REQUEST_TIMED_OUT it may have been carried out."""
        number = next(self._numbers)
        answered = self._calls[number] = asyncio.get_running_loop().create_future()
        self.send(Call(number, method, arguments))
        if not self.is_open:
            self._fail_calls()
        try:
            async with asyncio.timeout(timeout_s):
                answer = await answered
        except TimeoutError:
            answer = self._no_answer(number)
        finally:
            del self._calls[number]
        if answer.error:
            raise RefusedError(ErrorCode(answer.error), answer.result)
        return answer.result

    def tick(self, max_silent_ticks: int) -> None:
        """It counts ticks and not time, or a pause of this node would be blamed on the other."""
        heard_bytes = self._wire.received_bytes
        self._silent_ticks = self._silent_ticks + 1 if heard_bytes == self._heard_bytes else 0
        self._heard_bytes = heard_bytes
        if self._silent_ticks >= max_silent_ticks:
            self.close()
        elif not self._wire.is_congested:
            self.send(Ping())

    def close(self) -> None:
        self.is_open = False
        self._wire.close()

    def _take(self, data: memoryview) -> None:
        try:
            message, body = decode(data)
            if isinstance(message, Answer):
                if (answered := self._calls.get(message.number)) and not answered.done():
                    answered.set_result(message)
            elif not isinstance(message, Ping):
                self._receive(self, message, body)
        except Exception:
            log.exception("A message from node %d could not be handled", self.node)
            self.close()

    def _drained(self) -> None:
        waiting, self._waiting = self._waiting, {}
        for retry in waiting:
            retry()

    def _closed(self) -> None:
        self.is_open = False
        self._waiting.clear()
        self._fail_calls()
        self._on_close(self)

    def _fail_calls(self) -> None:
        for number, answered in self._calls.items():
            if not answered.done():
                answered.set_result(self._no_answer(number))

    def _no_answer(self, number: int) -> Answer:
        return Answer(number, ErrorCode.REQUEST_TIMED_OUT, f"node {self.node} gave no answer")
