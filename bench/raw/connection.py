"""A blocking connection that frames requests, and the field types of Kafka's older versions."""

import socket
import struct
from collections.abc import Sequence
from typing import Self

PRODUCE, FETCH, LIST_OFFSETS = (0, 3), (1, 4), (2, 1)  # key and version
API_VERSIONS, CREATE_TOPICS, DELETE_TOPICS = (18, 0), (19, 2), (20, 1)
_SASL_HANDSHAKE, _SASL_AUTHENTICATE = (17, 1), (36, 0)

INT16, INT32 = struct.Struct(">h"), struct.Struct(">i")
_HEADER = struct.Struct(">ihhih")  # size, key, version, correlation id, an empty client id
_PATIENCE_SECONDS = 300


def request(api: tuple[int, int], *parts: bytes) -> bytes:
    size = _HEADER.size - INT32.size + sum(map(len, parts))
    return b"".join((_HEADER.pack(size, *api, 0, 0), *parts))


def text(value: str) -> bytes:
    return INT16.pack(len(value)) + value.encode("ascii")


def array(elements: Sequence[bytes]) -> bytes:
    return b"".join((INT32.pack(len(elements)), *elements))


class Reply:
    """Read field by field, from just after the correlation id."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = INT32.size

    def read(self, fields: struct.Struct) -> tuple[int, ...]:
        values = fields.unpack_from(self._data, self._position)
        self._position += fields.size
        return values

    def count(self) -> int:
        return max(0, self.read(INT32)[0])

    def text(self) -> str:
        return self.take(max(0, self.read(INT16)[0])).decode()

    def take(self, size_bytes: int) -> bytes:
        self._position += size_bytes
        return self._data[self._position - size_bytes : self._position]


class Connection:
    def __init__(self, address: str, login: tuple[str, ...] = ()) -> None:
        """`login` is a user's name and password."""
        host, _, port = address.rpartition(":")
        self._socket = socket.create_connection((host, int(port)), _PATIENCE_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self._socket.makefile("rb")
        if login:
            self._log_in("\0".join(("", *login)).encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._input.close()
        self._socket.close()

    def ask(self, data: bytes) -> Reply:
        self.send(data)
        return self.receive()

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def receive(self) -> Reply:
        return Reply(self._exactly(INT32.unpack(self._exactly(INT32.size))[0]))

    def _log_in(self, token: bytes) -> None:
        handshake = request(_SASL_HANDSHAKE, text("PLAIN"))
        for step in (handshake, request(_SASL_AUTHENTICATE, INT32.pack(len(token)), token)):
            if error := self.ask(step).read(INT16)[0]:
                self.close()
                raise ConnectionError(f"the login failed with error {error}")

    def _exactly(self, size_bytes: int) -> bytes:
        data = self._input.read(size_bytes)
        if len(data) < size_bytes:
            raise ConnectionError("the broker closed the connection")
        return data
