"""Which batches a producer may send, in plain Python."""

import struct

from crc32c import crc32c

from siltmq._errors import ErrorCode

_HEADER = struct.Struct(">qiibIhiqqqhii")


class _BadRecordError(Exception):
    pass


def verdict(batch):
    """The error code for a batch. Its records are taken as they lie, so it is not compressed."""
    if error := _framing_error(batch):
        return error
    base_offset, length, _, _, crc, flags, last_delta, _, _, producer, _, sequence, count = (
        _HEADER.unpack_from(batch)
    )
    if length + 12 < len(batch) or base_offset:
        return ErrorCode.INVALID_RECORD
    if crc != crc32c(batch[21:]):
        return ErrorCode.CORRUPT_MESSAGE
    if count < 1 or last_delta != count - 1 or flags & 0x20:
        return ErrorCode.INVALID_RECORD
    if producer >= 0 > sequence:
        return ErrorCode.INVALID_RECORD
    if flags & 7 > 4:
        return ErrorCode.UNSUPPORTED_COMPRESSION_TYPE
    if flags & 7:
        return ErrorCode.INVALID_RECORD
    try:
        _check_records(bytearray(batch[_HEADER.size :]), count)
    except _BadRecordError:
        return ErrorCode.INVALID_RECORD
    return ErrorCode.NONE


def _framing_error(batch):
    if len(batch) < 12:
        return ErrorCode.INVALID_RECORD
    size, magic = 12 + int.from_bytes(batch[8:12], signed=True), int.from_bytes(batch[16:17])
    if size < 26 or magic > 2:
        return ErrorCode.CORRUPT_MESSAGE
    if size > len(batch) or magic < 2:
        return ErrorCode.INVALID_RECORD
    return ErrorCode.CORRUPT_MESSAGE if size < _HEADER.size else ErrorCode.NONE


def _check_records(rest, count):
    for index in range(count):
        record = _take(rest, _number(rest))
        _take(record, 1)
        _number(record, bits=64)
        _require(_number(record) == index)
        _skip_nullable(record)
        _skip_nullable(record)
        headers = _number(record)
        _require(headers >= 0)
        for _ in range(headers):
            _take(record, _number(record))
            _skip_nullable(record)
        _require(not record)
    _require(not rest)


def _require(condition):
    if not condition:
        raise _BadRecordError


def _take(rest, size):
    _require(0 <= size <= len(rest))
    taken, rest[:size] = rest[:size], b""
    return taken


def _skip_nullable(rest):
    if (size := _number(rest)) != -1:
        _take(rest, size)


def _number(rest, bits=32):
    zigzag = 0
    for shift in range(0, bits, 7):
        (byte,) = _take(rest, 1)
        zigzag += byte % 128 << shift
        if byte < 128:
            _require(bits == 64 or zigzag < 2**32)
            return -(zigzag + 1) // 2 if zigzag % 2 else zigzag // 2
    raise _BadRecordError
