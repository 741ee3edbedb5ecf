"""JSON as RocketMQ's Java library writes it: an object's keys may be numbers, or objects."""

import json
import re
from collections.abc import Mapping
from typing import Any

# Other clients wait while a body is parsed, and the dialect's parser is many times slower.
_MAX_BYTES = 4 << 20
_MAX_DIALECT_BYTES = 512 << 10
_MAX_DEPTH = 32
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder(strict=False)
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)


class ObjectKey(dict[str, Any]):
    """An object of plain values that is the key of another, as a message queue is."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def dumps(value: object) -> bytes:
    """Keys that are an int or an `ObjectKey` are written unquoted. There are no spaces."""
    return _write(value).encode()


def loads(data: bytes, max_dialect_bytes: int = _MAX_DIALECT_BYTES) -> Any:
    """Unquoted keys come back as an int or an `ObjectKey`. Raises ValueError."""
    if len(data) > _MAX_BYTES:
        raise ValueError(f"it is longer than {_MAX_BYTES} bytes")
    text = data.decode()
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError:
        if len(data) > max_dialect_bytes:
            raise
    value, end = _read(text, 0, _MAX_DEPTH)
    if end != len(text):
        raise ValueError(f"there is more after its end, at character {end}")
    return value


def _write(value: object) -> str:
    if type(value) is int:
        return str(value)
    if isinstance(value, Mapping):
        return "{" + ",".join([f"{_write(k)}:{_write(v)}" for k, v in value.items()]) + "}"
    if isinstance(value, list | tuple | set | frozenset):
        return "[" + ",".join(map(_write, value)) + "]"
    return _ENCODER.encode(value)


def _read(text: str, at: int, depth: int) -> tuple[Any, int]:
    """A value, and where the next token starts."""
    if not depth:
        raise ValueError("it is nested too deeply")
    at = _skip_space(text, at)
    closer = {"{": "}", "[": "]"}.get(text[at : at + 1])
    if closer is None:
        value, at = _DECODER.raw_decode(text, at)
        return value, _skip_space(text, at)
    items: list[Any] = []
    at = _skip_space(text, at + 1)
    while not text.startswith(closer, at):
        item, at = _read(text, _expect(text, at, ",") if items else at, depth - 1)
        if closer == "}":
            value, at = _read(text, _expect(text, at, ":"), depth - 1)
            item = _as_key(item), value
        items.append(item)
    return dict(items) if closer == "}" else items, _skip_space(text, at + 1)


def _as_key(key: object) -> object:
    if isinstance(key, dict) and not any(isinstance(each, dict | list) for each in key.values()):
        return ObjectKey(key)
    if isinstance(key, dict | list):
        raise ValueError("a key must be a plain value, or an object of such")
    return key


def _expect(text: str, at: int, token: str) -> int:
    if not text.startswith(token, at):
        raise ValueError(f"expected {token!r} at character {at}")
    return at + 1


def _skip_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at
