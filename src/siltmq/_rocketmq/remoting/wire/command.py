"""A request or a response, as handlers see it."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from siltmq._broker.access.caller import Caller
from siltmq._errors import RefusedError, reason_for_client
from siltmq._rocketmq import rights
from siltmq._rocketmq.remoting.wire import fastjson
from siltmq._rocketmq.remoting.wire.codes import (
    RemotingError,
    ResponseCode,
    invalid_parameter,
    response_code,
)

IS_RESPONSE = 1
IS_ONE_WAY = 2

_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_LONG_DIGITS = 19
_SHOWN_CHARACTERS = 40
# The long requests, heartbeats and locks, are plain JSON.
_MAX_DIALECT_BYTES = 16 << 10

Fields = Mapping[str, str | int | None]
"""A bool is written as Java writes it, and None is left out."""
Body = bytes | Sequence[bytes | memoryview]


class Encoding(IntEnum):
    JSON = 0
    BINARY = 1


@dataclass(slots=True)
class Command:
    """What a client sent. A field that is missing or of the wrong kind raises RemotingError."""

    code: int
    fields: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    opaque: int = 0
    """Pairs a response with its request."""
    flag: int = 0
    remark: str = ""
    language: str = "JAVA"
    version: int = 0
    encoding: Encoding = Encoding.JSON
    caller: Caller = field(init=False, repr=False, compare=False)
    """Who has signed it. It has none until it is let in."""

    @property
    def is_response(self) -> bool:
        return bool(self.flag & IS_RESPONSE)

    @property
    def is_one_way(self) -> bool:
        return bool(self.flag & IS_ONE_WAY)

    def text(self, name: str, default: str | None = None) -> str:
        """The binary encoding can't tell an empty field from a missing one, so neither do we."""
        if value := self.fields.get(name):
            return value
        if default is None:
            raise invalid_parameter(f"the request has no {name}")
        return default

    def topic(self, name: str = "topic") -> str:
        """The broker's name for the caller's topic. Raises RefusedError too, as does the next."""
        return rights.topic_of(self.caller, self.text(name))

    def group(self, name: str = "consumerGroup") -> str:
        return rights.group_of(self.caller, self.text(name))

    def integer(self, name: str, default: int | None = None) -> int:
        """It fits Java's long."""
        value = self.fields.get(name, "")
        if value.isdigit() and value.isascii() and len(value) < _LONG_DIGITS:
            return int(value)
        if default is not None and not value:
            return default
        value = self.text(name)
        if not _INTEGER.fullmatch(value) or not -(1 << 63) <= int(value) < 1 << 63:
            raise invalid_parameter(
                f"{name} must be a whole number, not {value[:_SHOWN_CHARACTERS]!r}"
            )
        return int(value)

    def boolean(self, name: str, default: bool = False) -> bool:
        value = self.fields.get(name)
        return value.lower() == "true" if value else default

    def json(self) -> dict[Any, Any]:
        """The body, which must be an object."""
        try:
            value = fastjson.loads(self.body, _MAX_DIALECT_BYTES)
        except ValueError as error:
            raise invalid_parameter(f"the request's body is not valid JSON: {error}") from None
        if not isinstance(value, dict):
            raise invalid_parameter("the request's body must be a JSON object")
        return value


@dataclass(slots=True)
class Response:
    fields: Fields = field(default_factory=dict)
    body: Body = b""
    code: int = ResponseCode.SUCCESS
    remark: str = ""

    @classmethod
    def of_json(cls, value: object, fields: Fields | None = None) -> "Response":
        return cls(fields or {}, fastjson.dumps(value))

    @classmethod
    def refusing(cls, error: RefusedError | RemotingError) -> "Response":
        code = error.code if isinstance(error, RemotingError) else response_code(error.code)
        return cls(code=code, remark=reason_for_client(error))


Rest = Callable[[], Awaitable[Response]]
"""What is left to do for a request that has begun."""
