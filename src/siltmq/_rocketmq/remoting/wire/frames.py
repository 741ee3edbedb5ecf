"""A frame: its length, the header's encoding and length, the header, and the body."""

import json
import struct
from typing import Any

from siltmq._errors import MalformedError
from siltmq._kernels.binary_fields import read_fields, write_fields
from siltmq._rocketmq.remoting.wire.command import Body, Command, Encoding, Fields

VERSION = 477
"""RocketMQ's number for 5.3.2, the first release that recalls messages."""
MAX_HEADER_BYTES = 256 << 10
"""Room for a message's 32 KiB of properties, even if JSON escapes every byte."""

_PREFIX = struct.Struct(">II")
PREFIX_BYTES = _PREFIX.size
_FIXED = struct.Struct(">hBhiiI")
_INT = struct.Struct(">I")
_TLS_HELLO = b"\x16\x03"
_MAX_REMARK_CHARACTERS = 2000
_LANGUAGES = (
    *("JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY"),
    *("OTHER", "HTTP", "GO", "PHP", "OMS", "RUST", "NODE_JS"),
)
_DECODER = json.JSONDecoder(strict=False)
_ENCODER = json.JSONEncoder(separators=(",", ":"))


def check_prefix(head: memoryview, max_bytes: int) -> None:
    """Raises MalformedError as soon as the first bytes show that no valid frame follows."""
    if head[:2] == _TLS_HELLO:
        raise MalformedError("it speaks TLS; set tls.cert.file, or turn TLS off in the client")
    if len(head) < _PREFIX.size:
        return
    size, marked = _PREFIX.unpack_from(head)
    if size > max_bytes:
        raise MalformedError(f"a frame of {size} bytes is above the limit of {max_bytes}")
    if marked >> 24 > Encoding.BINARY:
        raise MalformedError(f"a frame's header has the unknown encoding {marked >> 24}")
    if (header_size := marked & 0xFFFFFF) > min(size - _INT.size, MAX_HEADER_BYTES):
        raise MalformedError(f"a frame of {size} bytes can't have a header of {header_size}")


def size_of(head: memoryview) -> int:
    return int.from_bytes(head[: _INT.size])


def header_end(head: memoryview) -> int:
    return _PREFIX.size + int.from_bytes(head[_INT.size + 1 : _PREFIX.size])


def decode(unread: memoryview) -> tuple[Command, int]:
    """The first frame, which is whole and passed `check_prefix`, and its size. It is copied."""
    size, marked = _PREFIX.unpack_from(unread)
    body_start, end = _PREFIX.size + (marked & 0xFFFFFF), _INT.size + size
    header = unread[_PREFIX.size : body_start]
    try:
        command = _read_binary(header) if marked >> 24 else _read_json(header)
    except (ValueError, RecursionError, struct.error) as error:
        raise MalformedError(f"a frame's header can't be read: {error}") from None
    command.body = bytes(unread[body_start:end])
    return command, end


def encode(
    encoding: Encoding,
    code: int,
    opaque: int,
    flag: int,
    fields: Fields,
    body: Body = b"",
    remark: str = "",
) -> list[bytes | memoryview]:
    texts = {name: _text_of(value) for name, value in fields.items() if value is not None}
    write = _write_binary if encoding else _write_json
    header = write(code, opaque, flag, texts, remark[:_MAX_REMARK_CHARACTERS])
    pieces = ([body] if body else []) if isinstance(body, bytes) else body
    size = _INT.size + len(header) + sum(map(len, pieces))
    return [_PREFIX.pack(size, encoding << 24 | len(header)) + header, *pieces]


def _text_of(value: str | int) -> str:
    return ("true" if value else "false") if isinstance(value, bool) else str(value)


def _read_json(header: memoryview) -> Command:
    text = str(header, "utf-8")
    found = _DECODER.decode(text)
    if not isinstance(found, dict) or "code" not in found:
        raise ValueError("it is not an object with a code")
    fields = found.get("extFields") or {}
    if not isinstance(fields, dict):
        raise ValueError("extFields is not an object")
    for value in fields.values():
        if type(value) is not str:
            fields = _as_texts(fields)
            break
    if "\\ud" in text or "\\uD" in text:
        "".join([*fields, *fields.values()]).encode()  # JSON can spell half of a character
    language = found.get("language")
    return Command(
        code=_int32(found, "code"),
        fields=fields,
        opaque=_int32(found, "opaque"),
        flag=_int32(found, "flag"),
        remark=str(found.get("remark") or ""),
        language=language if language in _LANGUAGES else "OTHER",
        version=_int32(found, "version"),
    )


def _as_texts(fields: dict[str, Any]) -> dict[str, str]:
    """The C++ client leaves numbers unquoted."""
    if any(isinstance(value, dict | list) for value in fields.values()):
        raise ValueError("a field is not a plain value")
    return {name: _text_of(value) for name, value in fields.items() if value is not None}


def _int32(found: dict[str, Any], name: str) -> int:
    value = found.get(name, 0)
    if type(value) is not int or not -(1 << 31) <= value < 1 << 31:
        raise ValueError(f"{name} is not a 32-bit number")
    return value


def _read_binary(header: memoryview) -> Command:
    code, language, version, opaque, flag, remark_bytes = _FIXED.unpack_from(header)
    at = _FIXED.size + remark_bytes
    if at + _INT.size + _INT.unpack_from(header, at)[0] != len(header):
        raise ValueError("its fields don't end where it does")
    remark, fields = str(header[_FIXED.size : at], "utf-8"), read_fields(header[at + _INT.size :])
    spoken = _LANGUAGES[language] if language < len(_LANGUAGES) else "OTHER"
    return Command(code, fields, b"", opaque, flag, remark, spoken, version, Encoding.BINARY)


def _write_json(code: int, opaque: int, flag: int, fields: dict[str, str], remark: str) -> bytes:
    remarked = f',"remark":{_ENCODER.encode(remark)}' if remark else ""
    return (
        f'{{"code":{code:d},"extFields":{_ENCODER.encode(fields)},"flag":{flag},"language":"JAVA",'
        f'"opaque":{opaque}{remarked},"serializeTypeCurrentRPC":"JSON","version":{VERSION}}}'
    ).encode()


def _write_binary(code: int, opaque: int, flag: int, fields: dict[str, str], remark: str) -> bytes:
    remarked, written = remark.encode(errors="replace"), write_fields(fields)
    fixed = _FIXED.pack(code, 0, VERSION, opaque, flag, len(remarked))
    return b"".join([fixed, remarked, _INT.pack(len(written)), written])
