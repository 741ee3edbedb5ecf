"""A transport that encrypts, between a front end's protocol and the socket's own transport.

The loop's own would hide unsent bytes from back-pressure, read ahead of the memory budget, hold a
quarter of a megabyte for each connection, and could not hand a node's connection over.
"""

import asyncio
import logging
import os
import socket
from collections.abc import Callable, Iterable
from typing import Any

from siltmq._tls.cipher import RECORD_BYTES, Cipher, Plaintext

log = logging.getLogger(__name__)

Adopter = Callable[[socket.socket, Cipher | None], None]
"""Takes what `detach` returns."""

_FRAMING_SHARE = 256
_NOTHING = memoryview(b"")


class EncryptedTransport(asyncio.Transport):
    def __init__(
        self,
        raw: asyncio.Transport,
        cipher: Cipher,
        protocol: asyncio.BaseProtocol,
        received: memoryview,
        decrypted: memoryview,
    ) -> None:
        """After the handshake, with reading paused. All connections may share the two buffers."""
        super().__init__()
        self._raw = raw
        self._cipher = cipher
        self._protocol = protocol
        self._reader = (
            protocol
            if isinstance(protocol, asyncio.BufferedProtocol)
            else _Copying(protocol, decrypted)
        )
        self._received = received
        self._is_reading = True

    def begin(self) -> None:
        self._raw.set_protocol(_Underside(self))
        self._protocol.connection_made(self)
        self._catch_up()  # with what came with the handshake's last bytes

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        if name == "ssl_object":
            return self._cipher.tls
        if name == "sslcontext":
            return self._cipher.tls.context
        # Whoever had the socket could write past the cipher.
        return default if name == "socket" else self._raw.get_extra_info(name, default)

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self.writelines((data,))

    def writelines(self, list_of_data: Iterable[Plaintext]) -> None:
        """Takes slices of files too."""
        if not self._raw.is_closing():
            try:
                records = self._cipher.encrypt(list_of_data)
            except OSError:
                self._raw.abort()
            else:
                self._raw.writelines(records)

    def get_write_buffer_size(self) -> int:
        return self._raw.get_write_buffer_size()

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        self._raw.set_write_buffer_limits(high, low)

    def is_reading(self) -> bool:
        return self._is_reading

    def pause_reading(self) -> None:
        self._is_reading = False
        if not self._raw.is_closing():
            self._raw.pause_reading()

    def resume_reading(self) -> None:
        if not self._is_reading:
            self._is_reading = True
            if self._cipher.has_unread:
                asyncio.get_running_loop().call_soon(self._catch_up)
            elif not self._raw.is_closing():
                self._raw.resume_reading()

    def is_closing(self) -> bool:
        return self._raw.is_closing()

    def close(self) -> None:
        if not self._raw.is_closing():
            self._raw.write(self._cipher.say_goodbye())
            self._raw.close()

    def abort(self) -> None:
        self._raw.abort()

    def _space_to_receive(self) -> memoryview:
        """Little more than the protocol has room for, so that the rest waits in the socket."""
        room = len(memoryview(self._reader.get_buffer(-1)))
        # With the records' own bytes, or a request's last few would take another read.
        return self._received[: max(room + room // _FRAMING_SHARE, RECORD_BYTES)]

    def _catch_up(self) -> None:
        """The socket is read only once the cipher holds nothing, or that could pile up."""
        self._deliver()
        if self._is_reading and not self._raw.is_closing():
            self._raw.resume_reading()

    def _deliver(self, size: int = 0) -> None:
        cipher, reader = self._cipher, self._reader
        received = self._received[:size] if size else _NOTHING
        while (received or cipher.has_unread) and self._is_reading and not self._raw.is_closing():
            buffer = memoryview(reader.get_buffer(-1))
            try:
                filled, received = cipher.decrypt(received, buffer)
            except OSError as error:
                log.debug("A connection's TLS failed: %s", error)
                self._raw.abort()
                return
            if filled:
                reader.buffer_updated(filled)
            if cipher.has_ended:
                self.close()
            if filled < len(buffer):
                return
        cipher.keep(received)


def detach(transport: asyncio.Transport) -> tuple[socket.socket, Cipher | None]:
    """A connection's socket and cipher for a new owner. Abort the transport right after."""
    cipher = None
    if isinstance(transport, EncryptedTransport):
        cipher, transport = transport._cipher, transport._raw
    return socket.socket(fileno=os.dup(transport.get_extra_info("socket").fileno())), cipher


class _Underside(asyncio.BufferedProtocol):
    """What the socket's transport talks to."""

    def __init__(self, upper: EncryptedTransport) -> None:
        self._upper = upper

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._upper._space_to_receive()

    def buffer_updated(self, nbytes: int) -> None:
        self._upper._deliver(nbytes)

    def pause_writing(self) -> None:
        self._upper._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._upper._protocol.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._upper._protocol.connection_lost(exc)


class _Copying(asyncio.BufferedProtocol):
    """For a protocol that has no buffer of its own."""

    def __init__(self, protocol: asyncio.BaseProtocol, buffer: memoryview) -> None:
        assert isinstance(protocol, asyncio.Protocol)
        self._protocol = protocol
        self._buffer = buffer

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._protocol.data_received(bytes(self._buffer[:nbytes]))
