"""One gRPC call: messages with a length before each, on a stream of HTTP/2."""

import asyncio
import re
import struct
from collections.abc import Iterable
from contextlib import suppress
from enum import IntEnum
from typing import TYPE_CHECKING
from urllib.parse import quote

from h2.exceptions import H2Error
from hpack import NeverIndexedHeaderTuple

if TYPE_CHECKING:
    from siltmq._rocketmq.grpc.transport.connection import Connection

WINDOW_BYTES = 65_535
"""HTTP/2's default: a client may send so much of a call before it is given room."""

_PREFIX = struct.Struct(">BI")
_SLACK_BYTES = 4096
_PIECE_BYTES = 256 << 10
_HEAD = [(b":status", b"200"), (b"content-type", b"application/grpc")]
_TIMEOUT = re.compile(rb"(\d{1,8})([HMSmun])")
_UNITS_S = {b"H": 3600, b"M": 60, b"S": 1, b"m": 1e-3, b"u": 1e-6, b"n": 1e-9}


class Outcome(IntEnum):
    """gRPC's status codes."""

    OK = 0
    INVALID_ARGUMENT = 3
    RESOURCE_EXHAUSTED = 8
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14


class CallError(Exception):
    """Ends a call with a status of gRPC's own."""

    def __init__(self, outcome: Outcome, why: str) -> None:
        super().__init__(why)
        self.outcome = outcome


class OversizedError(Exception):
    """A message announces more bytes than its call may have."""


class Stream:
    def __init__(self, connection: "Connection", stream_id: int, headers: dict[bytes, bytes]):
        self.id = stream_id
        self.headers = headers
        self.is_open = True
        """Until it is finished, reset, or has lost its connection."""
        self.is_interruptible = True
        """Whether its task is cancelled once nobody waits for the answer."""
        self.has_ended = False
        """The client has sent all that it will."""
        self.has_replied = False
        """Some of a message has gone to the client."""
        self.awaited_since_s: float | None = None
        """Since when the rest of a message is due from the client."""
        self.blocked_since_s: float | None = None
        """Since when a reply waits for the client to take it."""
        self._connection = connection
        self._room = connection.room
        self._share = self._room.scheduler.running
        self._buffer = bytearray()
        self._arrival: asyncio.Future[None] | None = None
        self._credit_bytes = WINDOW_BYTES
        self._counted_bytes = self._reserved_bytes = 0
        self._has_head = self._is_ignored = False

    @property
    def timeout_s(self) -> float | None:
        """How long the client waits for the end of the call."""
        match = _TIMEOUT.fullmatch(self.headers.get(b"grpc-timeout", b""))
        return int(match[1]) * _UNITS_S[match[2]] if match else None

    # From the connection

    def feed(self, data: bytes, window_bytes: int) -> None:
        self._credit_bytes -= window_bytes
        if self._is_ignored:
            return
        if not self._reserved_bytes:
            if not self._room.takes_requests(self._share):
                raise CallError(Outcome.RESOURCE_EXHAUSTED, "too many requests are in memory")
            self._count(self._counted_bytes + len(data))
        self._buffer += data
        self._wake()

    def end(self) -> None:
        self.has_ended = True
        self._wake()

    def release(self) -> None:
        """The message that was read last is no longer in use."""
        self._count(len(self._buffer) if self.is_open else 0)
        if self._reserved_bytes:
            self._room.release(self._share, self._reserved_bytes)
            self._reserved_bytes = 0

    # For the call's task

    def ignore_input(self) -> None:
        """Or a stranger that doesn't take its refusal could hold what it has sent in memory."""
        self._is_ignored = True
        self._buffer.clear()
        self.release()

    async def read_only(self, max_bytes: int) -> bytes:
        """The request of a call that has just one."""
        message = await self.read(max_bytes, is_owed=True)
        if message is None or await self._fill(1):
            raise CallError(Outcome.INVALID_ARGUMENT, "this call takes exactly one message")
        return message

    async def read(self, max_bytes: int, *, is_owed: bool = False) -> bytes | None:
        """None at the end. Raises CallError or OversizedError."""
        self.release()
        is_whole = await self._fill(_PREFIX.size, is_owed=is_owed)
        if not self._buffer:
            return None
        if is_whole:
            is_compressed, size_bytes = _PREFIX.unpack_from(self._buffer)
            if is_compressed:
                raise CallError(Outcome.UNIMPLEMENTED, "gRPC's own compression is not supported")
            if size_bytes > max_bytes:
                raise OversizedError(f"the request has {size_bytes:,} bytes, over {max_bytes:,}")
            if (end := _PREFIX.size + size_bytes) > WINDOW_BYTES:
                await self._room.reserve(self._share, end)
                self._reserved_bytes = end
                self._count(0)
            if await self._fill(end):
                message = bytes(memoryview(self._buffer)[_PREFIX.size : end])
                del self._buffer[:end]
                return message
        raise CallError(Outcome.INVALID_ARGUMENT, "the message is cut short")

    async def write(self, messages: Iterable[bytes]) -> None:
        """Returns once all is on its way, or the stream is closed. One at a time."""
        data = b"".join(part for each in messages for part in (_PREFIX.pack(0, len(each)), each))
        connection, http, sent = self._connection, self._connection.http, 0
        self._room.reply_bytes += len(data)
        try:
            if self.is_open and not self._has_head:
                self._has_head = True
                http.send_headers(self.id, _HEAD)
            while self.is_open and sent < len(data):
                size = min(http.local_flow_control_window(self.id), http.max_outbound_frame_size)
                if size <= 0 or connection.is_congested:
                    self.blocked_since_s = self.blocked_since_s or connection.loop.time()
                    await connection.wait_for_window()
                    continue
                connection.send_data(self.id, piece := data[sent : sent + min(size, _PIECE_BYTES)])
                sent += len(piece)
                self.has_replied = True
        finally:
            self._room.reply_bytes -= len(data)
            self.blocked_since_s = None
            connection.flush_soon()

    def finish(self, outcome: Outcome = Outcome.OK, why: str = "") -> None:
        if not self.is_open:
            return
        self.is_open = False
        trailers = [*([] if self._has_head else _HEAD), (b"grpc-status", b"%d" % outcome)]
        if why:
            trailers.append(NeverIndexedHeaderTuple(b"grpc-message", quote(why, " ':,").encode()))
        with suppress(H2Error):  # a reset may lie further on among the events that are handled
            self._connection.http.send_headers(self.id, trailers, end_stream=True)
            if not self.has_ended:
                self._connection.http.reset_stream(self.id)  # so that it sends no more
        self._connection.flush_soon()

    async def _fill(self, size_bytes: int, *, is_owed: bool = True) -> bool:
        """False if the client ends its side first."""
        connection = self._connection
        while len(self._buffer) < size_bytes and not self.has_ended:
            if (lacking_bytes := size_bytes - len(self._buffer) - self._credit_bytes) > 0:
                self._credit_bytes += lacking_bytes + _SLACK_BYTES
                connection.http.increment_flow_control_window(lacking_bytes + _SLACK_BYTES, self.id)
                connection.flush_soon()
            if self.awaited_since_s is None and (is_owed or self._buffer):
                self.awaited_since_s = connection.loop.time()
            self._arrival = connection.loop.create_future()
            await self._arrival
        self.awaited_since_s = None
        return len(self._buffer) >= size_bytes

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    def _count(self, size_bytes: int) -> None:
        self._room.count_request(self._share, size_bytes - self._counted_bytes)
        self._counted_bytes = size_bytes
