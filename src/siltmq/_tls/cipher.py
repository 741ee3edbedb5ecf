"""One connection's TLS, with bytes in and bytes out. Its owner works the socket.

OpenSSL's memory buffers never shrink, so bytes pass through them in short steps. That also keeps
them in the processor's cache between copying and encrypting.
"""

import os
import ssl
from collections.abc import Iterable

from siltmq._records.file_slice import FileSlice

HELLO = 0x16
"""The first byte of a handshake. No request of any protocol here begins with it."""
RECORD_BYTES = (16 << 10) + 512
"""The most that one record takes on the wire."""
_STEP_BYTES = 32 << 10
_JOINED_BYTES = 4 << 10
_MAX_HANDSHAKE_BYTES = 128 << 10
_MAX_UNASKED_BYTES = 4 << 10

Plaintext = bytes | bytearray | memoryview | FileSlice


class Cipher:
    """Every failure is an OSError, and ends the connection."""

    def __init__(self, context: ssl.SSLContext, server_name: str | None = None) -> None:
        """The server's side, unless the server's name is given."""
        self.has_ended = False
        """The other side has said that it sends no more."""
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self._incoming, self._outgoing, not server_name, server_name)
        self._handshake_bytes = 0

    @property
    def binding(self) -> bytes:
        """The same at both ends, and on no other connection: a keyed hash of the handshake."""
        if not (binding := self.tls.get_channel_binding("tls-unique")):
            raise ssl.SSLError("this OpenSSL has no channel binding")
        return binding

    @property
    def has_unread(self) -> bool:
        return bool(self._incoming.pending or self.tls.pending())

    def shake_hands(self, received: bytes | memoryview) -> bool:
        """Returns whether the handshake is done. Send `take_output` after it, even if it raises."""
        self._handshake_bytes += self._incoming.write(received)
        try:
            self.tls.do_handshake()
        except ssl.SSLWantReadError:
            if self._handshake_bytes > _MAX_HANDSHAKE_BYTES:
                raise ConnectionError("its handshake is too long") from None
            return False
        return True

    def take_output(self) -> bytes:
        return self._outgoing.read()

    def say_goodbye(self) -> bytes:
        try:  # noqa: SIM105
            self.tls.unwrap()
        except ssl.SSLError:
            pass  # it wants the other side's goodbye, for which nobody waits
        return self.take_output()

    def keep(self, received: memoryview) -> None:
        """For a later `decrypt`."""
        if received:
            self._incoming.write(received)

    def decrypt(self, received: memoryview, into: memoryview) -> tuple[int, memoryview]:
        """Returns how much it filled, and what it left of `received` because `into` is full."""
        incoming, read = self._incoming, self.tls.read
        filled, room = 0, len(into)
        while filled < room:
            if received and incoming.pending < RECORD_BYTES:
                incoming.write(received[:_STEP_BYTES])
                received = received[_STEP_BYTES:]
            try:
                size: int = read(room - filled, into[filled:])  # type: ignore[assignment]
            except ssl.SSLWantReadError:
                if received:
                    continue
                break
            except ssl.SSLZeroReturnError:
                size = 0
            if not size:
                self.has_ended = True
                break
            filled += size
            if filled < room and not (received or incoming.pending):
                break  # which saves an exception
        if self._outgoing.pending > _MAX_UNASKED_BYTES:
            raise ConnectionError("it keeps asking to renegotiate")
        return filled, received

    def encrypt(self, pieces: Iterable[Plaintext]) -> list[bytes]:
        """Short pieces share a record. Nothing of them is referred to afterwards."""
        records: list[bytes] = []
        short = bytearray()
        for piece in pieces:
            if isinstance(piece, FileSlice):
                self._encrypt_long(short, records)
                self._encrypt_file(piece, records)
                short = bytearray()
            elif len(piece) > _JOINED_BYTES:
                self._encrypt_long(short, records)
                self._encrypt_long(piece, records)
                short = bytearray()
            else:
                short += piece
        self._encrypt_long(short, records)
        return records

    def _encrypt_long(self, piece: bytes | bytearray | memoryview, records: list[bytes]) -> None:
        rest, write, take = memoryview(piece), self.tls.write, self._outgoing.read
        while rest:
            rest = rest[write(rest[:_STEP_BYTES]) :]
            records.append(take())

    def _encrypt_file(self, piece: FileSlice, records: list[bytes]) -> None:
        offset, end = piece.offset, piece.offset + piece.size
        while offset < end:
            step = os.pread(piece.file.fileno(), min(end - offset, 2 * _STEP_BYTES), offset)
            if not step:
                raise OSError("the segment is shorter than its index says")
            self._encrypt_long(step, records)
            offset += len(step)


def lacks_certificate(error: Exception) -> bool:
    return getattr(error, "reason", None) == "PEER_DID_NOT_RETURN_A_CERTIFICATE"


def why_failed(error: OSError) -> str:
    """OpenSSL's reason, without its source line."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message.rstrip('.')}"
    reason = (getattr(error, "reason", None) or "").lower().replace("_", " ")
    if lacks_certificate(error):
        return "it showed no certificate, and tls.client.auth is required"
    if reason == "unsupported protocol":
        return "it speaks a version of TLS below 1.2"
    if "alert" in reason and ("certificate" in reason or "unknown ca" in reason):
        return f"it does not accept this broker's certificate ({reason})"
    return reason or error.strerror or str(error)
