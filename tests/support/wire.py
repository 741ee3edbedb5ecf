"""A blocking Kafka client with no logic of its own, built on kio and not on siltmq's codec.

with WireClient(broker.bootstrap_servers) as client:
    reply = client.ask("metadata", 12, topics=[{"name": "orders"}])
    assert reply.topics[0].error_code == 0
"""

import dataclasses
import io
import socket
import struct
from collections import deque
from datetime import timedelta
from functools import cache
from types import NoneType, UnionType
from typing import Union, get_args, get_origin

from kio.index import load_entity_module, load_entity_schema, load_response_from_request
from kio.schema.errors import ErrorCode
from kio.schema.index import schema_name_map
from kio.serial import entity_reader, entity_writer
from kio.static.constants import EntityType

_SIZE = struct.Struct(">i")
_ZEROS = {"string": "", "bytes": b"", "bool": False, "error_code": ErrorCode.none}


def request(api, version, /, **fields):
    """Build a kio request. `api` is the name of a package in `kio.schema`, such as "list_offsets".

    Nested structures may be dicts, arrays lists, and durations milliseconds. A field left out takes
    its default, or else null, zero or empty. A field that only other versions have is dropped.
    """
    return _build(load_entity_schema(api, version, EntityType.request), fields, _field_names(api))


@cache
def _field_names(api):
    return {
        field.name
        for version in schema_name_map[api]
        for cls in vars(load_entity_module(api, version, EntityType.request)).values()
        if dataclasses.is_dataclass(cls)
        for field in dataclasses.fields(cls)
    }


def _build(cls, given, known_names):
    assert given.keys() <= known_names, f"no version has {given.keys() - known_names}"
    values = {}
    for field in dataclasses.fields(cls):
        wire_type = field.metadata.get("kafka_type", "")
        if field.name in given:
            value = _convert(field.type, given[field.name], known_names)
        elif field.default is not dataclasses.MISSING:
            continue
        elif _is_optional(field.type):
            value = None
        else:
            value = () if get_origin(field.type) is tuple else _ZEROS.get(wire_type, 0)
        if wire_type.startswith("timedelta") and isinstance(value, int):
            value = timedelta(milliseconds=value)
        values[field.name] = value
    return cls(**values)


def _is_optional(hint):
    return get_origin(hint) in (Union, UnionType) and NoneType in get_args(hint)


def _convert(hint, value, known_names):
    if _is_optional(hint):
        hint = get_args(hint)[0]
    if isinstance(value, dict):
        return _build(hint, value, known_names)
    if isinstance(value, list | tuple | range):
        return tuple(_convert(get_args(hint)[0], element, known_names) for element in value)
    return value


def serialize(entity):
    """Return the bytes of a kio entity."""
    buffer = io.BytesIO()
    entity_writer(type(entity))(buffer, entity)
    return buffer.getvalue()


def deserialize(cls, data):
    """Read a kio entity that must fill `data` exactly."""
    entity, size_bytes = entity_reader(cls)(data, 0)
    assert size_bytes == len(data), f"{len(data) - size_bytes} bytes follow the {cls.__name__}"
    return entity


def frame(message, correlation_id=0, client_id="wire"):
    """Return a kio request as it goes on the socket: size, header and body."""
    header = message.__header_schema__(
        request_api_key=message.__api_key__,
        request_api_version=message.__version__,
        correlation_id=correlation_id,
        client_id=client_id,
    )
    payload = serialize(header) + serialize(message)
    return _SIZE.pack(len(payload)) + payload


class WireClient:
    """One connection to `HOST:PORT`. To pipeline, `send` several requests, then `receive` each."""

    def __init__(self, address, client_id="wire", timeout_s=30, tls=None):
        """`tls` is an SSLContext."""
        host, _, port = address.rpartition(":")
        self.socket = socket.create_connection((host, int(port)), timeout_s)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=host)
        self.client_id = client_id
        self._correlation_id = 0
        self._awaited = deque()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def ask(self, api, version, /, **fields):
        """Build a request as `request` does, send it, and return the kio response."""
        return self.call(request(api, version, **fields))

    def call(self, message):
        """Send a kio request and return the kio response."""
        self.send(message)
        return self.receive()

    def send(self, message, expect_reply=True):
        self._correlation_id += 1
        self.send_bytes(frame(message, self._correlation_id, self.client_id))
        if expect_reply:
            self._awaited.append((self._correlation_id, load_response_from_request(message)))

    def send_together(self, messages):
        """Send kio requests in one write."""
        self.send_bytes(b"".join(map(self.expect, messages)))

    def expect(self, message):
        """Return a kio request's bytes, for the caller to send; `receive` will await its reply."""
        self._correlation_id += 1
        self._awaited.append((self._correlation_id, load_response_from_request(message)))
        return frame(message, self._correlation_id, self.client_id)

    def receive(self):
        """Return the response to the oldest unanswered request, which must come next."""
        correlation_id, cls = self._awaited.popleft()
        payload = self.receive_frame()
        header, size_bytes = entity_reader(cls.__header_schema__)(payload, 0)
        assert header.correlation_id == correlation_id
        return deserialize(cls, payload[size_bytes:])

    def send_bytes(self, data):
        self.socket.sendall(data)

    def receive_frame(self):
        """Return the next reply's header and body. Raises ConnectionError if the broker hung up."""
        (size_bytes,) = _SIZE.unpack(self._receive_exactly(_SIZE.size))
        return self._receive_exactly(size_bytes)

    def was_closed(self):
        """Wait for the broker's next move, and say whether it is to hang up without a reply."""
        try:
            return self.socket.recv(1, socket.MSG_PEEK) == b""
        except ConnectionError:
            return True

    def _receive_exactly(self, size_bytes):
        data = bytearray()
        while len(data) < size_bytes:
            chunk = self.socket.recv(min(size_bytes - len(data), 1 << 20))
            if not chunk:
                raise ConnectionError("the broker closed the connection")
            data += chunk
        return bytes(data)
