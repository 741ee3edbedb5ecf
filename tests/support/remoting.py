"""A bare client of RocketMQ's classic protocol. It shares no framing code with the broker."""

import base64
import hmac
import json
import socket
import struct
import time
import uuid
from collections import deque
from dataclasses import dataclass
from itertools import count

from siltmq._rocketmq.remoting.wire import fastjson

RESPONSE, ONE_WAY = 1, 2


@dataclass
class Frame:
    code: int
    fields: dict[str, str]
    body: bytes
    opaque: int
    flag: int
    remark: str
    is_binary: bool

    def json(self):
        return fastjson.loads(self.body)


def frame(code, fields=None, body=b"", *, opaque=0, flag=0, binary=False, version=477, key=None):
    """A body that is not bytes is written as JSON. `key` is an access key and its secret."""
    texts = {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in (fields or {}).items()
        if value is not None
    }
    body = body if isinstance(body, bytes) else fastjson.dumps(body)
    if key:
        texts["AccessKey"] = key[0]
        texts["Signature"] = signature_of(texts, body, key[1])
    if binary:
        pairs = b"".join(_sized(">H", name) + _sized(">I", text) for name, text in texts.items())
        header = struct.pack(">hBhiiII", code, 0, version, opaque, flag, 0, len(pairs)) + pairs
    else:
        found = {"code": code, "extFields": texts, "flag": flag, "language": "JAVA"}
        found |= {"opaque": opaque, "serializeTypeCurrentRPC": "JSON", "version": version}
        header = json.dumps(found, separators=(",", ":"), ensure_ascii=False).encode()
    return framed(header, body, binary)


def signature_of(fields: dict[str, str], body: bytes, secret: str) -> str:
    content = "".join(value for _, value in sorted(fields.items())).encode() + body
    return base64.b64encode(hmac.digest(secret.encode(), content, "sha1")).decode()


def framed(header: bytes, body: bytes = b"", encoding: int = 0) -> bytes:
    prefix = struct.pack(">II", 4 + len(header) + len(body), encoding << 24 | len(header))
    return prefix + header + body


def parse(data: bytes) -> Frame:
    """One frame, without its length."""
    size = int.from_bytes(data[1:4], "big")
    header, body = data[4 : 4 + size], data[4 + size :]
    if not data[0]:
        found = json.loads(header)
        rest = found["opaque"], found["flag"], found.get("remark", "")
        return Frame(found["code"], found.get("extFields", {}), body, *rest, False)
    code, _, _, opaque, flag, remark_size = struct.unpack_from(">hBhiiI", header)
    remark, at, fields = header[17 : 17 + remark_size].decode(), 21 + remark_size, {}
    while at < size:
        middle = at + 2 + int.from_bytes(header[at : at + 2], "big")
        end = middle + 4 + int.from_bytes(header[middle : middle + 4], "big")
        fields[header[at + 2 : middle].decode()], at = header[middle + 4 : end].decode(), end
    return Frame(code, fields, body, opaque, flag, remark, True)


def properties_text(properties: dict) -> str:
    return "".join(f"{name}\x01{value}\x02" for name, value in properties.items())


def send_fields(topic, queue=0, properties=None, *, group="producers", **letters) -> dict:
    """The header of request 310. A unique id is added unless there is one, or it is None."""
    properties = {"UNIQ_KEY": uuid.uuid4().hex.upper(), "WAIT": "true"} | (properties or {})
    text = properties_text({name: value for name, value in properties.items() if value is not None})
    fields = {"a": group, "b": topic, "c": "TBW102", "d": 4, "e": queue, "f": 0}
    fields |= {"g": int(time.time() * 1000), "h": 0, "i": text, "j": 0, "k": False, "m": False}
    return fields | letters


def batch_body(*messages) -> bytes:
    """Each is a body, its properties and its flag."""
    parts = []
    for body, properties, flag in messages:
        text = properties_text(properties).encode(errors="surrogateescape")
        head = struct.pack(">iiiiI", 22 + len(body) + len(text), 0, 0, flag, len(body))
        parts += head, body, struct.pack(">H", len(text)), text
    return b"".join(parts)


def _sized(length: str, text: str) -> bytes:
    return struct.pack(length, len(text.encode())) + text.encode()


class RemotingClient:
    def __init__(self, address, *, binary=False, timeout_s=30.0, key=None, tls=None):
        """The address is `host:port`, or anything that prints as that."""
        host, _, port = str(address).rpartition(":")
        self.socket = socket.create_connection((host.strip("[]"), int(port)), timeout_s)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=host)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.binary = binary
        self.key = key
        self.requests: deque[Frame] = deque()
        """What the broker has asked, and no one has taken."""
        self._responses: dict[int, Frame] = {}
        self._opaques = count(1)
        self._reader = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._reader.close()
        self.socket.close()

    def call(self, code, fields=None, body=b"") -> Frame:
        return self.response(self.start(code, fields, body))

    def ok(self, code, fields=None, body=b"") -> Frame:
        response = self.call(code, fields, body)
        assert response.code == 0, response
        return response

    def send(self, topic, body: bytes, queue=0, properties=None, **letters) -> Frame:
        """Sends one message, which must succeed."""
        return self.ok(310, send_fields(topic, queue, properties, **letters), body)

    def start(self, code, fields=None, body=b"", *, one_way=False) -> int:
        """Returns the number by which `response` finds the answer."""
        return self.start_together([(code, fields, body)], one_way=one_way)[0]

    def start_together(self, requests, *, one_way=False) -> list[int]:
        """Each is a code, fields and a body. They leave in one write."""
        numbered = {next(self._opaques): request for request in requests}
        options = {"flag": ONE_WAY * one_way, "binary": self.binary, "key": self.key}
        self.socket.sendall(
            b"".join(frame(*each, opaque=opaque, **options) for opaque, each in numbered.items())
        )
        return list(numbered)

    def response(self, opaque: int) -> Frame:
        while opaque not in self._responses:
            self._receive()
        return self._responses.pop(opaque)

    def next_request(self) -> Frame:
        """Waits for the broker to ask or tell something."""
        while not self.requests:
            self._receive()
        return self.requests.popleft()

    def answer(self, request: Frame, code=0, fields=None, body=b""):
        options = {"opaque": request.opaque, "flag": RESPONSE, "binary": self.binary}
        self.socket.sendall(frame(code, fields, body, **options))

    def is_closed_by_broker(self) -> bool:
        """Waits for the end of the connection, and is False if bytes come first."""
        try:
            return not self._reader.read(1)
        except ConnectionError:
            return True

    def _receive(self):
        size = int.from_bytes(self._reader.read(4), "big")
        if not size or len(data := self._reader.read(size)) < size:
            raise ConnectionError("the broker closed the connection")
        received = parse(data)
        if received.flag & RESPONSE:
            self._responses[received.opaque] = received
        else:
            self.requests.append(received)
