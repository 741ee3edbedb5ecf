"""The format version, and the wrapping of every file that is written and read whole."""

import struct
from collections.abc import AsyncIterable, AsyncIterator
from pathlib import Path

from siltmq._errors import DamageError, StartupError
from siltmq._kernels import Bytes
from siltmq._kernels.crc import crc32c

FORMAT_VERSION = 1

_CRC = struct.Struct("<I")
_HEADER = struct.Struct("<8sI")


def wrap(magic: bytes, payload: bytes) -> bytes:
    header = _HEADER.pack(magic, FORMAT_VERSION)
    return b"".join((header, payload, _CRC.pack(crc32c(payload, crc32c(header)))))


async def wrap_stream(magic: bytes, payload: AsyncIterable[Bytes]) -> AsyncIterator[Bytes]:
    header = _HEADER.pack(magic, FORMAT_VERSION)
    crc = crc32c(header)
    yield header
    async for chunk in payload:
        crc = crc32c(chunk, crc)
        yield chunk
    yield _CRC.pack(crc)


def unwrap(magic: bytes, data: Bytes, path: Path | str) -> memoryview:
    body = memoryview(data)[: -_CRC.size]
    if len(body) < _HEADER.size or _CRC.unpack(data[-_CRC.size :])[0] != crc32c(body):
        raise DamageError(f"{path} is damaged: its checksum is wrong")
    found, version = _HEADER.unpack_from(body)
    if found != magic:
        raise DamageError(f"{path} is damaged: it is another kind of file")
    require_known_format(version, path)
    return body[_HEADER.size :]


def require_known_format(version: int, path: Path | str) -> None:
    if version > FORMAT_VERSION:
        raise StartupError(
            f"{path} has format version {version}, and this siltmq reads up to {FORMAT_VERSION}:"
            " upgrade siltmq"
        )
