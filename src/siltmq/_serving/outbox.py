"""Sends one connection's replies in order: bytes through the transport, file slices by sendfile.

With TLS the transport takes the slices too, a step at a time.
"""

import asyncio
import os
import socket
from collections import deque
from collections.abc import Callable

from siltmq._loop.pace import STEP_BYTES, Pace
from siltmq._priority.share import Share
from siltmq._records.file_slice import FileSlice, cut
from siltmq._serving.budget import Budget
from siltmq._serving.encrypted import EncryptedTransport

Piece = bytes | memoryview | FileSlice

_CORK: int | None = getattr(socket, "TCP_CORK", None)
# Room for the headers between slices, so that a slow reader of files is never taken for a hoarder.
_UNCOUNTED_BYTES = 4 << 10


class Outbox:
    def __init__(
        self,
        transport: asyncio.Transport,
        budget: Budget,
        pace: Pace,
        on_drained: Callable[[], None],
    ) -> None:
        self.congested = False
        """The client hasn't taken all that it was sent."""
        self.share: Share | None = None
        self._transport = transport
        self._is_encrypted = isinstance(transport, EncryptedTransport)
        self._budget = budget
        self._pace = pace
        self._on_drained = on_drained
        self._pieces: deque[Piece] = deque()
        self._has_slices = False
        # The loop's transport has no sendfile, and won't let us poll its own descriptor.
        self._socket: socket.socket | None = None
        self._polling = False
        # With no allowance, the protocol hears as soon as the transport's buffer is empty again.
        transport.set_write_buffer_limits(0)

    def send(self, pieces: list[Piece], has_slices: bool) -> None:
        if has_slices or self._pieces or sum(map(len, pieces)) > STEP_BYTES:
            self._has_slices = has_slices or (self._has_slices and bool(self._pieces))
            self._pieces += pieces
            if not self.congested:
                self._pump()
        else:
            self._transport.writelines(pieces)  # type: ignore[arg-type]
        if self._pieces or self._transport.get_write_buffer_size():
            self.congested = True
            size = sum(len(piece) for piece in pieces if not isinstance(piece, FileSlice))
            if has_slices and self._is_encrypted:
                size += STEP_BYTES
            if size > _UNCOUNTED_BYTES:
                self._budget.charge(self, size, self.share)

    def resume(self) -> None:
        """The socket has room again."""
        self._stop_polling()
        if self._pieces:
            self._pump()
        if self.congested and not (self._pieces or self._transport.get_write_buffer_size()):
            self.congested = False
            self._budget.release(self)
            self._on_drained()

    def close(self) -> None:
        self._stop_polling()
        if self._socket:
            self._socket.close()
        self._pieces.clear()
        self._budget.release(self)

    def _pump(self) -> None:
        self._pace.scheduler.step(self.share, self._pump_now, self._resume_soon)

    def _resume_soon(self) -> None:
        asyncio.get_running_loop().call_soon(self.resume)

    def _pump_now(self) -> None:
        if self._transport.is_closing():
            return
        if self._is_encrypted or not self._has_slices:
            self._send_until_full(None)
            return
        try:
            if self._socket is None:
                descriptor = self._transport.get_extra_info("socket").fileno()
                self._socket = socket.socket(fileno=os.dup(descriptor))
                self._socket.setblocking(False)
            self._cork(self._socket, True)
            self._send_until_full(self._socket)
            self._cork(self._socket, False)
        except OSError:
            self._transport.abort()

    def _send_until_full(self, sock: socket.socket | None) -> None:
        """Slices go to `sock`, if there is one, and all else to the transport."""
        while self._pieces and not self._transport.get_write_buffer_size():
            if not (sock and isinstance(piece := self._pieces[0], FileSlice)):
                if not self._write_step() or self._transport.is_closing():
                    return
            elif self._pace.scheduler.is_step_over:
                self._resume_soon()
                return
            elif _send_slice(sock, piece):
                self._pieces.popleft()
            else:
                asyncio.get_running_loop().add_writer(sock.fileno(), self.resume)
                self._polling = True
                return

    def _write_step(self) -> bool:
        """A socket takes megabytes at once, and the other clients would wait for that copy."""
        # What is encrypted and unsent is a second copy, which has to stay small.
        step_bytes = STEP_BYTES if self._is_encrypted else self._pace.step_bytes
        pieces, step, size = self._pieces, list[Piece](), 0
        while pieces and size < step_bytes:
            if type(piece := pieces[0]) is FileSlice and not self._is_encrypted:
                break
            pieces.popleft()
            if len(piece) > step_bytes - size:
                piece, rest = cut(piece, step_bytes - size)
                pieces.appendleft(rest)
            step.append(piece)
            size += len(piece)
        if size > _UNCOUNTED_BYTES and not self._pace.allows(size):
            pieces.extendleft(reversed(step))
            self._resume_soon()
            return False
        self._transport.writelines(step)  # type: ignore[arg-type]
        return True

    @staticmethod
    def _cork(sock: socket.socket, corked: bool) -> None:
        """Keeps the small pieces between slices from leaving as packets of their own."""
        if _CORK is not None:
            sock.setsockopt(socket.IPPROTO_TCP, _CORK, corked)

    def _stop_polling(self) -> None:
        if self._polling and self._socket:
            asyncio.get_running_loop().remove_writer(self._socket.fileno())
            self._polling = False


def _send_slice(sock: socket.socket, piece: FileSlice) -> bool:
    """Send what fits and shorten the slice. Returns whether all of it went."""
    try:
        sent = os.sendfile(sock.fileno(), piece.file.fileno(), piece.offset, piece.size)
    except BlockingIOError:
        return False
    if not sent:
        raise OSError("the segment is shorter than its index says")
    piece.offset += sent
    piece.size -= sent
    return not piece.size
