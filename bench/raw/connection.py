"""A blocking connection. Produce and Fetch are coded by hand, for speed, and the rest by kio."""

import socket
import struct
from typing import Any

from bench.errors import BenchError
from tests.support.wire import WireClient

# Key and version: the last ones that name their topics.
PRODUCE, FETCH = (0, 12), (1, 12)
NO_TAGS = b"\0"

_CLIENT_ID = "bench"
_SIZE = struct.Struct(">i")
_HEADER = struct.Struct(f">ihhih{len(_CLIENT_ID)}sx")  # size, key, version, correlation id, client
_REPLY_HEADER_BYTES = 5
_PATIENCE_SECONDS = 300


def request(api: tuple[int, int], *parts: bytes | memoryview) -> bytes:
    size_bytes = _HEADER.size - _SIZE.size + sum(map(len, parts))
    header = _HEADER.pack(size_bytes, *api, 0, len(_CLIENT_ID), _CLIENT_ID.encode())
    return b"".join((header, *parts))


def length(number: int) -> bytes:
    """Of a compact array, string or run of bytes."""
    rest, digits = number + 1, bytearray()
    while rest > 0x7F:
        digits.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes((*digits, rest))


def text(value: str) -> bytes:
    return length(len(value)) + value.encode("ascii")


def check(what: str, *answers: Any) -> None:
    """`answers` are replies from kio, or parts of them."""
    for answer in answers:
        if answer.error_code:
            reason = getattr(answer, "error_message", None) or ""
            raise BenchError(f"can't {what}: error {int(answer.error_code)} {reason}".strip())


class Reply:
    """Read field by field, from just after the header."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._position = _REPLY_HEADER_BYTES

    def read(self, fields: struct.Struct) -> tuple[int, ...]:
        values = fields.unpack_from(self._data, self._position)
        self._position += fields.size
        return values

    def length(self) -> int:
        """Null counts as empty."""
        number = shift = 0
        while True:
            digit = self._data[self._position]
            self._position += 1
            number |= (digit & 0x7F) << shift
            if digit < 0x80:
                return number and number - 1
            shift += 7

    def text(self) -> str:
        return str(self.take(self.length()), "ascii")

    def take(self, size_bytes: int) -> memoryview:
        self._position += size_bytes
        return self._data[self._position - size_bytes : self._position]

    def skip_no_tags(self) -> None:
        if self._data[self._position]:
            raise BenchError("a reply without an error has tagged fields")
        self._position += 1


class Connection(WireClient):
    def __init__(self, address: str, login: tuple[str, ...] = ()) -> None:
        """`login` is a user's name and password."""
        super().__init__(address, _CLIENT_ID, timeout_s=None)
        # The kernel's timeouts, since Python's would make several system calls of each.
        for timeout in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            self.socket.setsockopt(
                socket.SOL_SOCKET, timeout, struct.pack("ll", _PATIENCE_SECONDS, 0)
            )
        self._buffer = memoryview(bytearray(_SIZE.size))
        if login:
            try:
                self._log_in("\0".join(("", *login)).encode())
            except BenchError:
                self.close()
                raise

    def receive_reply(self) -> Reply:
        """The answer to a request that went by `send_bytes`. The next one overwrites it."""
        (size_bytes,) = _SIZE.unpack(self._fill(_SIZE.size))
        return Reply(self._fill(size_bytes))

    def _fill(self, size_bytes: int) -> memoryview:
        if size_bytes > len(self._buffer):
            self._buffer = memoryview(bytearray(size_bytes + size_bytes // 4))
        missing = self._buffer[:size_bytes]
        while missing:
            if not (received_bytes := self.socket.recv_into(missing, 0, socket.MSG_WAITALL)):
                raise ConnectionError("the broker closed the connection")
            missing = missing[received_bytes:]
        return self._buffer[:size_bytes]

    def _log_in(self, token: bytes) -> None:
        check("log in", self.ask("sasl_handshake", 1, mechanism="PLAIN"))
        check("log in", self.ask("sasl_authenticate", 0, auth_bytes=token))
