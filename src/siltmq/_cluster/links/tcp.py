"""The real network. It works its own sockets, since the loop's transports have no sendfile."""

import asyncio
import os
import socket
import ssl
import struct
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from siltmq._cluster.links.network import UnsafeError
from siltmq._kernels import Bytes
from siltmq._records.compression import scratch_buffer
from siltmq._records.file_slice import FileSlice, cut
from siltmq._records.greeting import GREETING
from siltmq._tls.cipher import RECORD_BYTES, Cipher, why_failed

if TYPE_CHECKING:
    from siltmq._tls.keyring import Keyring

_SIZE = struct.Struct(">I")
_BUFFER_BYTES = 2 << 20
# Before a message's size is known. What is read past its end may have to be moved.
_PEEK_BYTES = 64 << 10
_READS_PER_TURN = 8
_CONGESTED_BYTES = 1 << 20
_JOINED_BYTES = 4 << 10
_ENCRYPTED_BYTES = 256 << 10
_MORE: int = getattr(socket, "MSG_MORE", 0)


class TcpNetwork:
    def __init__(self, keyring: "Keyring | None" = None) -> None:
        self._keyring = keyring

    async def connect(self, host: str, port: int, has_tls: bool = False) -> "TcpWire":
        sock, keyring = await _connected(host, port), self._keyring
        try:
            if keyring and has_tls:
                cipher = await _secured(sock, Cipher(keyring.dialler(), host))
                sock.sendall(b"".join(cipher.encrypt([GREETING])))
                return EncryptedWire(sock, cipher)
            if keyring and not keyring.allows_plaintext:
                raise UnsafeError("it has no certificate, and tls.allow.plaintext is off here")
            sock.send(GREETING)
            return TcpWire(sock)
        except BaseException:
            sock.close()
            raise


def wire_over(sock: socket.socket, cipher: Cipher | None) -> "TcpWire":
    return EncryptedWire(sock, cipher) if cipher else TcpWire(sock)


async def _connected(host: str, port: int) -> socket.socket:
    loop = asyncio.get_running_loop()
    candidates = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    errors: list[OSError] = []
    for family, *_, target in sorted(candidates, key=lambda each: each[0] != socket.AF_INET):
        try:
            with ExitStack() as on_failure:
                sock = on_failure.enter_context(socket.socket(family))
                sock.setblocking(False)
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                await loop.sock_connect(sock, target)
                on_failure.pop_all()
                return sock
        except OSError as error:
            errors.append(error)
    raise errors[0]


async def _secured(sock: socket.socket, cipher: Cipher) -> Cipher:
    loop, received = asyncio.get_running_loop(), b""
    try:
        while not cipher.shake_hands(received):
            await loop.sock_sendall(sock, cipher.take_output())
            if not (received := await loop.sock_recv(sock, RECORD_BYTES)):
                raise ConnectionResetError("it hung up")
    except ssl.SSLError as error:
        with suppress(OSError):
            sock.send(cipher.take_output())  # so that its log says why, too
        raise UnsafeError(why_failed(error)) from None
    await loop.sock_sendall(sock, cipher.take_output())
    return cipher


