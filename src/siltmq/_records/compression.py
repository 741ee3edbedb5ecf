"""Inflates the records of a compressed batch, never past a limit, and deflates them again."""

import mmap
import struct
from enum import IntEnum

import cramjam

from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels import Bytes


class Codec(IntEnum):
    NONE = 0
    GZIP = 1
    SNAPPY = 2
    LZ4 = 3
    ZSTD = 4


_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER_BYTES = 16
_XERIAL_LENGTH = struct.Struct(">I")
# Its densest element takes 3 bytes to copy 64.
_SNAPPY_MAX_RATIO = 22
_XERIAL_VERSIONS = struct.pack(">ii", 1, 1)
_XERIAL_BLOCK_BYTES = 32 << 10
# Stored batches passed decompressed.max.bytes, which may have been higher then.
_MAX_INFLATED_BYTES = 2**31
_FIRST_GUESS_BYTES = 1 << 20
_LZ4_FLAGS = 4
_LZ4_UNLINKED = 0x20
# Its compressor holds the GIL.
_LZ4_STEP_BYTES = 256 << 10
_STREAMS = {
    Codec.GZIP.value: cramjam.gzip.decompress_into,
    Codec.LZ4.value: cramjam.lz4.decompress_into,
    Codec.ZSTD.value: cramjam.zstd.decompress_into,
}


def scratch_buffer(size: int) -> memoryview:
    """A buffer that costs memory only where it is written, and gives it all back."""
    return memoryview(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE))


def inflate(codec: int, packed: memoryview, output: memoryview) -> memoryview:
    """Inflate into `output`. Raises MESSAGE_TOO_LARGE if that is too small, else INVALID_RECORD."""
    if codec == Codec.LZ4 and len(packed) > _LZ4_FLAGS and not packed[_LZ4_FLAGS] & _LZ4_UNLINKED:
        # As in Kafka. Its Java client could never get past such a batch.
        raise RefusedError(ErrorCode.INVALID_RECORD, "LZ4 blocks must be independent")
    if codec != Codec.SNAPPY and codec not in _STREAMS:
        raise RefusedError(ErrorCode.INVALID_RECORD, f"there is no codec {codec}")
    try:
        if codec == Codec.SNAPPY:
            return output[: _inflate_snappy(packed, output)]
        return output[: _STREAMS[codec](packed, output)]
    except (cramjam.DecompressionError, struct.error) as error:
        # cramjam tells a full output from bad input only in its message.
        if "failed to write whole buffer" in str(error):
            raise RefusedError(ErrorCode.MESSAGE_TOO_LARGE) from None
        raise RefusedError(ErrorCode.INVALID_RECORD, str(error)) from None


class Inflater:
    """Inflates stored batches into one buffer, so each result lasts only until the next."""

    def __init__(self) -> None:
        self._buffer = memoryview(b"")

    def __call__(self, codec: int, packed: Bytes) -> memoryview:
        # A small machine refuses to map the most that a batch may need, even if it stays untouched.
        size = max(_FIRST_GUESS_BYTES, 8 * len(packed))
        while True:
            if len(self._buffer) < size:
                self._buffer = scratch_buffer(size)
            try:
                return inflate(codec, memoryview(packed), self._buffer)
            except RefusedError as refusal:
                is_short = refusal.code == ErrorCode.MESSAGE_TOO_LARGE
                if not is_short or len(self._buffer) >= _MAX_INFLATED_BYTES:
                    raise
            size = 4 * len(self._buffer)


def inflate_any_size(codec: int, packed: Bytes) -> memoryview:
    """For a stored batch."""
    return Inflater()(codec, packed)


def deflate(codec: int, records: Bytes) -> Bytes:
    """In the framing that Kafka's Java client writes, which all others read."""
    if codec == Codec.NONE:
        return records
    if codec == Codec.SNAPPY:
        parts: list[Bytes] = [_XERIAL_MAGIC, _XERIAL_VERSIONS]
        for block in _blocks(records, _XERIAL_BLOCK_BYTES):
            packed = memoryview(cramjam.snappy.compress_raw(block))
            parts += _XERIAL_LENGTH.pack(len(packed)), packed
        return b"".join(parts)
    if codec == Codec.LZ4:
        stream = cramjam.lz4.Compressor(level=1, content_checksum=False, block_linked=False)
        for block in _blocks(records, _LZ4_STEP_BYTES):
            stream.compress(bytes(block))
        return memoryview(stream.finish())
    return memoryview((cramjam.gzip if codec == Codec.GZIP else cramjam.zstd).compress(records))


def _blocks(data: Bytes, size: int) -> list[memoryview]:
    return [memoryview(data)[start : start + size] for start in range(0, len(data), size)]


def _inflate_snappy(packed: memoryview, output: memoryview) -> int:
    if packed[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        return _inflate_snappy_block(packed, output)
    if len(packed) < _XERIAL_HEADER_BYTES:
        raise RefusedError(ErrorCode.INVALID_RECORD, "the snappy header ends early")
    at, size = _XERIAL_HEADER_BYTES, 0
    while at < len(packed):
        start = at + _XERIAL_LENGTH.size
        at = start + _XERIAL_LENGTH.unpack_from(packed, at)[0]
        if at > len(packed):
            raise RefusedError(ErrorCode.INVALID_RECORD, "a snappy block ends early")
        size += _inflate_snappy_block(packed[start:at], output[size:])
    return size


def _inflate_snappy_block(block: memoryview, output: memoryview) -> int:
    claimed_bytes = cramjam.snappy.decompress_raw_len(block)
    if claimed_bytes > _SNAPPY_MAX_RATIO * len(block):
        raise RefusedError(ErrorCode.INVALID_RECORD, "a snappy block claims more than it can hold")
    if claimed_bytes > len(output):
        raise RefusedError(ErrorCode.MESSAGE_TOO_LARGE)
    return cramjam.snappy.decompress_raw_into(block, output)