class TcpWire:
    def __init__(self, sock: socket.socket) -> None:
        self.max_message_bytes = 0
        self.received_bytes = 0
        self.binding = b""
        self.on_message: Callable[[memoryview], None] = lambda data: None
        self.on_drained: Callable[[], None] = lambda: None
        self.on_close: Callable[[], None] = lambda: None
        self._loop = asyncio.get_running_loop()
        self._socket = sock
        self._buffer = scratch_buffer(_BUFFER_BYTES)
        self._filled = 0
        self._unsent: deque[Bytes | FileSlice] = deque()
        self._unsent_bytes = 0
        self._is_open = True
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._loop.add_reader(sock.fileno(), self._receive)

    @property
    def is_congested(self) -> bool:
        return self._unsent_bytes > _CONGESTED_BYTES

    def send(self, head: bytes, body: Bytes | FileSlice = b"") -> None:
        if not self._is_open:
            return
        is_idle, size = not self._unsent_bytes, len(head) + len(body)
        body = body or b""  # sendfile would take an empty slice for the file's end
        if isinstance(body, FileSlice) or len(body) > _JOINED_BYTES:
            self._unsent += _SIZE.pack(size) + head, body
        else:
            self._unsent.append(b"".join((_SIZE.pack(size), head, body)))
        self._unsent_bytes += _SIZE.size + size
        if is_idle and not self._flush() and self._is_open:
            self._loop.add_writer(self._socket.fileno(), self._resume)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._loop.remove_reader(self._socket.fileno())
            self._loop.remove_writer(self._socket.fileno())
            self._socket.close()
            self._unsent.clear()
            self._unsent_bytes = 0
            self._loop.call_soon(lambda: self.on_close())

    def _resume(self) -> None:
        if self._flush():
            self._loop.remove_writer(self._socket.fileno())
            self.on_drained()

    def _flush(self) -> bool:
        """Returns whether all is sent."""
        unsent = self._unsent
        try:
            while unsent:
                piece = unsent[0]
                if isinstance(piece, FileSlice):
                    sent = os.sendfile(
                        self._socket.fileno(), piece.file.fileno(), piece.offset, piece.size
                    )
                    if not sent:
                        raise OSError("the segment has been cut back")
                    unsent[0] = FileSlice(piece.file, piece.offset + sent, piece.size - sent)
                else:
                    sent = self._socket.send(piece, _MORE if len(unsent) > 1 else 0)
                    unsent[0] = memoryview(piece)[sent:]
                self._unsent_bytes -= sent
                if sent < len(piece):
                    return False
                unsent.popleft()
        except BlockingIOError:
            return False
        except OSError:
            self.close()
            return False
        return True

    def _receive(self) -> None:
        for _ in range(_READS_PER_TURN):
            wanted = self._make_room()
            try:
                size = self._receive_into(self._buffer[self._filled : wanted])
            except BlockingIOError:
                return
            except OSError:
                size = 0
            if not size:
                self.close()
                return
            self.received_bytes += size
            self._filled += size
            is_dry = self._filled < wanted
            self._deliver()
            if is_dry or not self._is_open:
                return

    def _receive_into(self, buffer: memoryview) -> int:
        return self._socket.recv_into(buffer)

    def _make_room(self) -> int:
        """How far to fill the buffer."""
        if self._filled < _SIZE.size:
            return _PEEK_BYTES
        (size,) = _SIZE.unpack_from(self._buffer)
        wanted: int = max(_SIZE.size + size, _PEEK_BYTES)
        if wanted > len(self._buffer):
            larger = scratch_buffer(wanted)
            larger[: self._filled] = self._buffer[: self._filled]
            self._buffer = larger
        return wanted

    def _deliver(self) -> None:
        buffer, start = self._buffer, 0
        while self._is_open and self._filled - start >= _SIZE.size:
            end = start + _SIZE.size + _SIZE.unpack_from(buffer, start)[0]
            if end - start - _SIZE.size > self.max_message_bytes:
                self.close()
                return
            if end > self._filled:
                break
            self.on_message(buffer[start + _SIZE.size : end])
            start = end
        if start:
            if len(buffer) > 4 * _BUFFER_BYTES:  # one huge frame shouldn't hold its memory for good
                self._buffer = scratch_buffer(_BUFFER_BYTES)
            self._buffer[: self._filled - start] = buffer[start : self._filled]
            self._filled -= start


class EncryptedWire(TcpWire):
    """What waits to be sent is encrypted a step at a time, when the socket has room for it."""

    def __init__(self, sock: socket.socket, cipher: Cipher) -> None:
        binding = cipher.binding
        super().__init__(sock)
        self.binding = binding
        self._cipher = cipher
        self._arrived = scratch_buffer(_ENCRYPTED_BYTES)
        self._records: list[Bytes] = []
        self._next_turn: asyncio.Handle | None = None
        self._step_bytes = 0
        """Of the messages in those records."""

    def _flush(self) -> bool:
        try:
            while self._records or self._unsent:
                records = self._records = self._records or self._encrypt_step()
                sent = self._socket.sendmsg(records)
                while records and sent >= len(records[0]):
                    sent -= len(records.pop(0))
                if records:
                    records[0] = memoryview(records[0])[sent:]
                    return False
                self._unsent_bytes -= self._step_bytes
        except BlockingIOError:
            return False
        except OSError:
            self.close()
            return False
        return True

    def _encrypt_step(self) -> list[Bytes]:
        step, room = list[Bytes | FileSlice](), _ENCRYPTED_BYTES
        while self._unsent and room:
            piece = self._unsent.popleft()
            if len(piece) > room:
                piece, rest = cut(piece, room)
                self._unsent.appendleft(rest)
            step.append(piece)
            room -= len(piece)
        self._step_bytes = _ENCRYPTED_BYTES - room
        return [*self._cipher.encrypt(step)]

    def _receive(self) -> None:
        if self._next_turn:
            self._next_turn.cancel()
        if self._is_open:
            super()._receive()
        # The socket says nothing of what the cipher holds.
        is_due = self._is_open and self._cipher.has_unread
        self._next_turn = self._loop.call_soon(self._receive) if is_due else None

    def _receive_into(self, buffer: memoryview) -> int:
        cipher, arrived = self._cipher, self._arrived[:0]
        if not cipher.has_unread:
            size = self._socket.recv_into(self._arrived[: max(len(buffer), RECORD_BYTES)])
            if not (arrived := self._arrived[:size]):
                return 0
        filled, rest = cipher.decrypt(arrived, buffer)
        cipher.keep(rest)
        if not (filled or cipher.has_ended):
            raise BlockingIOError
        return filled
